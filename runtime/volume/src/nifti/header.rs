//! Checks a header and works out the grid that it describes.

use nalgebra::{Matrix3, Quaternion, UnitQuaternion, Vector3};
use nifti::NiftiHeader;

use super::Error;
use crate::{Affine, Grid, MAX_VOXELS, Scanner, Voxel};

pub const HEADER_BYTES: usize = 348;
/// The codes of a qform or sform: the scanner's space, and that of another image. Higher ones are standard brains.
pub const SCANNER_CODE: i16 = 1;
pub const ALIGNED_CODE: i16 = 2;
const NIFTI_2_HEADER_BYTES: i32 = 540;

pub fn parse(bytes: &[u8; HEADER_BYTES]) -> Result<NiftiHeader, Error> {
    let size = i32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
    let size_is = |expected: i32| size == expected || size.swap_bytes() == expected;
    if size_is(NIFTI_2_HEADER_BYTES) {
        return Err(Error::Nifti2);
    }
    if !size_is(HEADER_BYTES as i32) {
        return Err(Error::Invalid("it does not start with a NIfTI header".into()));
    }
    NiftiHeader::from_reader(&bytes[..]).map_err(|error| match error {
        nifti::NiftiError::InvalidFormat => Error::UnknownOrientation("the file is in the older Analyze format"),
        other => Error::Invalid(other.to_string()),
    })
}

pub fn grid(header: &NiftiHeader) -> Result<Grid, Error> {
    let shape = header.dim().map_err(|error| Error::Invalid(error.to_string()))?;
    let dims = [0, 1, 2].map(|axis| shape.get(axis).map_or(1, |&n| usize::from(n)));
    let volumes = shape.iter().skip(3).fold(1_usize, |count, &n| count.saturating_mul(n.into()));
    if volumes > 1 {
        return Err(Error::NotThreeDimensional(volumes));
    }
    let voxels: u64 = dims.iter().map(|&n| n as u64).product();
    if voxels > MAX_VOXELS as u64 {
        return Err(Error::TooLarge(voxels));
    }

    let handedness = |form: &Affine<Voxel, Scanner>| form.linear.determinant() > 0.0;
    let form = match (sform(header).filter(Affine::is_regular), qform(header).filter(Affine::is_regular)) {
        (Some(s), Some(q)) if handedness(&s) != handedness(&q) => {
            return Err(Error::UnknownOrientation("the header's qform and sform are mirror images"));
        }
        // An sform may be a later registration to a standard brain, whose millimetres are not this head's.
        (Some(s), Some(q))
            if header.qform_code == SCANNER_CODE
                && (s.linear.determinant() / q.linear.determinant() - 1.0).abs() > 0.01
                && header.sform_code > ALIGNED_CODE =>
        {
            q
        }
        (Some(form), _) | (None, Some(form)) => form,
        (None, None) => return Err(Error::UnknownOrientation("the header has neither a usable qform nor an sform")),
    };
    let unit_mm = match header.xyzt_units & 7 {
        1 => 1000.0,
        3 => 0.001,
        _ => 1.0,
    };
    Ok(Grid { dims, to_world: Affine::new(form.linear * unit_mm, form.offset * unit_mm) })
}

fn sform(header: &NiftiHeader) -> Option<Affine<Voxel, Scanner>> {
    let rows = [header.srow_x, header.srow_y, header.srow_z];
    (header.sform_code > 0).then(|| Affine::from_rows(rows.map(|row| row.map(f64::from))))
}

/// "Method 2" of the NIfTI-1 standard, in which a `pixdim[0]` of 0 counts as 1.
fn qform(header: &NiftiHeader) -> Option<Affine<Voxel, Scanner>> {
    let [b, c, d] = [header.quatern_b, header.quatern_c, header.quatern_d].map(f64::from);
    // The square root would magnify the rounding of a half turn, as nifti1_io's 1e-7 cut-off also prevents.
    let a_squared = 1.0 - b * b - c * c - d * d;
    let a = if a_squared < 1e-7 { 0.0 } else { a_squared.sqrt() };
    let rotation = UnitQuaternion::from_quaternion(Quaternion::new(a, b, c, d)).to_rotation_matrix();
    let mut spacing = Vector3::from_fn(|axis, _| f64::from(header.pixdim[axis + 1].abs()));
    if header.pixdim[0] < 0.0 {
        spacing.z = -spacing.z;
    }
    let offset = Vector3::new(header.quatern_x, header.quatern_y, header.quatern_z).cast();
    (header.qform_code > 0).then(|| Affine::new(rotation * Matrix3::from_diagonal(&spacing), offset))
}

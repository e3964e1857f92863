//! Siemens' private headers: the CSA image header and the measurement protocol.

use std::sync::LazyLock;

use dicom_core::{Tag, VR};
use memchr::memmem::Finder;
use nalgebra::Vector3;

use super::dataset::DataSet;

const CSA_IMAGE_HEADER: Tag = Tag(0x0029, 0x1010);
const IMAGES_IN_MOSAIC: Tag = Tag(0x0019, 0x100a);

/// The number of slices that the protocol, which is text inside a private attribute, plans for a 3D slab.
pub(super) fn images_per_slab(header_bytes: &[u8]) -> Option<f64> {
    static KEY: LazyLock<Finder> = LazyLock::new(|| Finder::new(b"sKSpace.lImagesPerSlab"));
    let after = &header_bytes[KEY.find(header_bytes)? + KEY.needle().len()..];
    let line = after.split(|&byte| byte == b'\n').next()?;
    str::from_utf8(line).ok()?.trim().strip_prefix('=')?.trim().parse().ok()
}

/// The number of slices that a mosaic holds, and the direction in which they follow each other if it is stated.
pub(super) fn mosaic(attributes: &DataSet) -> Option<(usize, Option<Vector3<f64>>)> {
    let field = |name| csa_numbers(attributes.get(CSA_IMAGE_HEADER)?.bytes, name);
    let stated = attributes.get(IMAGES_IN_MOSAIC).and_then(|count| count.or_vr(VR::US).number());
    let count = stated.or_else(|| field("NumberOfImagesInMosaic")?.first().copied())?;
    let normal = field("SliceNormalVector").and_then(|values| <[f64; 3]>::try_from(values).ok());
    Some((count as usize, normal.map(Vector3::from)))
}

/// The values of one field of a CSA header in its "SV10" form.
fn csa_numbers(header: &[u8], name: &str) -> Option<Vec<f64>> {
    const FIELD_BYTES: usize = 84;
    const ITEM_BYTES: usize = 16;
    let word = |bytes: &[u8], at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize);
    let text = |bytes: &[u8]| Some(str::from_utf8(bytes.split(|&byte| byte == 0).next()?).ok()?.trim().to_owned());
    let mut rest = header.strip_prefix(b"SV10")?.get(12..)?;
    loop {
        let (field, mut items) = rest.split_at_checked(FIELD_BYTES)?;
        let wanted = text(&field[..64]).is_some_and(|found| found == name);
        let mut values = Vec::new();
        for _ in 0..word(field, 76)? {
            let length = word(items, 4)?;
            let value = items.get(ITEM_BYTES..ITEM_BYTES + length)?;
            if wanted {
                values.extend(text(value)?.parse::<f64>().ok().filter(|number| number.is_finite()));
            }
            items = items.get(ITEM_BYTES + length.next_multiple_of(4)..)?;
        }
        if wanted {
            return Some(values);
        }
        rest = items;
    }
}

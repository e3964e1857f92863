//! Reads a file's voxels as real numbers.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use nifti::{Endianness, NiftiHeader, NiftiType};

use super::header::{self, HEADER_BYTES};
use super::{Error, image_beside};
use crate::Volume;

const CHUNK_BYTES: usize = 1 << 18;
/// Bounds what a header can make us inflate before the first voxel, and after the last.
const MAX_EXTENSION_BYTES: u64 = 64 << 20;

/// Reads a `.nii`, `.nii.gz` or `.hdr` file. Values are scaled, and those that are not finite become 0.
pub fn read(path: &Path) -> Result<Volume, Error> {
    let open = |path: &Path| inflated(BufReader::with_capacity(CHUNK_BYTES, File::open(path)?));
    from_stream(open(path)?, || Ok(open(&image_beside(path).ok_or(Error::MissingImage)?)?))
}

/// As [`read`], from the bytes of a `.nii` or `.nii.gz` file.
pub fn decode(bytes: &[u8]) -> Result<Volume, Error> {
    from_stream(inflated(bytes)?, || Err(Error::MissingImage))
}

fn inflated<'a>(mut source: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let gzipped = source.fill_buf()?.starts_with(&[0x1f, 0x8b]);
    Ok(if gzipped { Box::new(MultiGzDecoder::new(source)) } else { Box::new(source) })
}

fn from_stream<'a>(
    mut source: Box<dyn Read + 'a>,
    open_image: impl FnOnce() -> Result<Box<dyn Read + 'a>, Error>,
) -> Result<Volume, Error> {
    let mut bytes = [0; HEADER_BYTES];
    source.read_exact(&mut bytes)?;
    let header = header::parse(&bytes)?;
    let grid = header::grid(&header)?;

    let mut gap = header.vox_offset as u64;
    if &header.magic == b"ni1\0" {
        source = open_image()?;
    } else {
        gap = gap.saturating_sub(HEADER_BYTES as u64).max(4);
    }
    if gap > MAX_EXTENSION_BYTES {
        return Err(Error::Invalid(format!("its voxels are said to start after {gap} bytes")));
    }
    io::copy(&mut source.by_ref().take(gap), &mut io::sink())?;
    let data = values(&mut source, &header, grid.voxels())?;
    // Only reading to the end makes gzip check its checksum.
    io::copy(&mut source.take(MAX_EXTENSION_BYTES), &mut io::sink())?;
    Ok(Volume::new(grid, data))
}

fn values(source: &mut dyn Read, header: &NiftiHeader, count: usize) -> Result<Vec<f32>, Error> {
    macro_rules! by_type {
        ($($name:ident: $type:ty),+) => {
            match header.data_type() {
                $(Ok(NiftiType::$name) => scaled(source, header, count, |bytes| <$type>::from_le_bytes(bytes) as f32),)+
                _ => Err(Error::Invalid(format!("its voxels are not real numbers (datatype {})", header.datatype))),
            }
        };
    }
    by_type!(Uint8: u8, Int8: i8, Uint16: u16, Int16: i16, Uint32: u32, Int32: i32, Uint64: u64, Int64: i64, Float32: f32, Float64: f64)
}

fn scaled<const BYTES: usize>(
    source: &mut dyn Read,
    header: &NiftiHeader,
    count: usize,
    from_little_endian: impl Fn([u8; BYTES]) -> f32,
) -> Result<Vec<f32>, Error> {
    let finite_or_zero = |value: f32| if value.is_finite() { value } else { 0.0 };
    let (slope, intercept) = match finite_or_zero(header.scl_slope) {
        0.0 => (1.0, 0.0),
        slope => (slope, finite_or_zero(header.scl_inter)),
    };
    let mut values = Vec::with_capacity(count);
    let mut chunk = vec![[0; BYTES]; CHUNK_BYTES / BYTES];
    while values.len() < count {
        chunk.truncate(count - values.len());
        source.read_exact(chunk.as_flattened_mut())?;
        if header.endianness == Endianness::Big {
            chunk.iter_mut().for_each(|bytes| bytes.reverse());
        }
        values.extend(chunk.iter().map(|&bytes| finite_or_zero(from_little_endian(bytes) * slope + intercept)));
    }
    Ok(values)
}

//! Writes `.nii.gz` files, compressing on all threads.

use std::io;
use std::path::Path;

use flate2::Crc;
use nalgebra::{Rotation3, UnitQuaternion};
use nifti::NiftiType;
use rayon::prelude::*;
use zlib_rs::{Deflate, DeflateConfig, DeflateFlush, Strategy};

use super::header::{ALIGNED_CODE, HEADER_BYTES, SCANNER_CODE};
use crate::{Grid, Scanner, Template, Volume};

const BLOCK_VOXELS: usize = 1 << 18;

/// A space that a header can name.
pub trait Space {
    /// Its `qform_code` and `sform_code`.
    const CODE: i16;
}

impl Space for Scanner {
    const CODE: i16 = SCANNER_CODE;
}

/// As SPM marks its normalised maps.
impl Space for Template {
    const CODE: i16 = ALIGNED_CODE;
}

/// How values are stored. An integer holds the nearest multiple of `step` within its range.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Storage {
    U8 { step: f32 },
    I16 { step: f32 },
    U16 { step: f32 },
    F32,
}

impl Storage {
    /// For values from 0 to 1, as SPM stores tissue maps.
    pub const FRACTION: Self = Self::U8 { step: 1.0 / 255.0 };

    fn datatype_bits_step(self) -> (NiftiType, i16, f32) {
        match self {
            Self::U8 { step } => (NiftiType::Uint8, 8, step),
            Self::I16 { step } => (NiftiType::Int16, 16, step),
            Self::U16 { step } => (NiftiType::Uint16, 16, step),
            Self::F32 => (NiftiType::Float32, 32, 1.0),
        }
    }

    fn bytes(self, values: &[f32]) -> Vec<u8> {
        fn each<const N: usize>(values: &[f32], convert: impl Fn(f32) -> [u8; N]) -> Vec<u8> {
            values.iter().map(|&value| convert(value)).collect::<Vec<_>>().into_flattened()
        }
        let nearest = |value: f32, step: f32| value / step + 0.5_f32.copysign(value);
        match self {
            Self::U8 { step } => each(values, |v| [nearest(v, step) as u8]),
            Self::I16 { step } => each(values, |v| (nearest(v, step) as i16).to_le_bytes()),
            Self::U16 { step } => each(values, |v| (nearest(v, step) as u16).to_le_bytes()),
            Self::F32 => each(values, f32::to_le_bytes),
        }
    }
}

/// Writes a volume as a `.nii.gz` file.
pub fn write<S: Space>(path: &Path, volume: &Volume<f32, S>, storage: Storage) -> io::Result<()> {
    std::fs::write(path, encode(&volume.grid, &[&volume.data], storage)?)
}

/// The bytes of a `.nii.gz` file with these frames; more than one makes it four-dimensional.
pub fn encode<S: Space>(grid: &Grid<S>, frames: &[&[f32]], storage: Storage) -> io::Result<Vec<u8>> {
    let blocks = frames.par_iter().flat_map(|frame| frame.par_chunks(BLOCK_VOXELS));
    // Voxels repeat only in runs, so a search for other matches costs time and saves no space.
    let blocks = blocks.map(|values| deflate(&storage.bytes(values), Strategy::Rle));
    gzip(&header(grid, frames.len(), storage)?, blocks.collect::<io::Result<_>>()?)
}

/// The bytes of a `.nii.gz` file of 16-bit labels. `fill_row` is given a row's second and third index, and the row.
pub fn encode_labels<S: Space>(
    grid: &Grid<S>,
    fill_row: impl Fn([usize; 2], &mut [u16]) + Sync,
) -> io::Result<Vec<u8>> {
    const INTENT_CODE_OFFSET: usize = 68;
    const LABEL_INTENT: i16 = 1002;
    let [nx, ny, nz] = grid.dims;
    let block = |rows: Vec<usize>| {
        let mut labels = vec![0; rows.len() * nx];
        labels.chunks_mut(nx).zip(rows).for_each(|(labels, row)| fill_row([row % ny, row / ny], labels));
        // A run of 16-bit values is no run of bytes.
        deflate(labels.into_iter().map(u16::to_le_bytes).collect::<Vec<_>>().as_flattened(), Strategy::Default)
    };
    let mut header = header(grid, 1, Storage::U16 { step: 1.0 })?;
    header[INTENT_CODE_OFFSET..][..2].copy_from_slice(&LABEL_INTENT.to_le_bytes());
    gzip(&header, (0..ny * nz).into_par_iter().chunks(BLOCK_VOXELS.div_ceil(nx)).map(block).collect::<io::Result<_>>()?)
}

fn gzip(header: &[u8], blocks: Vec<(Vec<u8>, Crc)>) -> io::Result<Vec<u8>> {
    let header = deflate(header, Strategy::Rle)?;
    // One gzip member (RFC 1952), because some readers stop after the first.
    const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];
    const EMPTY_FINAL_BLOCK: [u8; 2] = [3, 0];
    let (mut file, mut checksum) = (GZIP_HEADER.to_vec(), Crc::new());
    for (bytes, crc) in std::iter::once(&header).chain(&blocks) {
        file.extend(bytes);
        checksum.combine(crc);
    }
    file.extend(EMPTY_FINAL_BLOCK);
    file.extend(checksum.sum().to_le_bytes());
    file.extend(checksum.amount().to_le_bytes());
    Ok(file)
}

/// Deflate blocks that end on a byte boundary, so that they can be joined, and their input's checksum.
fn deflate(bytes: &[u8], strategy: Strategy) -> io::Result<(Vec<u8>, Crc)> {
    let config = DeflateConfig { strategy, window_bits: -15, mem_level: 9, ..DeflateConfig::new(2) };
    let (mut deflate, mut out) = (Deflate::new_with_config(config), vec![0; bytes.len() + bytes.len() / 4 + 256]);
    deflate.compress(bytes, &mut out, DeflateFlush::SyncFlush).map_err(|error| io::Error::other(error.as_str()))?;
    out.truncate(deflate.total_out() as usize);
    out.shrink_to_fit();
    let mut crc = Crc::new();
    crc.update(bytes);
    Ok((out, crc))
}

/// The `nifti` crate writes neither scaled integers nor to memory, so the fields go in at their offsets.
fn header<S: Space>(grid: &Grid<S>, frames: usize, storage: Storage) -> io::Result<Vec<u8>> {
    const MILLIMETRES_AND_SECONDS: u8 = 2 | 8;
    let [nx, ny, nz] = grid.dims;
    let dim = [if frames > 1 { 4 } else { 3 }, nx, ny, nz, frames, 1, 1, 1].map(i16::try_from);
    let dim: Vec<i16> = dim.into_iter().collect::<Result<_, _>>().map_err(io::Error::other)?;
    let (datatype, bits, step) = storage.datatype_bits_step();

    let (mut axes, origin, [dx, dy, dz]) = (grid.to_world.linear, grid.to_world.offset, grid.spacing_mm());
    let qfac = axes.determinant().signum();
    for (mut axis, length) in axes.column_iter_mut().zip([dx, dy, dz * qfac]) {
        axis /= length;
    }
    let turn = UnitQuaternion::from_rotation_matrix(&Rotation3::from_matrix_unchecked(axes)).normalize();
    let turn = turn.imag() * turn.w.signum();

    let shorts = |values: &[i16]| values.iter().flat_map(|v| v.to_le_bytes()).collect::<Vec<_>>();
    let floats = |values: &[f64]| values.iter().flat_map(|&v| (v as f32).to_le_bytes()).collect::<Vec<_>>();
    let mut header = vec![0; HEADER_BYTES + 4];
    let fields = [
        (0, (HEADER_BYTES as i32).to_le_bytes().to_vec()),
        (40, shorts(&dim)),
        (70, shorts(&[datatype as i16, bits])),
        (76, floats(&[qfac, dx, dy, dz, 1.0, 1.0, 1.0, 1.0])),
        (108, floats(&[header.len() as f64, step.into(), 0.0])),
        (123, vec![MILLIMETRES_AND_SECONDS]),
        (252, shorts(&[S::CODE; 2])),
        (256, floats(&[turn.x, turn.y, turn.z, origin.x, origin.y, origin.z])),
        (280, floats(grid.to_world.rows().as_flattened())),
        (344, b"n+1\0".to_vec()),
    ];
    for (offset, bytes) in fields {
        header[offset..][..bytes.len()].copy_from_slice(&bytes);
    }
    Ok(header)
}

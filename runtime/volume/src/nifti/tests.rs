//! Files as other programs write them, made by editing the bytes of one of ours.

use std::io::{Read, Write};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use proptest::prelude::*;

use super::{Storage, decode, encode, read};
use crate::tests::{grids, is_slope, seeded, slope};
use crate::{Affine, Grid, Volume};

const VOXELS_AT: usize = 352;

fn sample() -> Volume {
    let rows = [[0.0, -2.0, 0.0, 10.0], [1.0, 0.0, 0.0, -20.0], [0.0, 0.0, 1.5, 30.0]];
    let grid = Grid { dims: [4, 5, 6], to_world: Affine::from_rows(rows) };
    Volume::new(grid, (0..120_u8).map(f32::from).collect())
}

fn plain(volume: &Volume, storage: Storage) -> Vec<u8> {
    let mut bytes = Vec::new();
    GzDecoder::new(&encode(&volume.grid, &[&volume.data], storage).unwrap()[..]).read_to_end(&mut bytes).unwrap();
    bytes
}

fn with(mut bytes: Vec<u8>, edits: &[(usize, &[u8])]) -> Vec<u8> {
    edits.iter().for_each(|(offset, new)| bytes[*offset..][..new.len()].copy_from_slice(new));
    bytes
}

fn edited(edits: &[(usize, &[u8])]) -> Vec<u8> {
    with(plain(&sample(), Storage::F32), edits)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
fn assert_is_sample(volume: Volume) {
    assert!(volume.grid.matches(&sample().grid), "{:?}", volume.grid);
    assert_eq!(volume.data, sample().data);
}

#[test]
fn harmless_differences_change_nothing() {
    let [no_sform, no_qform] = [254, 252].map(|offset| (offset, &[0_u8, 0][..]));
    let metres: Vec<u8> =
        sample().grid.to_world.rows().as_flattened().iter().flat_map(|mm| (*mm as f32 / 1e3).to_le_bytes()).collect();
    let whole = edited(&[]);
    for bytes in [
        edited(&[no_sform]),
        edited(&[no_qform]),
        edited(&[no_sform, (76, &0.0_f32.to_le_bytes())]),
        edited(&[no_sform, (80, &(-1.0_f32).to_le_bytes())]),
        edited(&[no_qform, (123, &[1]), (280, &metres)]),
        edited(&[(40, &[4, 0])]),
        edited(&[(254, &[4, 0]), (284, &(-2.3_f32).to_le_bytes())]),
        edited(&[(112, &0.0_f32.to_le_bytes()), (116, &9.0_f32.to_le_bytes())]),
        edited(&[(112, &f32::NAN.to_le_bytes())]),
        edited(&[(VOXELS_AT, &f32::NAN.to_le_bytes())]),
        [gzip(&whole[..400]), gzip(&whole[400..])].concat(),
    ] {
        assert_is_sample(decode(&bytes).unwrap());
    }
}

#[test]
fn every_scalar_type_reads_in_either_byte_order() {
    // The header's numbers, as offset, width and count.
    let numbers = [(0, 4, 1), (40, 2, 8), (70, 2, 2), (76, 4, 11), (252, 2, 2), (256, 4, 18)];
    for (datatype, width) in
        [(2, 1), (256, 1), (4, 2), (512, 2), (8, 4), (768, 4), (1024, 8), (1280, 8), (16, 4), (64, 8)]
    {
        let voxel = |value: u8| match datatype {
            16 => f32::from(value).to_le_bytes().to_vec(),
            64 => f64::from(value).to_le_bytes().to_vec(),
            _ => u64::from(value).to_le_bytes()[..width].to_vec(),
        };
        let mut bytes = edited(&[(70, &i16::to_le_bytes(datatype)), (72, &[8 * width as u8, 0])]);
        bytes.splice(VOXELS_AT.., (0..120).flat_map(voxel));
        assert_is_sample(decode(&bytes).unwrap());
        for (offset, width, count) in numbers.into_iter().chain([(VOXELS_AT, width, 120)]) {
            bytes[offset..][..width * count].chunks_mut(width).for_each(<[u8]>::reverse);
        }
        assert_is_sample(decode(&bytes).unwrap());
    }
}

#[test]
fn a_pair_reads_under_upper_case_names() {
    let (folder, bytes) = (tempfile::tempdir().unwrap(), edited(&[(108, &[0; 4]), (344, b"ni1\0")]));
    let header = folder.path().join("Scan.HDR");
    std::fs::write(&header, &bytes[..348]).unwrap();
    assert_eq!(read(&header).unwrap_err().code(), "truncated");
    std::fs::write(folder.path().join("Scan.IMG"), &bytes[VOXELS_AT..]).unwrap();
    assert_is_sample(read(&header).unwrap());
}

#[test]
fn faults_are_named() {
    let mut wrong_checksum = gzip(&edited(&[]));
    *wrong_checksum.iter_mut().nth_back(5).unwrap() ^= 1;
    for (code, bytes) in [
        ("unknown_orientation", edited(&[(252, &[0; 4])])),
        ("unknown_orientation", edited(&[(76, &(-1.0_f32).to_le_bytes())])),
        ("unknown_orientation", edited(&[(344, &[0; 4])])),
        ("nifti_2", edited(&[(0, &540_i32.to_le_bytes())])),
        ("not_3d", edited(&[(40, &[4, 0]), (48, &[9, 0])])),
        ("too_large", edited(&[(42, &[0xff, 0x7f].repeat(3))])),
        ("corrupt", edited(&[(70, &[128, 0])])),
        ("corrupt", edited(&[(108, &1e12_f32.to_le_bytes())])),
        ("corrupt", b"Dear colleague, ".repeat(40)),
        ("corrupt", wrong_checksum),
        ("truncated", edited(&[])[..700].to_vec()),
    ] {
        assert_eq!(decode(&bytes).unwrap_err().code(), code);
    }
}

#[test]
fn a_file_of_many_blocks_is_one_gzip_member() {
    let volume = slope(Grid { dims: [90; 3], ..sample().grid });
    for storage in [Storage::I16 { step: 0.25 }, Storage::F32] {
        assert_eq!(decode(&plain(&volume, storage)).unwrap().data, volume.data);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn both_forms_of_any_grid_survive_writing(grid in grids()) {
        let bytes = plain(&slope(grid), Storage::F32);
        prop_assert!(is_slope(&decode(&bytes).unwrap()));
        prop_assert!(decode(&with(bytes, &[(254, &[0, 0])])).unwrap().grid.matches(&grid));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20_000, ..seeded() })]

    #[test]
    fn a_damaged_header_gives_an_error_or_a_usable_volume(damage in prop::collection::vec((0..VOXELS_AT, any::<u8>()), 1..12)) {
        static WHOLE: std::sync::LazyLock<Vec<u8>> = std::sync::LazyLock::new(|| edited(&[]));
        let mut bytes = WHOLE.clone();
        damage.into_iter().for_each(|(offset, byte)| bytes[offset] = byte);
        if let Ok(volume) = decode(&bytes) {
            prop_assert!(volume.grid.voxels() > 0 && volume.data.iter().all(|value| value.is_finite()));
        }
    }
}

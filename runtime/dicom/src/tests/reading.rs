//! Files as they are found: wrapped, cut short, oddly encoded, or past a limit.

use std::io::{Cursor, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use zip::write::SimpleFileOptions;

use super::*;
use crate::limits::{MAX_HEADER_BYTES, MAX_SERIES_FILES, MAX_ZIP_ENTRIES};

pub(super) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zip(files: impl Iterator<Item = Vec<u8>>, options: SimpleFileOptions) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (index, bytes) in files.enumerate() {
        zip.start_file(format!("../study/{index}"), options).unwrap();
        zip.write_all(&bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn error_code(file: Vec<u8>) -> &'static str {
    let folder = Folder::of([file]);
    read_headers(&folder.1[0], &Rules::default()).unwrap_err().code()
}

/// A file whose private sequence holds `item`, with no length defined.
pub(super) fn with_private_sequence(slice: &Attributes, vr: &[u8; 2], item: &[u8]) -> Vec<u8> {
    let file = slice.file();
    let at = memchr::memmem::find(&file, b"\x10\x00\x10\x00PN").unwrap();
    let open = [&[9, 0, 1, 0x10], &vr[..], &[0, 0], &[0xff; 4], &[0xfe, 0xff, 0, 0xe0], &[0xff; 4]].concat();
    let close = [0xfe, 0xff, 0x0d, 0xe0, 0, 0, 0, 0, 0xfe, 0xff, 0xdd, 0xe0, 0, 0, 0, 0];
    [&file[..at], &open, item, &close, &file[at..]].concat()
}

#[test]
fn instances_are_found_by_their_content() {
    let wrappings: [fn(&Attributes) -> Vec<u8>; 9] = [
        |slice| slice.file()[128..].into(),
        |slice| slice.file()[132..].into(),
        |slice| slice.encode(Encoding::Explicit),
        |slice| slice.encode(Encoding::Implicit),
        |slice| gzip(&slice.file()),
        |slice| [file_start("1.2", "1.2", uids::EXPLICIT_VR_LITTLE_ENDIAN), slice.encode(Encoding::Implicit)].concat(),
        |slice| with_private_sequence(slice, b"UN", &super::slice(0).encode(Encoding::Implicit)),
        |slice| with_private_sequence(slice, b"UN", &super::slice(0).encode(Encoding::Explicit)),
        |slice| with_private_sequence(slice, b"SQ", &super::slice(0).encode(Encoding::Implicit)),
    ];
    for wrap in wrappings {
        assert_eq!(Folder::of(slices().iter().map(wrap)).voxels(), [expected(0)]);
    }
}

#[test]
fn a_zip_is_read_in_place_and_what_is_not_dicom_is_ignored() {
    let directory = file_start(uids::MEDIA_STORAGE_DIRECTORY_STORAGE, "1.2", uids::EXPLICIT_VR_LITTLE_ENDIAN);
    let directory = [directory, Attributes::new().with(tags::FILE_SET_ID, "CD").encode(Encoding::Explicit)].concat();
    let strays = [
        directory,
        b"\0\0\0\x01Bud1".into(),
        b"\xd0\xcf\x11\xe0".repeat(99),
        b"\x08\0\0\0 text".into(),
        gzip(b"x"),
        vec![],
    ];
    assert!(Folder::of(strays.clone()).series().is_empty());
    let all = slices().iter().map(Attributes::file).chain(strays).collect::<Vec<_>>();
    let archive = zip(all.into_iter(), SimpleFileOptions::default());
    assert_eq!(Folder::of([archive.clone()]).voxels(), [expected(0)]);
    assert_eq!(error_code(archive[..archive.len() / 2].into()), "truncated");
}

#[test]
fn a_file_cut_anywhere_is_still_arriving_and_then_refused_by_name() {
    let last = slice(SLICES - 1).file();
    let others: Vec<_> = slices()[..SLICES - 1]
        .iter()
        .map(|slice| header_of(&slice.file(), &Rules::default()).unwrap().unwrap())
        .collect();
    for length in 132..last.len() {
        match header_of(&last[..length], &Rules::default()) {
            Err(error) => assert_eq!(error.code(), "truncated", "{length}"),
            Ok(cut) => {
                let series = assemble(others.iter().cloned().chain(cut).collect());
                assert_eq!(outcome(&series[0].scans(Arrival::Open)), "wait truncated", "{length}");
                assert!(message(&series[0].scans(Arrival::Over)[0]).starts_with("file.dcm: The file is cut short"));
            }
        }
    }
}

#[test]
fn a_whole_copy_replaces_one_that_was_cut() {
    let file = slice(9).file();
    let cut = [file[..file.len() - 5].to_vec()];
    assert_eq!(Folder::of(slices().iter().map(Attributes::file).chain(cut)).voxels(), [expected(0)]);
}

#[test]
fn damage_that_only_a_checksum_shows_is_found() {
    let mut file = gzip(&slice(0).file());
    let sum = file.len() - 8;
    file[sum] ^= 1;
    assert_eq!(error_code(file), "corrupt");
}

#[test]
fn a_file_that_changes_after_its_header_was_read_is_not_loaded() {
    let folder = Folder::with(&slices());
    let scan = &folder.scans(Arrival::Open)[0];
    fs::write(&folder.1[3], slice(3).pixels(&values(3, 1)).file()).unwrap();
    assert_eq!(scan.load().unwrap_err().code(), "changed");
}

#[test]
fn bits_above_the_stored_ones_are_dropped() {
    let stored = [0xf001, 0x0fff, 0xa800, 0x07ff].repeat(3);
    for (signed, wanted) in [(0, [1.0, 4095.0, 2048.0, 2047.0]), (1, [1.0, -1.0, -2048.0, 2047.0])] {
        let folder = Folder::with(&[slice(0).short(tags::PIXEL_REPRESENTATION, signed).pixels(&stored)]);
        assert_eq!(folder.series()[0].stacks[0].load().unwrap().volumes[0][..4], wanted);
    }
}

#[test]
fn paths_that_are_not_utf8_survive_serialising() {
    use std::os::unix::ffi::OsStrExt;
    let mut header = header_of(&slice(0).file(), &Rules::default()).unwrap().unwrap();
    header.location.path = std::ffi::OsStr::from_bytes(b"M\xfcller/1").into();
    assert_eq!(serde_json::from_str::<Header>(&serde_json::to_string(&header).unwrap()).unwrap(), header);
}

#[test]
fn input_past_a_limit_is_refused() {
    let huge = slice(0).short(tags::ROWS, u16::MAX).short(tags::COLUMNS, u16::MAX);
    for instance in [huge, slice(0).with(tags::NUMBER_OF_FRAMES, "2000000000")] {
        assert_eq!(outcome(&scans(&[instance], Arrival::Open)), "refuse too_large");
    }

    let header = header_of(&slice(0).file(), &Rules::default()).unwrap().unwrap();
    let many = (0..=MAX_SERIES_FILES).map(|number| Header { sop_instance_uid: number.to_string(), ..header.clone() });
    assert_eq!(outcome(&assemble(many.collect())[0].scans(Arrival::Open)), "refuse too_large");

    let endless =
        [file_start("1.2", "1.2", uids::EXPLICIT_VR_LITTLE_ENDIAN), b"\x09\0\x01\x10OB\0\0\xf0\xff\xff\xff".into()];
    let bomb = [gzip(&endless.concat()), gzip(&vec![0; 1 << 20]).repeat(2 * (MAX_HEADER_BYTES >> 20))].concat();
    assert_eq!(error_code(bomb), "too_large");

    let stored = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    assert_eq!(error_code(zip(std::iter::repeat_n(vec![], MAX_ZIP_ENTRIES + 1), stored)), "too_large");

    let nested = [&[9, 0, 1, 0x10][..], &[0xff; 4], &[0xfe, 0xff, 0, 0xe0], &[0xff; 4]].concat().repeat(100_000);
    assert_eq!(error_code(with_private_sequence(&slice(0), b"SQ", &nested)), "corrupt");
}

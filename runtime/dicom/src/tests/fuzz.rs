//! Seeded mutation of valid input: no parser may panic or hang. `SULCUS_FUZZ_ROUNDS` makes a longer run.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::network::{Shelf, client, parts_of, recorded_conversation, serve};
use super::*;
use crate::net::{Match, multipart};
use crate::write::{Content, Earlier, Objects, Source};

/// Calls `check` with damaged copies of `valid`, `share` times for each round.
fn mutate(valid: &[u8], share: f64, mut check: impl FnMut(Vec<u8>)) {
    const TELLING: [&[u8]; 9] =
        [&[0; 4], &[0xff; 4], &[0xff, 0x7f], &[0xfe, 0xff, 0, 0xe0], b"SQ", b"1e300", b"\\", b"-", b"9"];
    let rounds = std::env::var("SULCUS_FUZZ_ROUNDS").map_or(1000.0, |rounds| rounds.parse().unwrap());
    let mut random = StdRng::seed_from_u64(valid.len() as u64);
    for _ in 0..(rounds * share) as usize {
        let mut bytes = valid.to_vec();
        for _ in 0..random.random_range(1..5) {
            let at = random.random_range(0..bytes.len());
            match random.random_range(0..12) {
                0 => bytes.truncate(at + 1),
                1 => bytes.insert(at, random.random()),
                2..6 => bytes[at..]
                    .iter_mut()
                    .zip(TELLING[random.random_range(0..TELLING.len())])
                    .for_each(|(to, from)| *to = *from),
                6..9 => bytes[at] ^= 1 << random.random_range(0..8),
                _ => bytes[at] = random.random(),
            }
        }
        check(bytes);
    }
}

/// One slice with these fragments as its pixel data.
fn encapsulated(syntax: &str, fragments: &[&[u8]]) -> Vec<u8> {
    let mut file = [file_start("1.2", "1.2", syntax), slice(0).pixels(&[]).encode(Encoding::Explicit)].concat();
    file.splice(file.len() - 4.., [0xff; 4]);
    for fragment in [&[][..]].iter().chain(fragments) {
        file.extend([&[0xfe, 0xff, 0, 0xe0][..], &(fragment.len() as u32).to_le_bytes(), fragment].concat());
    }
    [file, vec![0xfe, 0xff, 0xdd, 0xe0, 0, 0, 0, 0]].concat()
}

fn run_lengths() -> Vec<u8> {
    let table = [2, 64, 66].into_iter().chain([0; 13]).flat_map(u32::to_le_bytes).collect::<Vec<_>>();
    encapsulated(uids::RLE_LOSSLESS, &[&[table, vec![245, 0, 11], (0..12).collect(), vec![0]].concat()])
}

/// With a point transform of 1 and a restart after two rows. The code 0 is a difference of 0, and 10 leads one bit.
fn lossless_jpeg() -> Vec<u8> {
    let frame = [0xff, 0xd8, 0xff, 0xc3, 0, 11, 12, 0, 3, 0, 4, 1, 1, 0x11, 0];
    let table = [&[0xff, 0xc4, 0, 21, 0, 1, 1][..], &[0; 14], &[0, 1]].concat();
    let restart = [0xff, 0xdd, 0, 4, 0, 8];
    let scan = [0xff, 0xda, 0, 8, 1, 1, 0, 1, 0, 1, 0b1011_0110, 0b1101_0000, 0xff, 0xd0, 0b1000_0011, 0xff, 0xd9, 0];
    encapsulated(uids::JPEG_LOSSLESS, &[&[&frame[..], &table].concat(), &[&restart[..], &scan].concat()])
}

/// Four tiles of 2 by 1 pixels, three of them used, against the direction of the normal.
fn mosaic() -> Vec<u8> {
    let field = |name: &str, values: &[&str]| {
        let mut bytes = format!("{name:\0<76}").into_bytes();
        bytes.extend([values.len() as u32, 77].map(u32::to_le_bytes).as_flattened());
        for value in values {
            bytes.extend([4, 4, 77, 4].map(u32::to_le_bytes).as_flattened());
            bytes.extend(format!("{value:\0<4}").bytes());
        }
        bytes
    };
    let fields = [field("NumberOfImagesInMosaic", &["3"]), field("SliceNormalVector", &["1", "0", "0"])];
    let csa = [b"SV10\x04\x03\x02\x01\x02\0\0\0M\0\0\0".into(), fields.concat()].concat();
    let slice = slice(0).with(tags::IMAGE_TYPE, "ORIGINAL\\PRIMARY\\M\\MOSAIC").short(tags::ROWS, 2);
    slice.with(tags::MANUFACTURER, "SIEMENS").typed(Tag(0x0029, 0x1010), VR::OB, csa).file()
}

#[test]
fn the_seeds_decode_to_known_pixels() {
    let load = |file| {
        let folder = Folder::of([file]);
        folder.series()[0].stacks[0]
            .load()
            .unwrap()
            .volumes
            .concat()
            .iter()
            .map(|&value| value as u16)
            .collect::<Vec<_>>()
    };
    assert_eq!(load(run_lengths()), values(0, 0));
    assert_eq!(load(lossless_jpeg()), [[2050, 2052, 2054, 2056], [2050; 4], [2046; 4]].concat());
    assert_eq!(load(mosaic()), [4, 5, 2, 3, 0, 1]);
}

#[test]
fn damaged_files() {
    let private = reading::with_private_sequence(&slice(0), b"SQ", &slice(1).encode(Encoding::Explicit));
    let jpeg_ls = {
        let mut stream = Vec::new();
        jpegls::encode(&values(5, 0), COLUMNS.into(), ROWS.into(), &mut stream).unwrap();
        encapsulated(uids::JPEGLS_LOSSLESS, &[&stream])
    };
    let implicit = slice(0).encode(Encoding::Implicit);
    let seeds = [
        private,
        implicit,
        enhanced().file(),
        run_lengths(),
        lossless_jpeg(),
        jpeg_ls,
        mosaic(),
        reading::gzip(&mosaic()),
    ];
    let folder = Folder::of([vec![], slice(1).file(), slice(2).file()]);
    let rules = serde_json::from_str(r#"{"include": [{"Rows": "3", "PatientName": "Doe"}]}"#).unwrap();
    let neighbours: Vec<_> = folder.1[1..].iter().flat_map(|path| read_headers(path, &rules).unwrap()).collect();
    let (mut loaded, mut refused) = (0, 0);
    for seed in seeds {
        mutate(&seed, 1.0, |bytes| {
            fs::write(&folder.1[0], bytes).unwrap();
            let headers = read_headers(&folder.1[0], &rules).unwrap_or_default();
            for series in assemble([headers, neighbours.clone()].concat()) {
                for scan in series.scans(Arrival::Open) {
                    Earlier::read(&Objects::new(&Source::from(&scan), &Content::default(), None).report()).unwrap();
                }
                for stack in &series.stacks {
                    *(if stack.load().is_ok() { &mut loaded } else { &mut refused }) += 1;
                }
            }
        });
    }
    assert!(loaded > 100 && refused > 100, "{loaded} loaded and {refused} refused");
}

#[test]
fn damaged_bodies_and_answers() {
    let (content_type, body) = multipart::encode(&[b"one".into(), b"two".into()]);
    let mut whole = 0;
    mutate(&body, 1.0, |bytes| {
        whole += usize::from(parts_of(&bytes, multipart::parameter(&content_type, "boundary").unwrap()).is_ok())
    });
    assert!(whole > 0);
    mutate(br#"{"0020000E":{"vr":"UI","Value":["1.2.3"]},"00180080":{"vr":"DS","Value":[2300]}}"#, 1.0, |bytes| {
        let found = Match::from_json(&serde_json::from_slice(&bytes).unwrap_or_default());
        found.could_be_t1(Some(&found), &Rules::default());
        assert!(found.series_uid().is_none_or(|uid| !uid.contains(['/', '?', '%', '#']) && !uid.starts_with('.')));
    });
}

#[test]
fn damaged_associations() {
    let panics = std::sync::Arc::new(std::sync::atomic::AtomicUsize::new(0));
    let (count, report) = (panics.clone(), std::panic::take_hook());
    std::panic::set_hook(Box::new(move |panic| {
        count.fetch_add(
            (std::thread::current().name() == Some("association")).into(),
            std::sync::atomic::Ordering::SeqCst,
        );
        report(panic);
    }));
    let port = serve(&[], 4, &Shelf::default());
    mutate(&recorded_conversation(port), 1.0, |bytes| {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        _ = stream.write_all(&bytes).and_then(|()| stream.shutdown(Shutdown::Write));
        _ = stream.read_to_end(&mut Vec::new());
    });
    client("PACS", "SULCUS", port).echo().unwrap();
    assert_eq!(panics.load(std::sync::atomic::Ordering::SeqCst), 0);
}

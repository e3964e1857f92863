use std::collections::BTreeMap;
use std::io::{Cursor, Write};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use zip::write::SimpleFileOptions;

use super::*;

const TEXT: &str = r#"
name = "mine"
version = "1.0.0"
inputs = ["age"]
ages = [18, 100]
threshold = 0.5
labels = ["no", "yes"]
sensitive = ["mix_up"]
files = ["data/weights.txt"]

[models.net]
files = ["net.onnx"]
maps = ["wc1", "mwc1"]
crop = [[12, 108], [13, 133], [16, 102]]
channels = "last"
"#;

const FILES: [(&str, &[u8]); 2] = [("data/weights.txt", b"1 2 3"), ("net.onnx", b"a model")];

fn written() -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    let files = BTreeMap::from(FILES.map(|(name, bytes)| (name.to_owned(), bytes.to_vec())));
    write(&mut bytes, &Manifest::parse(TEXT).unwrap(), "A card.", &files).unwrap();
    bytes.into_inner()
}

/// As another zip program would make it.
fn deflated(extra: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in [(MANIFEST, TEXT.as_bytes()), (CARD, b"A card.")].iter().chain(&FILES).chain(extra) {
        archive.start_file(*name, SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn open(bytes: Vec<u8>) -> Result<Bundle<Cursor<Vec<u8>>>, Error> {
    Bundle::open(Cursor::new(bytes))
}

#[test]
fn a_bundle_reads_back_whoever_zipped_it() {
    assert_eq!(written(), written());
    for bytes in [written(), deflated(&[])] {
        let mut bundle = open(bytes).unwrap();
        assert_eq!(bundle.manifest, Manifest::parse(TEXT).unwrap());
        assert_eq!(bundle.manifest.models["net"].shape().unwrap(), [1, 96, 120, 86, 2]);
        assert_eq!(bundle.read("data/weights.txt").unwrap(), b"1 2 3");
        assert!(bundle.card == "A card." && !bundle.has_code());
    }
}

#[test]
fn a_faulty_manifest_is_refused_with_its_cause() {
    for (right, wrong, cause) in [
        ("threshold", "treshold", "line 6"),
        ("\"mine\"", "\"../mine\"", "lower-case letters"),
        ("\"age\"", "\"patient_name\"", "unknown variant `patient_name`"),
        ("0.5", "50", "from 0 to 1"),
        ("[18, 100]", "[100, 18]", "youngest"),
        ("[16, 102]", "[16, 122]", "inside [121, 145, 121]"),
        ("\"net.onnx\"", "\"/etc/net.onnx\"", "outside the bundle"),
        ("\"wc1\"", "\"age\"", "`models.net.maps`"),
        ("name =", "format = 2\nunheard_of = 1\nname =", "has format 2"),
        ("[18, 100]", &"[".repeat(10_000), "not valid"),
    ] {
        let error = Manifest::parse(&TEXT.replace(right, wrong)).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_manifest_from_windows_is_the_same() {
    assert_eq!(
        Manifest::parse(&format!("\u{feff}{}", TEXT.replace('\n', "\r\n"))).unwrap(),
        Manifest::parse(TEXT).unwrap()
    );
}

#[test]
fn paths_and_sizes_are_checked_before_anything_is_unpacked() {
    for path in ["../x", "a/../../x", "/x", "a\\..\\x"] {
        assert!(matches!(open(deflated(&[(path, b"")])), Err(Error::UnsafePath(_))), "{path}");
    }
    assert!(matches!(open(deflated(&[("zeros", &vec![0; 17 << 20])])), Err(Error::TooLarge(_))));
    let names: Vec<_> = (0..300).map(|number| number.to_string()).collect();
    let many: Vec<_> = names.iter().map(|name| (name.as_str(), &[][..])).collect();
    assert!(matches!(open(deflated(&many)), Err(Error::TooLarge(_))));
}

#[test]
fn an_entry_longer_than_it_declares_is_not_unpacked() {
    const BYTES: u32 = 1_234_567;
    let mut bytes = deflated(&[("zeros", &vec![0; BYTES as usize])]);
    for at in 0..bytes.len() - 4 {
        if bytes[at..at + 4] == BYTES.to_le_bytes() {
            bytes[at..at + 4].copy_from_slice(&10_u32.to_le_bytes());
        }
    }
    assert!(matches!(open(bytes).unwrap().read("zeros"), Err(Error::Archive(_))));
}

fn mutated(seed: &[u8], random: &mut StdRng) -> Vec<u8> {
    let mut bytes = seed.to_vec();
    for _ in 0..random.random_range(1..=4) {
        let at = random.random_range(0..bytes.len());
        let span = at..bytes.len().min(at + random.random_range(1..=8));
        match random.random_range(0..6) {
            0 => bytes[at] ^= 1 << random.random_range(0..8),
            1 => bytes[at] = seed[random.random_range(0..seed.len())],
            2 => bytes[span].fill(0),
            3 => bytes[span].fill(0xff),
            4 => drop(bytes.drain(span)),
            _ => drop(bytes.splice(at..at, seed[random.random_range(0..seed.len())..].iter().copied().take(40))),
        }
    }
    bytes
}

/// Damage is refused or harmless: it never panics, and never gives other content.
fn fuzz(rounds: usize) {
    let (mut random, seeds, manifest) =
        (StdRng::seed_from_u64(7), [written(), deflated(&[])], Manifest::parse(TEXT).unwrap());
    let mut survivors = 0;
    for round in 0..rounds {
        if let Ok(mut bundle) = open(mutated(&seeds[round % 2], &mut random)) {
            survivors += 1;
            for (name, content) in FILES {
                assert!(bundle.read(name).ok().is_none_or(|bytes| bytes == content), "round {round}");
            }
            assert_eq!(bundle.manifest, manifest, "round {round}");
        }
        // The archive's checksums keep damage from the manifest's parser, so it gets its own.
        if let Ok(parsed) = Manifest::parse(&String::from_utf8_lossy(&mutated(TEXT.as_bytes(), &mut random))) {
            assert!(parsed.models.values().flat_map(Model::shape).flatten().all(|size| (1..=145).contains(&size)));
            assert_eq!(Manifest::parse(&parsed.to_toml()).unwrap(), parsed);
        }
    }
    assert!(0 < survivors && survivors < rounds / 2, "{survivors}");
}

#[test]
fn damaged_bundles() {
    fuzz(10_000);
}

#[test]
#[ignore = "slow suite"]
fn a_million_damaged_bundles() {
    fuzz(1_000_000);
}

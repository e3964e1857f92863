//! The result objects' identity and character sets. Outside tools check their content, in `tests/programs/pacs`.

use super::*;
use crate::read::dataset::DataSet;
use crate::write::{Code, Content, Earlier, Entry, Group, Objects, Picture, Source};

fn source(instance: Attributes) -> Source {
    Source::from(&scans(&[instance], Arrival::Over)[0])
}

fn content(score: f64, label: &str) -> Content {
    let entries = vec![Entry::Number(Code::own("score", "Score"), score, Code::unit(None))];
    Content { groups: vec![Group { name: "plugin".into(), entries, ..Group::default() }], comments: vec![label.into()] }
}

fn files(objects: &Objects) -> [Vec<u8>; 2] {
    [objects.report(), objects.summary(Picture { width: 1, height: 1, pixels: &[[1, 2, 3]] })]
}

pub(super) fn sample() -> [Vec<u8>; 2] {
    files(&Objects::new(&source(slice(0)), &content(0.5, "A label"), None))
}

fn parsed(file: &[u8]) -> DataSet<'_> {
    DataSet::parse(&file[132..], Encoding::Explicit, |_| false).0
}

fn holds(file: &[u8], text: impl AsRef<[u8]>) -> bool {
    memchr::memmem::find(file, text.as_ref()).is_some()
}

#[test]
fn the_same_result_has_the_same_uids_and_a_changed_one_names_its_predecessor() {
    let uids = |files: &[Vec<u8>; 2]| files.each_ref().map(|file| parsed(file).ascii(tags::SOP_INSTANCE_UID));
    let (first, source) = (sample(), source(slice(0)));
    assert_eq!(uids(&first), uids(&sample()));

    let earlier = Earlier::read(&first[0]).unwrap();
    assert!(Objects::new(&earlier.source, &content(0.5, "A label"), Some(&earlier)).are_unchanged());
    let corrected = self::source(slice(0).with(tags::PATIENT_ID, "P2"));
    for (source, score) in [(&source, 0.6), (&corrected, 0.5)] {
        let objects = Objects::new(source, &content(score, "A label"), Some(&earlier));
        let second = files(&objects);
        assert!(!objects.are_unchanged());
        for ((new, old), file) in uids(&second).iter().zip(uids(&first)).zip(&second) {
            assert!(*new != old && holds(file, old));
        }
        let second = Earlier::read(&second[0]).unwrap();
        assert!(Objects::new(&second.source, &content(score, "A label"), Some(&second)).are_unchanged());
        let undone = files(&Objects::new(&earlier.source, &content(0.5, "A label"), Some(&second)));
        assert_ne!(uids(&undone), uids(&first));
    }
}

#[test]
fn names_keep_their_bytes_in_any_character_set() {
    let cases: [(&str, &[u8], &str, &[u8]); 6] = [
        ("\\ISO 2022 IR 87", b"Yamada^Tarou=\x1b$B;3ED\x1b(B^\x1b$BB@O:\x1b(B", "\\ISO 2022 IR 87", b"? ?"),
        ("ISO_IR 144", b"\xb8\xd2\xd0\xdd\xde\xd2", "ISO_IR 144", b"? ?"),
        ("ISO_IR 100", b"M\xfcller", "ISO_IR 100", b"\xb5 ?"),
        ("", b"M\xfcller", "ISO_IR 100", b"\xb5 ?"),
        ("ISO_IR 192", "王^小東".as_bytes(), "ISO_IR 192", "µ 脳".as_bytes()),
        ("ISO_IR 100", b"Doe", "ISO_IR 192", "µ 脳".as_bytes()),
    ];
    for (stated, name, written, label) in cases {
        let source = source(slice(0).with(tags::SPECIFIC_CHARACTER_SET, stated).with(tags::PATIENT_NAME, name));
        let files = files(&Objects::new(&source, &content(0.5, "µ 脳"), None));
        assert!(holds(&files[0], label), "{stated}");
        for top in files.each_ref().map(|file| parsed(file)) {
            assert_eq!(
                (top.get(tags::PATIENT_NAME).unwrap().trimmed(), top.ascii(tags::SPECIFIC_CHARACTER_SET)),
                (name, written.into())
            );
        }
    }
}

#[test]
fn an_invalid_date_time_or_age_is_written_empty() {
    let invalid = [
        (tags::PATIENT_AGE, "42"),
        (tags::PATIENT_BIRTH_DATE, "19641340"),
        (tags::STUDY_DATE, "2024.03.01"),
        (tags::STUDY_TIME, "12:30:00"),
        (tags::PATIENT_SEX, "U"),
    ];
    let valid = [(tags::PATIENT_AGE, "042Y"), (tags::STUDY_TIME, "123000.25"), (tags::PATIENT_BIRTH_DATE, "19640229")];
    for (values, kept) in [(&invalid[..], false), (&valid, true)] {
        let report = Objects::new(&source(slice(0).with_all(values)), &content(0.5, ""), None).report();
        for (tag, value) in values {
            assert_eq!(parsed(&report).ascii(*tag), if kept { value } else { "" });
        }
    }
}

#[test]
fn our_own_objects_are_no_input() {
    assert!(Folder::of(sample()).series().is_empty());
}

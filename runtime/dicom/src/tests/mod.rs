//! Tests on small made-up series. The real sets are tested through the program, in `tests/programs/pacs`.

mod fuzz;
mod network;
mod objects;
mod reading;
mod selection;
mod series;

use std::fs;
use std::path::{Path, PathBuf};

use dicom_core::{Tag, VR};
use dicom_dictionary_std::{tags, uids};
use tempfile::TempDir;

use crate::read::dataset::Encoding;
use crate::write::attributes::{Attributes, file_start};
use crate::{Arrival, Header, Location, Rules, Scan, Series, Verdict, assemble, read_headers};

const SLICES: usize = 80;
const STEP_MM: f64 = 2.0;
const ROWS: u16 = 3;
const COLUMNS: u16 = 4;

/// The stored values of the slice at `position`, which no other slice or `volume` shares.
fn values(position: usize, volume: usize) -> Vec<u16> {
    (0..usize::from(ROWS * COLUMNS)).map(|pixel| (volume * 1000 + position * 12 + pixel) as u16).collect()
}

fn pixel_bytes(values: &[u16]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

impl Attributes {
    fn with_all(self, values: &[(Tag, &str)]) -> Self {
        values.iter().fold(self, |all, (tag, value)| all.with(*tag, value))
    }

    fn numbered(self, number: usize) -> Self {
        self.with(tags::INSTANCE_NUMBER, number.to_string()).with(tags::SOP_INSTANCE_UID, format!("1.2.3.4.{number}"))
    }

    fn pixels(self, values: &[u16]) -> Self {
        self.typed(tags::PIXEL_DATA, VR::OW, pixel_bytes(values))
    }

    fn file(&self) -> Vec<u8> {
        let start = file_start(uids::MR_IMAGE_STORAGE, "1.2.3", uids::EXPLICIT_VR_LITTLE_ENDIAN);
        [start, self.encode(Encoding::Explicit)].concat()
    }
}

fn position(slice: usize) -> String {
    format!("{}\\-100\\90", 80.0 - slice as f64 * STEP_MM)
}

/// One sagittal slice of an MPRAGE.
fn slice(index: usize) -> Attributes {
    let text = [
        (tags::SOP_CLASS_UID, uids::MR_IMAGE_STORAGE),
        (tags::IMAGE_TYPE, "ORIGINAL\\PRIMARY\\M\\ND"),
        (tags::MODALITY, "MR"),
        (tags::STUDY_DATE, "20240301"),
        (tags::SERIES_DESCRIPTION, "t1_mprage_sag"),
        (tags::PATIENT_NAME, "Doe^Jane"),
        (tags::PATIENT_ID, "P1"),
        (tags::PATIENT_AGE, "061Y"),
        (tags::PATIENT_SEX, "F"),
        (tags::SCANNING_SEQUENCE, "GR\\IR"),
        (tags::MR_ACQUISITION_TYPE, "3D"),
        (tags::SLICE_THICKNESS, "2"),
        (tags::REPETITION_TIME, "2300"),
        (tags::ECHO_TIME, "2.98"),
        (tags::INVERSION_TIME, "900"),
        (tags::FLIP_ANGLE, "9"),
        (tags::STUDY_INSTANCE_UID, "1.2.3"),
        (tags::SERIES_INSTANCE_UID, "1.2.3.4"),
        (tags::IMAGE_POSITION_PATIENT, &position(index)),
        (tags::IMAGE_ORIENTATION_PATIENT, "0\\1\\0\\0\\0\\-1"),
        (tags::PIXEL_SPACING, "1.5\\1"),
    ];
    let sizes = [(tags::ROWS, ROWS), (tags::COLUMNS, COLUMNS), (tags::BITS_ALLOCATED, 16), (tags::BITS_STORED, 12)];
    let sized = sizes.into_iter().fold(Attributes::new(), |all, (tag, value)| all.short(tag, value));
    sized.with_all(&text).numbered(index + 1).pixels(&values(index, 0))
}

fn slices() -> Vec<Attributes> {
    (0..SLICES).map(slice).collect()
}

fn all_with(values: &[(Tag, &str)]) -> Vec<Attributes> {
    slices().into_iter().map(|slice| slice.with_all(values)).collect()
}

/// The same series as one enhanced instance, its frames from last to first.
fn enhanced() -> Attributes {
    let group = |tag, values: &[(Tag, &str)], all: Attributes| all.items(tag, [Attributes::new().with_all(values)]);
    let orientation = [(tags::IMAGE_ORIENTATION_PATIENT, "0\\1\\0\\0\\0\\-1")];
    let shared = group(tags::PLANE_ORIENTATION_SEQUENCE, &orientation, Attributes::new());
    let shared = group(tags::PIXEL_MEASURES_SEQUENCE, &[(tags::PIXEL_SPACING, "1.5\\1")], shared);
    let frame = |index| {
        group(tags::PLANE_POSITION_SEQUENCE, &[(tags::IMAGE_POSITION_PATIENT, &position(index))], Attributes::new())
    };
    slice(0)
        .with_all(&[
            (tags::IMAGE_POSITION_PATIENT, ""),
            (tags::IMAGE_ORIENTATION_PATIENT, ""),
            (tags::PIXEL_SPACING, ""),
        ])
        .with(tags::SOP_CLASS_UID, uids::ENHANCED_MR_IMAGE_STORAGE)
        .with(tags::NUMBER_OF_FRAMES, SLICES.to_string())
        .items(tags::SHARED_FUNCTIONAL_GROUPS_SEQUENCE, [shared])
        .items(tags::PER_FRAME_FUNCTIONAL_GROUPS_SEQUENCE, (0..SLICES).rev().map(frame))
        .pixels(&(0..SLICES).rev().flat_map(|index| values(index, 0)).collect::<Vec<_>>())
}

fn header_of(mut file: &[u8], rules: &Rules) -> Result<Option<Header>, crate::Error> {
    Header::read(&Location { path: "in/file.dcm".into(), entry: None }, &mut file, rules)
}

/// The series of instances that are never loaded.
fn in_memory(instances: &[Attributes], rules: &Rules) -> Vec<Series> {
    assemble(instances.iter().map(|instance| header_of(&instance.file(), rules).unwrap().unwrap()).collect())
}

fn scans(instances: &[Attributes], arrival: Arrival) -> Vec<Scan> {
    in_memory(instances, &Rules::default()).iter().flat_map(|series| series.scans(arrival)).collect()
}

/// Each scan's verdict in short, such as `score`, `score child` or `wait missing_slices`.
fn outcome(scans: &[Scan]) -> String {
    let short = |scan: &Scan| match &scan.verdict {
        Verdict::Score { flags } => flags.iter().fold("score".to_owned(), |all, flag| format!("{all} {}", flag.code)),
        Verdict::Wait(reason) => format!("wait {}", reason.code),
        Verdict::Refuse(reason) => format!("refuse {}", reason.code),
        Verdict::Skip(reason) => format!("skip {}", reason.code),
    };
    scans.iter().map(short).collect::<Vec<_>>().join(", ")
}

fn message(scan: &Scan) -> &str {
    match &scan.verdict {
        Verdict::Wait(reason) | Verdict::Refuse(reason) | Verdict::Skip(reason) => &reason.message,
        Verdict::Score { .. } => "",
    }
}

/// Files on disk, named by their order.
struct Folder(TempDir, Vec<PathBuf>);

impl Folder {
    fn of(files: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let folder = TempDir::new().unwrap();
        let write = |(index, bytes)| {
            let path = folder.path().join(format!("{index:04}"));
            fs::write(&path, bytes).unwrap();
            path
        };
        let paths = files.into_iter().enumerate().map(write).collect();
        Self(folder, paths)
    }

    fn with(instances: &[Attributes]) -> Self {
        Self::of(instances.iter().map(Attributes::file))
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn series(&self) -> Vec<Series> {
        assemble(self.1.iter().flat_map(|path| read_headers(path, &Rules::default()).unwrap()).collect())
    }

    fn scans(&self, arrival: Arrival) -> Vec<Scan> {
        self.series().iter().flat_map(|series| series.scans(arrival)).collect()
    }

    /// The voxels of each scan, all of which must be fit to score.
    fn voxels(&self) -> Vec<Vec<f32>> {
        let scans = self.scans(Arrival::Open);
        assert!(scans.iter().all(|scan| outcome(std::slice::from_ref(scan)) == "score"), "{}", outcome(&scans));
        scans.iter().map(|scan| scan.load().unwrap().data).collect()
    }
}

fn expected(volume: usize) -> Vec<f32> {
    (0..SLICES).flat_map(|index| values(index, volume)).map(f32::from).collect()
}

/// The same cases on every run.
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}

//! Preprocessing: agreement with SPM, the same answer from any scanner, and quality control.

mod agreement;
mod alter;
mod cohort;
mod drawn;
mod ordinary;
mod refusals;
mod stability;
mod traced;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use alter::Head;
use sulcus_cohort::{Person, stats};
use sulcus_tests::{dicom_set, exits, shared, sulcus};
use sulcus_vbm::{DEMO_HEAD, Maps, Options, preprocess};
use sulcus_volume::{Volume, nifti};

const STRUCTURES: [&str; 2] = ["hippocampus", "amygdala"];

static DEMO: LazyLock<Head> = LazyLock::new(|| Head::new(nifti::decode(DEMO_HEAD).unwrap()));

fn maps(scan: Volume) -> Maps {
    preprocess(scan, Options::default()).unwrap()
}

/// A shared DICOM series as a NIfTI file in `folder`.
fn converted(set: &str, folder: &Path) -> Option<PathBuf> {
    let out = folder.join(format!("{set}-nifti"));
    exits(0, sulcus(folder).arg("convert").arg(dicom_set(set, folder)?).arg("--out").arg(&out));
    std::fs::read_dir(out).unwrap().map(|entry| entry.unwrap().path()).find(|path| nifti::stem(path).is_some())
}

/// The three heads that SPM has segmented.
fn reference_heads(folder: &Path) -> Option<[(&'static str, PathBuf); 3]> {
    Some([
        ("philips", converted("t1_philips_classic_mprage", folder)?),
        ("aomic0001", shared("heads/aomic0001_T1w.nii.gz")?),
        ("ixi533", shared("heads/ixi533_T1w.nii.gz")?),
    ])
}

fn both_sides_ml(maps: &Maps, structure: &str) -> f64 {
    ["left", "right"].iter().map(|side| maps.regions_ml[&format!("{structure}_{side}")]).sum()
}

/// Each structure's z, as the mean of its two sides.
fn z(norms: &sulcus_cohort::Norms, regions_ml: &std::collections::BTreeMap<String, f64>, person: &Person) -> [f64; 2] {
    STRUCTURES.map(|structure| {
        let side = |side: &str| {
            let region = format!("{structure}_{side}");
            norms.z(&region, regions_ml[&region], person).unwrap()
        };
        side("left").midpoint(side("right"))
    })
}

fn percent_change(from: f64, to: f64) -> f64 {
    100.0 * (to / from - 1.0)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

/// The slope of the least-squares line through pairs, and their correlation.
fn slope_and_correlation(pairs: &[(f64, f64)]) -> (f64, f64) {
    let (x, y): (Vec<f64>, Vec<f64>) = pairs.iter().copied().unzip();
    let products = pairs.iter().map(|(a, b)| (a - stats::mean(&x)) * (b - stats::mean(&y)));
    let covariance = products.sum::<f64>() / (pairs.len() - 1) as f64;
    (covariance / stats::sd(&x).powi(2), covariance / (stats::sd(&x) * stats::sd(&y)))
}

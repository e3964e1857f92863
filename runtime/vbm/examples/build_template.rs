//! Writes the template's images; `scripts/build-template` fetches the sources and calls this.
//!
//!     build_template SOURCES OUT SCAN...

use std::path::PathBuf;

use anyhow::{Context, Result};
use sulcus_vbm::build_template::{Icbm, scaffold, with_cohort_priors};
use sulcus_volume::nifti::{self, Storage};

fn main() -> Result<()> {
    let paths: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [sources, out, scans @ ..] = &paths[..] else { anyhow::bail!("usage: build_template SOURCES OUT SCAN...") };
    anyhow::ensure!(!scans.is_empty(), "the priors need scans to average");
    let read = |name: &str| nifti::read(&sources.join(format!("{name}.nii.gz"))).context(name.to_owned());
    let icbm = Icbm {
        mask: read("icbm_mask")?,
        grey: read("icbm_grey")?,
        white: read("icbm_white")?,
        cerebra: read("cerebra")?,
    };
    let scaffold = scaffold(&icbm, [read("spm_grey")?.assume_space(), read("spm_white")?.assume_space()]);
    let scans =
        scans.iter().map(|path| nifti::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display())));
    let assets = with_cohort_priors(scaffold, scans)?;

    for (name, image) in assets.named() {
        let largest = image.data.iter().copied().fold(1e-6, f32::max);
        let step = if ["labels", "parcels"].contains(&name) { 1.0 } else { largest / 255.0 };
        nifti::write(&out.join(format!("{name}.nii.gz")), image, Storage::U8 { step })?;
    }
    Ok(())
}

//! Finds the regions whose size depends so much on the scanner that the built-in norms must not judge them.

use std::collections::BTreeSet;

use anyhow::Result;
use sulcus_cohort::{Healthy, Norms, stats};

/// The mean z that a site may have, under norms that were fitted without it.
const LARGEST_MEAN_Z: f64 = 0.4;

/// Both sides of each structure whose mean z passes the limit at some site, by more than that mean's standard error.
/// Without that allowance a site of nine people would rule out a fifth of the structures by chance.
pub fn unsteady_regions(cohort: &[Healthy], norms: &Norms) -> Result<BTreeSet<String>> {
    let mut unsteady = BTreeSet::new();
    for site in cohort.iter().map(|scan| &scan.site).collect::<BTreeSet<_>>() {
        let (own, others): (Vec<_>, Vec<_>) = cohort.iter().cloned().partition(|scan| scan.site == *site);
        let left_out = Norms::refit(&others, norms, norms.method_version, "")?;
        for structure in norms.regions().filter_map(|region| region.strip_suffix("_left")) {
            let sides = ["left", "right"].map(|side| format!("{structure}_{side}"));
            let z = |scan: &Healthy| {
                let [left, right] = sides.each_ref().map(|side| left_out.z(side, scan.regions_ml[side], &scan.person));
                Some(left?.midpoint(right?))
            };
            let scores: Vec<f64> = own.iter().filter_map(z).collect();
            if stats::mean(&scores).abs() - stats::sd(&scores) / (scores.len() as f64).sqrt() > LARGEST_MEAN_Z {
                unsteady.extend(sides);
            }
        }
    }
    Ok(unsteady)
}

//! The OASIS tables: FreeSurfer volumes with clinical dementia ratings.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use sulcus_cohort::{Healthy, Person, Table};

/// Each region's columns, left and right, in OASIS-1.
const OASIS_1: &[(&str, [&str; 2])] = &[
    ("hippocampus", ["Left-Hippocampus", "Right-Hippocampus"]),
    ("amygdala", ["Left-Amygdala", "Right-Amygdala"]),
    ("inferior_lateral_ventricle", ["Left-Inf-Lat-Vent", "Right-Inf-Lat-Vent"]),
    ("lateral_ventricle", ["Left-Lateral-Ventricle", "Right-Lateral-Ventricle"]),
    ("thalamus", ["Left-Thalamus-Proper", "Right-Thalamus-Proper"]),
    ("caudate", ["Left-Caudate", "Right-Caudate"]),
    ("putamen", ["Left-Putamen", "Right-Putamen"]),
    ("pallidum", ["Left-Pallidum", "Right-Pallidum"]),
    ("accumbens_area", ["Left-Accumbens-area", "Right-Accumbens-area"]),
];
/// The AD model weighs the first of those.
const AD_REGIONS: usize = 3;
const OASIS_2: &[(&str, [&str; 2])] = &[("hippocampus", ["LeftHippoVol", "RightHippoVol"])];

/// OASIS rated everyone from this age, and has no patient under it.
pub const ELDERLY_YEARS: f64 = 60.0;

pub struct Visit {
    pub scan: Healthy,
    /// The clinical dementia rating. Young people, who were not rated, count as 0.
    pub cdr: f64,
    /// Since the person's first visit.
    pub days: f64,
}

impl Visit {
    pub fn is_impaired(&self) -> bool {
        self.cdr > 0.0
    }
}

pub fn is_elderly(scan: &Healthy) -> bool {
    scan.person.age_years >= Some(ELDERLY_YEARS)
}

/// The regions that the AD model weighs.
pub fn regions() -> impl Iterator<Item = &'static str> {
    OASIS_1[..AD_REGIONS].iter().map(|(region, _)| *region)
}

/// The visits of OASIS-1 and of OASIS-2.
pub fn read(folder: &Path) -> Result<[Vec<Visit>; 2]> {
    let table = |name, regions| visits(&folder.join(name), regions).with_context(|| format!("in {name}"));
    Ok([table("oasis1_volumes.csv", OASIS_1)?, table("oasis2_hippocampus.csv", OASIS_2)?])
}

fn visits(path: &Path, regions: &[(&str, [&str; 2])]) -> Result<Vec<Visit>> {
    let (table, mut visits) = (Table::read(path)?, Vec::new());
    for row in table.rows() {
        let cell = |name| -> Result<_> { Ok(row.number(table.column(name)?)?) };
        let number = |name| cell(name)?.with_context(|| format!("line {} has no {name}", row.line));
        let mut regions_ml = BTreeMap::new();
        for (region, [left, right]) in regions {
            regions_ml.insert(format!("{region}_left"), number(left)? / 1000.0);
            regions_ml.insert(format!("{region}_right"), number(right)? / 1000.0);
        }
        let person = Person { tiv_ml: number("eTIV")?, age_years: row.age_years, sex: row.sex };
        let scan = Healthy { id: row.person(), site: None, person, regions_ml };
        let cdr = if is_elderly(&scan) { number("CDR")? } else { cell("CDR")?.unwrap_or(0.0) };
        visits.push(Visit { scan, cdr, days: number("days").unwrap_or(0.0) });
    }
    Ok(visits)
}

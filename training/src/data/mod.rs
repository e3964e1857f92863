//! Scans with their labels.
//!
//! - [`Cohort`] joins the output of `sulcus run` to a participant table, under a [`Label`].
//! - [`maps`] reads one scan, and [`Loader`] streams batches.
//! - [`folds`] divides a cohort so that no one is on both sides.

pub mod folds;
mod label;
mod loader;
pub mod maps;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use sulcus_cohort::{Table, results, stats};
use tch::{Device, Tensor};

pub use label::{Class, Label};
pub use loader::Loader;

use crate::progress;

const READ_BATCH: usize = 16;
const QUALITY_LIMIT_SD: f64 = 2.0;

/// One scan. Its maps stay on disk.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub folder: PathBuf,
    /// The same for every scan of one person, however the id is spelt.
    pub person: String,
    pub participant_id: Option<String>,
    pub class: Class,
    pub site: Option<String>,
    pub dataset: Option<String>,
    /// Its cell in the column that folds are made by.
    pub group: Option<String>,
    pub age_years: Option<f64>,
    pub mmse: Option<f64>,
    /// Whether a person with mild cognitive impairment went on to dementia.
    pub converted: Option<bool>,
}

impl Sample {
    pub fn is_positive(&self) -> bool {
        self.class == Class::Positive
    }

    /// The result's id.
    pub fn id(&self) -> String {
        self.folder.file_name().unwrap_or_default().to_string_lossy().into()
    }
}

pub struct Cohort {
    pub samples: Vec<Sample>,
    /// Whether another tool made any of the maps.
    pub finished_maps: bool,
    /// What was left out, and why.
    pub notes: Vec<String>,
}

impl Cohort {
    /// The scans under `out` that have a row in the table, in the table's order.
    pub fn read(out: &Path, table: &Table, label: &Label, group: Option<&str>) -> Result<Self> {
        let label_column = table.column(&label.column)?;
        let group = group.map(|name| table.column(name)).transpose()?;
        let [site, dataset, mmse, converted] = ["site", "dataset", "mmse", "converted"].map(|c| table.column(c).ok());
        let conversion = Label::yes_or_no("converted");

        let (mut samples, mut unlisted, mut methods) = (Vec::new(), 0, BTreeSet::new());
        for scan in results::scans(out)? {
            let scan = scan?;
            let Some(row) = scan.row(table)? else {
                unlisted += 1;
                continue;
            };
            let text = |column: Option<usize>| row.text(column?).map(String::from);
            methods.insert(scan.method_version);
            let sample = Sample {
                person: row.person(),
                participant_id: row.participant_id.clone(),
                class: label.class(row, label_column)?,
                site: text(site),
                dataset: text(dataset),
                group: text(group),
                age_years: row.age_years.or(scan.age_years),
                mmse: mmse.map(|column| row.number(column)).transpose()?.flatten(),
                converted: converted.map(|column| conversion.class(row, column)).transpose()?.and_then(|c| c.truth()),
                folder: scan.folder,
            };
            samples.push((row.line, sample));
        }
        ensure!(
            !samples.is_empty(),
            "none of the {unlisted} scored scans in {} has a row in the table; \
             its file or participant_id column must name the paths that `sulcus run` was given",
            out.display()
        );
        ensure!(
            methods.iter().flatten().count() <= 1,
            "the maps come from several versions of the preprocessing; run the older scans again"
        );
        samples.sort_by_key(|(line, _)| *line);

        let rows_without_scan = table.rows().len() - samples.chunk_by(|a, b| a.0 == b.0).count();
        let (samples, blank): (Vec<_>, Vec<_>) = (samples.into_iter().map(|(_, sample)| sample))
            .partition(|s| s.class != Class::Other(String::new()) || s.converted.is_some());
        let counts = [
            (unlisted, "Scans without a row in the table"),
            (rows_without_scan, "Rows without a scored scan"),
            (blank.len(), "Scans with a blank label"),
        ];
        let notes = counts.iter().filter(|(count, _)| *count > 0).map(|(n, what)| format!("{what}: {n}.")).collect();
        Ok(Self { samples, finished_maps: methods.contains(&None), notes })
    }

    /// The paper's quality control: drops scans whose `mwc1` correlates with the grand mean by less than
    /// their data set's mean minus 2 SD.
    pub fn drop_outliers(&mut self, loader: &Loader) -> Result<()> {
        let all: Vec<&Sample> = self.samples.iter().collect();
        let bar = progress::bar("Quality control", 2 * all.len());
        let unit_mwc1 = |input: &Tensor| {
            let map = input.select(1, 1).flatten(1, -1);
            let centred = &map - map.mean_dim(1, true, None);
            &centred / centred.norm_scalaropt_dim(2, [1], true).clamp_min(1e-12)
        };
        let mean = unit_mwc1(&loader.mean(&all, |scans| bar.inc(scans as u64))?);
        let mut correlations = Vec::new();
        loader.stream(&all, READ_BATCH, Device::Cpu, |chunk, input| {
            correlations.extend(Vec::<f64>::try_from((unit_mwc1(&input) * &mean).sum_dim_intlist(1, false, None))?);
            bar.inc(chunk.len() as u64);
            Ok(())
        })?;

        let set = |sample: &Sample| sample.dataset.clone().or_else(|| sample.site.clone());
        let mut by_set = BTreeMap::<_, Vec<f64>>::new();
        all.iter().zip(&correlations).for_each(|(sample, &r)| by_set.entry(set(sample)).or_default().push(r));
        let limits: BTreeMap<_, _> =
            by_set.into_iter().map(|(set, r)| (set, stats::mean(&r) - QUALITY_LIMIT_SD * stats::sd(&r))).collect();
        let mut correlations = correlations.into_iter();
        let outliers =
            self.samples.extract_if(.., |sample| correlations.next().is_some_and(|r| r < limits[&set(sample)]));
        let ids: Vec<String> = outliers.map(|sample| sample.id()).collect();
        if !ids.is_empty() {
            self.notes.push(format!("Scans dropped by quality control: {} ({}).", ids.len(), ids.join(", ")));
        }
        Ok(())
    }

    /// The scans of the two classes.
    pub fn labelled(&self) -> Vec<&Sample> {
        self.samples.iter().filter(|sample| sample.class.truth().is_some()).collect()
    }
}

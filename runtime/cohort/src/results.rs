//! The output of `sulcus run`, read back.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::{Healthy, Person, Row, Sex, Table, TableError};

const FORMAT: u32 = 1;

/// Why a folder of results cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{} cannot be read as the output of `sulcus run`: {problem}.", path.display())]
pub struct ResultsError {
    path: PathBuf,
    problem: String,
}

/// A scan that was scored, and that no later result supersedes.
#[derive(Clone, Debug)]
pub struct Scan {
    /// The result's folder, which holds its maps.
    pub folder: PathBuf,
    /// Each path at which it arrived.
    pub paths: Vec<PathBuf>,
    /// The version of the preprocessing; `None` for another tool's maps.
    pub method_version: Option<u32>,
    /// The age that it was scored with.
    pub age_years: Option<f64>,
    /// The sex that it was scored with.
    pub sex: Option<Sex>,
    /// Total intracranial volume. Another tool's maps have none.
    pub tiv_ml: Option<f64>,
    /// Each region's volume.
    pub regions_ml: BTreeMap<String, f64>,
}

impl Scan {
    /// The scan's row in a table.
    pub fn row<'a>(&self, table: &'a Table) -> Result<Option<&'a Row>, TableError> {
        self.paths.iter().find_map(|path| table.find(path, None).transpose()).transpose()
    }

    /// The scan as evidence for norms. The row's age and sex go before the result's own.
    pub fn healthy(self, row: Option<&Row>, site_column: Option<usize>) -> Option<Healthy> {
        let age_years = row.and_then(|row| row.age_years).or(self.age_years);
        let sex = row.and_then(|row| row.sex).or(self.sex);
        Some(Healthy {
            id: row.map_or_else(|| self.folder.to_string_lossy().into(), Row::person),
            site: row.and_then(|row| row.text(site_column?)).map(String::from),
            person: Person { tiv_ml: self.tiv_ml?, age_years, sex },
            regions_ml: self.regions_ml,
        })
    }
}

/// The scored scans directly under `out`, read one at a time in the order of their folders' names.
pub fn scans(out: &Path) -> Result<impl Iterator<Item = Result<Scan, ResultsError>>, ResultsError> {
    let entries = std::fs::read_dir(out).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = entries.map_err(|error| ResultsError { path: out.into(), problem: error.to_string() })?;
    let finished = entries.iter().filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    let mut files: Vec<_> = finished.map(|entry| entry.path().join("result.json")).filter(|f| f.is_file()).collect();
    files.sort();
    Ok(files.into_iter().filter_map(|path| {
        read(&path).map_err(|problem| ResultsError { problem: problem.to_string(), path }).transpose()
    }))
}

fn read(file: &Path) -> Result<Option<Scan>, Box<dyn std::error::Error>> {
    #[derive(Deserialize)]
    struct Record {
        format: u32,
        status: String,
        source: Source,
        #[serde(default)]
        subject: Subject,
        volumes_ml: Option<Volumes>,
        #[serde(default)]
        regions: BTreeMap<String, Region>,
        provenance: Provenance,
        superseded_by: Option<String>,
    }
    #[derive(Deserialize)]
    struct Source {
        path: PathBuf,
        #[serde(default)]
        other_paths: Vec<PathBuf>,
    }
    #[derive(Default, Deserialize)]
    struct Subject {
        age: Option<f64>,
        sex: Option<Sex>,
    }
    #[derive(Deserialize)]
    struct Volumes {
        tiv: Option<f64>,
    }
    #[derive(Deserialize)]
    struct Region {
        ml: f64,
    }
    #[derive(Deserialize)]
    struct Provenance {
        method: u32,
    }

    let record: Record = serde_json::from_slice(&std::fs::read(file)?)?;
    if record.format != FORMAT {
        return Err(format!("it has format {}, and this program reads format {FORMAT}", record.format).into());
    }
    let tiv_ml = record.volumes_ml.and_then(|volumes| volumes.tiv);
    Ok((record.status == "done" && record.superseded_by.is_none()).then(|| Scan {
        folder: file.with_file_name(""),
        paths: std::iter::once(record.source.path).chain(record.source.other_paths).collect(),
        method_version: tiv_ml.map(|_| record.provenance.method),
        age_years: record.subject.age,
        sex: record.subject.sex,
        tiv_ml,
        regions_ml: record.regions.into_iter().map(|(name, region)| (name, region.ml)).collect(),
    }))
}

//! `result.json`: what became of one scan.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
pub use sulcus_cohort::Sex;
pub use sulcus_vbm::Concern as Reason;
use sulcus_vbm::{Origin, Quality, TissueVolumes};

use crate::plugins::PluginResult;

pub const FORMAT: u32 = 1;
pub const FILE_NAME: &str = "result.json";
pub const NOTICE: &str = "For research use, not a medical device.";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub format: u32,
    /// Also the name of the result's folder. It tells nothing of the patient.
    pub id: String,
    pub status: Status,
    /// Present unless the status is `done`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    pub notice: String,
    pub source: Source,
    /// The age and sex that the scan was scored with.
    pub subject: Subject,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub volumes_ml: Option<TissueVolumes>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub regions: BTreeMap<String, Region>,
    #[serde(default)]
    pub qc: Quality,
    #[serde(default)]
    pub plugins: BTreeMap<String, PluginResult>,
    #[serde(default)]
    pub seconds: BTreeMap<String, f64>,
    pub provenance: Provenance,
    /// The id of the result of an earlier form of the same file or series.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub supersedes: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub superseded_by: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Scored.
    Done,
    /// Meant for scoring, but unfit for it.
    Refused,
    /// Not a 3D T1 scan.
    Skipped,
    /// Sulcus could not finish. `sulcus retry` tries again.
    Failed,
}

impl Status {
    pub const ALL: [Self; 4] = [Self::Done, Self::Refused, Self::Skipped, Self::Failed];

    pub fn name(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Refused => "refused",
            Self::Skipped => "skipped",
            Self::Failed => "failed",
        }
    }
}

/// Where a scan came from. Any of its text may hold a patient's name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Source {
    /// The file, or the folder of a series of several files.
    pub path: String,
    /// Other paths at which the same scan arrived.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_paths: Vec<String>,
    pub kind: SourceKind,
    pub files: usize,
    /// A digest of the scan's content.
    #[serde(default)]
    pub fingerprint: String,
    /// A digest of a NIfTI file's size and times.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamp: Option<String>,
    /// Tells apart the volumes of one DICOM series.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lineage: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub study_uid: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub series_uid: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub series_description: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceKind {
    #[default]
    Nifti,
    Dicom,
    FinishedMaps,
    /// It could not be opened.
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    /// In years.
    pub age: Option<f64>,
    pub sex: Option<Sex>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Region {
    pub ml: f64,
    /// Standard deviations from the norm, where there is one.
    pub z: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Provenance {
    /// The version of Sulcus.
    pub sulcus: String,
    /// The version of the preprocessing.
    pub method: u32,
    /// Who made the maps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub maps: Option<Origin>,
    /// A digest of the stored `wc1` and `mwc1`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub maps_sha256: Option<String>,
    /// The norms behind the z-scores.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub norms: Option<String>,
    /// 1 at first, and one more each time that the stored maps are scored again.
    pub revision: u32,
    pub finished: Timestamp,
}

impl Record {
    /// A first revision with nothing measured yet.
    pub fn new(id: &str, source: &Source, subject: Subject) -> Self {
        Self {
            format: FORMAT,
            id: id.to_owned(),
            status: Status::Done,
            reason: None,
            notice: NOTICE.into(),
            source: source.clone(),
            subject,
            volumes_ml: None,
            regions: BTreeMap::new(),
            qc: Quality::default(),
            plugins: BTreeMap::new(),
            seconds: BTreeMap::new(),
            provenance: Provenance {
                sulcus: env!("CARGO_PKG_VERSION").into(),
                method: sulcus_vbm::METHOD_VERSION,
                maps: None,
                maps_sha256: None,
                norms: None,
                revision: 1,
                finished: Timestamp::now(),
            },
            supersedes: None,
            superseded_by: None,
        }
    }

    /// Ends a record without a score.
    pub fn unscored(mut self, status: Status, reason: Reason) -> Self {
        (self.status, self.reason, self.provenance.finished) = (status, Some(reason), Timestamp::now());
        self
    }

    /// Whether it is a score that no later result has replaced.
    pub fn is_standing_score(&self) -> bool {
        self.status == Status::Done && self.superseded_by.is_none()
    }

    /// Reads the record in a result folder.
    pub fn read(folder: &Path) -> Result<Self> {
        let bytes = std::fs::read(folder.join(FILE_NAME)).context("cannot read result.json")?;
        let record: Self = serde_json::from_slice(&bytes).context("result.json is damaged")?;
        ensure!(record.format == FORMAT, "result.json has format {}, and this Sulcus reads {FORMAT}", record.format);
        Ok(record)
    }
}

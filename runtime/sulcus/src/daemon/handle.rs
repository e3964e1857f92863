//! What the HTTP server and the DICOM node can ask of the daemon.
#![allow(unused_variables)]

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempDir};

use crate::config::Config;
use crate::record::{Reason, Status, Subject};

/// A cheap, shareable handle. Methods that touch the disk block.
#[derive(Clone)]
pub struct Daemon(Arc<Config>);

/// Where a scan is: on its way, or ended with a status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Queued,
    Running,
    Done,
    Refused,
    Skipped,
    Failed,
}

/// One line of the list of scans.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub id: String,
    pub status: State,
    /// When it ended, or else when it was queued.
    pub time: Timestamp,
    pub path: String,
    pub other_paths: Vec<String>,
    pub study_uid: Option<String>,
    pub series_uid: Option<String>,
    pub series_description: Option<String>,
    pub reason: Option<Reason>,
    /// The codes of its quality flags.
    pub flags: Vec<String>,
    pub scores: BTreeMap<String, f64>,
    pub superseded_by: Option<String>,
}

/// A search of the scans.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Found, in any case, in an id, path, UID, description or reason.
    pub text: String,
    pub status: Option<State>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
    pub limit: usize,
}

/// Scans, newest first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Page {
    pub scans: Vec<Summary>,
    pub next: Option<String>,
}

/// The live state. It holds no identifiers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Overview {
    pub workers: usize,
    /// Files and series that are not yet whole.
    pub waiting: usize,
    pub queued: usize,
    pub running: Vec<Running>,
    /// Every stored result.
    pub totals: BTreeMap<Status, u64>,
    /// Why nothing is being taken in, such as a full disk.
    pub paused: Option<String>,
    /// Events since the start by name, such as `ignored_files` or `worker_crashes`.
    pub counters: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Running {
    pub id: String,
    pub since: Timestamp,
    pub attempt: u32,
}

/// What an upload held.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Accepted {
    pub ids: Vec<String>,
    /// How many files were not images.
    pub ignored: usize,
}

/// One association or STOW-RS request. Dropping it says that the sender has finished.
pub struct Sender(Daemon);

/// Why an instance or an upload was not taken.
#[derive(Debug, thiserror::Error)]
pub enum IntakeError {
    #[error("The disk is full. Send it again later.")]
    DiskFull,
    #[error("{0}")]
    Invalid(Reason),
    #[error("It could not be stored: {0:#}")]
    Other(anyhow::Error),
}

impl From<io::Error> for IntakeError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::DiskFull,
            _ => Self::Other(error.into()),
        }
    }
}

impl Sender {
    /// An empty file on the daemon's disk, for one instance.
    pub fn new_file(&self) -> Result<NamedTempFile, IntakeError> {
        todo!()
    }

    /// Takes a DICOM file made by [`Self::new_file`], and returns once it is safely on disk.
    pub fn receive(&self, file: NamedTempFile) -> Result<(), IntakeError> {
        todo!()
    }
}

impl Daemon {
    pub fn config(&self) -> &Config {
        &self.0
    }

    pub fn metrics(&self) -> &crate::http::Metrics {
        todo!()
    }

    pub fn overview(&self) -> Overview {
        todo!()
    }

    /// Changes whenever the queue or the list of scans does.
    pub fn changes(&self) -> tokio::sync::watch::Receiver<u64> {
        todo!()
    }

    /// Resolves when the daemon begins to stop.
    pub async fn stopping(&self) {
        todo!()
    }

    pub fn is_stopping(&self) -> bool {
        todo!()
    }

    pub fn scans(&self, query: &Query) -> Result<Page> {
        todo!()
    }

    pub fn scan(&self, id: &str) -> Result<Option<Summary>> {
        todo!()
    }

    /// A finished scan's folder. Any text is safe as `id`.
    pub fn result_dir(&self, id: &str) -> Option<PathBuf> {
        todo!()
    }

    /// Queues these scans again, or every failed one if none is named, and says how many.
    pub fn retry(&self, ids: &[String]) -> Result<usize> {
        todo!()
    }

    /// Queues the stored maps of these scans, or of all, for the plugins now installed, and says how many.
    pub fn rescore(&self, ids: &[String]) -> Result<usize> {
        todo!()
    }

    /// Writes all state as JSON lines.
    pub fn export(&self, out: &mut dyn Write) -> Result<()> {
        todo!()
    }

    /// An empty folder on the daemon's disk, for the files of one upload.
    pub fn upload_dir(&self) -> Result<TempDir, IntakeError> {
        todo!()
    }

    /// Keeps a filled [`Self::upload_dir`] and queues the scans in it at once.
    pub fn accept_upload(&self, folder: TempDir, subject: Subject) -> Result<Accepted, IntakeError> {
        todo!()
    }

    pub fn sender(&self) -> Sender {
        Sender(self.clone())
    }

    /// A tree of the daemon's database. Its keys are text and its values JSON, for [`Self::export`].
    pub fn tree(&self, name: &str) -> Result<sled::Tree> {
        todo!()
    }
}

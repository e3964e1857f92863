//! Where a scan's age and sex come from: the arguments, then a table, then the scan's own header.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sulcus_cohort::{Table, TableError};

use super::folders::BIDS_MARK;
use crate::cli::WrongCall;
use crate::job::{Entry, Job, Task};
use crate::record::Subject;

#[derive(Default)]
pub struct Subjects {
    pub given: Subject,
    /// A table for all scans, which is read again whenever it changes.
    named: Option<PathBuf>,
    /// The table last read.
    loaded: Option<(Option<Entry>, Result<Table, TableError>)>,
    /// Scans for which the named table has no row.
    pub unlisted: usize,
    /// Why a BIDS data set's own table could not be used.
    pub bids_fault: Option<String>,
}

impl Subjects {
    pub fn following(table: Option<PathBuf>) -> Self {
        Self { named: table, ..Self::default() }
    }

    /// Fails if the table cannot be used as it is now.
    pub fn check(table: Option<&Path>) -> Result<()> {
        let read = |path: &Path| Table::read(path).with_context(|| WrongCall(path.display().to_string()));
        table.map(read).transpose().map(drop)
    }

    /// Sets a job's subject. A wrong age gives a wrong score, so a table that is in doubt refuses the job.
    pub(super) fn apply(&mut self, job: &mut Job, path: &Path, patient_id: Option<&str>, stated: Subject) {
        let is_scored = !matches!(job.task, Task::End(..));
        let listed = self.listed(path, patient_id).unwrap_or_else(|(code, message)| {
            if is_scored {
                job.task =
                    Task::refuse(code, format!("The participants table cannot be used for this scan: {message}"));
                job.source.stamp = None;
                job.source.fingerprint = crate::job::digest(format!("{} {code}", job.source.fingerprint));
            }
            Some(Subject::default())
        });
        self.unlisted += usize::from(is_scored && self.named.is_some() && listed.is_none());
        let choices = [self.given, listed.unwrap_or_default(), stated];
        job.subject =
            Subject { age: choices.iter().find_map(|one| one.age), sex: choices.iter().find_map(|one| one.sex) };
    }

    fn listed(&mut self, path: &Path, patient_id: Option<&str>) -> Result<Option<Subject>, (&'static str, String)> {
        let bids = || {
            path.ancestors().find(|folder| folder.join(BIDS_MARK).exists()).map(|root| root.join("participants.tsv"))
        };
        let Some(table) = self.named.clone().or_else(|| bids().filter(|table| table.exists())) else { return Ok(None) };
        let file = Entry::at(&table);
        let (_, loaded) = match self.loaded.take().filter(|(read_from, _)| *read_from == file) {
            Some(loaded) => self.loaded.insert(loaded),
            None => self.loaded.insert((file, Table::read(&table))),
        };
        let fault = |error: &TableError| (error.code(), error.to_string());
        let row = loaded
            .as_ref()
            .map_err(fault)
            .and_then(|table| table.find(path, patient_id).map_err(|error| fault(&error)));
        match row {
            Err((_, message)) if self.named.is_none() => {
                self.bids_fault.get_or_insert_with(|| format!("{}: {message}", table.display()));
                Ok(None)
            }
            row => Ok(row?.map(|row| Subject { age: row.age_years, sex: row.sex })),
        }
    }
}

/// `NAME.json`, which says that the upload in the folder `NAME` beside it is whole.
#[derive(Serialize, Deserialize)]
pub struct Upload {
    pub format: u32,
    pub subject: Subject,
}

impl Upload {
    pub const FORMAT: u32 = 1;

    pub fn read(description: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(description).ok()?).ok()
    }

    pub fn folder(description: &Path) -> PathBuf {
        description.with_extension("")
    }
}

//! Keeps what comes over the network. Once a file is in its place it is safe, because the watcher finds it again.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempDir};

use super::Daemon;
use super::arrivals::Event;
use crate::disk;
use crate::intake::{Key, Upload};
use crate::job::Entry;
use crate::record::Subject;

/// What an upload held.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Accepted {
    pub ids: Vec<String>,
    /// How many files were not images.
    pub ignored: usize,
}

/// Why an instance or an upload was not taken.
#[derive(Debug, thiserror::Error)]
pub enum IntakeError {
    #[error("The disk is full. Send it again later.")]
    DiskFull,
    #[error("It could not be stored: {0:#}")]
    Other(anyhow::Error),
}

impl From<anyhow::Error> for IntakeError {
    fn from(error: anyhow::Error) -> Self {
        if disk::is_full(&error) { Self::DiskFull } else { Self::Other(error) }
    }
}

impl From<io::Error> for IntakeError {
    fn from(error: io::Error) -> Self {
        anyhow::Error::from(error).into()
    }
}

/// A number that this process has not used, and a name that no process has.
fn fresh_name() -> (u64, String) {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let number = NEXT.fetch_add(1, Ordering::Relaxed);
    (number, format!("{}-{number}", Timestamp::now().strftime("%Y%m%dT%H%M%S-%6f")))
}

/// One association or STOW-RS request. Dropping it says that the sender has finished.
pub struct Sender {
    daemon: Daemon,
    number: u64,
    folder: PathBuf,
    files: AtomicU64,
}

impl Sender {
    /// An empty file on the daemon's disk, for one instance.
    pub fn new_file(&self) -> Result<NamedTempFile, IntakeError> {
        self.daemon.need_room()?;
        Ok(NamedTempFile::new_in(&self.daemon.folders.scratch)?)
    }

    /// Takes a DICOM file made by [`Self::new_file`], and returns once it is safely on disk.
    pub fn receive(&self, file: NamedTempFile) -> Result<(), IntakeError> {
        let path = self.folder.join(format!("{:06}.dcm", self.files.fetch_add(1, Ordering::Relaxed) + 1));
        file.as_file().sync_data()?;
        if !self.folder.exists() {
            fs::create_dir_all(&self.folder)?;
            disk::sync(&self.daemon.folders.received)?;
        }
        let file = file.persist(&path).map_err(io::Error::from)?;
        let entry = Entry { stamp: (&file.metadata()?).into(), path };
        self.daemon.ledger.note(&entry.path, entry.stamp);
        _ = self.daemon.events.send(Event::Received(entry, self.number));
        disk::sync(&self.folder)?;
        self.daemon.count("received_instances", 1);
        Ok(())
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        _ = self.daemon.events.send(Event::SenderClosed(self.number));
    }
}

impl Daemon {
    fn need_room(&self) -> Result<(), IntakeError> {
        if self.has_room() { Ok(()) } else { Err(IntakeError::DiskFull) }
    }

    pub fn sender(&self) -> Sender {
        let (number, name) = fresh_name();
        Sender { daemon: self.clone(), number, folder: self.folders.received.join(name), files: AtomicU64::new(0) }
    }

    /// An empty folder on the daemon's disk, for the files of one upload.
    pub fn upload_dir(&self) -> Result<TempDir, IntakeError> {
        self.need_room()?;
        Ok(TempDir::new_in(&self.folders.scratch)?)
    }

    /// Keeps a filled [`Self::upload_dir`] and queues the scans in it at once.
    pub fn accept_upload(&self, folder: TempDir, subject: Subject) -> Result<Accepted, IntakeError> {
        self.need_room()?;
        let description = self.folders.uploads.join(fresh_name().1 + ".json");
        disk::sync_tree(folder.path())?;
        fs::rename(folder.path(), Upload::folder(&description))?;
        let json = serde_json::to_vec(&Upload { format: Upload::FORMAT, subject }).map_err(io::Error::from)?;
        disk::replace(&description, |file| file.write_all(&json))?;

        let file = Entry::at(&description).ok_or(io::Error::from(io::ErrorKind::NotFound))?;
        self.ledger.note(&file.path, file.stamp);
        let admitted =
            self.admit(&mut self.intake(), &Key::Upload(description.clone()), &[file], Timestamp::now(), None);
        let found = admitted.inspect_err(|_| self.ledger.unnote(&description))?;
        // A copy of an earlier scan leads to that scan's result.
        let ids =
            found.jobs.iter().map(|job| self.results.same_content(job).map_or(job.id.clone(), |record| record.id));
        Ok(Accepted { ids: ids.collect(), ignored: found.ignored })
    }
}

//! Keeps the index, `results.csv` and our copies of received files in order.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use rayon::prelude::*;
use tracing::info;

use super::Daemon;
use crate::disk;
use crate::intake::Upload;
use crate::job::Entry;
use crate::pacs;

const TICK: Duration = Duration::from_millis(200);
const WORKER_IDLE: Duration = Duration::from_secs(30);
const EXPIRE_EVERY: Duration = Duration::from_secs(60);
const AFTER_ERROR: Duration = Duration::from_secs(10);
/// Rewriting a large `results.csv` takes no more than one part in this many of the time.
const TABLE_REST: u32 = 30;
const RECORDS_AT_ONCE: usize = 256;
/// An upload's folder is in place a moment before its description.
const UNDESCRIBED_GRACE: Duration = Duration::from_secs(3600);

impl Daemon {
    /// Result files are the record: the index gains those that it lacks, and loses those that are gone.
    pub(super) fn reconcile(&self) -> Result<()> {
        for entry in self.index.places.scan("") {
            let id = String::from_utf8_lossy(&entry?.0).into_owned();
            if !self.queue.contains(&id) && !self.results.contains(&id) {
                self.index.remove(&id)?;
            }
        }
        let mut missing = Vec::new();
        for id in self.results.ids().filter(|id| !self.queue.contains(id)) {
            if self.index.places.get(&id)?.is_none_or(|place| place.status.is_none()) {
                missing.push(id);
            }
        }
        for ids in missing.chunks(RECORDS_AT_ONCE) {
            for record in ids.par_iter().filter_map(|id| self.results.get(id)).collect::<Vec<_>>() {
                self.index.put_record(&record)?;
            }
        }
        self.store.flush()
    }

    /// The tidying thread.
    pub(super) fn keep_up(&self) {
        let expire_every = self.config.storage.retention_days.days().clamp(5 * TICK, EXPIRE_EVERY);
        let mut next_expiry = Instant::now() + 5 * TICK;
        let mut participants = None;
        while !self.is_stopping() {
            std::thread::sleep(TICK);
            self.workers.cool(WORKER_IDLE);
            self.write_table_if_due();
            if let Err(error) = self.follow_participants(&mut participants) {
                self.report(&error, "A change to the participants table could not be applied.");
            }
            if Instant::now() >= next_expiry {
                if let Err(error) = self.expire() {
                    self.report(&error, "Old copies of received files could not be deleted.");
                }
                release_free_memory();
                next_expiry = Instant::now() + expire_every;
            }
        }
    }

    pub(super) fn write_table_if_due(&self) {
        let (Ok(mut due), start) = (self.table_due.try_lock(), Instant::now()) else { return };
        if start >= *due && self.index.table_is_stale() && self.has_room() {
            *due = start + if self.write_table() { TABLE_REST * start.elapsed() } else { AFTER_ERROR };
        }
    }

    /// Says whether it worked.
    pub(super) fn write_table(&self) -> bool {
        self.index
            .write_table(self.results.out())
            .inspect_err(|error| self.report(error, "results.csv could not be written."))
            .is_ok()
    }

    fn expire(&self) -> Result<()> {
        let retention = self.config.storage.retention_days.days();
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut deleted = 0;
        for folder in entries(&self.folders.received) {
            // One association's files are all about as old, so a young folder costs one look.
            for file in entries(&folder).take_while(|file| disk::age(file) > retention) {
                if self.is_finished_with(&file)? {
                    fs::remove_file(file)?;
                    deleted += 1;
                }
            }
            // An open association may be about to put its first file in an empty folder.
            if disk::age(&folder) > EXPIRE_EVERY {
                _ = fs::remove_dir(folder);
            }
        }
        for path in entries(&self.folders.uploads) {
            if path.is_dir() {
                if disk::age(&path) > UNDESCRIBED_GRACE && !path.with_extension("json").exists() {
                    _ = fs::remove_dir_all(path);
                }
            } else if disk::age(&path) > retention && self.is_finished_with(&path)? {
                _ = fs::remove_dir_all(Upload::folder(&path));
                fs::remove_file(path)?;
                deleted += 1;
            }
        }
        if deleted > 0 {
            self.count("expired_files", deleted);
            info!(files = deleted, "Deleted received files that were past their retention.");
        }
        Ok(())
    }

    /// Whether intake has dealt with a file, and no job or delivery that came of it is pending.
    fn is_finished_with(&self, path: &Path) -> Result<bool> {
        let _turn = self.turn.lock().unwrap();
        let settled = Entry::at(path).map(|file| self.ledger.outcome(&file)).transpose()?.flatten();
        let is_pending = |id: &String| self.queue.contains(id) || self.queue.is_held(id) || pacs::is_pending(self, id);
        Ok(settled.is_some_and(|settled| !settled.ids.iter().any(is_pending)))
    }
}

/// Sled churns through pages on many threads, and glibc keeps what each has freed unless it is asked.
fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes the allocator's own locks, and touches no memory that is in use.
    unsafe {
        libc::malloc_trim(0);
    }
}

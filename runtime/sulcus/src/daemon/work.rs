//! Takes jobs from the queue to their results.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tracing::{error, info, warn};

use super::Daemon;
use super::index::Place;
use super::queue::Queued;
use crate::helper::Fault;
use crate::job::{AnyPath, Entry, Job, Task};
use crate::record::{Record, Status};
use crate::workers::{ATTEMPTS, Draft};
use crate::{intake, pacs, results};

const POLL: Duration = Duration::from_secs(1);
const AFTER_ERROR: Duration = Duration::from_secs(5);

impl Daemon {
    /// One worker's thread.
    pub(super) fn work(&self) {
        while !self.is_stopping() {
            let Some(id) = self.queue.claim(POLL) else { continue };
            if !self.has_room() {
                self.queue.release(&id);
                std::thread::sleep(POLL);
                continue;
            }
            self.changed();
            if let Err(error) = self.step(&id) {
                self.queue.delay(&id, AFTER_ERROR);
                self.report(&error, "A result could not be stored. It will be tried again.");
            }
            self.queue.release(&id);
            self.changed();
            self.write_table_if_due();
        }
    }

    fn step(&self, id: &str) -> Result<()> {
        let queued = {
            let _turn = self.turn.lock().unwrap();
            let Some(queued) = self.queue.get(id)? else { return Ok(()) };
            if let Some(record) = self.earlier_result(&queued) {
                return self.finish(&queued, &record);
            }
            if !queued.job.files.iter().all(Entry::is_unchanged) {
                return self.withdraw(&queued);
            }
            queued
        };
        let counts = self.queue.counts();
        let outcome = self.workers.attempt(&queued.job, &self.results, counts.queued + counts.running.len());
        let is_unchanged = queued.job.files.iter().all(Entry::is_unchanged);

        // Intake may have replaced or added to the job meanwhile.
        let _turn = self.turn.lock().unwrap();
        let Some(mut now) = self.queue.get(id)? else { return Ok(()) };
        if !is_unchanged || self.queue.is_held(id) {
            return Ok(());
        }
        let mut draft = match outcome {
            Ok(Some(draft)) => draft,
            Ok(None) => return self.queue.remove(id),
            Err(fault @ Fault::DiskFull) => return Err(fault.into_error()),
            Err(Fault::Other { code, message }) => {
                self.count("worker_failures", 1);
                now.failures += 1;
                warn!(id, code, attempt = now.failures, cause = message, "An attempt failed.");
                if now.failures < ATTEMPTS {
                    self.queue.put(&now, &[])?;
                    return self.store.flush();
                }
                if now.job.task == Task::Rescore {
                    error!(id, code, "The stored maps could not be scored again. The earlier result stands.");
                    return self.queue.remove(id);
                }
                Draft::failed(&now.job, &self.results, &code, &message).map_err(Fault::into_error)?
            }
        };
        if Timestamp::now() < now.patience && intake::may_be_arriving(&now.job, &draft.record) {
            info!(id, "The scan is incomplete. Waiting for the rest.");
            now.due = now.patience;
            return self.queue.put(&now, &[]);
        }
        results::add_paths(&mut draft.record.source, &now.job.source);
        // The job must outlive a crash from here on, or its deliveries would be lost.
        self.store.flush()?;
        self.results.publish(draft.folder, &mut draft.record)?;
        self.finish(&now, &draft.record)
    }

    /// The result that makes a job needless: its own from before a crash, or a copy's.
    pub(super) fn earlier_result(&self, queued: &Queued) -> Option<Record> {
        let own = self.results.get(&queued.job.id);
        if queued.again {
            own.filter(|record| record.provenance.finished > queued.queued)
        } else {
            own.or_else(|| self.results.same_content(&queued.job))
        }
    }

    /// All that follows publishing. Each step can be repeated, and the job leaves the queue last.
    pub(super) fn finish(&self, queued: &Queued, record: &Record) -> Result<()> {
        let (id, code) = (&record.id, record.reason.as_ref().map(|reason| reason.code.as_str()));
        if self.index.places.get(id)? == Some(Place::of(record)) {
            self.count("duplicates", 1);
        } else {
            pacs::after_result(self, record)?;
            self.index.put_record(record)?;
            self.metrics.observe(record);
            match record.status {
                Status::Done => info!(id, seconds = record.seconds.get("total"), "Scored."),
                Status::Refused => info!(id, code, "Refused."),
                Status::Skipped => info!(id, code, "Skipped."),
                Status::Failed => error!(id, code, "Failed. `sulcus retry` queues it again."),
            }
        }
        if queued.job.task != Task::Rescore {
            self.link(&queued.job, record)?;
        }
        match record.status {
            Status::Done => self.origins.remove(id)?,
            _ if queued.job.id == *id => self.origins.put(id, &queued.origin)?,
            _ => {}
        }
        self.dequeue(&queued.job.id)?;
        self.store.flush()
    }

    pub(super) fn link(&self, job: &Job, record: &Record) -> Result<()> {
        self.results.link(job, record)?.iter().try_for_each(|changed| self.index.put_record(changed))
    }

    /// Has intake take these files as new.
    pub(super) fn look_again(&self, paths: Vec<PathBuf>) -> Result<()> {
        paths.iter().try_for_each(|path| self.ledger.forget(path))?;
        self.hints.add(paths);
        Ok(())
    }

    /// Drops a job whose files have changed or gone, and has intake look at them afresh.
    fn withdraw(&self, queued: &Queued) -> Result<()> {
        warn!(id = queued.job.id, code = "input_changed", "The scan's files changed or went before it was processed.");
        self.count("withdrawn", 1);
        let mut paths: Vec<_> = queued.job.files.iter().map(|file| file.path.clone()).collect();
        let AnyPath(origin) = queued.origin.clone();
        if !paths.contains(&origin) {
            paths = vec![origin];
        }
        self.look_again(paths)?;
        self.dequeue(&queued.job.id)
    }

    /// Takes a job out of the queue, and out of the list unless it has a result.
    pub(super) fn dequeue(&self, id: &str) -> Result<()> {
        if self.index.places.get(id)?.is_some_and(|place| place.status.is_none()) {
            match self.results.get(id) {
                Some(record) => self.index.put_record(&record)?,
                None => self.index.remove(id)?,
            }
        }
        self.queue.remove(id)
    }
}

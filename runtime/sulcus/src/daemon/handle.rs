//! What the HTTP server and the DICOM node can ask of the daemon.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::Ordering;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use super::queue::{Queued, RESCORING};
use super::{Daemon, Page, Query, State, Summary};
use crate::config::Config;
use crate::job::{AnyPath, Entry};
use crate::record::{Record, Status};
use crate::workers;

const EXPORT_FORMAT: u32 = 1;

/// The live state. It holds no identifiers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Overview {
    pub workers: usize,
    /// Files and series that are not yet whole.
    pub waiting: usize,
    pub queued: usize,
    pub running: Vec<Running>,
    /// Results that a PACS or a webhook is still owed.
    #[serde(default)]
    pub undelivered: usize,
    /// Every stored result.
    pub totals: BTreeMap<Status, u64>,
    /// Why nothing is being taken in, such as a full disk.
    pub paused: Option<String>,
    /// Events since the start by name, such as `ignored_files` or `worker_failures`.
    pub counters: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Running {
    pub id: String,
    pub since: Timestamp,
    pub attempt: u32,
}

impl Daemon {
    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn metrics(&self) -> &crate::http::Metrics {
        &self.metrics
    }

    pub fn overview(&self) -> Overview {
        let counts = self.queue.counts();
        Overview {
            workers: self.workers.count(),
            waiting: counts.waiting + self.arriving.load(Ordering::Relaxed),
            queued: counts.queued,
            running: counts.running,
            undelivered: crate::pacs::owed_count(self.config()),
            totals: self.index.totals(),
            paused: (!self.has_room()).then(|| "The disk is full.".into()),
            counters: self.counters.lock().unwrap().clone(),
        }
    }

    /// Changes whenever the queue or the list of scans does.
    pub fn changes(&self) -> tokio::sync::watch::Receiver<u64> {
        self.changes.subscribe()
    }

    /// Resolves when the daemon begins to stop.
    pub async fn stopping(&self) {
        _ = self.stop.subscribe().wait_for(|&stop| stop).await;
    }

    pub fn is_stopping(&self) -> bool {
        *self.stop.borrow()
    }

    fn live(&self, mut summary: Summary) -> Summary {
        if summary.status == State::Queued && self.queue.is_running(&summary.id) {
            summary.status = State::Running;
        }
        summary
    }

    pub fn scans(&self, query: &Query) -> Result<Page> {
        let (counts, totals) = (self.queue.counts(), self.index.totals());
        let with_status = query.status.map_or(u64::MAX, |state| match state {
            State::Queued | State::Running => (counts.waiting + counts.queued + counts.running.len()) as u64,
            State::Done => totals[&Status::Done],
            State::Refused => totals[&Status::Refused],
            State::Skipped => totals[&Status::Skipped],
            State::Failed => totals[&Status::Failed],
        });
        self.index.search(query, with_status, |summary| self.live(summary))
    }

    pub fn scan(&self, id: &str) -> Result<Option<Summary>> {
        Ok(self.index.get(id)?.map(|summary| self.live(summary)))
    }

    /// A finished scan's folder. Any text is safe as `id`.
    pub fn result_dir(&self, id: &str) -> Option<PathBuf> {
        crate::job::halves(id).map(|_| self.results.folder(id)).filter(|folder| folder.is_dir())
    }

    /// The ids that were named, or else all with this status.
    fn chosen(&self, ids: &[String], status: Status) -> Result<Vec<String>> {
        let mut chosen = ids.to_vec();
        for entry in self.index.places.scan("").take_while(|_| ids.is_empty()) {
            let (id, place) = entry?;
            chosen.extend((place.status == Some(status)).then(|| String::from_utf8_lossy(&id).into_owned()));
        }
        Ok(chosen)
    }

    /// Queues these unscored scans again, or every failed one if none is named, and says how many still had their input.
    pub fn retry(&self, ids: &[String]) -> Result<usize> {
        let (mut intake, mut count) = (self.intake(), 0);
        for id in self.chosen(ids, Status::Failed)? {
            let Some(file) = self.origins.get(&id)?.and_then(|AnyPath(path)| Entry::at(&path)) else { continue };
            let key = match self.upload_key(&file.path) {
                None => intake.sort(vec![file.clone()])?.pop().and_then(|sorted| sorted.key),
                upload => upload,
            };
            if let Some(key) = key {
                let found = self.admit(&mut intake, &key, &[file], Timestamp::now(), Some(&id))?;
                count += usize::from(!found.jobs.is_empty());
            }
        }
        self.store.flush()?;
        Ok(count)
    }

    /// Queues the stored maps of these scans, or of all, for the plugins now installed, and says how many need it.
    pub fn rescore(&self, ids: &[String]) -> Result<usize> {
        let mut count = 0;
        for id in self.chosen(ids, Status::Done)? {
            let Some(record) = self.results.get(&id).filter(Record::is_standing_score) else { continue };
            let _turn = self.turn.lock().unwrap();
            if !self.queue.contains(&id) && !self.workers.is_current(&record)? {
                let (job, origin, now) = (workers::rescoring(&record), AnyPath(PathBuf::new()), Timestamp::now());
                self.queue.put(
                    &Queued {
                        job,
                        origin,
                        queued: now,
                        rank: RESCORING,
                        due: now,
                        patience: now,
                        failures: 0,
                        again: true,
                    },
                    &[],
                )?;
                count += 1;
            }
        }
        self.store.flush()?;
        self.changed();
        Ok(count)
    }

    /// Writes all state as JSON lines: every entry of every tree.
    pub fn export(&self, out: &mut dyn Write) -> Result<()> {
        #[derive(Serialize)]
        struct Line<'a> {
            tree: &'a str,
            key: &'a str,
            value: &'a RawValue,
        }
        let mut out = std::io::BufWriter::new(out);
        writeln!(
            out,
            "{}",
            json!({"format": EXPORT_FORMAT, "sulcus": env!("CARGO_PKG_VERSION"), "exported": Timestamp::now()})
        )?;
        for name in self.store.db.tree_names() {
            for entry in &self.store.db.open_tree(&name)? {
                let (key, value) = entry?;
                let (tree, key) = (String::from_utf8_lossy(&name), String::from_utf8_lossy(&key));
                writeln!(
                    out,
                    "{}",
                    serde_json::to_string(&Line { tree: &tree, key: &key, value: serde_json::from_slice(&value)? })?
                )?;
            }
        }
        for delivery in crate::pacs::owed(self.config()) {
            writeln!(out, "{}", json!({"tree": "deliveries", "key": delivery.id, "value": delivery}))?;
        }
        Ok(out.flush()?)
    }
}

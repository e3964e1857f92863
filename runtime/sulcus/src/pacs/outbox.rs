//! What each destination is still owed.
//!
//! A delivery is a small file, `state/outbox/DESTINATION/ID.json`. Nothing else records that a result has not
//! reached its PACS, so it must outlive a lost database.

use std::collections::HashMap;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tracing::{error, info, warn};

use super::destination::{Courier, Destination, Unreadable, is_about_one_result};
use crate::config::Config;
use crate::daemon::Daemon;
use crate::disk;
use crate::record::{self, Record};

const FORMAT: u32 = 1;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// The longest pause for a destination that is down, and for a result that it turns away.
const LONGEST_OUTAGE_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_RESULT_PAUSE: Duration = Duration::from_secs(3600);
/// How long a stop waits for a delivery that is under way. It is sent again after the next start.
const DRAIN: Duration = Duration::from_secs(5);
/// After this many failures in a row, a person should look.
const WORRYING_FAILURES: u32 = 10;

/// Held to add or settle a delivery, so that settling one cannot remove the next revision's.
static FILES: Mutex<()> = Mutex::new(());
static ADDED: Notify = Notify::const_new();

/// One result that one destination is owed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    format: u32,
    pub id: String,
    destination: String,
    /// When the result was finished, which tells its revisions apart.
    finished: Timestamp,
}

/// The deliveries of one destination.
pub(super) struct Outbox {
    folder: PathBuf,
    destination: String,
}

impl Outbox {
    pub fn of(config: &Config, destination: &Destination) -> Self {
        Self { folder: config.state.join("outbox").join(destination.key()), destination: destination.to_string() }
    }

    fn path(&self, id: &str) -> PathBuf {
        self.folder.join(format!("{id}.json"))
    }

    fn add(&self, record: &Record) -> io::Result<()> {
        let (id, destination) = (record.id.clone(), self.destination.clone());
        let delivery = Delivery { format: FORMAT, id, destination, finished: record.provenance.finished };
        let _held = FILES.lock().unwrap_or_else(PoisonError::into_inner);
        if !self.folder.exists() {
            fs::create_dir_all(&self.folder)?;
            self.folder.ancestors().skip(1).take(2).try_for_each(disk::sync)?;
        }
        disk::replace(&self.path(&record.id), |file| file.write_all(&serde_json::to_vec(&delivery)?))
    }

    fn read(&self, id: &str) -> Option<Delivery> {
        serde_json::from_slice(&fs::read(self.path(id)).ok()?).ok()
    }

    /// The results that are owed.
    pub fn ids(&self) -> impl Iterator<Item = String> {
        let names = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
        names.filter_map(|name| Some(name.to_str()?.strip_suffix(".json")?.to_owned()))
    }

    /// The oldest first, so that a report arrives before the one that replaces it.
    fn owed(&self) -> Vec<Delivery> {
        let mut owed: Vec<_> = self.ids().filter_map(|id| self.read(&id)).collect();
        owed.sort_by_key(|delivery| delivery.finished);
        owed
    }

    fn settle(&self, delivery: &Delivery) -> io::Result<()> {
        let _held = FILES.lock().unwrap_or_else(PoisonError::into_inner);
        if self.read(&delivery.id).as_ref() == Some(delivery) {
            fs::remove_file(self.path(&delivery.id))
        } else {
            Ok(())
        }
    }
}

/// Called once a result is published and before its job leaves the queue, so after a crash it may be called twice.
pub fn after_result(daemon: &Daemon, record: &Record) -> Result<()> {
    for destination in Destination::all(&daemon.config().pacs).iter().filter(|destination| destination.wants(record)) {
        Outbox::of(daemon.config(), destination).add(record)?;
    }
    ADDED.notify_waiters();
    Ok(())
}

/// Whether a delivery of this result is still owed.
pub fn is_pending(daemon: &Daemon, id: &str) -> bool {
    let config = daemon.config();
    Destination::all(&config.pacs).iter().any(|destination| Outbox::of(config, destination).path(id).exists())
}

/// The number of deliveries that are owed.
pub fn owed_count(config: &Config) -> usize {
    Destination::all(&config.pacs).iter().map(|destination| Outbox::of(config, destination).ids().count()).sum()
}

/// Every delivery that is owed.
pub fn owed(config: &Config) -> Vec<Delivery> {
    Destination::all(&config.pacs).iter().flat_map(|destination| Outbox::of(config, destination).owed()).collect()
}

/// Empties one outbox, again and again, until the daemon stops.
pub(super) async fn deliver(courier: Courier, outbox: Outbox, daemon: Daemon) {
    let mut rounds =
        Rounds { courier, outbox, daemon: daemon.clone(), outage: Backoff::default(), refused: HashMap::new() };
    loop {
        let added = ADDED.notified();
        let round = tokio::task::spawn_blocking(move || (rounds.run(), rounds));
        let cut_off = async {
            daemon.stopping().await;
            tokio::time::sleep(DRAIN).await;
        };
        let (again, next) = tokio::select! {
            Ok(ended) = round => ended,
            () = cut_off => return,
        };
        rounds = next;
        tokio::select! {
            () = tokio::time::sleep_until(again.into()) => {}
            () = added, if rounds.outage.failures == 0 => {}
            () = daemon.stopping() => return,
        }
    }
}

/// A pause that doubles with each failure.
#[derive(Default)]
struct Backoff {
    failures: u32,
    due: Option<Instant>,
}

impl Backoff {
    fn fail(&mut self, longest: Duration) -> Duration {
        let pause = FIRST_PAUSE.saturating_mul(1 << self.failures.min(20)).min(longest);
        *self = Self { failures: self.failures + 1, due: Some(Instant::now() + pause) };
        pause
    }
}

struct Rounds {
    courier: Courier,
    outbox: Outbox,
    daemon: Daemon,
    outage: Backoff,
    /// By id, the results that failed alone or were in hand when the destination failed.
    refused: HashMap<String, Backoff>,
}

impl Rounds {
    /// Tries each delivery that is due, and says when to try again.
    fn run(&mut self) -> Instant {
        let mut owed = self.outbox.owed();
        self.refused.retain(|id, _| owed.iter().any(|delivery| delivery.id == *id));
        // A result that makes the destination fail must not stand in front of the others for ever.
        owed.sort_by_key(|delivery| self.refused.get(&delivery.id).is_some_and(|b| b.failures >= WORRYING_FAILURES));
        for delivery in owed {
            let waiting = self.refused.get(&delivery.id).and_then(|backoff| backoff.due) > Some(Instant::now());
            if waiting || self.daemon.is_stopping() {
                continue;
            }
            match self.attempt(&delivery) {
                Ok(()) => {
                    self.outage = Backoff::default();
                    self.refused.remove(&delivery.id);
                }
                Err(error) => {
                    if let Some(due) = self.failed(&delivery, &error) {
                        return due;
                    }
                }
            }
        }
        self.outage = Backoff::default();
        let idle = Instant::now() + LONGEST_RESULT_PAUSE;
        self.refused.values().filter_map(|backoff| backoff.due).fold(idle, Instant::min)
    }

    /// Notes a failure. If it is the destination's, says when to call it again.
    fn failed(&mut self, delivery: &Delivery, error: &anyhow::Error) -> Option<Instant> {
        let (alone, own) = (is_about_one_result(error), self.refused.entry(delivery.id.clone()).or_default());
        let (pause, failures) = if alone {
            (own.fail(LONGEST_RESULT_PAUSE), own.failures)
        } else {
            own.failures += 1;
            (self.outage.fail(LONGEST_OUTAGE_PAUSE), self.outage.failures)
        };
        self.daemon.count("delivery_failures", 1);
        let Delivery { id, destination, .. } = delivery;
        let (code, retry_seconds) = ("delivery_failed", pause.as_secs());
        if failures == WORRYING_FAILURES {
            error!(id, destination, code, retry_seconds, "A delivery keeps failing: {error:#}. Run `sulcus doctor`.");
        } else {
            warn!(id, destination, code, retry_seconds, "A delivery failed, and will be tried again: {error:#}.");
        }
        self.outage.due.filter(|_| !alone)
    }

    fn attempt(&self, delivery: &Delivery) -> Result<()> {
        let (config, Delivery { id, destination, .. }) = (self.daemon.config(), delivery);
        let folder = config.out.join(id);
        // Without results.csv the share is not mounted, and the result may well be there.
        let gone = |error: io::Error| error.kind() == ErrorKind::NotFound && config.out.join("results.csv").exists();
        if fs::metadata(folder.join(record::FILE_NAME)).is_err_and(gone) {
            self.daemon.count("deliveries_dropped", 1);
            warn!(id, destination, code = "result_deleted", "A result was deleted before it was delivered.");
            return Ok(self.outbox.settle(delivery)?);
        }
        let record = Record::read(&folder).context(Unreadable)?;
        // A result that was made for the wrong patient must not be filed under that patient once the error is known.
        if record.superseded_by.is_some() && !matches!(self.courier, Courier::Hook(_)) {
            self.daemon.count("deliveries_dropped", 1);
            info!(id, destination, code = "superseded", "A result was superseded before it was delivered.");
        } else {
            self.courier.send(&record, &folder, &config.pacs)?;
            self.daemon.count("deliveries", 1);
            info!(id, destination, "Delivered.");
        }
        Ok(self.outbox.settle(delivery)?)
    }
}

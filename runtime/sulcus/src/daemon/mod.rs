//! `sulcus serve`.
//!
//! Each stage is a thread: [`watch`] finds files, [`arrivals`] turns them into jobs in the [`queue`], [`work`] takes
//! those to their results, and [`upkeep`] tidies and follows the [`participants`] table. [`receive`] and [`handle`] serve
//! the DICOM node and the HTTP server.

mod arrivals;
pub mod commands;
mod handle;
mod index;
mod ledger;
mod participants;
mod queue;
mod receive;
mod serve;
mod store;
mod upkeep;
mod watch;
mod work;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
pub use handle::{Overview, Running};
pub use index::{Page, Query, State, Summary};
pub use receive::{Accepted, IntakeError, Sender};
pub use serve::{Args, serve};
pub use store::LOCK_NAME;
use tokio::sync::watch::Sender as Broadcast;
use tracing::{error, info};

use crate::config::Config;
use crate::disk;
use crate::job::AnyPath;
use crate::results::Results;
use crate::workers::Workers;

/// The folder of the state that holds what came by C-STORE and STOW-RS.
pub const RECEIVED: &str = "received";
/// The file of the state that says where the results are, for commands that run while the daemon does not.
const OUT_NOTE: &str = "out-path";
/// A spent quota does not show as free space, so a write that fails pauses intake for this long.
const AFTER_DISK_FULL: Duration = Duration::from_secs(5);

/// A cheap, shareable handle. Methods that touch the disk block.
#[derive(Clone)]
pub struct Daemon(Arc<Shared>);

pub struct Shared {
    config: Config,
    folders: Folders,
    results: Arc<Results>,
    workers: Workers,
    ledger: ledger::Ledger,
    queue: queue::Queue,
    index: index::Index,
    /// The input of each result that is not a score, for `retry`.
    origins: store::Table<AnyPath>,
    /// Held while a job enters or leaves the queue.
    turn: Mutex<()>,
    events: mpsc::Sender<arrivals::Event>,
    hints: Arc<watch::Hints>,
    /// Groups of files that have yet to go quiet.
    arriving: AtomicUsize,
    is_paused: AtomicBool,
    disk_was_full: Mutex<Option<Instant>>,
    /// When `results.csv` may next be written.
    table_due: Mutex<Instant>,
    store_has_failed: AtomicBool,
    counters: Mutex<BTreeMap<String, u64>>,
    metrics: crate::http::Metrics,
    changes: Broadcast<u64>,
    stop: Broadcast<bool>,
    store: store::Store,
}

struct Folders {
    state: PathBuf,
    received: PathBuf,
    uploads: PathBuf,
    /// Files on their way in, and unpacked zips. None of it outlives the process.
    scratch: PathBuf,
}

impl std::ops::Deref for Daemon {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Daemon {
    /// Takes the state folder and brings it into line with the results. No thread runs yet.
    fn open(mut config: Config) -> Result<(Self, mpsc::Receiver<arrivals::Event>)> {
        disk::keep_private(&config.storage);
        let state =
            disk::private_folder(&config.state).with_context(|| format!("cannot use {}", config.state.display()))?;
        let store = store::Store::open(&state)?;
        _ = std::fs::remove_dir_all(state.join("scratch"));
        let folder = |name| disk::private_folder(&state.join(name)).context("cannot write to the state folder");
        let folders = Folders {
            received: folder(RECEIVED)?,
            uploads: folder("uploads")?,
            scratch: folder("scratch")?,
            state: state.clone(),
        };
        config.state = state;
        let (events, receiver) = mpsc::channel();
        let daemon = Self(Arc::new(Shared {
            results: Results::open(&config.out)?.into(),
            workers: Workers::new(&config, &[])?,
            ledger: ledger::Ledger::open(&store)?,
            queue: queue::Queue::open(&store)?,
            index: index::Index::open(&store)?,
            origins: store.table("origins")?,
            turn: Mutex::default(),
            hints: Arc::default(),
            arriving: AtomicUsize::default(),
            is_paused: AtomicBool::default(),
            disk_was_full: Mutex::default(),
            table_due: Instant::now().into(),
            store_has_failed: AtomicBool::default(),
            counters: Mutex::default(),
            metrics: Default::default(),
            changes: Broadcast::default(),
            stop: Broadcast::default(),
            config,
            folders,
            events,
            store,
        }));
        let (note, out) = (daemon.folders.state.join(OUT_NOTE), daemon.results.out().as_os_str().as_encoded_bytes());
        if std::fs::read(&note).ok().as_deref() != Some(out) {
            disk::replace(&note, |file| std::io::Write::write_all(file, out))?;
        }
        daemon.reconcile()?;
        Ok((daemon, receiver))
    }

    fn changed(&self) {
        self.changes.send_modify(|count| *count += 1);
    }

    /// Adds to one of [`Overview::counters`].
    pub fn count(&self, name: &str, more: usize) {
        *self.counters.lock().unwrap().entry(name.into()).or_default() += more as u64;
    }

    fn begin_to_stop(&self) {
        self.stop.send_replace(true);
        self.queue.wake();
        self.hints.add([PathBuf::new()]);
        _ = self.events.send(arrivals::Event::Stop);
    }

    /// Whether there is room to write. Sled does not survive a failed write, so none is tried without room.
    fn has_room(&self) -> bool {
        let is_low = |path| disk::space(path, &self.config.storage).is_ok_and(|space| space.is_low);
        let is_full = self.disk_was_full.lock().unwrap().is_some_and(|time| time.elapsed() < AFTER_DISK_FULL)
            || is_low(&self.folders.state)
            || is_low(self.results.out());
        if self.is_paused.swap(is_full, Ordering::Relaxed) != is_full {
            if is_full {
                error!(code = "disk_full", "The disk is full. Intake is paused until there is room.");
            } else {
                info!("There is room on the disk again.");
            }
            self.changed();
        }
        !is_full
    }

    /// Deals with an error that stopped a thread's step. None of ours holds a path.
    fn report(&self, error: &anyhow::Error, message: &str) {
        if error.chain().any(|cause| cause.is::<sled::Error>()) {
            error!(code = "database", cause = %error.root_cause(), "The database failed. Starting again.");
            self.store_has_failed.store(true, Ordering::Relaxed);
            self.begin_to_stop();
        } else if disk::is_full(error) {
            *self.disk_was_full.lock().unwrap() = Some(Instant::now());
            self.has_room();
        } else {
            self.count("errors", 1);
            error!(code = "error", cause = format!("{error:#}"), "{message}");
        }
    }
}

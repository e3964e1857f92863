//! Groups new files, waits until each group has gone quiet, and queues its scans.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use tracing::{debug, info};

use super::Daemon;
use super::queue::{Queued, Rank};
use crate::disk::Scratch;
use crate::intake::{Found, Intake, Key, Subjects};
use crate::job::{self, AnyPath, Entry, Job};
use crate::results;

/// Few enough that a new arrival never waits long behind them.
const FILES_PER_TURN: usize = 256;
/// A lone file shows by itself whether it is whole. The same wait joins the associations of a sender that opens one
/// for each instance.
const BRIEF_QUIET: Duration = Duration::from_millis(400);
const TICK: Duration = Duration::from_millis(50);
const IDLE_TICK: Duration = Duration::from_secs(5);
const AFTER_ERROR: Duration = Duration::from_secs(2);

pub enum Event {
    /// New or changed files.
    Found(Rank, Vec<Entry>),
    /// An instance from the sender with this number.
    Received(Entry, u64),
    SenderClosed(u64),
    Stop,
}

/// Where a batch of files stands in line: the last goes first.
type Turn = (Rank, u64);

/// Files with one key, to which more may be added.
struct Group {
    files: BTreeMap<PathBuf, Entry>,
    /// The turns of its files' batches.
    first: Turn,
    last: Turn,
    changed: Instant,
    /// `None` unless all its files came over the network.
    senders: Option<BTreeSet<u64>>,
}

/// Files that were found together, and have yet to be read.
struct Batch {
    files: Vec<Entry>,
    seen: Instant,
    sender: Option<u64>,
}

struct Arrivals {
    daemon: Daemon,
    intake: Intake,
    unread: BTreeMap<Turn, Batch>,
    open_senders: BTreeSet<u64>,
    turns: u64,
    groups: HashMap<Key, Group>,
    unpacked: Vec<Weak<Scratch>>,
}

impl Daemon {
    /// The intake thread.
    pub(super) fn take_arrivals(&self, events: Receiver<Event>) {
        let (unread, open_senders, groups, unpacked) = Default::default();
        let mut arrivals =
            Arrivals { daemon: self.clone(), intake: self.intake(), unread, open_senders, turns: 0, groups, unpacked };
        let mut wait = IDLE_TICK;
        while !self.is_stopping() {
            let first = events.recv_timeout(wait).ok();
            if first.is_none() && wait == IDLE_TICK {
                arrivals.rest();
            }
            first.into_iter().chain(events.try_iter()).for_each(|event| arrivals.hear(event));
            wait = arrivals.advance().unwrap_or_else(|error| {
                self.report(&error, "New files could not be taken in. They will be tried again.");
                AFTER_ERROR
            });
            if self.arriving.swap(arrivals.groups.len(), Ordering::Relaxed) != arrivals.groups.len() {
                self.changed();
            }
        }
    }

    pub(super) fn intake(&self) -> Intake {
        let subjects = Subjects::following(self.config().participants.clone());
        Intake::new(self.config(), subjects, self.results.clone(), &self.folders.scratch)
    }

    /// Queues the scans in a group of files, in place of those that the same files made before.
    pub(super) fn admit(
        &self,
        intake: &mut Intake,
        key: &Key,
        new: &[Entry],
        rank: Rank,
        again: Option<&str>,
    ) -> Result<Found> {
        let series = series_of(key);
        let mut files: BTreeMap<_, _> = new.iter().map(|file| (file.path.clone(), file.clone())).collect();
        for path in series.iter().map(|series| self.ledger.members(series)).next().transpose()?.unwrap_or_default() {
            if let Some(file) = Entry::at(&path) {
                files.entry(path).or_insert(file);
            }
        }
        let found = intake.judge(key, &files.values().cloned().collect::<Vec<_>>())?;
        let ids: Vec<_> = found.jobs.iter().map(|job| job.id.clone()).collect();
        let is_container = matches!(key, Key::Zip(_) | Key::Upload(_));
        if !is_container {
            files.extend(found.jobs.iter().flat_map(|job| &job.files).map(|file| (file.path.clone(), file.clone())));
        }

        let _turn = self.turn.lock().unwrap();
        let mut displaced = BTreeSet::new();
        for path in files.keys().filter(|_| again.is_none()) {
            displaced.extend(self.ledger.get(path)?.into_iter().flat_map(|settled| settled.ids));
        }
        let now = Timestamp::now();
        for job in &found.jobs {
            // Nothing more can come for what was read out of an upload or a whole zip file.
            let is_from_zip = matches!(key, Key::Zip(_)) && (job.source.lineage.is_some() || job.files != new);
            let is_sealed = again.is_some() || matches!(key, Key::Upload(_)) || is_from_zip;
            let patience = if is_sealed { now } else { now + self.config().intake.incomplete_seconds.seconds() };
            let origin = job.files.first().filter(|_| !is_container).unwrap_or(&new[0]);
            let queued = Queued {
                job: Job { scan: None, ..job.clone() },
                origin: AnyPath(origin.path.clone()),
                queued: now,
                // An outdated copy goes first, so that the corrected one can name it.
                rank: rank + Duration::from_nanos(job.successor.is_some().into()),
                due: if job.unfinished { patience } else { now },
                patience,
                failures: 0,
                again: again == Some(&job.id),
            };
            self.submit(queued, &found.unpacked)?;
        }
        for id in displaced.iter().filter(|id| !ids.contains(id)) {
            if let Some(old) = self.queue.get(id)?.filter(|old| !old.again) {
                debug!(id, "Replaced by a later form of the scan.");
                let left_over = old.job.files.into_iter().map(|file| file.path);
                self.look_again(left_over.filter(|path| !is_container && !files.contains_key(path)).collect())?;
                self.dequeue(id)?;
            }
        }
        for file in files.values() {
            // An old member of the series that has changed since will arrive by itself.
            if new.contains(file) || self.ledger.outcome(file)?.is_some() {
                self.ledger.settle(file, &ids, series.as_deref())?;
            }
        }
        self.count("ignored_files", found.ignored);
        self.changed();
        Ok(found)
    }

    fn submit(&self, mut queued: Queued, unpacked: &[Arc<Scratch>]) -> Result<()> {
        let old = self.queue.get(&queued.job.id)?;
        if old.as_ref().is_some_and(|old| old.job.task == job::Task::Rescore) {
            return self.results.get(&queued.job.id).map_or(Ok(()), |record| self.link(&queued.job, &record));
        } else if let Some(old) = old {
            let newer = std::mem::replace(&mut queued.job.source, old.job.source);
            results::add_paths(&mut queued.job.source, &newer);
            queued.failures = old.failures;
            queued.again |= old.again;
        } else if let Some(record) = self.earlier_result(&queued) {
            return self.finish(&queued, &record);
        } else {
            info!(
                id = queued.job.id,
                "{}",
                if queued.due > queued.queued { "Waiting for the rest." } else { "Queued." }
            );
        }
        self.queue.put(&queued, unpacked)?;
        self.index.put_queued(&queued)
    }

    /// The key of a file that stands for an upload.
    pub(super) fn upload_key(&self, path: &Path) -> Option<Key> {
        (path.parent() == Some(&self.folders.uploads)).then(|| Key::Upload(path.to_owned()))
    }
}

fn series_of(key: &Key) -> Option<String> {
    if let Key::Series(series) = key { Some(job::group(series)) } else { None }
}

impl Arrivals {
    fn hear(&mut self, event: Event) {
        let (rank, files, sender) = match event {
            Event::Found(rank, files) => (rank, files, None),
            Event::Received(file, sender) => (Timestamp::now(), vec![file], Some(sender)),
            Event::SenderClosed(sender) => {
                self.open_senders.remove(&sender);
                return;
            }
            Event::Stop => return,
        };
        self.turns += 1;
        self.open_senders.extend(sender);
        self.unread.insert((rank, self.turns), Batch { files, seen: Instant::now(), sender });
    }

    fn add(&mut self, key: Key, file: Entry, turn: Turn, seen: Instant, sender: Option<u64>) {
        if let Some(series) = series_of(&key) {
            self.daemon.queue.hold(&series, true);
        }
        if self.groups.is_empty() {
            self.daemon.workers.warm();
        }
        let group = self.groups.entry(key).or_insert_with(|| Group {
            files: BTreeMap::new(),
            first: turn,
            last: turn,
            changed: seen,
            senders: Some(BTreeSet::new()),
        });
        (group.first, group.last, group.changed) =
            (group.first.min(turn), group.last.max(turn), group.changed.max(seen));
        group.files.insert(file.path.clone(), file);
        match (sender, &mut group.senders) {
            (Some(sender), Some(senders)) => _ = senders.insert(sender),
            _ => group.senders = None,
        }
    }

    /// Does one short piece of work, and says how long to wait before the next.
    fn advance(&mut self) -> Result<Duration> {
        if self.unread.is_empty() && self.groups.is_empty() {
            return Ok(IDLE_TICK);
        }
        if !self.daemon.has_room() {
            return Ok(AFTER_ERROR);
        }
        if let Some(key) = self.next_quiet() {
            let group = &self.groups[&key];
            let files: Vec<_> = group.files.values().cloned().collect();
            let found = self.daemon.admit(&mut self.intake, &key, &files, group.last.0, None)?;
            self.unpacked.extend(found.unpacked.iter().map(Arc::downgrade));
            self.groups.remove(&key);
            series_of(&key).inspect(|series| self.daemon.queue.hold(series, false));
        } else if self.unread.is_empty() {
            return Ok(TICK);
        } else {
            self.read_some()?;
        }
        Ok(Duration::ZERO)
    }

    /// The newest group that is quiet, and to which no unread file could belong.
    fn next_quiet(&mut self) -> Option<Key> {
        self.unpacked.retain(|folder| folder.strong_count() > 0);
        let may_unpack = self.unpacked.len() <= self.daemon.workers.count();
        let (quiet, unread) = (self.daemon.config().intake.quiet_seconds.seconds(), self.unread.keys().next_back());
        let ready = self.groups.iter().filter(|(key, group)| {
            let is_series = matches!(key, Key::Series(_) | Key::Unreadable(_));
            let senders_closed = group.senders.as_ref().is_some_and(|senders| senders.is_disjoint(&self.open_senders));
            group.changed.elapsed() >= if is_series && !senders_closed { quiet } else { quiet.min(BRIEF_QUIET) }
                && unread.is_none_or(|unread| if is_series { *unread < group.first } else { *unread <= group.last })
                && (may_unpack || !matches!(key, Key::Zip(_)))
        });
        ready.max_by_key(|(_, group)| group.last).map(|(key, _)| key.clone())
    }

    fn read_some(&mut self) -> Result<()> {
        let Some((&turn, &Batch { ref files, seen, sender })) = self.unread.last_key_value() else { return Ok(()) };
        let left = files.len().saturating_sub(FILES_PER_TURN);
        let (uploads, others): (Vec<_>, Vec<_>) = files[left..]
            .iter()
            .filter(|file| self.daemon.ledger.is_latest(file))
            .cloned()
            .partition(|file| self.daemon.upload_key(&file.path).is_some());
        for file in uploads {
            self.add(Key::Upload(file.path.clone()), file, turn, seen, None);
        }
        for sorted in self.intake.sort(others)? {
            match sorted.key {
                Some(key) => self.add(key, sorted.file, turn, seen, sender),
                None => {
                    self.daemon.ledger.settle(&sorted.file, &[], None)?;
                    self.daemon.count("ignored_files", 1);
                }
            }
        }
        if left == 0 {
            self.unread.remove(&turn);
        } else {
            self.unread.entry(turn).and_modify(|batch| batch.files.truncate(left));
        }
        Ok(())
    }

    /// Gives back what a burst made it take.
    fn rest(&mut self) {
        self.intake.rest();
        self.groups.shrink_to_fit();
    }
}

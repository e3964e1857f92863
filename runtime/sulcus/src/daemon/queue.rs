//! The jobs that are waiting or running. Sled holds them, and memory their order.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Running;
use super::store::{Store, Table};
use crate::disk::Scratch;
use crate::job::{AnyPath, Job};

/// The newest arrival goes first, so that a backlog never delays a new scan.
pub type Rank = Timestamp;
/// Files that were there at the start.
pub const BACKLOG: Rank = Timestamp::constant(1, 0);
pub const RESCORING: Rank = Timestamp::UNIX_EPOCH;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Queued {
    pub job: Job,
    /// The input that the job's files came from: one of them, a zip file or an upload.
    pub origin: AnyPath,
    pub queued: Timestamp,
    pub rank: Rank,
    /// It does not start before this.
    pub due: Timestamp,
    /// Until then, a scan that proves incomplete may still be arriving.
    pub patience: Timestamp,
    /// Only a worker's failure counts, so the daemon's own death costs nothing.
    pub failures: u32,
    /// Process it even though it has a result.
    pub again: bool,
}

struct Ticket {
    rank: Rank,
    due: Timestamp,
    failures: u32,
    /// Keeps unpacked files for as long as the job needs them.
    _unpacked: Vec<Arc<Scratch>>,
}

#[derive(Default)]
struct Order {
    tickets: BTreeMap<String, Ticket>,
    by_rank: BTreeSet<(Reverse<Rank>, String)>,
    running: Vec<Running>,
    /// Series to which files are being added.
    held: HashSet<String>,
}

impl Order {
    fn remove(&mut self, id: &str) -> Option<Ticket> {
        let ticket = self.tickets.remove(id)?;
        self.by_rank.remove(&(Reverse(ticket.rank), id.to_owned()));
        Some(ticket)
    }

    fn insert(&mut self, queued: &Queued, mut unpacked: Vec<Arc<Scratch>>) {
        let id = &queued.job.id;
        unpacked.extend(self.remove(id).into_iter().flat_map(|old| old._unpacked));
        self.by_rank.insert((Reverse(queued.rank), id.clone()));
        let ticket = Ticket { rank: queued.rank, due: queued.due, failures: queued.failures, _unpacked: unpacked };
        self.tickets.insert(id.clone(), ticket);
    }

    fn may_start(&self, id: &str, now: Timestamp) -> bool {
        let (group, content) = id.split_once('-').unwrap_or_default();
        // A copy of a running scan will find its result, and a later form of it must see what it supersedes.
        let is_related = |other: &Running| other.id.starts_with(group) || other.id.ends_with(content);
        self.tickets[id].due <= now && !self.held.contains(group) && !self.running.iter().any(is_related)
    }
}

pub struct Queue {
    jobs: Table<Queued>,
    order: Mutex<Order>,
    changed: Condvar,
}

/// How many jobs are in each state.
pub struct Counts {
    pub waiting: usize,
    pub queued: usize,
    pub running: Vec<Running>,
}

impl Queue {
    pub fn open(store: &Store) -> Result<Self> {
        let (jobs, mut order) = (store.table::<Queued>("jobs")?, Order::default());
        for entry in jobs.scan("") {
            order.insert(&entry?.1, Vec::new());
        }
        Ok(Self { jobs, order: order.into(), changed: Condvar::new() })
    }

    pub fn get(&self, id: &str) -> Result<Option<Queued>> {
        self.jobs.get(id)
    }

    pub fn put(&self, queued: &Queued, unpacked: &[Arc<Scratch>]) -> Result<()> {
        self.jobs.put(&queued.job.id, queued)?;
        self.order.lock().unwrap().insert(queued, unpacked.to_vec());
        self.changed.notify_one();
        Ok(())
    }

    pub fn remove(&self, id: &str) -> Result<()> {
        self.jobs.remove(id)?;
        let ticket = self.order.lock().unwrap().remove(id);
        drop(ticket);
        Ok(())
    }

    pub fn contains(&self, id: &str) -> bool {
        self.order.lock().unwrap().tickets.contains_key(id)
    }

    pub fn is_running(&self, id: &str) -> bool {
        self.order.lock().unwrap().running.iter().any(|running| running.id == id)
    }

    /// Takes the first job that may start, waiting for one no longer than `wait`. [`Self::release`] must follow.
    pub fn claim(&self, wait: Duration) -> Option<String> {
        let first = |order: &Order| {
            let now = Timestamp::now();
            order.by_rank.iter().map(|(_, id)| id).find(|id| order.may_start(id, now)).cloned()
        };
        let mut order = self.order.lock().unwrap();
        if first(&order).is_none() {
            drop(self.changed.wait_timeout(order, wait));
            return None;
        }
        let id = first(&order)?;
        let attempt = order.tickets[&id].failures + 1;
        order.running.push(Running { id: id.clone(), since: Timestamp::now(), attempt });
        Some(id)
    }

    pub fn release(&self, id: &str) {
        self.order.lock().unwrap().running.retain(|running| running.id != id);
        self.wake();
    }

    /// Keeps a job from starting for a while, without touching the disk.
    pub fn delay(&self, id: &str, by: Duration) {
        if let Some(ticket) = self.order.lock().unwrap().tickets.get_mut(id) {
            ticket.due = Timestamp::now() + by;
        }
    }

    pub fn wake(&self) {
        self.changed.notify_all();
    }

    /// While a series is held, none of its jobs starts or is published.
    pub fn hold(&self, series: &str, held: bool) {
        let mut order = self.order.lock().unwrap();
        if held {
            order.held.insert(series.to_owned());
        } else {
            order.held.remove(series);
            self.wake();
        }
    }

    pub fn is_held(&self, id: &str) -> bool {
        self.order.lock().unwrap().held.contains(crate::job::group_of(id))
    }

    pub fn counts(&self) -> Counts {
        let (order, now) = (self.order.lock().unwrap(), Timestamp::now());
        let waiting = order.tickets.values().filter(|ticket| ticket.due > now).count();
        let queued = order.tickets.len().saturating_sub(waiting + order.running.len());
        Counts { waiting, queued, running: order.running.clone() }
    }
}

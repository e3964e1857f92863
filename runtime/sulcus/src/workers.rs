//! The worker processes, from the side of `run` and the daemon.

use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::config::Config;
use crate::disk::Scratch;
use crate::helper::{Fault, Helper};
use crate::job::{AnyPath, Job, Task};
use crate::pipeline::Order;
use crate::record::{Reason, Record, Status};
use crate::results::{self, Results};
use crate::{norms, plugins};

/// A scan whose worker crashes, hangs or runs out of memory this often has failed.
pub const ATTEMPTS: u32 = 3;
const BYTES_PER_WORKER: usize = 1 << 30;

type Worker = Helper<Order, Record>;

pub struct Workers {
    config: Config,
    /// The plugins asked for; none means all.
    chosen: Vec<String>,
    norms: String,
    cores: usize,
    /// With the time at which each came free. The warmest is last.
    idle: Mutex<Vec<(Worker, Instant)>>,
    count: usize,
}

/// A result that is ready to be published.
pub struct Draft {
    pub folder: Scratch,
    pub record: Record,
}

impl Draft {
    /// What is known before the work, and the result that this one revises or supersedes.
    fn begin(job: &Job, results: &Results) -> Result<(Self, Option<Record>), Fault> {
        std::fs::create_dir_all(results.out())?;
        let mut record = Record::new(&job.id, &job.source, job.subject);
        let own = results.get(&job.id);
        if let Some(own) = &own {
            record.provenance.revision = own.provenance.revision + u32::from(own.status == Status::Done);
            record.supersedes = own.supersedes.clone();
        }
        let earlier = own.filter(|own| own.status == Status::Done).or_else(|| results.predecessors(job).pop());
        if let Some(earlier) = earlier.as_ref().filter(|earlier| earlier.id != job.id) {
            record.supersedes = Some(earlier.id.clone());
        }
        Ok((Self { folder: Scratch::new(results.out())?, record }, earlier))
    }

    fn end(mut self, record: Record, earlier: Option<&Record>) -> Self {
        self.record = record;
        if earlier.is_some_and(|earlier| earlier.id != self.record.id && !results::supersedes(&self.record, earlier)) {
            self.record.supersedes = None;
        }
        self
    }

    fn unscored(job: &Job, results: &Results, status: Status, reason: Reason) -> Result<Self, Fault> {
        let (draft, earlier) = Self::begin(job, results)?;
        let record = draft.record.clone().unscored(status, reason);
        Ok(draft.end(record, earlier.as_ref()))
    }

    /// The result of a job that has used all its attempts.
    pub fn failed(job: &Job, results: &Results, code: &str, cause: &str) -> Result<Self, Fault> {
        let advice = match code {
            "timeout" => "Raise workers.timeout_seconds, then try it again.",
            "out_of_memory" => "Raise workers.memory_mb, then try it again.",
            _ => "Try it again, and report the fault if it stays.",
        };
        let message = format!("{ATTEMPTS} attempts failed. In the last, {cause}. {advice}");
        Self::unscored(job, results, Status::Failed, Reason { code: code.into(), message })
    }
}

impl Workers {
    /// Checks the plugins and the norms, and starts no process yet.
    pub fn new(config: &Config, chosen: &[String]) -> Result<Self> {
        plugins::catalog(config, chosen)?;
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        // SAFETY: sysconf only reads a system setting.
        let memory_bytes = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) } as usize * rustix::param::page_size();
        let count = config.workers.count.map_or(cores.min(memory_bytes / BYTES_PER_WORKER).max(1), NonZeroUsize::get);
        let command = [&["worker-process".into(), "--".into()], chosen].concat();
        let idle =
            (0..count).map(|_| (Helper::new(command.clone(), config), Instant::now())).collect::<Vec<_>>().into();
        Ok(Self {
            config: config.clone(),
            chosen: chosen.to_vec(),
            norms: norms::load(config)?.name,
            cores,
            idle,
            count,
        })
    }

    /// No more threads than this may call [`Self::attempt`] at once.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Starts the next worker ahead of its job.
    pub fn warm(&self) {
        if let Some((worker, since)) = self.idle.lock().unwrap().last_mut() {
            // Its job will meet any fault again, and report it.
            _ = worker.start();
            *since = Instant::now();
        }
    }

    /// Stops the workers that have had nothing to do for a while.
    pub fn cool(&self, after: Duration) {
        let mut idle = self.idle.lock().unwrap();
        idle.iter_mut().filter(|(_, since)| since.elapsed() > after).for_each(|(worker, _)| worker.stop());
    }

    /// Whether a scored result already has these norms and a result from each plugin as it is now.
    /// The norms and plugins of another method than its own are not for it.
    pub fn is_current(&self, record: &Record) -> Result<bool> {
        let has = |package: &plugins::Package| {
            let result = record.plugins.get(&package.manifest.name);
            result.is_some_and(|result| {
                result.bundle_sha256 == package.sha256 && result.status != plugins::Status::Failed
            })
        };
        let due = plugins::due_on(record.provenance.method, plugins::entries(&self.config, &self.chosen)?);
        Ok(!self.has_newer_norms(record) && due.values().flatten().all(has))
    }

    fn has_newer_norms(&self, record: &Record) -> bool {
        record.provenance.method == sulcus_vbm::METHOD_VERSION && record.provenance.norms.as_ref() != Some(&self.norms)
    }

    /// Tries a job once. `None` means that a stored result needs no scoring again.
    ///
    /// The cores are shared among the `outstanding` jobs: a lone scan is soonest done on all of them, and many scans
    /// on one each.
    pub fn attempt(&self, job: &Job, results: &Results, outstanding: usize) -> Result<Option<Draft>, Fault> {
        if let Task::End(status, reason) = &job.task {
            return Draft::unscored(job, results, *status, reason.clone()).map(Some);
        }
        let (draft, earlier) = Draft::begin(job, results)?;
        let mut record = draft.record.clone();
        if job.task == Task::Rescore {
            let Some(stored) = earlier.clone().filter(|stored| stored.id == job.id) else { return Ok(None) };
            if self.is_current(&stored)? {
                return Ok(None);
            }
            record = self.revision_of(stored);
        }
        let order = Order {
            job: job.clone(),
            record,
            folder: AnyPath(draft.folder.path()),
            earlier: earlier
                .as_ref()
                .filter(|old| old.status == Status::Done)
                .map(|old| AnyPath(results.folder(&old.id))),
            threads: self.cores.div_ceil(outstanding.clamp(1, self.count)),
        };
        let (mut worker, _) = self.idle.lock().unwrap().pop().expect("a worker for each thread");
        let record = worker.call(order);
        self.idle.lock().unwrap().push((worker, Instant::now()));
        Ok(Some(draft.end(record?, earlier.as_ref())))
    }

    /// The results of plugins that are not run again stay, unless the z-scores under them change.
    fn revision_of(&self, mut stored: Record) -> Record {
        stored.provenance.revision += 1;
        stored.provenance.sulcus = env!("CARGO_PKG_VERSION").into();
        if self.has_newer_norms(&stored) {
            stored.plugins.clear();
        }
        stored
    }
}

/// A job that scores a result's stored maps again.
pub fn rescoring(record: &Record) -> Job {
    Job { id: record.id.clone(), subject: record.subject, ..Job::new(record.source.clone(), Task::Rescore, Vec::new()) }
}

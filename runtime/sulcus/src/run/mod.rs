//! `sulcus run` and `sulcus rescore`: every scan in some inputs, once.

mod progress;

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, mpsc};

use anyhow::{Context, Result, bail};
use progress::Progress;
pub use progress::describe;
use sulcus_cohort::MAX_AGE_YEARS;

use crate::cli::WrongCall;
use crate::config::{Config, ConfigArgs};
use crate::disk::{self, Scratch};
use crate::helper::Fault;
use crate::intake::{Finder, Finding, Intake, Item, Lister, Shard, Subjects, Walk};
use crate::job::{self, Job, Task};
use crate::record::{Record, Sex, SourceKind, Status, Subject};
use crate::results::{Results, table};
use crate::stored;
use crate::workers::{self, ATTEMPTS, Draft, Workers};

#[derive(clap::Args)]
pub struct Args {
    /// NIfTI or DICOM files, zips, finished maps, or folders of them
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Where the results go. What is already there is not done again
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Run only this plugin; may be repeated [default: all that are installed]
    #[arg(long = "plugin", value_name = "NAME|BUNDLE")]
    plugins: Vec<String>,
    /// The age in years, for every input
    #[arg(long, value_name = "N", value_parser = age)]
    age: Option<f64>,
    /// The sex, for every input
    #[arg(long, value_name = "F|M")]
    sex: Option<Sex>,
    /// A table of participant_id or file, with age and sex [default: a BIDS data set's own]
    #[arg(long, value_name = "FILE")]
    participants: Option<PathBuf>,
    /// Also write c1, c2 and c3, the tissue maps on the scan's own grid
    #[arg(long)]
    native_maps: bool,
    /// Do only part I of N, while other machines do the rest into the same --out
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// How many scans to process at once [default: one for each core]
    #[arg(long, value_name = "N")]
    workers: Option<std::num::NonZeroUsize>,
    #[command(flatten)]
    config: ConfigArgs,
}

/// An age as the user typed it, in an argument or a form.
pub fn age(text: &str) -> Result<f64, String> {
    let years = text.parse().ok().filter(|years| (0.0..=MAX_AGE_YEARS).contains(years));
    years.ok_or_else(|| format!("write a number of years from 0 to {MAX_AGE_YEARS}"))
}

/// The files and folders that the user named.
pub fn inputs(paths: &[PathBuf]) -> Result<Vec<Item>> {
    paths
        .iter()
        .map(|path| Lister::named(path).with_context(|| WrongCall(format!("cannot read {}", path.display()))))
        .collect()
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut config = args.config.load()?;
    config.out = args.out;
    config.native_maps |= args.native_maps;
    config.participants = args.participants.or(config.participants);
    config.workers.count = args.workers.or(config.workers.count);
    let inputs = inputs(&args.inputs)?;
    Subjects::check(config.participants.as_deref())?;
    let batch = Batch::new(&config, &args.plugins)?;

    let mut subjects = Subjects::following(config.participants.clone());
    subjects.given = Subject { age: args.age, sex: args.sex };
    let mut intake = Intake::new(&config, subjects, batch.results.clone(), batch.results.out());
    let walk = || Walk::new(Lister::new(&config.out, &config.state), inputs.clone());
    batch.progress.count_ahead(walk());
    batch.work_through(|give| {
        for finding in Finder::new(&mut intake, walk(), args.shard) {
            match finding? {
                Finding::Scans(found, files) if found.jobs.is_empty() => batch.progress.ignored(files),
                Finding::Scans(found, files) => {
                    let share = files as f64 / found.jobs.len() as f64;
                    found
                        .jobs
                        .into_iter()
                        .try_for_each(|job| give(Work { job, share, _unpacked: found.unpacked.clone() }))?;
                }
                Finding::Ignored(files) => batch.progress.ignored(files),
                Finding::OtherShard(files) => batch.progress.advance(files as f64),
                Finding::Trouble(path, trouble) => batch.progress.trouble(&path, &trouble),
            }
        }
        intake.rest();
        Ok(())
    })?;

    if let Some(fault) = &intake.subjects.bids_fault {
        eprintln!("warning: some scans were scored without age and sex. {fault}");
    }
    if intake.subjects.unlisted > 0 {
        eprintln!("warning: the participants table has no row for {} of the scans", intake.subjects.unlisted);
    }
    Ok(batch.progress.finish(batch.results.out(), args.shard.is_some()))
}

/// Scores the stored maps of these results, or of all, with the plugins and norms as they are now.
pub fn rescore(config: &Config, plugins: &[String], ids: &[String]) -> Result<ExitCode> {
    if !config.out.is_dir() {
        bail!(WrongCall(format!("there are no results in {}", config.out.display())));
    }
    let batch = Batch::new(config, plugins)?;
    if let Some(unknown) = ids.iter().find(|id| batch.results.get(id).is_none()) {
        bail!(WrongCall(format!("there is no result {unknown} in {}", config.out.display())));
    }
    let ids = if ids.is_empty() { batch.results.ids().collect() } else { ids.to_vec() };
    batch.progress.expect(ids.len());
    batch.work_through(|give| {
        ids.iter().try_for_each(|id| match batch.results.get(id).filter(Record::is_standing_score) {
            Some(record) => give(Work { job: workers::rescoring(&record), share: 1.0, _unpacked: Vec::new() }),
            None => {
                batch.progress.advance(1.0);
                Ok(())
            }
        })
    })?;
    Ok(batch.progress.finish(batch.results.out(), false))
}

struct Work {
    job: Job,
    /// How many of the input files it accounts for.
    share: f64,
    _unpacked: Vec<Arc<Scratch>>,
}

struct Batch {
    config: Config,
    workers: Workers,
    results: Arc<Results>,
    progress: Progress,
    /// Jobs that were found and have not ended, without those that need no worker.
    outstanding: AtomicUsize,
    /// The series and paths in hand. Two copies of a series go one after the other.
    running: Mutex<HashSet<String>>,
    ended: Condvar,
}

impl Batch {
    fn new(config: &Config, plugins: &[String]) -> Result<Self> {
        disk::keep_private(&config.storage);
        let workers = Workers::new(config, plugins)?;
        workers.warm();
        let results = Results::open(&config.out).map_err(|error| WrongCall(format!("{error:#}")))?.into();
        let (progress, outstanding, running, ended) = Default::default();
        Ok(Self { config: config.clone(), workers, results, progress, outstanding, running, ended })
    }

    /// Does each job that `find` gives, while it finds more, and then writes `results.csv`.
    fn work_through(&self, find: impl FnOnce(&mut dyn FnMut(Work) -> Result<()>) -> Result<()>) -> Result<()> {
        let (sender, receiver) = mpsc::sync_channel::<Work>(self.workers.count());
        let (receiver, failure, has_failed) = (Mutex::new(receiver), Mutex::new(None), AtomicBool::new(false));
        let needs_worker = |work: &Work| usize::from(!matches!(work.job.task, Task::End(..)));
        let next = || receiver.lock().unwrap().recv().ok();
        let found = std::thread::scope(|scope| {
            for _ in 0..self.workers.count() {
                scope.spawn(|| {
                    while let Some(work) = next() {
                        if !has_failed.load(Relaxed)
                            && let Err(error) = self.one_at_a_time(&work)
                        {
                            has_failed.store(true, Relaxed);
                            failure.lock().unwrap().get_or_insert(error);
                        }
                        self.outstanding.fetch_sub(needs_worker(&work), Relaxed);
                    }
                });
            }
            let sender = sender;
            find(&mut |work| {
                self.outstanding.fetch_add(needs_worker(&work), Relaxed);
                if has_failed.load(Relaxed) || sender.send(work).is_err() {
                    bail!("stopped");
                }
                Ok(())
            })
        });
        let merged = table::merge(self.results.out());
        failure.into_inner().unwrap().map_or(found, Err).and(merged)
    }

    fn one_at_a_time(&self, work: &Work) -> Result<()> {
        let group = job::group_of(&work.job.id);
        let running = self.running.lock().unwrap();
        self.ended.wait_while(running, |running| running.contains(group)).unwrap().insert(group.into());
        let outcome = self.settle(&work.job);
        self.running.lock().unwrap().remove(group);
        self.ended.notify_all();
        let (record, is_new) = outcome?;
        self.progress.ended(&record, is_new, work.share, self.results.out());
        Ok(())
    }

    /// A job's result, and whether it was made now.
    fn settle(&self, job: &Job) -> Result<(Record, bool)> {
        let stored =
            self.results.get(&job.id).filter(|record| job.task == Task::Rescore || self.still_holds(job, record));
        let draft = match &stored {
            Some(record) if record.status != Status::Done || self.workers.is_current(record)? => None,
            Some(record) => self.attempts(&workers::rescoring(record))?,
            None => self.attempts(job)?,
        };
        let (record, is_new) = match (draft, stored) {
            // A stored score is worth more than the news that it could not be renewed.
            (Some(draft), Some(_)) if draft.record.status == Status::Failed => return Ok((draft.record, true)),
            (Some(Draft { folder, mut record }), _) => {
                self.results.publish(folder, &mut record).context("cannot publish a result")?;
                (record, true)
            }
            (None, stored) => (stored.context("a result was deleted while it was being scored")?, false),
        };
        if job.task != Task::Rescore {
            self.results.link(job, &record)?;
        }
        Ok((record, is_new))
    }

    /// Whether preprocessing would give a stored result again.
    fn still_holds(&self, job: &Job, record: &Record) -> bool {
        let has = |name: &str| self.results.folder(&record.id).join(name).exists();
        let wants_native = self.config.native_maps && job.source.kind != SourceKind::FinishedMaps;
        let was_passing =
            record.reason.as_ref().is_some_and(|reason| ["unreadable", "changed"].contains(&&*reason.code));
        record.provenance.method == sulcus_vbm::METHOD_VERSION
            && !was_passing
            && match record.status {
                Status::Done => has(stored::WC1) && has(stored::MWC1) && (!wants_native || has(stored::NATIVE[0])),
                Status::Refused | Status::Skipped => record.provenance.sulcus == env!("CARGO_PKG_VERSION"),
                Status::Failed => false,
            }
    }

    fn attempts(&self, job: &Job) -> Result<Option<Draft>> {
        let mut left = ATTEMPTS;
        loop {
            left -= 1;
            match self.workers.attempt(job, &self.results, self.outstanding.load(Relaxed)) {
                Ok(draft) => return Ok(draft),
                Err(Fault::DiskFull) => bail!("the disk is full. Make room, then run the same command to go on"),
                Err(Fault::Other { code, message }) if left == 0 => {
                    return Ok(Some(Draft::failed(job, &self.results, &code, &message)?));
                }
                Err(_) => {}
            }
        }
    }
}

//! What a worker process does with one scan.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sulcus_dicom::{Scan, Verdict};
use sulcus_vbm::{METHOD_VERSION, Maps, Options, Refusal};
use sulcus_volume::nifti;

use crate::config::Config;
use crate::job::{AnyPath, Job, Task};
use crate::record::{Reason, Record, SourceKind, Status};
use crate::{helper, intake, norms, pacs, plugins, report, stored};

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub job: Job,
    /// What is known before the work.
    pub record: Record,
    /// An empty folder, for all that goes with `result.json`.
    pub folder: AnyPath,
    /// The folder of the result that this one revises or supersedes.
    pub earlier: Option<AnyPath>,
    pub threads: usize,
}

struct Pipeline {
    config: Config,
    norms: norms::Loaded,
    plugins: plugins::Runner,
}

/// The body of the hidden `worker-process` command.
pub fn process(chosen: Vec<String>) -> Result<ExitCode> {
    helper::serve(|config: Config| {
        let plugins = plugins::Runner::start(&config, &chosen)?;
        std::thread::spawn(sulcus_vbm::warm_up);
        let mut pipeline = Pipeline { norms: norms::load(&config)?, plugins, config };
        let mut pool: Option<rayon::ThreadPool> = None;
        Ok(move |order: Order| {
            let pool = match pool.take().filter(|pool| pool.current_num_threads() == order.threads) {
                Some(same) => pool.insert(same),
                None => pool.insert(rayon::ThreadPoolBuilder::new().num_threads(order.threads).build()?),
            };
            pool.install(|| pipeline.run(order))
        })
    })
}

/// Times the stages of one scan.
struct Clock {
    start: Instant,
    last: Instant,
    seconds: BTreeMap<String, f64>,
}

impl Clock {
    fn set(&mut self, stage: &str, seconds: f64) {
        self.seconds.insert(stage.into(), (seconds * 1e4).round() / 1e4);
    }

    fn lap(&mut self, stage: &str) {
        let start = std::mem::replace(&mut self.last, Instant::now());
        self.set(stage, (self.last - start).as_secs_f64());
        self.set("total", (self.last - self.start).as_secs_f64());
    }
}

impl Pipeline {
    fn run(&mut self, Order { mut job, mut record, folder: AnyPath(folder), earlier, .. }: Order) -> Result<Record> {
        let mut clock = Clock { start: Instant::now(), last: Instant::now(), seconds: BTreeMap::new() };
        let earlier = earlier.as_ref().map(|AnyPath(folder)| folder.as_path());
        let is_rescore = job.task == Task::Rescore;
        self.plugins.prepare(record.provenance.method);

        let made = match earlier.filter(|_| is_rescore) {
            Some(earlier) => {
                stored::copy_plugin_files(earlier, &folder)?;
                Ok(stored::read_maps(earlier, &record)?)
            }
            None => self.make_maps(&mut job, &mut clock),
        };
        let mut maps = match made {
            Ok(maps) => maps,
            Err(refusal) => return refused(Record { seconds: clock.seconds, ..record }, *refusal, &folder),
        };
        maps.seconds.iter().for_each(|&(stage, seconds)| clock.set(stage, seconds));
        stored::round(&mut maps);
        // Volumes of an older method keep the z-scores that their own norms gave them.
        if maps.method == METHOD_VERSION {
            record.regions = self.norms.regions(&maps, record.subject);
            record.provenance.norms = Some(self.norms.name.clone());
            maps.quality.notes.retain(|note| note.code != norms::SET_ASIDE);
            maps.quality.notes.extend(self.norms.set_aside.clone());
        }

        let (scores, written) = rayon::join(
            || self.plugins.score(&maps, &record.regions, record.subject),
            || (!is_rescore).then(|| stored::write_maps(&maps, &folder)).transpose(),
        );
        scores.write_maps(&folder)?;
        record.plugins.extend(scores.results);
        record.provenance.maps_sha256 = written.context("cannot write the maps")?.or(record.provenance.maps_sha256);
        clock.lap("score");

        (record.volumes_ml, record.qc) = (Some(maps.volumes_ml), maps.quality.clone());
        record.provenance.maps = Some(maps.origin);
        (record.provenance.finished, record.seconds) = (Timestamp::now(), clock.seconds.clone());
        self.present(&record, &maps, job.scan.as_deref(), earlier, &folder)?;
        clock.lap("report");
        Ok(Record { seconds: clock.seconds, ..record })
    }

    fn make_maps(&self, job: &mut Job, clock: &mut Clock) -> Result<Maps, Box<Refusal>> {
        let read = |index: usize| {
            nifti::read(&job.files[index].path)
                .map_err(|error| Reason { code: error.code().into(), message: error.to_string() })
        };

        let (t1, flags) = match job.task {
            Task::Maps => {
                if let Some(maps) = stored::own_maps(job) {
                    return Ok(maps);
                }
                let (wc1, mwc1) = rayon::join(|| read(0), || read(1));
                clock.lap("read");
                return Ok(sulcus_vbm::from_finished_maps(wc1?, mwc1?)?);
            }
            Task::Series => {
                let scan = match job.scan.take() {
                    Some(scan) => scan,
                    None => Box::new(
                        intake::reassemble(job, &self.config.pacs.select)
                            .map_err(|error| intake::reason(error.into()))?,
                    ),
                };
                let flags = if let Verdict::Score { flags } = &scan.verdict { flags.clone() } else { Vec::new() };
                (job.scan.insert(scan).load().map_err(|error| intake::reason(error.into()))?, flags)
            }
            _ => (read(0)?, Vec::new()),
        };
        clock.lap("read");
        let maps = sulcus_vbm::preprocess(t1, Options { native_maps: self.config.native_maps });
        clock.lap("preprocess");
        let mut maps = maps?;
        maps.quality.flags.extend(flags.into_iter().map(intake::reason));
        Ok(maps)
    }

    fn present(
        &self,
        record: &Record,
        maps: &Maps,
        scan: Option<&Scan>,
        earlier: Option<&Path>,
        folder: &Path,
    ) -> Result<()> {
        let is_dicom = record.source.kind == SourceKind::Dicom;
        let (page, objects) = rayon::join(
            || report::write(record, maps, &self.config, folder),
            || if is_dicom { pacs::write_objects(&self.config, record, maps, scan, earlier, folder) } else { Ok(()) },
        );
        page.and(objects)
    }
}

/// Ends a record with its reason and measures, and leaves a picture of what was seen.
fn refused(record: Record, Refusal { concern, quality, seen }: Refusal, folder: &Path) -> Result<Record> {
    if let Some(seen) = seen {
        std::fs::write(folder.join(report::seen::FILE_NAME), report::seen::draw(&seen).png())?;
    }
    Ok(Record { qc: quality, ..record.unscored(Status::Refused, concern) })
}

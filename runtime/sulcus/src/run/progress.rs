//! What `run` prints: a line for each scan on standard output, and a bar or a periodic line on standard error.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

use crate::intake::{Trouble, Walk};
use crate::record::{Record, Status};
use crate::{plugins, report, results};

/// The bar counts files, which can be counted ahead without opening them. A scan takes a share of a zip file.
const UNITS_PER_FILE: f64 = 1000.0;
/// Between progress lines where standard error is no terminal, as in a batch job's log.
const LINE_EVERY: Duration = Duration::from_secs(30);

pub struct Progress {
    bar: ProgressBar,
    tally: Mutex<Tally>,
}

struct Tally {
    by_status: BTreeMap<Status, usize>,
    /// Results that an earlier run made.
    kept: usize,
    made: usize,
    ignored: usize,
    /// Scores whose volumes an older method measured.
    older: usize,
    has_trouble: bool,
    /// The bar's units that took no time.
    free_units: u64,
    start: Instant,
    last_line: Instant,
}

impl Default for Progress {
    fn default() -> Self {
        let style = ProgressStyle::with_template("{spinner} {bar:30} {percent:>3}% {msg}").expect("a valid template");
        let bar = ProgressBar::new(0).with_style(style);
        bar.enable_steady_tick(Duration::from_millis(120));
        let (by_status, now) = (BTreeMap::new(), Instant::now());
        let tally = Tally {
            by_status,
            kept: 0,
            made: 0,
            ignored: 0,
            older: 0,
            has_trouble: false,
            free_units: 0,
            start: now,
            last_line: now,
        };
        Self { bar, tally: tally.into() }
    }
}

fn units(files: f64) -> u64 {
    (files * UNITS_PER_FILE).round() as u64
}

/// A name can hold a terminal's control codes.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// A result in a few lines: where it came from, what became of it, and where to look.
pub fn describe(record: &Record, out: &Path) -> String {
    let mut lines = vec![format!("{}: {}", record.source.path, record.status.name())];
    lines.extend(record.reason.iter().map(|reason| format!("  {}: {}", reason.code, reason.message)));
    for (name, result) in &record.plugins {
        let value = result.value().map(|value| format!("{value:.2} {}", result.unit.as_deref().unwrap_or_default()));
        let label = result.label.as_ref().or(result.reason.as_ref().map(|reason| &reason.message));
        lines.push(format!(
            "  {name:<9} {} {}",
            value.as_deref().unwrap_or("no score.").trim(),
            label.map_or("", |label| label)
        ));
        lines.extend(result.flags.iter().map(|flag| format!("  {:<9} {}", "", flag.message)));
    }
    lines.extend(record.qc.flags.iter().map(|flag| format!("  {:<9} {}", "flag", flag.message)));
    lines.extend(record.qc.notes.iter().map(|note| format!("  {:<9} {}", "note", note.message)));
    let picture = out.join(&record.id).join(report::seen::FILE_NAME);
    if record.status == Status::Refused && picture.exists() {
        lines.push(format!("  {:<9} {}", "seen", picture.display()));
    }
    if record.status == Status::Done {
        lines.push(format!("  {:<9} {}", "report", out.join(&record.id).join(report::FILE_NAME).display()));
    }
    lines.iter().map(|line| printable(line.trim_end()) + "\n").collect()
}

impl Progress {
    /// Counts the files on a thread of its own, so that the first scan need not wait.
    pub fn count_ahead(&self, walk: Walk) {
        let bar = self.bar.clone();
        std::thread::spawn(move || walk.for_each(|listing| bar.inc_length(units(listing.files.len() as f64))));
    }

    pub fn expect(&self, jobs: usize) {
        self.bar.inc_length(units(jobs as f64));
    }

    pub fn advance(&self, files: f64) {
        self.bar.inc(units(files));
    }

    pub fn ignored(&self, files: usize) {
        self.tally.lock().unwrap().ignored += files;
        self.advance(files as f64);
    }

    pub fn trouble(&self, path: &Path, trouble: &Trouble) {
        self.tally.lock().unwrap().has_trouble |= matches!(trouble, Trouble::Unreadable(_));
        self.bar.suspend(|| eprintln!("warning: {}: {trouble}", printable(&path.to_string_lossy())));
    }

    pub fn ended(&self, record: &Record, is_new: bool, files: f64, out: &Path) {
        let mut tally = self.tally.lock().unwrap();
        *tally.by_status.entry(record.status).or_default() += 1;
        tally.has_trouble |= record.plugins.values().any(|result| result.status == plugins::Status::Failed);
        tally.older += usize::from(record.provenance.method != sulcus_vbm::METHOD_VERSION);
        self.advance(files);
        if is_new {
            tally.made += 1;
        } else {
            tally.kept += 1;
            tally.free_units = if tally.made == 0 { self.bar.position() } else { tally.free_units + units(files) };
            tally.start = if tally.made == 0 { Instant::now() } else { tally.start };
        }
        if is_new || self.bar.length() <= Some(units(files)) {
            // A closed pipe must not stop an archive halfway.
            self.bar.suspend(|| _ = std::io::stdout().write_all(describe(record, out).as_bytes()));
        }
        if is_new {
            let (elapsed, done) = (tally.start.elapsed(), self.bar.position());
            let left = self.bar.length().unwrap_or(0).saturating_sub(done) as f64
                / done.saturating_sub(tally.free_units).max(1) as f64;
            let rate = tally.made as f64 * 3600.0 / elapsed.as_secs_f64();
            let line = format!(
                "{} scans, {rate:.0} an hour, {} left",
                tally.made + tally.kept,
                HumanDuration(elapsed.mul_f64(left))
            );
            if self.bar.is_hidden() && tally.last_line.elapsed() > LINE_EVERY {
                tally.last_line = Instant::now();
                eprintln!("{line}");
            }
            self.bar.set_message(line);
        }
    }

    /// Prints the totals, and gives the exit code. A shard may rightly get nothing to score.
    pub fn finish(&self, out: &Path, is_shard: bool) -> ExitCode {
        self.bar.finish_and_clear();
        let tally = self.tally.lock().unwrap();
        let count = |status| tally.by_status.get(&status).copied().unwrap_or(0);
        let mut totals = Vec::from(Status::ALL.map(|status| format!("{} {}", count(status), status.name())));
        totals.extend((tally.kept > 0).then(|| format!("{} of them from an earlier run", tally.kept)));
        totals.extend((tally.ignored > 0).then(|| format!("{} other files ignored", tally.ignored)));
        let table = out.join(results::table::FILE_NAME);
        eprintln!("{} in {:.1} s. See {}", totals.join(", "), self.bar.elapsed().as_secs_f64(), table.display());
        if tally.older > 0 {
            eprintln!(
                "warning: {} were measured by an older method, to which today's norms and built-in plugins do not \
                 apply. `sulcus run` on their scans measures them again",
                tally.older
            );
        }
        if tally.by_status.is_empty() && !is_shard {
            eprintln!("error: no image was found. Sulcus reads DICOM, .nii, .nii.gz and .hdr/.img, also inside a zip");
        }
        let is_clean = !tally.has_trouble && count(Status::Refused) + count(Status::Failed) == 0;
        if is_clean && (count(Status::Done) > 0 || is_shard) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}

//! `sulcus pull`: finds studies in an archive and fetches their T1 series.

mod archive;
mod progress;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use jiff::civil::Date;
use sulcus_dicom::Rules;
use sulcus_dicom::net::{AeTitle, Level, Match};

use super::settings::{Peer, Text, address};
use crate::cli::WrongCall;
use crate::config::ConfigArgs;
use crate::disk;
use crate::http::Address;
use archive::Archive;
use progress::Progress;

/// A PACS can cut an answer short without saying so, at 100 matches or more. Past this many, a range is halved.
const TRUSTED_MATCHES: usize = 50;
/// The most studies of one day, and series of one study.
const MOST_MATCHES: usize = 100_000;
const SHORTEST_QUERY_GAP: Duration = Duration::from_millis(20);
/// After this many series have failed in a row, the fault is not theirs.
const MOST_FAILURES_IN_A_ROW: usize = 5;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("studies").required(true).multiple(true).args(["since", "accession"]))]
pub struct PullArgs {
    /// The archive: AET@HOST:PORT for C-FIND and C-MOVE, or a DICOMweb URL
    #[arg(long, value_name = "PEER")]
    from: Peer,
    /// The first study date, as YYYY-MM-DD
    #[arg(long, value_name = "DATE")]
    since: Option<Date>,
    /// The last study date [default: today]
    #[arg(long, value_name = "DATE", requires = "since")]
    until: Option<Date>,
    /// An accession number; repeat it for more
    #[arg(long, value_name = "NUMBER", value_parser = accession)]
    accession: Vec<String>,
    /// Where series go [default: the first watched folder]
    #[arg(long, value_name = "DIR")]
    into: Option<PathBuf>,
    /// Receive C-MOVE here and write to --into. Without it, C-MOVE goes to the running daemon
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: Option<Address>,
    /// The title to call from and to move to [default: pacs.ae_title]
    #[arg(long, value_name = "AET")]
    ae_title: Option<AeTitle>,
    /// The most series to fetch in a minute
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    per_minute: u32,
    /// Fetch series that an earlier pull has fetched, too
    #[arg(long)]
    again: bool,
    /// Say what would be fetched, and fetch nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    config: ConfigArgs,
}

fn accession(text: &str) -> Result<String, &'static str> {
    let plain =
        !text.trim().is_empty() && text.bytes().all(|byte| matches!(byte, b' '..=b'~') && !b"*?\\".contains(&byte));
    plain.then(|| text.trim().into()).ok_or("expected ASCII text without *, ? or \\, which would match other studies")
}

pub fn pull(args: PullArgs) -> Result<ExitCode> {
    let mut config = args.config.load()?;
    config.pacs.ae_title = args.ae_title.clone().map_or(config.pacs.ae_title, Text);
    let dates = args.since.map(|since| [since, args.until.unwrap_or_else(|| jiff::ZonedDateTime::now().date())]);
    ensure!(dates.is_none_or(|[since, until]| since <= until), WrongCall("--since is later than --until".into()));
    disk::keep_private(&config.storage);

    let mut pull = Pull {
        archive: Archive::new(&args, &config)?,
        progress: Progress::open(&config.state, &args.from)?,
        rules: &config.pacs.select,
        queries: Pace::new(SHORTEST_QUERY_GAP),
        fetches: Pace::new(Duration::from_secs(60) / args.per_minute),
        args: &args,
        tally: Tally::default(),
    };
    let accessions = if args.accession.is_empty() { &[String::new()][..] } else { &args.accession };
    let outcome = accessions.iter().try_for_each(|accession| pull.studies(dates, accession));

    let Tally { studies, fetched, earlier, passed_over, failed, .. } = pull.tally;
    let verb = if args.dry_run { "to fetch" } else { "fetched" };
    println!(
        "Studies: {studies}. Series {verb}: {fetched}; fetched before: {earlier}; \
         not T1: {passed_over}; failed: {failed}."
    );
    outcome
        .with_context(|| format!("cannot pull from {}; the same command resumes where this one stopped", args.from))?;
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[derive(Default)]
struct Tally {
    studies: usize,
    fetched: usize,
    earlier: usize,
    passed_over: usize,
    failed: usize,
    failures_in_a_row: usize,
}

struct Pull<'a> {
    archive: Archive,
    progress: Progress,
    rules: &'a Rules,
    queries: Pace,
    fetches: Pace,
    args: &'a PullArgs,
    tally: Tally,
}

impl Pull<'_> {
    fn find(&mut self, level: Level, limit: usize) -> Result<Vec<Match>> {
        self.queries.wait();
        self.archive.find(level, limit)
    }

    /// Works through a range of dates, the oldest first.
    fn studies(&mut self, dates: Option<[Date; 2]>, accession: &str) -> Result<()> {
        let range =
            dates.map_or(String::new(), |dates| dates.map(|date| date.strftime("%Y%m%d").to_string()).join("-"));
        let divisible = dates.filter(|[first, last]| first < last);
        let limit = if divisible.is_some() { TRUSTED_MATCHES } else { MOST_MATCHES };
        let studies = self.find(Level::Studies { dates: &range, accession }, limit);
        let too_many = studies.as_ref().map_or_else(archive::is_overwhelmed, |studies| studies.len() >= limit);
        if let Some([first, last]) = divisible.filter(|_| too_many) {
            let middle = first + jiff::Span::new().days((last - first).get_days() / 2);
            self.studies(Some([first, middle]), accession)?;
            return self.studies(Some([middle.tomorrow()?, last]), accession);
        }
        let studies = studies?;
        if studies.is_empty() && dates.is_none() {
            self.tally.failed += 1;
            eprintln!("The archive has no study with the accession number {accession}.");
        }
        for study in &studies {
            self.tally.studies += 1;
            let study_uid = study.study_uid().context("the archive gave a study without a valid UID")?;
            for series in self.find(Level::Series { study_uid: &study_uid }, MOST_MATCHES)? {
                self.series(&study_uid, &series)?;
            }
        }
        Ok(())
    }

    fn series(&mut self, study_uid: &str, series: &Match) -> Result<()> {
        let series_uid = &series.series_uid().context("the archive gave a series without a valid UID")?;
        // A series that has grown since it was fetched is fetched again.
        let key = sulcus_dicom::opaque_name([study_uid, series_uid, &format!("{:?}", series.instance_count())]);
        if !self.args.again && self.progress.has(&key) {
            self.tally.earlier += 1;
            return Ok(());
        }
        let wanted = series.could_be_t1(None, self.rules) && {
            // Not every archive answers at the level of instances; then the names alone decide.
            let instance = self.find(Level::Instances { study_uid, series_uid }, 1).unwrap_or_default();
            series.could_be_t1(instance.first(), self.rules)
        };
        if !wanted {
            self.tally.passed_over += 1;
            return Ok(());
        }
        if !self.args.dry_run {
            self.fetches.wait();
            if let Err(error) = self.archive.fetch(study_uid, series_uid, series.instance_count()) {
                eprintln!("Series {series_uid} failed: {error:#}");
                self.tally.failed += 1;
                self.tally.failures_in_a_row += 1;
                if self.tally.failures_in_a_row == MOST_FAILURES_IN_A_ROW {
                    bail!("{MOST_FAILURES_IN_A_ROW} series in a row have failed");
                }
                return Ok(());
            }
            self.progress.add(key)?;
        }
        println!("{} series {series_uid}", if self.args.dry_run { "Would fetch" } else { "Fetched" });
        (self.tally.fetched, self.tally.failures_in_a_row) = (self.tally.fetched + 1, 0);
        Ok(())
    }
}

/// Keeps a gap between the starts of requests.
struct Pace {
    gap: Duration,
    next: Instant,
}

impl Pace {
    fn new(gap: Duration) -> Self {
        Self { gap, next: Instant::now() }
    }

    fn wait(&mut self) {
        std::thread::sleep(self.next.saturating_duration_since(Instant::now()));
        self.next = Instant::now() + self.gap;
    }
}

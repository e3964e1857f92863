//! `sulcus status`.

use std::fmt::Write;
use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::Client;
use crate::config::ConfigArgs;
use crate::daemon::{Overview, Page};
use crate::record::Status;

#[derive(clap::Args)]
pub struct StatusArgs {
    /// Say what became of the scans whose id, path, UID or reason holds this text
    #[arg(value_name = "TEXT")]
    find: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: ConfigArgs,
}

pub fn status(args: StatusArgs) -> Result<ExitCode> {
    let config = args.config.load()?;
    let client = Client::connect(&config)?.with_context(|| {
        format!(
            "no daemon is running on {}. Start `sulcus serve`, or give its --state or --config",
            config.state.display()
        )
    })?;
    let (text, found) = match &args.find {
        Some(text) => {
            let page = client.scans(&[("q", text)])?;
            (if args.json { serde_json::to_string(&page)? } else { describe_scans(&page)? }, !page.scans.is_empty())
        }
        None if args.json => (serde_json::to_string(&client.overview()?)?, true),
        None => {
            let page = if std::io::stdout().is_terminal() { client.link() } else { client.url().into() };
            (describe_daemon(&client.overview()?, &page)?, true)
        }
    };
    std::io::Write::write_all(&mut std::io::stdout(), format!("{}\n", text.trim_end()).as_bytes())?;
    Ok(if found { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn describe_daemon(overview: &Overview, page: &str) -> Result<String> {
    let Overview { workers, waiting, queued, running, totals, paused, undelivered, .. } = overview;
    let total = |status: Status| totals.get(&status).copied().unwrap_or(0);
    let mut text = format!("Page      {page}\n");
    writeln!(text, "Intake    {}", paused.as_ref().map_or("open".into(), |why| format!("paused: {why}")))?;
    writeln!(text, "Queue     {waiting} arriving, {queued} queued, {} of {workers} workers busy", running.len())?;
    for scan in running {
        let seconds = Timestamp::now().duration_since(scan.since).as_secs();
        writeln!(text, "          {} for {seconds} s, attempt {}", scan.id, scan.attempt)?;
    }
    writeln!(
        text,
        "Results   {}",
        Status::ALL.map(|status| format!("{} {}", total(status), status.name())).join(", ")
    )?;
    if total(Status::Failed) > 0 {
        writeln!(text, "          `sulcus retry` queues the failed ones again.")?;
    }
    if *undelivered > 0 {
        writeln!(text, "Outbox    {undelivered} not yet delivered to a PACS or webhook")?;
    }
    Ok(text)
}

fn describe_scans(page: &Page) -> Result<String> {
    // A file's name may hold escape sequences.
    let printable = |text: &str| text.replace(char::is_control, "?");
    let mut text = String::new();
    for scan in &page.scans {
        let status = format!("{:?}", scan.status).to_lowercase();
        writeln!(text, "{}  {status:7}  {:.0}  {}", scan.id, scan.time, printable(&scan.path))?;
        let scores: Vec<_> = scan.scores.iter().map(|(plugin, score)| format!("{plugin} {score:.2}")).collect();
        let details = [
            Some(scores.join(", ")),
            scan.series_description.as_ref().map(|description| format!("series: {description}")),
            scan.reason.as_ref().map(|reason| format!("{}: {}", reason.code, reason.message)),
            (!scan.flags.is_empty()).then(|| format!("flags: {}", scan.flags.join(", "))),
            scan.superseded_by.as_ref().map(|id| format!("superseded by {id}")),
        ];
        let also = scan.other_paths.iter().map(|path| format!("also at {path}"));
        for detail in details.into_iter().flatten().chain(also).filter(|detail| !detail.is_empty()) {
            writeln!(text, "    {}", printable(&detail))?;
        }
    }
    if page.scans.is_empty() {
        text.push_str("No scan matches. A file that is being copied, or is not an image, is not listed.");
    } else if page.next.is_some() {
        text.push_str("Older scans match too. Give more of the text.");
    }
    Ok(text)
}

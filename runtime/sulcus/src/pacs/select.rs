//! `sulcus select`: the dry run of T1 selection.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use rayon::prelude::*;
use sulcus_dicom::{Arrival, Scan, Verdict, assemble, read_headers};

use crate::config::ConfigArgs;
use crate::intake::{Lister, Walk};
use crate::run;

#[derive(clap::Args)]
pub struct SelectArgs {
    /// DICOM files, folders or zip files
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    config: ConfigArgs,
}

/// Reads headers alone, and writes nothing.
pub fn select(args: SelectArgs) -> Result<ExitCode> {
    let config = args.config.load()?;
    let (mut out, mut files) = (io::stdout().lock(), Vec::new());
    for listing in Walk::new(Lister::new(&config.out, &config.state), run::inputs(&args.inputs)?) {
        listing.troubles.iter().for_each(|(path, trouble)| eprintln!("warning: {}: {trouble}", path.display()));
        files.extend(listing.files.into_iter().map(|file| (file.stamp.changed_ns, file.path)));
    }
    files.sort();

    let read: Vec<_> = files.par_iter().map(|(_, path)| (path, read_headers(path, &config.pacs.select))).collect();
    let (mut headers, mut ignored) = (Vec::new(), 0);
    for (path, outcome) in read {
        match outcome {
            Ok(found) if found.is_empty() => ignored += 1,
            Ok(found) => headers.extend(found),
            Err(error) => writeln!(out, "refuse  {}\n        {}: {error}\n", path.display(), error.code())?,
        }
    }
    let mut scans: Vec<_> = assemble(headers).iter().flat_map(|series| series.scans(Arrival::Over)).collect();
    scans.sort_by_cached_key(|scan| (scan.about.study_uid.clone(), scan.about.series_number));
    scans.iter().try_for_each(|scan| describe(scan, &mut out))?;
    let chosen = scans.iter().filter(|scan| matches!(scan.verdict, Verdict::Score { .. })).count();
    writeln!(
        out,
        "{chosen} of {} would go on to quality control and scoring. Files that are not DICOM: {ignored}.",
        scans.len()
    )?;
    Ok(ExitCode::SUCCESS)
}

fn describe(scan: &Scan, out: &mut impl Write) -> io::Result<()> {
    let (action, reasons) = match &scan.verdict {
        Verdict::Score { flags } => ("score", flags.as_slice()),
        Verdict::Refuse(reason) | Verdict::Wait(reason) => ("refuse", std::slice::from_ref(reason)),
        Verdict::Skip(reason) => ("skip", std::slice::from_ref(reason)),
    };
    let number = scan.about.series_number.map_or("?".into(), |number| number.to_string());
    writeln!(out, "{action:<8}series {number} {:?} in {:?}", scan.about.description, scan.path())?;
    if !scan.chosen_because.is_empty() {
        writeln!(out, "        T1, because {}.", scan.chosen_because)?;
    }
    reasons.iter().try_for_each(|reason| writeln!(out, "        {}: {}", reason.code, reason.message))?;
    writeln!(out)
}

//! `retry`, `rescore` and `export`: through the daemon if one is running, and on its files if none is.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};

use super::{Daemon, LOCK_NAME};
use crate::cli::WrongCall;
use crate::config::{Config, ConfigArgs};
use crate::http::Client;
use crate::run;

#[derive(clap::Args)]
pub struct RetryArgs {
    /// The scans to try again, refused and skipped ones too [default: all that failed]
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    #[command(flatten)]
    config: ConfigArgs,
}

#[derive(clap::Args)]
pub struct RescoreArgs {
    /// The scans to score again [default: all]
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Work on this folder of results, and not through a daemon
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Run only this plugin; may be repeated [default: all that are installed]
    #[arg(long = "plugin", value_name = "NAME|BUNDLE", requires = "out")]
    plugins: Vec<String>,
    #[command(flatten)]
    config: ConfigArgs,
}

/// The state of a daemon that is not running, with the results that it last used.
fn stopped(mut config: Config) -> Result<Daemon> {
    let Ok(out) = std::fs::read(config.state.join(super::OUT_NOTE)) else {
        let advice = "Give the --state or --config that the daemon uses";
        bail!(WrongCall(format!("no daemon has run on {}. {advice}", config.state.display())));
    };
    config.out = OsString::from_vec(out).into();
    Ok(Daemon::open(config)?.0)
}

pub fn retry(args: RetryArgs) -> Result<ExitCode> {
    let config = args.config.load()?;
    let (count, when) = match Client::connect(&config)? {
        Some(client) => (client.retry(&args.ids)?, ""),
        None => (stopped(config)?.retry(&args.ids)?, " for when the daemon starts"),
    };
    println!("Queued {count} again{when}.");
    if count < args.ids.len() {
        bail!("the other ids are unknown or already scored, or their inputs are gone");
    }
    Ok(ExitCode::SUCCESS)
}

pub fn rescore(args: RescoreArgs) -> Result<ExitCode> {
    let mut config = args.config.load()?;
    if let Some(out) = args.out {
        config.out = out;
        return run::rescore(&config, &args.plugins, &args.ids);
    }
    let (count, when) = match Client::connect(&config)? {
        Some(client) => (client.rescore(&args.ids)?, ""),
        None if config.state.join(LOCK_NAME).exists() => {
            (stopped(config)?.rescore(&args.ids)?, " when the daemon starts")
        }
        None => return run::rescore(&config, &[], &args.ids),
    };
    println!("Queued {count} to be scored again{when}.");
    Ok(ExitCode::SUCCESS)
}

pub fn export(args: &ConfigArgs) -> Result<ExitCode> {
    let (config, mut out) = (args.load()?, std::io::stdout().lock());
    match Client::connect(&config)? {
        Some(client) => client.export(&mut out)?,
        None => stopped(config)?.export(&mut out)?,
    }
    Ok(ExitCode::SUCCESS)
}

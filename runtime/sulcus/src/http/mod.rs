//! The HTTP server and `sulcus status`.

use std::process::ExitCode;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::config::{Check, Config};
use crate::daemon::Daemon;
use crate::record::Record;

/// The `[http]` table.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {}

/// The HTTP arguments of `serve`.
#[derive(clap::Args)]
#[group(id = "http")]
pub struct ServeArgs {}

impl ServeArgs {
    pub fn apply(self, _settings: &mut Settings) {}
}

#[derive(Default)]
pub struct Metrics {}

impl Metrics {
    pub fn observe(&self, _record: &Record) {}
}

#[derive(clap::Args)]
pub struct StatusArgs {}

pub fn status(_args: StatusArgs) -> Result<ExitCode> {
    bail!("not built yet")
}

/// Binds, then returns the task that serves until the daemon stops.
pub async fn start(_daemon: Daemon) -> Result<tokio::task::JoinHandle<()>> {
    Ok(tokio::spawn(async {}))
}

pub fn doctor(_config: &Config) -> Vec<Check> {
    Vec::new()
}

//! The DICOM node, deliveries, `sulcus pull` and `sulcus select`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use sulcus_vbm::Maps;

use crate::config::{Check, Config};
use crate::daemon::Daemon;
use crate::record::Record;

/// The `[pacs]` table.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub select: sulcus_dicom::Rules,
}

/// The DICOM arguments of `serve`.
#[derive(clap::Args)]
#[group(id = "pacs")]
pub struct ServeArgs {}

impl ServeArgs {
    pub fn apply(self, _settings: &mut Settings) {}
}

#[derive(clap::Args)]
pub struct PullArgs {}

pub fn pull(_args: PullArgs) -> Result<ExitCode> {
    bail!("not built yet")
}

#[derive(clap::Args)]
pub struct SelectArgs {}

pub fn select(_args: SelectArgs) -> Result<ExitCode> {
    bail!("not built yet")
}

/// Binds, then returns the task that listens and delivers until the daemon stops.
pub async fn start(_daemon: Daemon) -> Result<tokio::task::JoinHandle<()>> {
    Ok(tokio::spawn(async {}))
}

/// Writes a scored series' result objects. `scan` is `None` when stored maps are scored again.
/// `earlier` is the folder of the result that this one replaces.
pub fn write_objects(
    _config: &Config,
    _record: &Record,
    _maps: &Maps,
    _scan: Option<&sulcus_dicom::Scan>,
    _earlier: Option<&Path>,
    _folder: &Path,
) -> Result<()> {
    Ok(())
}

/// Called once a result is published and before its job leaves the queue, so after a crash it may be called twice.
pub fn after_result(_daemon: &Daemon, _record: &Record) -> Result<()> {
    Ok(())
}

/// Whether a delivery of this result is still owed.
pub fn is_pending(_daemon: &Daemon, _id: &str) -> bool {
    false
}

pub fn doctor(_config: &Config) -> Vec<Check> {
    Vec::new()
}

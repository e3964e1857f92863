//! `sulcus norms`.

use std::process::ExitCode;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

/// The `[norms]` table.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Fit norms to healthy scans
    Fit,
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        bail!("not built yet")
    }
}

//! `sulcus plugin` and `sulcus explain`.

use std::process::ExitCode;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::config::{Check, Config};

/// One plugin's part of `result.json`.
pub type PluginResult = serde_json::Value;

/// The `[plugins]` table.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the installed plugins
    List,
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        bail!("not built yet")
    }
}

#[derive(clap::Args)]
pub struct ExplainArgs {}

pub fn explain(_args: ExplainArgs) -> Result<ExitCode> {
    bail!("not built yet")
}

/// The body of the hidden `plugin-process` command.
pub fn process() -> Result<ExitCode> {
    bail!("not built yet")
}

pub fn doctor(_config: &Config) -> Vec<Check> {
    Vec::new()
}

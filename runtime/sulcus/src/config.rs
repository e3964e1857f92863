//! The configuration file, and the arguments that choose it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{http, norms, pacs, plugins};

/// Every setting. Worker processes receive it as JSON.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub watch: Vec<PathBuf>,
    pub out: PathBuf,
    pub state: PathBuf,
    pub plugins: plugins::Settings,
    pub norms: norms::Settings,
    pub pacs: pacs::Settings,
    pub http: http::Settings,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            watch: vec!["inbox".into()],
            out: "results".into(),
            state: "state".into(),
            plugins: Default::default(),
            norms: Default::default(),
            pacs: Default::default(),
            http: Default::default(),
        }
    }
}

/// `--config` and `--state`, for every command that needs settings.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct ConfigArgs {
    /// The configuration file
    #[arg(long, value_name = "FILE", env = "SULCUS_CONFIG")]
    pub config: Option<PathBuf>,
    /// The folder for the queue, the token and installed plugins [default: state]
    #[arg(long, value_name = "DIR", env = "SULCUS_STATE")]
    pub state: Option<PathBuf>,
}

impl ConfigArgs {
    pub fn load(&self) -> Result<Config> {
        let mut config: Config = match &self.config {
            Some(path) => toml::from_str(&std::fs::read_to_string(path).context("cannot read the configuration")?)?,
            None => Config::default(),
        };
        config.state = self.state.clone().unwrap_or(config.state);
        Ok(config)
    }
}

/// One line of `sulcus doctor`.
pub struct Check {
    /// What was checked.
    pub subject: String,
    /// What was found, or what is wrong and how to put it right.
    pub outcome: Result<String>,
}

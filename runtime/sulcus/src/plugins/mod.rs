//! Plugins as the program sees them, and `sulcus plugin` and `sulcus explain`.
//!
//! - [`catalog`] says which plugins there are, and [`Runner`] scores a scan with them.
//! - `scaffold`, `pack` and `check` are for authors; `manage` installs, lists and removes.
//! - `occlusion` computes the map that `explain` writes.

mod catalog;
mod check;
mod explain;
mod manage;
mod occlusion;
mod pack;
mod runner;
mod scaffold;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sulcus_host::{Limits, Setup, Thresholds};
pub use sulcus_host::{Package, PluginResult, Status};

pub use self::catalog::{catalog, due_on, entries};
pub use self::explain::{ExplainArgs, Explanation, explain};
pub use self::manage::doctor;
pub use self::runner::Runner;
use crate::config::{Config, ConfigArgs};

/// The `[plugins]` table.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub timeout_seconds: NonZeroU32,
    pub memory_mb: NonZeroU32,
    pub code_seconds: NonZeroU32,
    pub code_memory_mb: NonZeroU32,
    #[serde(deserialize_with = "crate::config::optional_path")]
    pub cache: Option<PathBuf>,
    pub thresholds: BTreeMap<String, Thresholds>,
}

impl Default for Settings {
    fn default() -> Self {
        let [timeout_seconds, memory_mb, code_seconds, code_memory_mb] =
            [120, 4096, 10, 512].map(|limit| NonZeroU32::new(limit).unwrap());
        Self { timeout_seconds, memory_mb, code_seconds, code_memory_mb, cache: None, thresholds: BTreeMap::new() }
    }
}

fn setup(config: &Config) -> Setup {
    let settings = &config.plugins;
    let seconds = |limit: NonZeroU32| Duration::from_secs(limit.get().into());
    let bytes = |megabytes: NonZeroU32| u64::from(megabytes.get()) << 20;
    let limits = Limits {
        timeout: seconds(settings.timeout_seconds),
        memory_bytes: bytes(settings.memory_mb),
        code_time: seconds(settings.code_seconds),
        code_memory_bytes: bytes(settings.code_memory_mb),
    };
    let user_cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let user_cache = user_cache.or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let cache = settings.cache.clone().or_else(|| Some(user_cache?.join("sulcus")));
    Setup { command: "plugin-process", limits, cache: cache.unwrap_or_else(|| config.state.join("cache")) }
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a Rust project for a new plugin, named after its folder
    New {
        /// The folder to make
        dir: PathBuf,
    },
    /// Build a plugin's folder into a bundle
    Pack {
        /// The folder with plugin.toml
        #[arg(default_value = ".")]
        dir: PathBuf,
        /// The bundle to write [default: NAME.sulcus]
        #[arg(long, value_name = "BUNDLE")]
        out: Option<PathBuf>,
        #[command(flatten)]
        config: ConfigArgs,
    },
    /// Run a plugin on the demo head, and report its interface, outputs, time and memory
    Check(check::Args),
    /// Add a plugin, or replace the one of its name. A running daemon uses it from the next scan
    Install {
        /// A bundle, or the name of a shipped plugin that was removed
        bundle: String,
        #[command(flatten)]
        config: ConfigArgs,
    },
    /// Show the plugins with their model cards
    List {
        /// Show only these
        names: Vec<String>,
        /// Leave out the cards
        #[arg(long)]
        short: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        config: ConfigArgs,
    },
    /// Take a plugin out of use
    Remove {
        /// The plugin's name
        name: String,
        #[command(flatten)]
        config: ConfigArgs,
    },
    /// Time an ONNX model, layer by layer, on an input of all 0.5
    Bench {
        /// The ONNX file
        model: PathBuf,
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        config: ConfigArgs,
    },
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::New { dir } => scaffold::new(&dir),
            Self::Pack { dir, out, config } => pack::command(&dir, out, &config.load()?),
            Self::Check(args) => check::command(&args),
            Self::Install { bundle, config } => manage::install(&bundle, &config.load()?),
            Self::List { names, short, json, config } => manage::list(&names, short, json, &config.load()?),
            Self::Remove { name, config } => manage::remove(&name, &config.load()?),
            Self::Bench { model, json, config } => bench(&model, json, &config.load()?),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

fn bench(model: &Path, json: bool, config: &Config) -> Result<()> {
    let onnx = std::fs::read(model).with_context(|| format!("cannot read {}", model.display()))?;
    let bench = sulcus_inference::bench(onnx, setup(config).limits.memory_bytes)?;
    println!("{}", if json { serde_json::to_string(&bench)? } else { bench.to_string() });
    Ok(())
}

/// The body of the hidden `plugin-process` command.
pub fn process() -> Result<ExitCode> {
    sulcus_host::serve()?;
    Ok(ExitCode::SUCCESS)
}

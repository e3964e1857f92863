//! `sulcus explain`, and the files that it leaves in a result folder.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use sulcus_host::PluginResult;

use crate::config::ConfigArgs;

const FORMAT: u32 = 1;

#[derive(clap::Args)]
pub struct ExplainArgs {
    /// One scan's result folder
    #[arg(value_name = "RESULT_DIR")]
    folder: PathBuf,
    /// The plugin's name, or a bundle
    #[arg(long, value_name = "NAME")]
    plugin: String,
    #[command(flatten)]
    config: ConfigArgs,
}

/// `explain-NAME.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Explanation {
    pub format: u32,
    pub plugin: String,
    pub version: String,
    pub bundle_sha256: String,
    /// The score or measurement with nothing blanked.
    pub value: f64,
    pub cube_mm: f64,
    pub step_mm: f64,
    /// How many cubes were not empty.
    pub cubes: usize,
    /// Where the map is largest in size, in SPM's space.
    pub peak_mm: [f64; 3],
    /// The atlas region nearest to the peak; absent where the map is all zero.
    pub peak_region: Option<String>,
    /// The largest in size first.
    pub regions: Vec<RankedRegion>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RankedRegion {
    pub name: String,
    /// The region's mean of the map: the value with a cube blanked, less the plain value.
    pub importance: f64,
}

impl Explanation {
    /// The explanation in a result folder, unless it is of another version of the plugin or of another value.
    pub fn read(folder: &Path, name: &str, result: &PluginResult) -> Option<Self> {
        let explanation: Self = serde_json::from_slice(&std::fs::read(path(folder, name, "json")).ok()?).ok()?;
        (explanation.format == FORMAT && explanation.is_of(result)).then_some(explanation)
    }

    fn is_of(&self, result: &PluginResult) -> bool {
        let same = |value: f64| (value - self.value).abs() <= 1e-4 * value.abs().max(1.0);
        self.bundle_sha256 == result.bundle_sha256 && result.value().is_some_and(same)
    }
}

fn path(folder: &Path, plugin: &str, extension: &str) -> PathBuf {
    folder.join(format!("explain-{plugin}.{extension}"))
}

pub fn explain(_args: ExplainArgs) -> Result<ExitCode> {
    bail!("not built yet")
}

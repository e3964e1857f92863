//! `sulcus plugin check`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use sulcus_host::{PluginResult, Scored, Status};
use sulcus_sdk::bundle::Manifest;
use sulcus_vbm::Maps;
use sulcus_volume::nifti;

use super::runner::{self, Runner};
use super::{catalog, manage, pack};
use crate::config::ConfigArgs;
use crate::record::{Record, Sex, Subject};
use crate::{norms, stored};

#[derive(clap::Args)]
pub struct Args {
    /// A bundle, a plugin's folder, or an installed plugin's name
    #[arg(default_value = ".")]
    plugin: String,
    /// Use the stored maps of this result in place of the demo head
    #[arg(long, value_name = "RESULT_DIR", conflicts_with = "age")]
    on: Option<PathBuf>,
    /// The age to give the demo head [default: the middle of the plugin's ages, or 40]
    #[arg(long, value_name = "YEARS")]
    age: Option<u8>,
    #[command(flatten)]
    config: ConfigArgs,
}

pub fn command(args: &Args) -> Result<()> {
    let config = args.config.load()?;
    let packed = tempfile::NamedTempFile::new()?;
    let mut choice = args.plugin.clone();
    if Path::new(&choice).is_dir() {
        pack::pack(Path::new(&choice), packed.path())?;
        choice = packed.path().to_string_lossy().into_owned();
    }
    let package = catalog::chosen(&config, &choice)?;
    let (manifest, name) = (&package.manifest, &package.manifest.name);
    let mut runner = Runner::start(&config, &[choice])?;
    line("Plugin", format!("{name} {}, SHA-256 {}", manifest.version, package.sha256));

    let loaded = runner.pool.sandbox(name).context("the bundle changed")?.loaded()?;
    let interface = loaded.interface.as_ref().map(|version| format!("sulcus:plugin@{version}"));
    line("Interface", interface.unwrap_or("none: an ONNX model without code".into()));
    line("Reads", manage::reads(manifest));
    line("Sandbox", manage::confinement(&loaded));

    let (maps, subject) = sample(args, manifest)?;
    let scan = runner::scan(&maps, &norms::load(&config)?.regions(&maps, subject), subject);

    let mut score = || runner.pool.score(&scan).remove(name).context("the bundle changed");
    let first = score()?;
    first.log.iter().for_each(|text| line("Log", text));
    match (&first.result.status, &first.result.reason) {
        (Status::Failed, Some(reason)) => bail!("the plugin failed ({}). {reason}", reason.code),
        (_, Some(reason)) => line("Result", format!("not applicable. {reason}")),
        (_, None) => outputs(&first.result),
    }
    let Scored { result, map, inference_seconds, .. } = score()?;
    let same = PluginResult { seconds: result.seconds, ..first.result } == result && first.map == map;
    ensure!(same, "the plugin gave another result for the same scan");

    let milliseconds = |seconds: f64| format!("{:.2} ms", seconds * 1e3);
    let [load, all, models] = [loaded.seconds, result.seconds, inference_seconds].map(milliseconds);
    line("Load time", if loaded.compiled { format!("{load}, with compiling, which is done once") } else { load });
    line("Scan time", format!("{all}, of which {models} in its models"));
    if let Some(bytes) = runner.pool.sandbox(name).and_then(|sandbox| sandbox.peak_memory_bytes()) {
        line("Memory", format!("{} MB at most, of {} MB allowed", bytes >> 20, config.plugins.memory_mb));
    }
    Ok(())
}

fn sample(args: &Args, manifest: &Manifest) -> Result<(Maps, Subject)> {
    if let Some(folder) = &args.on {
        line("Scan", folder.display());
        let record = Record::read(folder)?;
        return Ok((stored::read_maps(folder, &record)?, record.subject));
    }
    let middle = manifest.ages.map_or(40.0, |[youngest, oldest]| (youngest + oldest) / 2.0);
    let age = args.age.map_or(middle, f64::from);
    line("Scan", format!("the demo head, given as a man of {age}"));
    let mut maps = sulcus_vbm::preprocess(nifti::decode(sulcus_vbm::DEMO_HEAD)?, Default::default())?;
    stored::round(&mut maps);
    Ok((maps, Subject { age: Some(age), sex: Some(Sex::Male) }))
}

fn outputs(result: &PluginResult) {
    let amount = |value: f64, unit: &Option<String>| format!("{value:.6} {}", unit.as_deref().unwrap_or_default());
    let mark = |sensitive| if sensitive { " (sensitive)" } else { "" };
    let kind = if result.score.is_some() { "Score" } else { "Measurement" };
    line(
        kind,
        format!("{}{}", amount(result.value().unwrap_or_default(), &result.unit).trim_end(), mark(result.sensitive)),
    );
    result.label.iter().for_each(|label| line("Label", label));
    result.threshold.iter().for_each(|threshold| line("Threshold", threshold));
    for finding in &result.findings {
        let value = finding.value.map(|value| format!(": {}", amount(value, &finding.unit))).unwrap_or_default();
        line("Finding", format!("{}{}{}", finding.text, value.trim_end(), mark(finding.sensitive)));
    }
    result.flags.iter().for_each(|flag| line("Flag", format!("{}{}", flag.message, mark(flag.sensitive))));
    result.map.iter().for_each(|file| line("Map", file));
}

fn line(heading: &str, text: impl std::fmt::Display) {
    println!("{heading:<12} {text}");
}

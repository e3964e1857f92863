//! `sulcus explain`, and the files that it leaves in a result folder.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use serde::{Deserialize, Serialize};
use sulcus_host::{PluginResult, Status};
use sulcus_sdk::VOXELS;
use sulcus_vbm::Maps;
use sulcus_volume::nifti::{self, Storage};

use super::catalog;
use super::occlusion::{self, CUBE_VOXELS, STEP_VOXELS};
use super::runner::{self, Runner};
use crate::cli::WrongCall;
use crate::config::ConfigArgs;
use crate::record::Record;
use crate::{disk, norms, report, stored};

const FORMAT: u32 = 1;
const PIXELS_PER_MM: f64 = 2.0;
const REGIONS_PRINTED: usize = 8;
/// A sound plugin may fail in these ways on a brain with a hole in it, as when it takes the logarithm of a lost region.
const TOLERATED: [&str; 2] = ["invalid_output", "plugin_error"];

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

pub fn explain(ExplainArgs { folder, plugin, config }: ExplainArgs) -> Result<ExitCode> {
    let config = config.load()?;
    disk::keep_private(&config.storage);
    let record =
        Record::read(&folder).with_context(|| WrongCall(format!("{} is not one scan's result", folder.display())))?;
    let package = catalog::chosen(&config, &plugin)?;
    let name = &package.manifest.name;
    let mut runner = Runner::start(&config, &[plugin])?;
    let (maps, norms, atlas) = (stored::read_maps(&folder, &record)?, norms::load(&config)?, sulcus_vbm::atlas());

    let mut score = |maps: &Maps, changed| {
        let scan = runner::scan(maps, &norms.regions(maps, record.subject), record.subject);
        anyhow::Ok(runner.pool.score_changed(&scan, changed).remove(name).context("the bundle changed")?.result)
    };
    let plain = score(&maps, 0..VOXELS)?;
    let why = || format!("{name} gives no value for this scan. {}", plain.reason.as_ref().map_or("", |r| &r.message));
    let value = plain.value().with_context(why)?;

    let cubes = occlusion::cubes(&maps);
    eprintln!("Blanking {} cubes, one at a time.", cubes.len());
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} cubes, {eta} left")?;
    let progress = ProgressBar::new(cubes.len() as u64).with_style(style);
    let mut unscored = 0;
    let changes = occlusion::occlude(&maps, atlas, &cubes, |maps, changed| {
        progress.inc(1);
        let occluded = score(maps, changed)?;
        match &occluded.reason {
            Some(reason) if occluded.status == Status::Failed && !TOLERATED.contains(&reason.code.as_str()) => {
                bail!("{name} failed with a cube blanked. {reason}")
            }
            reason => unscored += usize::from(reason.is_some()),
        }
        Ok(occluded.value().map_or(0.0, |occluded| occluded - value))
    })?;
    progress.finish_and_clear();
    if unscored > 0 {
        eprintln!("{name} gave no value with {unscored} of the cubes blanked. They count as no change.");
    }

    let map = occlusion::paint(&maps, &cubes, &changes);
    let peak = (0..VOXELS).max_by(|&a, &b| map.data[a].abs().total_cmp(&map.data[b].abs())).unwrap_or(0);
    let peak_voxel = map.grid.voxel(peak);
    let distance =
        |index| (0..3).map(|axis| map.grid.voxel(index)[axis].abs_diff(peak_voxel[axis]).pow(2)).sum::<usize>();
    let nearest = (0..VOXELS).filter(|&index| atlas.labels.data[index] != 0).min_by_key(|&index| distance(index));
    let region_at = |index: usize| atlas.names[usize::from(atlas.labels.data[index]) - 1].clone();
    let ranked = occlusion::rank(&map, atlas).into_iter();
    let explanation = Explanation {
        format: FORMAT,
        plugin: name.clone(),
        version: plain.version,
        bundle_sha256: plain.bundle_sha256,
        value,
        cube_mm: CUBE_VOXELS as f64 * map.grid.spacing_mm()[0],
        step_mm: STEP_VOXELS as f64 * map.grid.spacing_mm()[0],
        cubes: cubes.len(),
        peak_mm: map.grid.position(peak_voxel).xyz,
        peak_region: nearest.filter(|_| map.data[peak] != 0.0).map(region_at),
        regions: ranked.map(|(name, importance)| RankedRegion { name: name.to_owned(), importance }).collect(),
    };

    let files = [
        ("nii.gz", nifti::encode(&map.grid, &[&map.data], Storage::F32)?),
        ("png", report::slices::around_peak(&maps, &map, PIXELS_PER_MM).0.png()),
        ("json", serde_json::to_vec_pretty(&explanation)?),
    ];
    for (extension, bytes) in files {
        let path = path(&folder, name, extension);
        disk::replace(&path, |file| file.write_all(&bytes))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    report::write(&record, &maps, &config, &folder)?;
    print(&explanation, &folder, record.plugins.get(name));
    Ok(ExitCode::SUCCESS)
}

fn print(explanation: &Explanation, folder: &Path, recorded: Option<&PluginResult>) {
    let Explanation { plugin, value, peak_mm: [x, y, z], .. } = explanation;
    match &explanation.peak_region {
        Some(region) => {
            println!("{plugin} gives {value:.3}. Its map peaks at ({x}, {y}, {z}) mm, at {region}.");
            println!("Mean change when a cube is blanked, by region:");
            for RankedRegion { name, importance } in explanation.regions.iter().take(REGIONS_PRINTED) {
                println!("    {importance:+.4}  {name}");
            }
        }
        None => println!("{plugin} gives {value:.3}, whichever cube is blanked."),
    }
    println!("Wrote {}, .png and .json.", path(folder, plugin, "nii.gz").display());
    if recorded.is_some_and(|result| explanation.is_of(result)) {
        println!("The report shows it: {}", folder.join(report::FILE_NAME).display());
    } else {
        eprintln!("The report leaves it out, because the scan was not scored with this bundle and these norms.");
    }
}

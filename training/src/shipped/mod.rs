//! `sulcus-train shipped`: fits the built-in norms and plugins, and writes each plugin's `fitted.rs` and `card.md`.

mod ad;
mod atrophy;
mod logistic;
mod oasis;
mod sex;
mod sex_models;
mod shapes;
mod sites;
mod voxelwise;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use sulcus_cohort::{Healthy, Norms, Table, results, stats};

use crate::data::{Cohort, Label, Sample};

const FOLDS: usize = 5;
const NORMS_SOURCE: &str = "IXI (brain-development.org, CC BY-SA 3.0) and OpenNeuro ds002748 (CC0), with the course \
    of ageing from NiChart (University of Pennsylvania) and OASIS-1. These norms are CC BY-SA 3.0.";

#[derive(clap::Args)]
pub struct Args {
    /// The output of `sulcus run` on the cohort
    #[arg(long, value_name = "DIR")]
    results: PathBuf,
    /// The folder that holds cohort/participants.tsv, dementia/ and lifespan/
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// The folder of the plugins' sources
    #[arg(long, value_name = "DIR")]
    plugins: PathBuf,
    /// The norms file to write
    #[arg(long, value_name = "FILE")]
    norms: PathBuf,
    /// A folder for checkpoints
    #[arg(long, value_name = "DIR")]
    work: PathBuf,
}

/// One scan of the cohort.
struct Member {
    sample: Sample,
    scan: Healthy,
}

pub fn run(args: Args) -> Result<()> {
    let table = Table::read(&args.data.join("cohort/participants.tsv"))?;
    let site = table.column("site")?;
    let mut scans = HashMap::new();
    for scan in results::scans(&args.results)? {
        let scan = scan?;
        let (folder, row) = (scan.folder.clone(), scan.row(&table)?);
        scans.extend(scan.healthy(row, Some(site)).map(|healthy| (folder, healthy)));
    }
    let cohort = Cohort::read(&args.results, &table, &Label::of("sex").settled(&table)?, Some("site"))?;
    let member = |sample: Sample| Some(Member { scan: scans.remove(&sample.folder)?, sample });
    let members: Vec<_> = cohort.samples.into_iter().filter_map(member).collect();

    let healthy: Vec<_> = members.iter().map(|member| member.scan.clone()).collect();
    let visits = oasis::read(&args.data.join("dementia"))?;
    let unimpaired: Vec<_> = atrophy::unimpaired(&Vec::from_iter(&visits[0])).into_iter().cloned().collect();
    let shapes = shapes::read(&args.data.join("lifespan/centiles.csv"), &unimpaired)?;
    let mut norms = Norms::fit(&healthy, &shapes, sulcus_vbm::METHOD_VERSION, NORMS_SOURCE)?;
    norms.unsteady = sites::unsteady_regions(&healthy, &norms)?;
    let is_weighed = |region: &&String| oasis::regions().any(|structure| region.starts_with(structure));
    if let Some(region) = norms.unsteady.iter().find(is_weighed) {
        bail!("the AD model needs {region}, which differs too much between sites");
    }
    std::fs::write(&args.norms, norms.to_json()).with_context(|| format!("cannot write {}", args.norms.display()))?;
    ad::make(&healthy, &shapes, &visits, &args.plugins)?;
    sex::make(&members, &args.work, &args.plugins.join("sex"))
}

/// The youngest and oldest age, in whole years.
fn age_range<'a>(scans: impl IntoIterator<Item = &'a Healthy>) -> [f64; 2] {
    let ages: Vec<f64> = scans.into_iter().filter_map(|scan| scan.person.age_years).collect();
    [0.0, 1.0].map(|share| stats::quantile(&ages, share).round())
}

fn write_card(plugin: &Path, card: &str) -> Result<()> {
    println!("{card}");
    std::fs::write(plugin.join("card.md"), card).with_context(|| format!("cannot write in {}", plugin.display()))
}

/// Writes constants that the plugin's code includes.
fn write_constants(plugin: &Path, constants: &[String]) -> Result<()> {
    let lines: String = constants.iter().map(|constant| format!("const {constant};\n")).collect();
    Ok(std::fs::write(plugin.join("src/fitted.rs"), format!("// Written by scripts/remake-models.\n{lines}"))?)
}

/// The Rust for a list of names with their weights.
fn weight_list<'a>(weights: impl IntoIterator<Item = (&'a str, f64)>) -> String {
    let lines: String = weights.into_iter().map(|(name, weight)| format!("    ({name:?}, {weight:.5}),\n")).collect();
    format!("&[(&str, f64)] = &[\n{lines}]")
}

//! Chooses, measures and writes the `sex` plugin.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use rand::prelude::*;
use sulcus_sdk::bundle::{Activation, MANIFEST, Manifest};

use super::sex_models::{Models, SEED, Study};
use super::{FOLDS, Member, age_range, weight_list, write_card, write_constants};
use crate::data::folds::{self, Fold};
use crate::data::{Sample, maps};
use crate::metrics::{self, Case, Summary};
use crate::report::THRESHOLD;

/// Balanced accuracy moves by a few hundredths from one random split to the next.
const REPEATS: u64 = 4;
/// A score this close to 0 or 1 may contradict the record.
const CONFIDENT: f64 = 0.99;

/// A weight for the logit of each of [`Models`]: head size, regions, voxels and network.
type Mix = [f64; 4];

/// A tie goes to the earlier, simpler one.
const CANDIDATES: [(&str, Mix); 6] = [
    ("Head size alone", [1.0, 0.0, 0.0, 0.0]),
    ("Regions", [0.0, 1.0, 0.0, 0.0]),
    ("Voxels", [0.0, 0.0, 1.0, 0.0]),
    ("Network", [0.0, 0.0, 0.0, 1.0]),
    ("Regions and network", [0.0, 0.5, 0.0, 0.5]),
    ("Regions, voxels and network", [0.0, 1.0 / 3.0, 1.0 / 3.0, 1.0 / 3.0]),
];

/// A held-out scan, with its logit from each of [`Models`].
type HeldOut<'a> = (&'a Sample, [f64; 4]);

pub fn make(members: &[Member], work: &Path, plugin: &Path) -> Result<()> {
    let study = Study::new(members, work)?;
    let samples: Vec<_> = members.iter().map(|member| &member.sample).collect();
    let sites: BTreeSet<_> = samples.iter().filter_map(|sample| sample.site.as_deref()).collect();
    let repeat = |n| cross_validate(&study, "By person", &folds::by_person(&samples, FOLDS, SEED + n)?);
    let by_person = (0..REPEATS).map(repeat).collect::<Result<Vec<_>>>()?.concat();
    let by_site = cross_validate(&study, "By site", &folds::by_group(&samples, sites.len(), 0, SEED)?)?;

    let summaries = CANDIDATES.map(|(_, mix)| [&by_person, &by_site].map(|set| summary(set, mix, None)));
    let merit = |n: &usize| summaries[*n].iter().map(|summary| summary.balanced_accuracy.value).sum::<f64>();
    let winner = (0..CANDIDATES.len()).rev().max_by(|a, b| merit(a).total_cmp(&merit(b))).expect("there are some");
    let (name, mix) = CANDIDATES[winner];
    let ages = age_range(members.iter().map(|member| &member.scan));
    let models = study.fit("All", &folds::without_test(&samples, &mut StdRng::seed_from_u64(SEED))?)?;
    ship(&study, &models, mix, ages, &maps::read(&samples[0].folder)?, plugin)?;

    let candidate_row = |((name, _), [person, site]): (&(&str, _), &[Summary; 2])| {
        format!(
            "| {name} | {} | {} | {} | {} |\n",
            person.balanced_accuracy, person.auc, site.balanced_accuracy, site.auc
        )
    };
    let site_row = |site: &&str| {
        let [ours, baseline] = [mix, CANDIDATES[0].1].map(|mix| summary(&by_site, mix, Some(site)));
        format!("| {site} | {} | {} | {} |\n", ours.scans, ours.balanced_accuracy, baseline.balanced_accuracy)
    };
    let flagged = |held_out: &[HeldOut], swapped: bool| {
        let contradicts =
            |case: &Case| if case.positive != swapped { 1.0 - case.score } else { case.score } >= CONFIDENT;
        metrics::share(cases(held_out, mix, None).iter().map(|case| (case.person, contradicts(case))))
    };
    let card = format!(
        include_str!("cards/sex.md"),
        winner = name.to_lowercase(),
        scans = samples.len(),
        people = summaries[0][0].people,
        males = summaries[0][1].positives,
        repeats = REPEATS,
        youngest = ages[0],
        oldest = ages[1],
        regions = study.regions.len(),
        count = CANDIDATES.len(),
        candidates = CANDIDATES.iter().zip(&summaries).map(candidate_row).collect::<String>(),
        sites = sites.iter().map(site_row).collect::<String>(),
        confident = CONFIDENT,
        false_alarms = flagged(&by_person, false),
        false_alarms_by_site = flagged(&by_site, false),
        caught = flagged(&by_person, true),
    );
    write_card(plugin, &card)
}

fn cases<'a>(held_out: &[HeldOut<'a>], mix: Mix, site: Option<&str>) -> Vec<Case<'a>> {
    let case = |&(sample, logits): &HeldOut<'a>| {
        let score = metrics::sigmoid(logits.iter().zip(mix).map(|(logit, weight)| logit * weight).sum());
        Case { person: &sample.person, positive: sample.is_positive(), score }
    };
    held_out.iter().filter(|(sample, _)| site.is_none() || sample.site.as_deref() == site).map(case).collect()
}

fn summary(held_out: &[HeldOut], mix: Mix, site: Option<&str>) -> Summary {
    Summary::new(&cases(held_out, mix, site), THRESHOLD)
}

fn cross_validate<'a>(study: &Study, name: &str, folds: &[Fold<'a>]) -> Result<Vec<HeldOut<'a>>> {
    let mut held_out = Vec::new();
    for (n, fold) in folds.iter().enumerate() {
        let models = study.fit(&format!("{name}, fold {}", n + 1), fold)?;
        held_out.extend(fold.test.iter().copied().zip(study.logits(&models, &fold.test)?));
    }
    Ok(held_out)
}

/// Writes the winner into the plugin's folder. Its exports are checked on `cropped`.
fn ship(study: &Study, models: &Models, mix: Mix, ages: [f64; 2], cropped: &[f32], plugin: &Path) -> Result<()> {
    let mut manifest = Manifest::parse(&std::fs::read_to_string(plugin.join(MANIFEST))?)?;
    for file in std::mem::take(&mut manifest.models).into_values().flat_map(|model| model.files) {
        std::fs::remove_file(plugin.join(file))?;
    }
    let mut networks = vec![("voxels", mix[2], &models.voxels), ("network", mix[3], &models.network)];
    networks.retain(|(_, weight, _)| *weight > 0.0);
    for &(name, _, model) in &networks {
        let file = format!("{name}.onnx");
        std::fs::write(plugin.join(&file), model.to_checked_onnx(cropped)?.0)?;
        manifest.models.insert(name.into(), maps::manifest_entry(vec![file], Activation::None));
    }
    std::fs::write(plugin.join(MANIFEST), manifest.to_toml())?;

    let linear = || models.linear.iter().zip(mix);
    let regions = study.regions.iter().copied().zip(models.linear[1].weights[1..].iter().map(|weight| mix[1] * weight));
    let constants = [
        format!("INTERCEPT: f64 = {:.5}", linear().map(|(model, share)| share * model.intercept).sum::<f64>()),
        format!("HEAD_SIZE_WEIGHT: f64 = {:.5}", linear().map(|(model, share)| share * model.weights[0]).sum::<f64>()),
        format!("REGION_WEIGHTS: {}", weight_list(regions.filter(|(_, weight)| *weight != 0.0))),
        format!("MODEL_WEIGHTS: {}", weight_list(networks.iter().map(|&(name, weight, _)| (name, weight)))),
        format!("CONFIDENT: f64 = {CONFIDENT}"),
        format!("COVERED_YEARS: [f64; 2] = {ages:?}"),
    ];
    write_constants(plugin, &constants)
}

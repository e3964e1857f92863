//! Chooses, fits and measures the `sex` plugin.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use anyhow::Result;
use rand::prelude::*;
use sulcus_sdk::bundle::{Activation, MANIFEST, Manifest};
use tch::Device;

use super::logistic::Logistic;
use super::{FOLDS, Member, age_range, weight_list, write_card, write_constants};
use crate::data::folds::{self, Fold};
use crate::data::{Label, Loader, Sample, maps};
use crate::fit::RATE;
use crate::metrics::{self, Case, Summary};
use crate::network::{Model, Network};
use crate::report::THRESHOLD;
use crate::run::Run;
use crate::train::{self, Recipe, Trainer};

const RECIPE: Recipe = Recipe { network: Network::COMPACT, rate: RATE, batch: 8, pass: 8, seed: 0 };
const EPOCHS: usize = 15;
const HEAD_SIZE_RIDGE: f64 = 0.1;
/// The regions' penalty is chosen among these by cross-validation inside the training set.
const REGION_RIDGES: [f64; 5] = [300.0, 100.0, 30.0, 10.0, 3.0];
/// A score this close to 0 or 1 may contradict the record.
const CONFIDENT: f64 = 0.97;
const NETWORK_FILE: &str = "network.onnx";

/// Each candidate's logit is a weighted sum of those of head size, the regions and the network.
/// A tie goes to the earlier, simpler one.
const CANDIDATES: [(&str, [f64; 3]); 4] = [
    ("Head size alone", [1.0, 0.0, 0.0]),
    ("Regional volumes and head size", [0.0, 1.0, 0.0]),
    ("Compact network", [0.0, 0.0, 1.0]),
    ("Regional volumes, head size and the network", [0.0, 0.5, 0.5]),
];

/// A held-out scan, with its logit from each of the three models.
type HeldOut<'a> = (&'a Sample, [f64; 3]);

struct Study<'a> {
    /// Left and right together.
    regions: Vec<&'a str>,
    /// By result folder: the logarithm of head size, then of each region's share of it.
    features: HashMap<&'a Path, Vec<f64>>,
    loader: Loader,
    work: &'a Path,
}

pub fn make(members: &[Member], work: &Path, plugin: &Path) -> Result<()> {
    std::fs::create_dir_all(work)?;
    let study = Study::new(members, work)?;
    let samples: Vec<_> = members.iter().map(|member| &member.sample).collect();
    let sites: BTreeSet<_> = samples.iter().filter_map(|sample| sample.site.as_deref()).collect();
    let by_person = study.cross_validate("By person", &folds::by_person(&samples, FOLDS, RECIPE.seed)?)?;
    let by_site = study.cross_validate("By site", &folds::by_group(&samples, sites.len(), 0, RECIPE.seed)?)?;

    let summaries = CANDIDATES.map(|(_, mix)| [&by_person, &by_site].map(|set| summary(set, mix, None)));
    let merit = |n: &usize| summaries[*n].iter().map(|summary| summary.balanced_accuracy.value).sum::<f64>();
    let winner = (0..CANDIDATES.len()).rev().max_by(|a, b| merit(a).total_cmp(&merit(b))).expect("there are some");
    let (name, mix) = CANDIDATES[winner];
    let ages = age_range(members.iter().map(|member| &member.scan));
    study.ship(&samples, mix, ages, plugin)?;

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
    let flagged = |swapped: bool| {
        let contradicts =
            |case: &Case| if case.positive != swapped { 1.0 - case.score } else { case.score } >= CONFIDENT;
        metrics::share(cases(&by_site, mix, None).iter().map(|case| (case.person, contradicts(case))))
    };
    let card = format!(
        include_str!("cards/sex.md"),
        winner = name.to_lowercase(),
        scans = samples.len(),
        people = summaries[0][0].people,
        males = summaries[0][0].positives,
        youngest = ages[0],
        oldest = ages[1],
        regions = study.regions.len(),
        candidates = CANDIDATES.iter().zip(&summaries).map(candidate_row).collect::<String>(),
        sites = sites.iter().map(site_row).collect::<String>(),
        confident = CONFIDENT,
        false_alarms = flagged(false),
        caught = flagged(true),
    );
    write_card(plugin, &card)
}

fn cases<'a>(held_out: &[HeldOut<'a>], mix: [f64; 3], site: Option<&str>) -> Vec<Case<'a>> {
    let case = |&(sample, logits): &HeldOut<'a>| {
        let score = metrics::sigmoid(logits.iter().zip(mix).map(|(logit, weight)| logit * weight).sum());
        Case { person: &sample.person, positive: sample.is_positive(), score }
    };
    held_out.iter().filter(|(sample, _)| site.is_none() || sample.site.as_deref() == site).map(case).collect()
}

fn summary(held_out: &[HeldOut], mix: [f64; 3], site: Option<&str>) -> Summary {
    Summary::new(&cases(held_out, mix, site), THRESHOLD)
}

impl<'a> Study<'a> {
    fn new(members: &'a [Member], work: &'a Path) -> Result<Self> {
        let names = members[0].scan.regions_ml.keys();
        let regions: Vec<&str> = names.filter_map(|name| name.strip_suffix("_left")).collect();
        let features = |Member { sample, scan }: &'a Member| {
            let both = |region| ["left", "right"].map(|side| scan.regions_ml[&format!("{region}_{side}")]);
            let shares = regions.iter().map(|region| both(region).iter().sum::<f64>().max(0.01) / scan.person.tiv_ml);
            (sample.folder.as_path(), [scan.person.tiv_ml].into_iter().chain(shares).map(f64::ln).collect())
        };
        let features = members.iter().map(features).collect();
        Ok(Self { regions, features, loader: Loader::new(&RECIPE.network.graph(), work)?, work })
    }

    fn cross_validate<'s>(&self, name: &str, folds: &[Fold<'s>]) -> Result<Vec<HeldOut<'s>>> {
        let mut held_out = Vec::new();
        for (n, fold) in folds.iter().enumerate() {
            let [head_size, regional] = self.linear_models(&[&fold.train[..], &fold.validation].concat());
            let network = self.network(&format!("{name}, fold {}", n + 1), fold)?;
            for (&sample, logit) in
                fold.test.iter().zip(train::logits(&network, &self.loader, &fold.test, RECIPE.pass)?)
            {
                held_out.push((sample, [head_size.logit(self.of(sample)), regional.logit(self.of(sample)), logit]));
            }
        }
        Ok(held_out)
    }

    fn of(&self, sample: &Sample) -> &[f64] {
        &self.features[sample.folder.as_path()]
    }

    /// Head size alone, and with the regions.
    fn linear_models(&self, samples: &[&Sample]) -> [Logistic; 2] {
        let rows: Vec<_> = samples.iter().map(|sample| (self.of(sample), sample.is_positive())).collect();
        let people: Vec<_> = samples.iter().map(|sample| (&sample.person[..], sample.is_positive())).collect();
        let fold_of = folds::deal(&people, FOLDS, &mut StdRng::seed_from_u64(RECIPE.seed));
        let side =
            |fold, tested| rows.iter().zip(&fold_of).filter(move |(_, f)| (**f == fold) == tested).map(|(r, _)| *r);
        let loss = |ridges: &[f64], fold| {
            let model = Logistic::fit(&side(fold, false).collect::<Vec<_>>(), ridges);
            side(fold, true).map(|(features, male)| metrics::log_loss(model.logit(features), male)).sum::<f64>()
        };
        let choices = REGION_RIDGES.map(|ridge| [vec![HEAD_SIZE_RIDGE], vec![ridge; self.regions.len()]].concat());
        let losses = choices.iter().map(|ridges| ((0..FOLDS).map(|fold| loss(ridges, fold)).sum::<f64>(), ridges));
        let (_, ridges) = losses.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are some");
        [Logistic::fit(&rows, &[HEAD_SIZE_RIDGE]), Logistic::fit(&rows, ridges)]
    }

    /// Its checkpoint is named by the fold's scans and their volumes, so that other maps never resume it.
    fn network(&self, name: &str, fold: &Fold) -> Result<Model> {
        let run = Run::new(Label::of("sex"), RECIPE, std::slice::from_ref(fold), None);
        let volumes: f64 = fold.train.iter().flat_map(|sample| self.of(sample)).sum();
        let checkpoint = self.work.join(format!("{}{volumes}.safetensors", &run.digest[..16]));
        let trainer = Trainer { recipe: RECIPE, epochs: EPOCHS, device: Device::Cpu, loader: &self.loader, from: None };
        Ok(trainer.train(name, fold, &checkpoint)?.0)
    }

    /// Fits the winner to everyone, and writes it into the plugin's folder.
    fn ship(&self, samples: &[&Sample], mix: [f64; 3], ages: [f64; 2], plugin: &Path) -> Result<()> {
        let mut manifest = Manifest::parse(&std::fs::read_to_string(plugin.join(MANIFEST))?)?;
        manifest.models = BTreeMap::new();
        if mix[2] > 0.0 {
            let network =
                self.network("All", &folds::without_test(samples, &mut StdRng::seed_from_u64(RECIPE.seed))?)?;
            std::fs::write(plugin.join(NETWORK_FILE), network.to_checked_onnx(&maps::read(&samples[0].folder)?)?.0)?;
            manifest.models.insert("network".into(), maps::manifest_entry(vec![NETWORK_FILE.into()], Activation::None));
        } else if plugin.join(NETWORK_FILE).exists() {
            std::fs::remove_file(plugin.join(NETWORK_FILE))?;
        }
        std::fs::write(plugin.join(MANIFEST), manifest.to_toml())?;

        let [head_size, regional] = self.linear_models(samples);
        let weights = self.regions.iter().copied().zip(regional.weights[1..].iter().map(|weight| mix[1] * weight));
        let constants = [
            format!("INTERCEPT: f64 = {:.5}", mix[0] * head_size.intercept + mix[1] * regional.intercept),
            format!("HEAD_SIZE_WEIGHT: f64 = {:.5}", mix[0] * head_size.weights[0] + mix[1] * regional.weights[0]),
            format!("REGION_WEIGHTS: {}", weight_list(weights.filter(|(_, weight)| *weight != 0.0))),
            format!("NETWORK_WEIGHT: Option<f64> = {:?}", Some(mix[2]).filter(|weight| *weight > 0.0)),
            format!("CONFIDENT: f64 = {CONFIDENT}"),
            format!("COVERED_YEARS: [f64; 2] = {ages:?}"),
        ];
        write_constants(plugin, &constants)
    }
}

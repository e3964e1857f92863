//! The four models of sex that the plugin is chosen from.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use rand::prelude::*;
use tch::Device;

use super::logistic::Logistic;
use super::voxelwise::Components;
use super::{FOLDS, Member};
use crate::data::folds::{self, Fold};
use crate::data::{Label, Loader, Sample};
use crate::fit::{COMPACT_BATCH, RATE};
use crate::metrics;
use crate::network::{Model, Network};
use crate::run::Run;
use crate::train::{self, Recipe, Trainer};

pub const SEED: u64 = 0;
const BATCH: usize = COMPACT_BATCH as usize;
const RECIPE: Recipe = Recipe { network: Network::COMPACT, rate: RATE, batch: BATCH, pass: BATCH, seed: SEED };
const EPOCHS: usize = 10;
const HEAD_SIZE_RIDGE: f64 = 0.1;
/// Penalties to choose among, by cross-validation inside the training set.
const REGION_RIDGES: [f64; 5] = [300.0, 100.0, 30.0, 10.0, 3.0];
const VOXEL_RIDGES: [f64; 4] = [0.1, 0.03, 0.01, 0.003];

pub struct Models {
    /// Head size alone; head size and regions; and the head-size part of the model of voxels.
    pub linear: [Logistic; 3],
    pub voxels: Model,
    pub network: Model,
}

pub struct Study<'a> {
    /// Left and right together.
    pub regions: Vec<&'a str>,
    /// By result folder: the logarithm of head size, then of each region's share of it.
    features: HashMap<&'a Path, Vec<f64>>,
    loader: Loader,
    work: &'a Path,
}

impl<'a> Study<'a> {
    pub fn new(members: &'a [Member], work: &'a Path) -> Result<Self> {
        std::fs::create_dir_all(work)?;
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

    /// Fits every model without the fold's test set.
    pub fn fit(&self, name: &str, fold: &Fold) -> Result<Models> {
        let samples = [&fold.train[..], &fold.validation].concat();
        let features: Vec<_> = samples.iter().map(|sample| self.of(sample).to_vec()).collect();
        let head_size = best_ridge(&samples, &features, &[Vec::new()]);
        let regions = best_ridge(&samples, &features, &REGION_RIDGES.map(|ridge| vec![ridge; self.regions.len()]));

        let log_tiv: Vec<f64> = features.iter().map(|features| features[0]).collect();
        let components = Components::fit(&samples, &log_tiv, &self.loader)?;
        let ridges = VOXEL_RIDGES.map(|ridge| components.variances.iter().map(|variance| ridge / variance).collect());
        let (rest, voxels) = components.unfold(&best_ridge(&samples, &components.features, &ridges));
        Ok(Models { linear: [head_size, regions, rest], voxels, network: self.network(name, fold)? })
    }

    /// For each scan, the logits from head size, regions, voxels and the network.
    pub fn logits(&self, models: &Models, samples: &[&Sample]) -> Result<Vec<[f64; 4]>> {
        let run = |model| train::logits(model, &self.loader, samples, RECIPE.pass);
        let (voxels, network) = (run(&models.voxels)?, run(&models.network)?);
        let logits = |(n, sample): (usize, &&Sample)| {
            let [head_size, regions, rest] = models.linear.each_ref().map(|model| model.logit(self.of(sample)));
            [head_size, regions, rest + voxels[n], network[n]]
        };
        Ok(samples.iter().enumerate().map(logits).collect())
    }

    fn of(&self, sample: &Sample) -> &[f64] {
        &self.features[sample.folder.as_path()]
    }

    /// Its checkpoint is named by the fold's scans and their volumes, so that other maps never resume it.
    fn network(&self, name: &str, fold: &Fold) -> Result<Model> {
        let run = Run::new(Label::of("sex"), RECIPE, std::slice::from_ref(fold), None);
        let volumes: f64 = fold.train.iter().flat_map(|sample| self.of(sample)).sum();
        let checkpoint = self.work.join(format!("{}{volumes}.safetensors", &run.digest[..16]));
        let trainer = Trainer { recipe: RECIPE, epochs: EPOCHS, device: Device::Cpu, loader: &self.loader, from: None };
        Ok(trainer.train(name, fold, &checkpoint)?.0)
    }
}

/// Fits with the choice of penalties that predicts held-out people best. The first feature is head size,
/// which has its own.
fn best_ridge(samples: &[&Sample], features: &[Vec<f64>], choices: &[Vec<f64>]) -> Logistic {
    let rows: Vec<_> = features.iter().zip(samples).map(|(x, sample)| (&x[..], sample.is_positive())).collect();
    let people: Vec<_> = samples.iter().map(|sample| (&sample.person[..], sample.is_positive())).collect();
    let fold_of = folds::deal(&people, FOLDS, &mut StdRng::seed_from_u64(SEED));
    let side = |fold, tested| rows.iter().zip(&fold_of).filter(move |(_, f)| (**f == fold) == tested).map(|(r, _)| *r);
    let loss = |ridges: &[f64], fold| {
        let model = Logistic::fit(&side(fold, false).collect::<Vec<_>>(), ridges);
        side(fold, true).map(|(features, male)| metrics::log_loss(model.logit(features), male)).sum::<f64>()
    };
    let choices = choices.iter().map(|ridges| [&[HEAD_SIZE_RIDGE], &ridges[..]].concat());
    let losses = choices.map(|ridges| ((0..FOLDS).map(|fold| loss(&ridges, fold)).sum::<f64>(), ridges));
    Logistic::fit(&rows, &losses.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are some").1)
}

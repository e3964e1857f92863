//! Trains one fold's network.

mod checkpoint;
mod optimiser;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rand::prelude::*;
use serde::{Deserialize, Serialize};
use tch::{Device, Reduction, Tensor};

pub use checkpoint::{Checkpoint, Epoch, best_epoch, read_parts, write_parts};

use crate::data::folds::Fold;
use crate::data::{Loader, Sample};
use crate::network::{Mode, Model, Network, Weights};
use crate::{metrics, progress};
use checkpoint::Position;
use optimiser::Sgd;

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(600);
/// Keras' weight for each new batch in the running statistics of batch norm.
const NORM_MOMENTUM: f64 = 0.01;

/// What decides a fold's weights, besides its scans and the number of epochs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub network: Network,
    pub rate: f64,
    pub batch: usize,
    /// Scans in one pass through the network. A batch's gradients are summed over its passes.
    pub pass: usize,
    pub seed: u64,
}

pub struct Trainer<'a> {
    pub recipe: Recipe,
    pub epochs: usize,
    pub device: Device,
    pub loader: &'a Loader,
    /// The weights to transfer from.
    pub from: Option<&'a Weights>,
}

impl Trainer<'_> {
    /// Goes on from the checkpoint at `path` if there is one. Gives the best epoch's model, and every epoch's loss.
    pub fn train(&self, name: &str, fold: &Fold, path: &Path) -> Result<(Model, Vec<Epoch>)> {
        let Recipe { batch, rate, seed, .. } = self.recipe;
        tch::manual_seed(seed as i64);
        let mut model = Model::new(self.recipe.network.graph(), self.device);
        let mut sgd = Sgd::new(&model, rate);
        let (mut at, mut best) = if path.exists() {
            let saved = Checkpoint::read(path)?;
            model.load(&saved.current)?;
            sgd.velocity = saved.velocity.into_iter().map(|(name, v)| (name, v.to_device(self.device))).collect();
            (saved.position, saved.best)
        } else {
            self.prepare(&mut model, fold)?;
            (Position::start(), Weights::new())
        };

        while at.epochs.len() < self.epochs {
            let (number, started) = (at.epochs.len() + 1, Instant::now());
            let mut order = fold.train.clone();
            order.shuffle(&mut StdRng::seed_from_u64(seed ^ ((number as u64) << 32)));
            let bar = progress::bar(format!("{name}, epoch {number}"), order.len()).with_position(at.scans as u64);
            // Batches of equal size leave no last scan to set the batch statistics alone.
            let batch = order.len().div_ceil(order.len().div_ceil(batch));
            let mut saved = Instant::now();
            self.loader.stream(&order[at.scans..], batch, self.device, |samples, input| {
                let targets: Vec<f32> = samples.iter().map(|sample| f32::from(sample.is_positive())).collect();
                step(&model, &mut sgd, &mut at, &input, &targets, &self.recipe)?;
                bar.set_position(at.scans as u64);
                bar.set_message(format!("(loss {:.3})", at.loss / at.scans as f64));
                if saved.elapsed() > CHECKPOINT_INTERVAL {
                    Checkpoint::write(path, &at, [&model.weights, &sgd.velocity, &best])?;
                    saved = Instant::now();
                }
                Ok(())
            })?;
            drop(bar);

            let logits = logits(&model, self.loader, &fold.validation, self.recipe.pass)?;
            let losses = fold.validation.iter().zip(logits).map(|(s, logit)| metrics::log_loss(logit, s.is_positive()));
            let validation_loss = losses.sum::<f64>() / fold.validation.len() as f64;
            let training_loss = at.loss / at.scans as f64;
            ensure!(validation_loss.is_finite(), "{DIVERGED}");
            at.epochs.push(Epoch { training_loss, validation_loss });
            (at.scans, at.loss) = (0, 0.0);
            if best_epoch(&at.epochs) == Some(number - 1) {
                best = model.snapshot();
            }
            Checkpoint::write(path, &at, [&model.weights, &sgd.velocity, &best])?;
            eprintln!(
                "{name}, epoch {number} of {}: loss {training_loss:.3}, validation {validation_loss:.3}, {:.1} scans/s",
                self.epochs,
                order.len() as f64 / started.elapsed().as_secs_f64()
            );
        }
        model.load(&best)?;
        Ok((model, at.epochs))
    }

    fn prepare(&self, model: &mut Model, fold: &Fold) -> Result<()> {
        if let Some(weights) = self.from {
            model.load(weights)?;
            model.reset_head();
        }
        if let Some(mut centre) = model.centre() {
            centre.copy_(&self.loader.mean(&fold.train, drop)?);
        }
        Ok(())
    }
}

const DIVERGED: &str = "training has diverged; try a lower --rate, with another --out";

/// One step of the optimiser on one batch.
fn step(
    model: &Model,
    sgd: &mut Sgd,
    at: &mut Position,
    input: &Tensor,
    targets: &[f32],
    recipe: &Recipe,
) -> Result<()> {
    // Dropout depends on the step alone, so a resumed run repeats an unbroken one.
    tch::manual_seed((recipe.seed ^ ((at.steps + 1) << 32)) as i64);
    // Early on, running statistics must forget faster than Keras' do, or a short run scores with stale ones.
    let mode = Mode::Train { norm_momentum: NORM_MOMENTUM.max(4.0 / (4.0 + at.steps as f64)) };
    let mut total = Tensor::zeros([], (tch::Kind::Float, model.device));
    for (input, part) in input.split(recipe.pass as i64, 0).iter().zip(targets.chunks(recipe.pass)) {
        let part = Tensor::from_slice(part).to_device(model.device);
        let loss =
            model.logits(input, mode).binary_cross_entropy_with_logits::<Tensor>(&part, None, None, Reduction::Sum);
        (&loss * (at.scale.factor / targets.len() as f64)).backward();
        total += loss.detach();
    }
    sgd.step(model, at.steps, &mut at.scale);
    at.loss += total.double_value(&[]);
    (at.steps, at.scans) = (at.steps + 1, at.scans + targets.len());
    ensure!(at.loss.is_finite() && at.scale.factor >= 1.0, "{DIVERGED}");
    Ok(())
}

/// A model's logit for each scan.
pub fn logits(model: &Model, loader: &Loader, samples: &[&Sample], pass: usize) -> Result<Vec<f64>> {
    let (bar, mut logits) = (progress::bar("Scoring", samples.len()), Vec::new());
    loader.stream(samples, pass, model.device, |samples, input| {
        logits.extend(Vec::<f64>::try_from(model.logits(&input, Mode::Score))?);
        bar.inc(samples.len() as u64);
        Ok(())
    })?;
    Ok(logits)
}

//! All that one fold needs to go on after an interruption, in one safetensors file.

use std::path::Path;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::optimiser::LossScale;
use crate::network::Weights;

/// The mean binary cross-entropy of one epoch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Epoch {
    pub training_loss: f64,
    pub validation_loss: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Position {
    pub epochs: Vec<Epoch>,
    /// How far the unfinished epoch has come, and its summed loss.
    pub scans: usize,
    pub loss: f64,
    pub steps: u64,
    pub scale: LossScale,
}

impl Position {
    pub fn start() -> Self {
        Self { epochs: Vec::new(), scans: 0, loss: 0.0, steps: 0, scale: LossScale::new() }
    }
}

/// The epoch with the lowest validation loss, from 0.
pub fn best_epoch(epochs: &[Epoch]) -> Option<usize> {
    (0..epochs.len()).min_by(|&a, &b| epochs[a].validation_loss.total_cmp(&epochs[b].validation_loss))
}

pub struct Checkpoint {
    pub position: Position,
    pub current: Weights,
    pub velocity: Weights,
    /// The weights of [`best_epoch`].
    pub best: Weights,
}

const PARTS: [&str; 3] = ["current", "velocity", "best"];

impl Checkpoint {
    pub fn read(path: &Path) -> Result<Self> {
        let (position, [current, velocity, best]) = read_parts(path, PARTS)?;
        Ok(Self { position, current, velocity, best })
    }

    pub fn write(path: &Path, position: &Position, [current, velocity, best]: [&Weights; 3]) -> Result<()> {
        write_parts(path, position, PARTS, [current, velocity, best])
    }
}

/// Reads how far a run has come, and its sets of tensors of these names.
pub fn read_parts<P: DeserializeOwned>(path: &Path, parts: [&str; 3]) -> Result<(P, [Weights; 3])> {
    let damaged = || format!("cannot read {}", path.display());
    let mut tensors: Weights = Tensor::read_safetensors(path).with_context(damaged)?.into_iter().collect();
    let position = Vec::<u8>::try_from(tensors.remove("position").with_context(damaged)?)?;
    let sets = parts.map(|part| {
        let prefix = format!("{part}/");
        tensors.iter().filter_map(|(name, t)| Some((name.strip_prefix(&prefix)?.into(), t.shallow_clone()))).collect()
    });
    Ok((serde_json::from_slice(&position).with_context(damaged)?, sets))
}

/// The file is replaced whole or not at all.
pub fn write_parts(path: &Path, position: &impl Serialize, parts: [&str; 3], sets: [&Weights; 3]) -> Result<()> {
    let mut tensors = vec![("position".to_owned(), Tensor::from_slice(&serde_json::to_vec(position)?))];
    for (part, weights) in parts.into_iter().zip(sets) {
        tensors.extend(weights.iter().map(|(name, t)| (format!("{part}/{name}"), t.detach().contiguous())));
    }
    crate::run::replace(path, |unfinished| Ok(Tensor::write_safetensors(&tensors, unfinished)?))
}

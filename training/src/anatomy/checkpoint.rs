//! All that a run needs to go on after an interruption, in one safetensors file.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::muon::Muon;
use super::role::Role;
use super::segmenter::Segmenter;
use super::{Args, STEADY_SHARE};
use crate::network::Weights;
use crate::train::{read_parts, write_parts};

const FORMAT: u32 = 1;
const PARTS: [&str; 3] = ["current", "moments", "teacher"];

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Position {
    format: u32,
    role: Role,
    seed: u64,
    steps: u64,
    step: u64,
}

pub struct Checkpoint {
    path: PathBuf,
    position: Position,
    /// The weights that labelled the unlabelled scans; empty until they have.
    teacher: Weights,
}

impl Checkpoint {
    /// Puts the state of an earlier run into `network` and `muon`, if there is one.
    pub fn resume(path: &Path, args: &Args, network: &mut Segmenter, muon: &mut Muon) -> Result<Self> {
        let position = Position { format: FORMAT, role: args.network, seed: args.seed, steps: args.steps, step: 0 };
        if !path.exists() {
            return Ok(Self { path: path.into(), position, teacher: Weights::new() });
        }
        let (stored, [current, moments, teacher]): (Position, _) = read_parts(path, PARTS)?;
        // Until the learning rate starts to fall, a longer run has taken the same steps as a shorter one.
        let is_steady = stored.step as f64 <= STEADY_SHARE * stored.steps.min(args.steps) as f64;
        let position = Position { step: stored.step, ..position };
        ensure!(
            position == Position { steps: if is_steady { args.steps } else { stored.steps }, ..stored },
            "{} holds a run with another seed or length; repeat its command to go on, or choose another --out",
            path.display()
        );
        network.model.load(&current)?;
        muon.moments =
            moments.into_iter().map(|(name, moment)| (name, moment.to_device(network.model.device))).collect();
        Ok(Self { path: path.into(), position, teacher })
    }

    /// How many steps are done.
    pub fn step(&self) -> u64 {
        self.position.step
    }

    /// The network as it was when this was first asked, in this run or before an interruption.
    pub fn teacher(&mut self, network: &Segmenter) -> Result<Segmenter> {
        if self.teacher.is_empty() {
            self.teacher = network.model.snapshot();
        }
        let mut teacher = Segmenter::new(network.role, network.model.device);
        teacher.model.load(&self.teacher)?;
        Ok(teacher)
    }

    pub fn write(&mut self, step: u64, network: &Segmenter, muon: &Muon) -> Result<()> {
        self.position.step = step;
        write_parts(&self.path, &self.position, PARTS, [&network.model.weights, &muon.moments, &self.teacher])
    }
}

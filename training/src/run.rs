//! The folder that `fit` leaves: `run.json`, and a checkpoint for each fold.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tch::Device;

use crate::data::Label;
use crate::data::folds::Fold;
use crate::network::{Model, Weights};
use crate::train::{Checkpoint, Recipe};

const FORMAT: u32 = 1;
const FILE_NAME: &str = "run.json";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    format: u32,
    pub label: Label,
    pub recipe: Recipe,
    pub folds: usize,
    /// Of every fold's scans and classes, and of the run that was transferred from.
    pub digest: String,
    /// Everyone in the run, with the fold that was not trained on them, if there is one.
    pub people: BTreeMap<String, Option<usize>>,
}

impl Run {
    pub fn new(label: Label, recipe: Recipe, folds: &[Fold], from: Option<&Run>) -> Self {
        let mut hasher = Sha256::new_with_prefix(from.map_or("", |run| &run.digest));
        hasher.update(format!("{recipe:?}"));
        let mut people = BTreeMap::new();
        for (n, fold) in folds.iter().enumerate() {
            for (side, samples) in [&fold.train, &fold.validation, &fold.test].into_iter().enumerate() {
                for sample in samples {
                    hasher.update(format!("{n} {side} {} {}\n", sample.id(), sample.is_positive()));
                    people.entry(sample.person.clone()).or_insert(None);
                }
            }
            people.extend(fold.test.iter().map(|sample| (sample.person.clone(), Some(n))));
        }
        Self { format: FORMAT, label, recipe, folds: folds.len(), digest: hex::encode(hasher.finalize()), people }
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let not_a_run = || format!("{} is not the output of `sulcus-train fit`", folder.display());
        let json: serde_json::Value =
            serde_json::from_slice(&fs::read(folder.join(FILE_NAME)).with_context(not_a_run)?)
                .with_context(not_a_run)?;
        ensure!(json["format"] == FORMAT, "the run has format {}, and this trainer reads {FORMAT}", json["format"]);
        serde_json::from_value(json).with_context(not_a_run)
    }

    /// Takes the folder for this run, unless it holds another. It stays locked while the returned file is open.
    pub fn claim(&self, folder: &Path) -> Result<File> {
        let lock = File::open(folder)?;
        let busy = matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock));
        ensure!(!busy, "another sulcus-train is working in {}", folder.display());
        if folder.join(FILE_NAME).exists() && Self::checkpoint(folder, 0).exists() {
            ensure!(
                Self::read(folder)? == *self,
                "{} holds a run with other scans or options; repeat its command to go on, or choose another --out",
                folder.display()
            );
        }
        replace(&folder.join(FILE_NAME), |unfinished| Ok(fs::write(unfinished, serde_json::to_vec(self)?)?))?;
        Ok(lock)
    }

    pub fn checkpoint(folder: &Path, fold: usize) -> PathBuf {
        folder.join(format!("fold-{}.safetensors", fold + 1))
    }

    /// One fold's best weights, and their validation loss.
    fn best(folder: &Path, fold: usize) -> Result<(Weights, f64)> {
        let unfinished = || format!("fold {} of {} is not trained; repeat its `fit`", fold + 1, folder.display());
        let saved = Checkpoint::read(&Self::checkpoint(folder, fold)).with_context(unfinished)?;
        let loss = saved.position.epochs.iter().map(|epoch| epoch.validation_loss).reduce(f64::min);
        Ok((saved.best, loss.with_context(unfinished)?))
    }

    /// The weights of the fold with the lowest validation loss.
    pub fn best_of_all(&self, folder: &Path) -> Result<Weights> {
        let lower =
            |best: (Weights, f64), fold| Self::best(folder, fold).map(|next| if next.1 < best.1 { next } else { best });
        Ok((1..self.folds).try_fold(Self::best(folder, 0)?, lower)?.0)
    }

    /// Every fold's model.
    pub fn models(&self, folder: &Path, device: Device) -> Result<Vec<Model>> {
        let model = |fold| {
            let mut model = Model::new(self.recipe.network.graph(), device);
            model.load(&Self::best(folder, fold)?.0)?;
            Ok(model)
        };
        (0..self.folds).map(model).collect()
    }
}

/// Has `write` make the file under another name, and then puts it in place.
pub fn replace(path: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let unfinished = path.with_added_extension("part");
    let finish = |()| Ok(File::open(&unfinished)?.sync_all().and_then(|()| fs::rename(&unfinished, path))?);
    write(&unfinished).and_then(finish).with_context(|| format!("cannot write {}", path.display()))
}

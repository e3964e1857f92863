//! Streams batches of maps from disk, ahead of their use.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, mpsc};

use anyhow::{Context, Result};
use rayon::prelude::*;
use tch::{Device, Tensor};

use super::{Sample, maps};
use crate::network::Graph;

const BATCHES_AHEAD: usize = 2;
/// Inflating a scan's maps takes as long as a step of the compact network, so small cohorts are kept inflated.
const MAX_SCRATCH_BYTES: usize = 2 << 30;

pub struct Loader {
    pool: usize,
    shape: [i64; 5],
    len: usize,
    /// A file without a name, and where in it each result folder's input lies.
    scratch: File,
    offsets: Mutex<HashMap<PathBuf, u64>>,
}

impl Loader {
    pub fn new(graph: &Graph, scratch_folder: &Path) -> Result<Self> {
        let scratch = tempfile::tempfile_in(scratch_folder)
            .with_context(|| format!("cannot write in {}", scratch_folder.display()))?;
        let (shape, len) = (graph.input.shape(-1), graph.input.len() as usize);
        Ok(Self { pool: graph.pool, shape, len, scratch, offsets: Mutex::default() })
    }

    /// Calls `consume` with each batch in turn, while other threads read the next ones.
    pub fn stream(
        &self,
        samples: &[&Sample],
        batch: usize,
        device: Device,
        mut consume: impl FnMut(&[&Sample], Tensor) -> Result<()>,
    ) -> Result<()> {
        std::thread::scope(|scope| {
            let (sender, receiver) = mpsc::sync_channel(BATCHES_AHEAD);
            scope.spawn(move || {
                let mut batches = samples.chunks(batch).map(|chunk| self.batch(chunk).map(|x| x.to_device(device)));
                batches.try_for_each(|input| sender.send(input).ok())
            });
            samples.chunks(batch).zip(receiver).try_for_each(|(chunk, input)| consume(chunk, input?))
        })
    }

    /// The mean input of these scans, as a batch of one.
    pub fn mean(&self, samples: &[&Sample], advance: impl Fn(usize)) -> Result<Tensor> {
        let mut sum = Tensor::zeros([1], tch::kind::DOUBLE_CPU);
        self.stream(samples, super::READ_BATCH, Device::Cpu, |chunk, input| {
            sum = &sum + input.sum_dim_intlist(0, true, None);
            advance(chunk.len());
            Ok(())
        })?;
        Ok((sum / samples.len() as f64).to_kind(tch::Kind::Float))
    }

    fn batch(&self, samples: &[&Sample]) -> Result<Tensor> {
        let mut values = vec![0.0; samples.len() * self.len];
        values.par_chunks_mut(self.len).zip(samples).try_for_each(|(out, sample)| self.read(&sample.folder, out))?;
        Ok(Tensor::from_slice(&values).view(self.shape))
    }

    fn read(&self, folder: &Path, out: &mut [f32]) -> Result<()> {
        let offsets = || self.offsets.lock().expect("nothing panics under the lock");
        let kept = offsets().get(folder).copied();
        if let Some(offset) = kept {
            return Ok(self.scratch.read_exact_at(bytemuck::cast_slice_mut(out), offset)?);
        }
        let cropped = maps::read(folder)?;
        if self.pool == 1 {
            out.copy_from_slice(&cropped);
            return Ok(());
        }
        out.copy_from_slice(&maps::pooled(&cropped, self.pool));
        let mut offsets = offsets();
        let offset = offsets.len() * size_of_val(out);
        if offset < MAX_SCRATCH_BYTES && self.scratch.write_all_at(bytemuck::cast_slice(out), offset as u64).is_ok() {
            offsets.insert(folder.into(), offset as u64);
        }
        Ok(())
    }
}

//! A convolution, block by block: pack the inputs, multiply by the weights, finish the outputs.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::scheme::Blocking;
use super::simd::MAX_LANES;
use super::{Finish, Scheme, Shared, Volume, count, direct, index, positions, winograd};
use crate::memory::Floats;

pub struct Convolution {
    scheme: Scheme,
    blocking: Blocking,
    /// By panel, filter row, channel, then filter.
    weights: Floats,
    sums: Vec<Sum>,
    finish: Finish,
}

/// One point of the transformed output. Offsets are in floats.
struct Sum {
    offset: usize,
    /// Each product's place in a panel of the weights, and among the packed groups.
    terms: Vec<(usize, usize)>,
}

/// What the steps of one run share.
pub(super) struct Job<'a> {
    pub scheme: &'a Scheme,
    pub slot: usize,
    pub finish: &'a Finish,
    pub input: Volume,
    pub residual: Option<Volume>,
    pub output: Volume,
}

impl Convolution {
    /// `weights` go by filter, channel, then tap, and each filter is multiplied by its `scale`.
    pub fn new(scheme: Scheme, weights: &[f32], scale: &[f32], finish: Finish) -> std::io::Result<Convolution> {
        let (taps, channels, panel) = (count(scheme.problem.window.taps), scheme.problem.channels, scheme.kernel.panel);
        let floats = scheme.panels() * scheme.panel_floats();
        let mut packed = Floats::zeroed(floats + 2 * MAX_LANES)?;
        let sources = weights.par_chunks(panel * channels * taps).zip(scale.par_chunks(panel));
        packed[..floats].par_chunks_mut(scheme.panel_floats()).zip(sources).for_each(|(to, (weights, scale))| {
            for (step, to) in to.chunks_mut(panel).take(taps * channels).enumerate() {
                let from = weights[step % channels * taps + step / channels..].iter().step_by(channels * taps);
                to.iter_mut().zip(from).zip(scale).for_each(|((to, weight), scale)| *to = weight * scale);
            }
            if let Some(rules) = scheme.rules {
                winograd::transform_filters(rules, channels * panel, to);
            }
        });
        let blocking = scheme.blocking();
        Ok(Convolution { scheme, blocking, weights: packed, sums: sums(&scheme, blocking.slot), finish })
    }

    pub fn scratch_floats(&self) -> usize {
        self.blocking.scratch_floats()
    }

    pub unsafe fn run(&self, input: Volume, residual: Option<Volume>, output: Volume, scratch: Shared) {
        let Blocking { block_groups, workers, slot, block_floats, .. } = self.blocking;
        let job = Job { scheme: &self.scheme, slot, finish: &self.finish, input, residual, output };
        let (next, groups) = (AtomicUsize::new(0), self.scheme.groups());
        (0..workers.max(1)).into_par_iter().for_each(|worker| {
            while let first = next.fetch_add(block_groups, Ordering::Relaxed)
                && first < groups
            {
                self.run_block(
                    &job,
                    first..groups.min(first + block_groups),
                    Shared(scratch.at(worker * block_floats)),
                );
            }
        });
    }

    unsafe fn run_block(&self, job: &Job, groups: Range<usize>, scratch: Shared) {
        let Scheme { isa, kernel, rules, .. } = self.scheme;
        let each = |count: usize, work: &(dyn Fn(usize) + Sync)| match self.blocking.workers {
            0 => (0..count).into_par_iter().for_each(work),
            _ => (0..count).for_each(work),
        };
        let packed = Shared(scratch.at(self.blocking.packed));
        let (group_floats, pitch) = (self.scheme.group_floats(), self.scheme.sum_pitch());
        let (panels, panel_floats, depth) = (self.scheme.panels(), self.scheme.panel_floats(), self.scheme.depth());
        let all_tiles = count(self.scheme.tiles());
        let tiles = |group: usize| {
            let first = (groups.start + group) * kernel.group;
            first..all_tiles.min(first + kernel.group)
        };

        each(groups.len(), &|group| match rules {
            Some(rules) => winograd::pack(isa, job, rules, tiles(group), packed.at(group * group_floats)),
            None => direct::pack(isa, job, tiles(group), packed.at(group * group_floats)),
        });
        each(self.sums.len() * panels, &|item| {
            let (sum, panel) = (&self.sums[item / panels], item % panels);
            let weights = self.weights[panel * panel_floats..].as_ptr();
            let terms = sum.terms.iter().map(|&(row, product)| (weights.add(row), packed.at(product).cast_const()));
            kernel.multiply(
                terms,
                depth,
                (groups.len(), group_floats),
                (scratch.at(sum.offset + panel * kernel.panel), pitch),
            );
        });
        each(groups.len(), &|group| match rules {
            Some(rules) => winograd::finish(isa, job, rules, tiles(group), scratch.at(group * kernel.group * pitch)),
            None => direct::finish(isa, job, tiles(group), scratch.at(group * kernel.group * pitch)),
        });
    }
}

/// In this order, the slot before a sum's first product has been used by the time the sum is written.
fn sums(scheme: &Scheme, slot: usize) -> Vec<Sum> {
    let Some(rules) = scheme.rules else { return vec![Sum { offset: 0, terms: vec![(0, 0)] }] };
    let row_floats = scheme.depth() * scheme.kernel.panel;
    let sum = |point: [usize; 3]| {
        let [d, h, w] = [0, 1, 2].map(|axis| rules[axis].terms(point[axis]).collect::<Vec<_>>());
        let terms = positions([d.len(), h.len(), w.len()]).map(|[i, j, k]| {
            let (product, row) = ([d[i].0, h[j].0, w[k].0], [d[i].1, h[j].1, w[k].1]);
            (index(scheme.filter_rows(), row) * row_floats, index(scheme.products(), product) * slot)
        });
        Sum { offset: index(scheme.products(), point) * slot, terms: terms.collect() }
    };
    positions(scheme.points()).map(sum).collect()
}

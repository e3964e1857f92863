//! A convolution, block by block: pack the inputs, multiply by the weights, finish the outputs.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::prefetch::Ahead;
use super::scheme::Blocking;
use super::simd::MAX_LANES;
use super::{Finish, Scheme, Shared, Volume, count, direct, index, positions, winograd};
use crate::memory::Floats;

/// Neighbouring blocks share inputs, so a worker takes several in a row.
const BATCHES_PER_WORKER: usize = 32;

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
    /// Empty under Winograd's rules.
    pub pieces: Vec<direct::Piece>,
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
        let Scheme { problem, isa, rules, .. } = &self.scheme;
        let pieces = if rules.is_none() { direct::pieces(&problem.window, &input, isa.lanes()) } else { vec![] };
        let job = Job { scheme: &self.scheme, slot, pieces, finish: &self.finish, input, residual, output };
        let (tiles, block_tiles) = (count(self.scheme.tiles()), block_groups * self.scheme.kernel.group);
        let block = |index: usize| tiles.min(index * block_tiles)..tiles.min((index + 1) * block_tiles);
        let blocks = tiles.div_ceil(block_tiles);
        if workers == 0 {
            return (0..blocks).for_each(|index| self.run_together(&job, block(index), scratch));
        }
        let (taken, batch) = (AtomicUsize::new(0), blocks.div_ceil(workers * BATCHES_PER_WORKER));
        (0..workers).into_par_iter().for_each(|worker| {
            let (scratch, mut ahead) = (Shared(scratch.at(worker * block_floats)), Ahead::default());
            let firsts = std::iter::repeat_with(|| taken.fetch_add(batch, Ordering::Relaxed));
            for index in firsts.flat_map(|first| first..first + batch).take_while(|&index| index < blocks) {
                self.run_alone(&job, block(index), block(index + 1), scratch, &mut ahead);
            }
        });
    }

    unsafe fn run_alone(&self, job: &Job, tiles: Range<usize>, next: Range<usize>, scratch: Shared, ahead: &mut Ahead) {
        let (groups, panels) = (tiles.len().div_ceil(self.scheme.kernel.group), self.scheme.panels());
        (0..groups).for_each(|group| self.pack(job, &tiles, group, scratch));
        ahead.plan(job, tiles.clone(), next, self.sums.len() * panels * groups);
        for sum in &self.sums {
            self.multiply(sum, 0..panels, groups, scratch, ahead);
        }
        (0..groups).for_each(|group| self.finish(job, &tiles, group, scratch));
    }

    unsafe fn run_together(&self, job: &Job, tiles: Range<usize>, scratch: Shared) {
        let (groups, panels) = (tiles.len().div_ceil(self.scheme.kernel.group), self.scheme.panels());
        (0..groups).into_par_iter().for_each(|group| self.pack(job, &tiles, group, scratch));
        (0..self.sums.len() * panels).into_par_iter().for_each(|item| {
            let (sum, panel) = (&self.sums[item / panels], item % panels);
            self.multiply(sum, panel..panel + 1, groups, scratch, &mut Ahead::default());
        });
        (0..groups).into_par_iter().for_each(|group| self.finish(job, &tiles, group, scratch));
    }

    fn group_tiles(&self, block: &Range<usize>, group: usize) -> Range<usize> {
        let first = block.start + group * self.scheme.kernel.group;
        first..block.end.min(first + self.scheme.kernel.group)
    }

    unsafe fn pack(&self, job: &Job, block: &Range<usize>, group: usize, scratch: Shared) {
        let (tiles, to) =
            (self.group_tiles(block, group), scratch.at(self.blocking.packed + group * self.blocking.group_floats));
        match self.scheme.rules {
            Some(rules) => winograd::pack(self.scheme.isa, job, rules, tiles, to),
            None => direct::pack(self.scheme.isa, job, tiles, to),
        }
    }

    unsafe fn multiply(&self, sum: &Sum, panels: Range<usize>, groups: usize, scratch: Shared, ahead: &mut Ahead) {
        let Blocking { packed, depth, group_floats, panel_floats, sum_pitch, .. } = self.blocking;
        let kernel = &self.scheme.kernel;
        for panel in panels {
            let weights = self.weights.as_ptr().add(panel * panel_floats);
            let terms =
                sum.terms.iter().map(|&(row, product)| (weights.add(row), scratch.at(packed + product).cast_const()));
            let to = scratch.at(sum.offset + panel * kernel.panel);
            kernel.multiply(terms, depth, (groups, group_floats), (to, sum_pitch), ahead);
        }
    }

    unsafe fn finish(&self, job: &Job, block: &Range<usize>, group: usize, scratch: Shared) {
        let (tiles, sums) =
            (self.group_tiles(block, group), scratch.at(group * self.scheme.kernel.group * self.blocking.sum_pitch));
        match self.scheme.rules {
            Some(rules) => winograd::finish(self.scheme.isa, job, rules, tiles, sums),
            None => direct::finish(self.scheme.isa, job, tiles, sums),
        }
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

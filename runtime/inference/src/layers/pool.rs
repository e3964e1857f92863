//! Pooling. With the whole volume as its window it is a reduction, and with one tap it pads.

use std::ops::Range;

use rayon::prelude::*;

use super::simd::Vector;
use super::{Isa, Volume, Window, count, index, workspace};

const READS_PER_TASK: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statistic {
    Max,
    Sum,
    Mean,
    /// The padding counts, as zeros.
    PaddedMean,
}

#[derive(Clone, Copy)]
pub struct Pool {
    pub isa: Isa,
    pub statistic: Statistic,
    /// Without dilation.
    pub window: Window,
}

impl Pool {
    pub unsafe fn run(&self, input: Volume, output: Volume) {
        let row_reads = output.size[2] * output.channels * count(self.window.taps);
        let rows =
            (0..output.size[0] * output.size[1]).into_par_iter().with_min_len(READS_PER_TASK.div_ceil(row_reads));
        rows.for_each(|row| match self.statistic {
            Statistic::Max => pool_row::<MAX>(self.isa, self, input, output, row),
            _ => pool_row::<SUM>(self.isa, self, input, output, row),
        });
    }

    /// The factor that one axis gives to the divisor.
    #[inline(always)]
    fn share(&self, axis: usize, output: usize, inside: &Range<usize>, input: usize) -> usize {
        let Window { taps, stride, pad_before, pad_after, .. } = &self.window;
        match self.statistic {
            Statistic::Max | Statistic::Sum => 1,
            Statistic::Mean => inside.len(),
            Statistic::PaddedMean => taps[axis].min(pad_before[axis] + input + pad_after[axis] - output * stride[axis]),
        }
    }
}

const MAX: usize = 0;
const SUM: usize = 1;

#[inline(always)]
unsafe fn fold<V: Vector, const KIND: usize>(
    so_far: V,
    from: *const f32,
    count: usize,
    (steps, pitch): (usize, usize),
) -> V {
    let mut value = so_far;
    for step in 0..steps {
        let x = V::load_at_most(from.add(step * pitch), count);
        value = if KIND == MAX { value.max(x) } else { value.add(x) };
    }
    value
}

vectorized! {
    /// Folds the input's rows into one, which reads memory in order, and then folds along that row.
    unsafe fn pool_row<V, const KIND>(pool: &Pool, input: Volume, output: Volume, row: usize) {
        let (od, oh, channels) = (row / output.size[1], row % output.size[1], input.channels);
        let depths = pool.window.reach(0, od..od + 1, input.size[0]);
        let heights = pool.window.reach(1, oh..oh + 1, input.size[1]);
        let empty = V::splat(if KIND == MAX { f32::MIN } else { 0.0 });
        let row_floats = input.size[2] * channels;
        let folded = workspace(row_floats + V::LANES);
        for at in (0..row_floats).step_by(V::LANES) {
            empty.store(folded.add(at));
        }
        let (runs, run) = if input.pitch == channels { (1, row_floats) } else { (input.size[2], channels) };
        for d in depths.clone() {
            for w in 0..runs {
                let from = input.voxel(index(input.size, [d, heights.start, w]));
                for at in (0..run).step_by(V::LANES) {
                    let to = folded.add(w * run + at);
                    let plane = fold::<V, KIND>(empty, from.wrapping_add(at), run - at, (heights.len(), input.size[2] * input.pitch));
                    fold::<V, KIND>(plane, to, run - at, (1, 0)).store_at_most(to, run - at);
                }
            }
        }

        let area = pool.share(0, od, &depths, input.size[0]) * pool.share(1, oh, &heights, input.size[1]);
        for ow in 0..output.size[2] {
            let widths = pool.window.reach(2, ow..ow + 1, input.size[2]);
            let scale = V::splat(1.0 / (area * pool.share(2, ow, &widths, input.size[2])) as f32);
            for at in (0..channels).step_by(V::LANES) {
                let value = fold::<V, KIND>(empty, folded.add(widths.start * channels + at), V::LANES, (widths.len(), channels));
                value.mul(scale).store_at_most(output.voxel(row * output.size[2] + ow).add(at), channels - at);
            }
        }
    }
}

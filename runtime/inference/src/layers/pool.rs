//! Pooling. With the whole volume as its window it is a reduction, and with one tap it pads.

use std::ops::Range;

use rayon::prelude::*;

use super::simd::Vector;
use super::{Isa, Volume, Window, count, index};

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
        rows.for_each(|row| pool_row(self.isa, self, input, output, row));
    }
}

vectorized! {
    unsafe fn pool_row<V>(pool: &Pool, input: Volume, output: Volume, row: usize) {
        let Window { taps, pad_after, .. } = pool.window;
        for w in 0..output.size[2] {
            let origin = pool.window.origin([row / output.size[1], row % output.size[1], w]);
            let mut inside = [0..0, 0..0, 0..0];
            let mut divisor = 1;
            for axis in 0..3 {
                let (start, end, size) = (origin[axis], origin[axis] + taps[axis] as isize, input.size[axis] as isize);
                inside[axis] = start.clamp(0, size) as usize..end.clamp(0, size) as usize;
                divisor *= match pool.statistic {
                    Statistic::Max | Statistic::Sum => 1,
                    Statistic::Mean => inside[axis].len(),
                    Statistic::PaddedMean => (end.min(size + pad_after[axis] as isize) - start) as usize,
                };
            }
            let to = output.voxel(row * output.size[2] + w);
            for channel in (0..input.channels).step_by(V::LANES) {
                let value = match pool.statistic {
                    Statistic::Max => fold::<V, true>(&input, &inside, channel),
                    _ => fold::<V, false>(&input, &inside, channel).mul(V::splat(1.0 / divisor as f32)),
                };
                value.store_at_most(to.add(channel), input.channels - channel);
            }
        }
    }
}

/// Folds rows, then planes, then the box, which keeps the rounding error of a long sum small.
#[inline(always)]
unsafe fn fold<V: Vector, const MAX: bool>(
    input: &Volume,
    [depths, heights, widths]: &[Range<usize>; 3],
    channel: usize,
) -> V {
    let empty = V::splat(if MAX { f32::MIN } else { 0.0 });
    let mut whole = empty;
    for d in depths.clone() {
        let mut plane = empty;
        for h in heights.clone() {
            let mut row = empty;
            for w in widths.clone() {
                let x =
                    V::load_at_most(input.voxel(index(input.size, [d, h, w])).add(channel), input.channels - channel);
                row = if MAX { row.max(x) } else { row.add(x) };
            }
            plane = if MAX { plane.max(row) } else { plane.add(row) };
        }
        whole = if MAX { whole.max(plane) } else { whole.add(plane) };
    }
    whole
}

//! Work on one voxel at a time: the end of a convolution, or a layer of its own where there is none to join.

use std::ops::Range;

use rayon::prelude::*;

use super::simd::{MAX_LANES, Vector};
use super::{Isa, Size, Volume, count, index, position};

const FLOATS_PER_TASK: usize = 1 << 15;

/// Adds a bias and perhaps a residual volume, then rectifies.
pub struct Finish {
    bias: Vec<f32>,
    negative_slope: f32,
}

impl Finish {
    /// `negative_slope` is 0 for a ReLU, 1 for no activation, and between them for a leaky ReLU.
    pub fn new(bias: &[f32], negative_slope: f32) -> Finish {
        Finish { bias: whole_vectors(bias), negative_slope }
    }

    /// Finishes `channels` of a voxel. `values` holds them from its start, in whole vectors.
    #[inline(always)]
    pub(super) unsafe fn write<V: Vector>(
        &self,
        values: *const f32,
        channels: Range<usize>,
        residual: &Option<Volume>,
        output: &Volume,
        voxel: usize,
    ) {
        let mut channel = channels.start;
        while channel < channels.end {
            self.write_vector(V::load(values.add(channel - channels.start)), channel, residual, output, voxel);
            channel += V::LANES;
        }
    }

    #[inline(always)]
    unsafe fn write_vector<V: Vector>(
        &self,
        x: V,
        channel: usize,
        residual: &Option<Volume>,
        output: &Volume,
        voxel: usize,
    ) {
        let left = output.channels - channel;
        let mut x = x.add(V::load(self.bias.as_ptr().add(channel)));
        if let Some(residual) = residual {
            x = x.add(V::load_at_most(residual.voxel(voxel).add(channel), left));
        }
        x.mul(V::splat(self.negative_slope)).max(x).store_at_most(output.voxel(voxel).add(channel), left);
    }
}

fn whole_vectors(values: &[f32]) -> Vec<f32> {
    [values, &[0.0; MAX_LANES]].concat()
}

/// Scales each channel, then finishes it. Where the output is a multiple of the input's size, voxels are repeated.
pub struct Pointwise {
    isa: Isa,
    scale: Vec<f32>,
    finish: Finish,
}

impl Pointwise {
    pub fn new(isa: Isa, scale: &[f32], finish: Finish) -> Pointwise {
        Pointwise { isa, scale: whole_vectors(scale), finish }
    }

    pub unsafe fn run(&self, input: Volume, residual: Option<Volume>, output: Volume) {
        let (voxels, step) = (count(output.size), FLOATS_PER_TASK.div_ceil(output.channels));
        (0..voxels).into_par_iter().step_by(step).for_each(|first| {
            apply(self.isa, self, input, residual, output, first..voxels.min(first + step));
        });
    }
}

vectorized! {
    unsafe fn apply<V>(layer: &Pointwise, input: Volume, residual: Option<Volume>, output: Volume, voxels: Range<usize>) {
        let repeats: Size = std::array::from_fn(|axis| output.size[axis] / input.size[axis]);
        for voxel in voxels {
            let mut source = voxel;
            if repeats != [1; 3] {
                let [d, h, w] = position(output.size, voxel);
                source = index(input.size, [d / repeats[0], h / repeats[1], w / repeats[2]]);
            }
            for channel in (0..input.channels).step_by(V::LANES) {
                let x = V::load_at_most(input.voxel(source).add(channel), input.channels - channel);
                let x = x.mul(V::load(layer.scale.as_ptr().add(channel)));
                layer.finish.write_vector(x, channel, &residual, &output, voxel);
            }
        }
    }
}

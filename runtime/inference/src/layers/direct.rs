//! The two ends of a direct convolution, where a tile is one output voxel.

use std::ops::Range;

use super::convolution::Job;
use super::simd::MAX_GROUP;
use super::{Window, position, shifted};

vectorized! {
    /// Packs the windows of a group of voxels, by tap and then channel.
    pub unsafe fn pack<V>(job: &Job, voxels: Range<usize>, to: *mut f32) {
        let (input, window, size) = (&job.input, &job.scheme.problem.window, job.output.size);
        let Window { taps, dilation, .. } = *window;
        let reach = [(taps[0] - 1) * dilation[0], (taps[1] - 1) * dilation[1], (taps[2] - 1) * dilation[2]];
        let mut origins = [[0; 3]; MAX_GROUP];
        let mut sources = [std::ptr::null(); MAX_GROUP];
        let mut inside = true;
        let mut at = position(size, voxels.start);
        for i in 0..V::GROUP {
            origins[i] = window.origin(at);
            sources[i] = input.at(origins[i]);
            inside &= !sources[i].is_null() && !input.at(shifted(origins[i], reach)).is_null();
            if i + 1 < voxels.len() {
                at = if at[2] + 1 < size[2] { [at[0], at[1], at[2] + 1] } else { position(size, voxels.start + i + 1) };
            }
        }

        // A row of taps is one run in memory, which fills the vectors of a first layer's few channels.
        let joined = inside && dilation[2] == 1 && input.pitch == input.channels;
        let (runs, run) = if joined { (1, taps[2] * input.channels) } else { (taps[2], input.channels) };
        let mut to = to;
        for d in 0..taps[0] {
            for h in 0..taps[1] {
                for w in 0..runs {
                    let tap = [d * dilation[0], h * dilation[1], w * dilation[2]];
                    let mut offset = 0;
                    if inside {
                        offset = super::index(input.size, tap) * input.pitch;
                    } else {
                        for i in 0..V::GROUP {
                            sources[i] = input.at(shifted(origins[i], tap));
                        }
                    }
                    for first in (0..run).step_by(V::LANES) {
                        V::pack(&sources, offset + first, run - first, to.add(first * V::GROUP));
                    }
                    to = to.add(run * V::GROUP);
                }
            }
        }
    }
}

vectorized! {
    pub unsafe fn finish<V>(job: &Job, voxels: Range<usize>, sums: *const f32) {
        let pitch = job.scheme.sum_pitch();
        for (i, voxel) in voxels.enumerate() {
            job.finish.write::<V>(sums.add(i * pitch), 0..job.output.channels, &job.residual, &job.output, voxel);
        }
    }
}

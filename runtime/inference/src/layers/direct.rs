//! The two ends of a direct convolution, where a tile is one output voxel.

use std::ops::Range;

use super::convolution::Job;
use super::simd::MAX_GROUP;
use super::{Size, Volume, Window, index, position, positions, shifted};

/// One vector of a window. A row of taps is usually one run in memory, and is cut into vectors as such, so that a
/// first layer's few channels fill them.
pub struct Piece {
    /// The run's first tap, in voxels from the window's corner, and how many taps it has.
    tap: Size,
    run_taps: usize,
    /// Floats from the start of the run, from the window's corner, and from the start of the packed window.
    in_run: usize,
    in_input: usize,
    in_packed: usize,
    floats: usize,
}

pub fn pieces(window: &Window, input: &Volume, lanes: usize) -> Vec<Piece> {
    let Window { taps, dilation, .. } = *window;
    let run_taps = if dilation[2] == 1 && input.pitch == input.channels { taps[2] } else { 1 };
    let run = run_taps * input.channels;
    let cut = |(number, at): (usize, Size)| {
        let tap = [0, 1, 2].map(|axis| at[axis] * dilation[axis]);
        let (in_input, in_packed) = (index(input.size, tap) * input.pitch, number * run);
        (0..run).step_by(lanes).map(move |in_run| {
            let floats = lanes.min(run - in_run);
            Piece { tap, run_taps, in_run, in_input: in_input + in_run, in_packed: in_packed + in_run, floats }
        })
    };
    positions([taps[0], taps[1], taps[2] / run_taps]).enumerate().flat_map(cut).collect()
}

vectorized! {
    /// Packs the windows of a group of voxels, by tap and then channel.
    pub unsafe fn pack<V>(job: &Job, voxels: Range<usize>, to: *mut f32) {
        let (input, window, size) = (job.input, job.scheme.problem.window, job.output.size);
        let [_, height, width] = input.size.map(|size| size as isize);
        let mut origins = [[0; 3]; MAX_GROUP];
        let mut corners = [std::ptr::null::<f32>(); MAX_GROUP];
        let mut inside = true;
        let mut at = position(size, voxels.start);
        for i in 0..V::GROUP {
            let [d, h, w] = window.origin(at);
            origins[i] = [d, h, w];
            corners[i] = input.data.0.wrapping_offset(((d * height + h) * width + w) * input.pitch as isize);
            for axis in 0..3 {
                let last = origins[i][axis] + ((window.taps[axis] - 1) * window.dilation[axis]) as isize;
                inside &= (origins[i][axis] >= 0) & (last < input.size[axis] as isize);
            }
            if i + 1 < voxels.len() {
                at = if at[2] + 1 < size[2] { [at[0], at[1], at[2] + 1] } else { position(size, voxels.start + i + 1) };
            }
        }

        let mut vectors = [V::splat(0.0); MAX_GROUP];
        if inside {
            for &Piece { in_input, in_packed, floats, .. } in &job.pieces {
                for i in 0..V::GROUP {
                    vectors[i] = V::load_at_most(corners[i].add(in_input), floats);
                }
                V::pack(vectors, floats, to.add(in_packed * V::GROUP));
            }
            return;
        }
        for &Piece { tap, run_taps, in_run, in_input, in_packed, floats } in &job.pieces {
            for i in 0..V::GROUP {
                let ([d, h, w], from) = (shifted(origins[i], tap), corners[i].wrapping_add(in_input));
                vectors[i] = if d as usize >= input.size[0] || h as usize >= input.size[1] {
                    V::splat(0.0)
                } else if w >= 0 && w + run_taps as isize <= width {
                    V::load_at_most(from, floats)
                } else {
                    let lane = |voxels: isize| (voxels.max(0) as usize * input.channels).saturating_sub(in_run).min(floats);
                    V::load_part(from, lane(-w), lane(width - w))
                };
            }
            V::pack(vectors, floats, to.add(in_packed * V::GROUP));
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

//! Copies between a tensor of tract's, in any order of axes, and a channels-last volume.

use rayon::prelude::*;

use super::Shared;

const FLOATS_PER_TASK: usize = 1 << 15;
/// The side of a square whose lines, read and written, stay in the first cache.
const TILE: usize = 32;

/// Copies an array of the given depth, height, width and channels. Each side has its strides in that order, in floats.
pub unsafe fn transpose(
    size: [usize; 4],
    (from, from_strides): (Shared, [usize; 4]),
    (to, to_strides): (Shared, [usize; 4]),
) {
    let [depth, height, width, channels] = size;
    let rows = (0..depth * height).into_par_iter().with_min_len(FLOATS_PER_TASK.div_ceil(width * channels));
    rows.for_each(|row| {
        let start = |strides: [usize; 4]| row / height * strides[0] + row % height * strides[1];
        let (from, to) = (from.at(start(from_strides)), to.at(start(to_strides)));
        let ([.., from_voxel, from_channel], [.., to_voxel, to_channel]) = (from_strides, to_strides);
        if (from_voxel, to_voxel, from_channel, to_channel) == (channels, channels, 1, 1) {
            return to.copy_from_nonoverlapping(from, width * channels);
        }
        for first in (0..width).step_by(TILE) {
            for channel in 0..channels {
                for w in first..width.min(first + TILE) {
                    *to.add(w * to_voxel + channel * to_channel) = *from.add(w * from_voxel + channel * from_channel);
                }
            }
        }
    });
}

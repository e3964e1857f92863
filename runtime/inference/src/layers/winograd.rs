//! The three transforms of a Winograd convolution, one axis after another.

use std::ops::Range;

use super::convolution::Job;
use super::simd::MAX_GROUP;
use super::toom_cook::{Lines, Pass, Rule};
use super::{Size, count, index, shifted, workspace};

/// Filters transformed back at a time, so that a tile stays in the first cache.
const FINISH_FLOATS: usize = 64;

/// `filters` starts with a row of `width` floats for each tap, and ends with one for each transformed tap.
pub fn transform_filters(rules: [&Rule; 3], width: usize, filters: &mut [f32]) {
    let mut size = rules.map(|rule| rule.taps);
    for (axis, rule) in rules.into_iter().enumerate().rev() {
        let taps = filters[..count(size) * width].to_vec();
        size[axis] = rule.filter_rows;
        let inner = size[axis + 1..].iter().product::<usize>() * width;
        for (taps, rows) in taps.chunks(rule.taps * inner).zip(filters.chunks_mut(rule.filter_rows * inner)) {
            for (row, factors) in rows.chunks_mut(inner).zip(&rule.filter) {
                row.fill(0.0);
                for (tap, factor) in taps.chunks(inner).zip(factors).filter(|(_, factor)| **factor != 0.0) {
                    row.iter_mut().zip(tap).for_each(|(sum, weight)| *sum += factor * weight);
                }
            }
        }
    }
}

vectorized! {
    /// Transforms a group of tiles. They are interleaved as they are read, and the transforms work float by float,
    /// so the last pass writes what the matrix kernel reads.
    pub unsafe fn pack<V>(job: &Job, rules: [&Rule; 3], tiles: Range<usize>, to: *mut f32) {
        let (isa, input, size) = (job.scheme.isa, &job.input, job.scheme.products());
        let mut origins = [[0; 3]; MAX_GROUP];
        let mut sources = [std::ptr::null(); MAX_GROUP];
        let mut inside = true;
        for i in 0..V::GROUP {
            origins[i] = job.scheme.problem.window.origin(job.scheme.corner((tiles.start + i).min(tiles.end - 1)));
            sources[i] = input.at(origins[i]);
            inside &= !sources[i].is_null() && !input.at(shifted(origins[i], [size[0] - 1, size[1] - 1, size[2] - 1])).is_null();
        }

        let width = V::LANES * V::GROUP;
        let (row, plane) = (size[2] * width, size[1] * size[2] * width);
        let space = workspace(size[0] * plane);
        for channel in (0..input.channels).step_by(V::LANES) {
            for d in 0..size[0] {
                let data = space.add(d * plane);
                for h in 0..size[1] {
                    for w in 0..size[2] {
                        let mut offset = channel;
                        if inside {
                            offset += index(input.size, [d, h, w]) * input.pitch;
                        } else {
                            for i in 0..V::GROUP {
                                sources[i] = input.at(shifted(origins[i], [d, h, w]));
                            }
                        }
                        let mut vectors = [V::splat(0.0); MAX_GROUP];
                        for i in 0..V::GROUP {
                            if !sources[i].is_null() {
                                vectors[i] = V::load_at_most(sources[i].add(offset), input.channels - channel);
                            }
                        }
                        V::pack(vectors, V::LANES, data.add(h * row + w * width));
                    }
                }
                if size[2] > 1 {
                    let rows = Lines { data, along: width, across: row };
                    (rules[2].apply_forward)(isa, Pass { from: rows, to: rows, lines: size[1], width });
                }
                if size[1] > 1 {
                    let columns = Lines { data, along: row, across: 0 };
                    (rules[1].apply_forward)(isa, Pass { from: columns, to: columns, lines: 1, width: row });
                }
            }
            let from = Lines { data: space, along: plane, across: width };
            let to = Lines { data: to.add(channel * V::GROUP), along: size[1] * size[2] * job.slot, across: job.slot };
            (rules[0].apply_forward)(isa, Pass { from, to, lines: size[1] * size[2], width });
        }
    }
}

vectorized! {
    /// Transforms the sums of a group of tiles back, and writes the voxels that lie inside the output.
    pub unsafe fn finish<V>(job: &Job, rules: [&Rule; 3], tiles: Range<usize>, sums: *mut f32) {
        let (scheme, output) = (job.scheme, &job.output);
        let (isa, products, points, size) = (scheme.isa, scheme.products(), scheme.points(), scheme.tile());
        let space = workspace(size[0] * points[1] * points[2] * FINISH_FLOATS);
        for (i, tile) in tiles.enumerate() {
            let corner = job.scheme.corner(tile);
            let kept: Size = std::array::from_fn(|axis| size[axis].min(output.size[axis] - corner[axis]));
            for first in (0..output.channels).step_by(FINISH_FLOATS) {
                let channels = first..output.channels.min(first + FINISH_FLOATS);
                let width = channels.len().next_multiple_of(V::LANES);
                let (row, plane) = (points[2] * width, points[1] * points[2] * width);
                for h in 0..points[1] {
                    let data = sums.add(h * products[2] * job.slot + i * scheme.sum_pitch() + first);
                    let from = Lines { data, along: products[1] * products[2] * job.slot, across: job.slot };
                    let to = Lines { data: space.add(h * row), along: plane, across: width };
                    (rules[0].apply_backward)(isa, Pass { from, to, lines: points[2], width });
                }
                for d in 0..kept[0] {
                    let data = space.add(d * plane);
                    if points[1] > 1 {
                        let columns = Lines { data, along: row, across: 0 };
                        (rules[1].apply_backward)(isa, Pass { from: columns, to: columns, lines: 1, width: row });
                    }
                    if points[2] > 1 {
                        let rows = Lines { data, along: width, across: row };
                        (rules[2].apply_backward)(isa, Pass { from: rows, to: rows, lines: kept[1], width });
                    }
                    for h in 0..kept[1] {
                        let voxel = index(output.size, [corner[0] + d, corner[1] + h, corner[2]]);
                        for w in 0..kept[2] {
                            let values = data.add(h * row + w * width);
                            job.finish.write::<V>(values, channels.clone(), &job.residual, output, voxel + w);
                        }
                    }
                }
            }
        }
    }
}

//! Reads the priors at every voxel of a scan without ever holding them at that size.

use rayon::prelude::*;
use sulcus_volume::{Blend, Grid, Volume};

use crate::prior::Prior;

/// A coarse volume read row by row on a finer grid with the same axes.
pub struct Enlarged<'a> {
    coarse: &'a Volume<[f32; 4]>,
    /// For each fine index along each axis, the coarse index before it and the fraction past that.
    places: [Vec<(usize, f32)>; 3],
}

impl<'a> Enlarged<'a> {
    pub fn new(coarse: &'a Volume<[f32; 4]>, fine: Grid) -> Self {
        let to_coarse = fine.to_world.then(&coarse.grid.to_world.inverse());
        let place = |axis: usize, index: usize| {
            let position = (to_coarse.linear[(axis, axis)] * index as f64 + to_coarse.offset[axis]).max(0.0);
            let before = (position as usize).min(coarse.grid.dims[axis] - 2);
            (before, (position - before as f64).min(1.0) as f32)
        };
        Self { coarse, places: [0, 1, 2].map(|axis| (0..fine.dims[axis]).map(|index| place(axis, index)).collect()) }
    }

    /// Pairs each of `rows` with its values, leaving out rows that lie wholly outside the skull.
    pub fn for_each_row<R: Send>(
        &self,
        rows: impl IndexedParallelIterator<Item = R>,
        work: impl Fn(R, &[[f32; 4]]) + Sync,
    ) {
        let ([xs, ys, zs], width) = (&self.places, self.coarse.grid.dims[0]);
        let buffers = || (vec![[0.0; 4]; width], vec![[0.0; 4]; xs.len()]);
        rows.enumerate().with_min_len(ys.len()).for_each_init(buffers, |(line, values), (index, row)| {
            let ((j, fy), (k, fz)) = (ys[index % ys.len()], zs[index / ys.len()]);
            let [a, b, c, d] = [[0, j, k], [0, j + 1, k], [0, j, k + 1], [0, j + 1, k + 1]]
                .map(|first| &self.coarse.data[self.coarse.grid.index(first)..][..width]);
            for (i, out) in line.iter_mut().enumerate() {
                *out = a[i].blend(b[i], fy).blend(c[i].blend(d[i], fy), fz);
            }
            if line.iter().any(|&fields| Prior::from_channels(fields).cavity > 0.01) {
                for (out, &(i, fx)) in values.iter_mut().zip(xs) {
                    *out = line[i].blend(line[i + 1], fx);
                }
                work(row, values);
            }
        });
    }
}

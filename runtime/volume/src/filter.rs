//! Smoothing and shrinking. Beyond its edges a volume is zero.

use multiversion::multiversion;
use nalgebra::{Matrix3, Vector3};
use rayon::prelude::*;

use crate::{Affine, Grid, Volume};

impl<S: Sync> Volume<f32, S> {
    /// Convolves with a Gaussian of this standard deviation along each axis.
    pub fn blurred(&self, sigma_mm: [f64; 3]) -> Self {
        let ([nx, ny, nz], spacing) = (self.grid.dims, self.grid.spacing_mm());
        let [kx, ky, kz] = [0, 1, 2].map(|axis| gaussian(sigma_mm[axis] / spacing[axis]));
        let mut out = Self::filled(self.grid, 0.0);
        let buffers = || (vec![0.0; nx * ny], vec![0.0; nx * ny]);
        out.data.par_chunks_mut(nx * ny).enumerate().for_each_init(buffers, |(across_z, across_y), (k, out)| {
            across_z.fill(0.0);
            for (source, weight) in taps(&kz, k, nz) {
                add_scaled(across_z, &self.data[source * nx * ny..], weight);
            }
            across_y.fill(0.0);
            convolve(across_y, across_z, &ky, nx);
            for (out, row) in out.chunks_mut(nx).zip(across_y.chunks(nx)) {
                convolve(out, row, &kx, 1);
            }
        });
        out
    }

    /// Averages blocks of voxels. Blocks start at the left, back and bottom however the axes run,
    /// so that the order in which a file stores an image does not matter.
    pub fn shrunk(&self, factors: [usize; 3]) -> Self {
        let (old, [fx, fy, fz]) = (self.grid.dims, factors);
        let dims = [0, 1, 2].map(|axis| old[axis] / factors[axis]);
        let first = [0, 1, 2].map(|axis| {
            let direction = self.grid.to_world.linear.column(axis);
            if direction[direction.iamax()] < 0.0 { old[axis] % factors[axis] } else { 0 }
        });
        let step = Vector3::from(factors.map(|factor| factor as f64));
        let centre = Vector3::from_fn(|axis, _| first[axis] as f64 + (step[axis] - 1.0) / 2.0);
        let to_old = Affine::new(Matrix3::from_diagonal(&step), centre);

        let mut out = Self::filled(Grid { dims, to_world: to_old.then(&self.grid.to_world) }, 0.0);
        out.data.par_chunks_mut(dims[0] * dims[1]).enumerate().for_each(|(k, slice)| {
            let mut sums = vec![0.0; dims[0] * fx];
            for (j, row) in slice.chunks_mut(dims[0]).enumerate() {
                sums.fill(0.0);
                for line in 0..fy * fz {
                    let start = [first[0], first[1] + j * fy + line % fy, first[2] + k * fz + line / fy];
                    add_scaled(&mut sums, &self.data[self.grid.index(start)..], 1.0);
                }
                for (out, block) in row.iter_mut().zip(sums.chunks_exact(fx)) {
                    *out = block.iter().sum::<f32>() / (fx * fy * fz) as f32;
                }
            }
        });
        out
    }
}

/// A kernel of odd length whose variance is `sigma` squared, even where that is less than a voxel.
fn gaussian(sigma: f64) -> Vec<f32> {
    let variance = (sigma * sigma) as f32;
    if variance == 0.0 {
        return vec![1.0];
    }
    if variance <= 0.5 {
        return vec![variance / 2.0, 1.0 - variance, variance / 2.0];
    }
    let radius = (2.8 * sigma).ceil() as i32;
    let kernel: Vec<f32> = (-radius..=radius).map(|x| (-(x * x) as f32 / (2.0 * variance)).exp()).collect();
    let total: f32 = kernel.iter().sum();
    kernel.iter().map(|weight| weight / total).collect()
}

/// The places under a kernel centred on `centre` that lie within `length`, with their weights.
fn taps(kernel: &[f32], centre: usize, length: usize) -> impl Iterator<Item = (usize, f32)> {
    let place = move |tap: usize| (centre + tap).checked_sub(kernel.len() / 2).filter(|&place| place < length);
    kernel.iter().enumerate().filter_map(move |(tap, &weight)| Some((place(tap)?, weight)))
}

/// Adds to `out` the convolution of `source` along the axis whose neighbours are `stride` apart.
#[multiversion(targets = "simd")]
fn convolve(out: &mut [f32], source: &[f32], kernel: &[f32], stride: usize) {
    let radius = kernel.len() / 2;
    for (tap, &weight) in kernel.iter().enumerate() {
        let shift = (tap.abs_diff(radius) * stride).min(out.len());
        let (out, source) = if tap < radius { (&mut out[shift..], source) } else { (&mut *out, &source[shift..]) };
        out.iter_mut().zip(source).for_each(|(out, value)| *out += weight * value);
    }
}

#[multiversion(targets = "simd")]
fn add_scaled(out: &mut [f32], source: &[f32], weight: f32) {
    out.iter_mut().zip(source).for_each(|(out, value)| *out += weight * value);
}

//! Trilinear interpolation, and resampling with it.

use crate::{Affine, Grid, Volume};

/// A value that can be interpolated: a number, or several that share a voxel.
pub trait Blend: Copy + Default + Send + Sync {
    /// `self` at a `fraction` of 0, `other` at 1.
    fn blend(self, other: Self, fraction: f32) -> Self;
}

impl Blend for f32 {
    #[inline(always)]
    fn blend(self, other: Self, fraction: f32) -> Self {
        self + (other - self) * fraction
    }
}

impl<const N: usize> Blend for [f32; N]
where
    Self: Default,
{
    #[inline(always)]
    fn blend(mut self, other: Self, fraction: f32) -> Self {
        for i in 0..N {
            self[i] = self[i].blend(other[i], fraction);
        }
        self
    }
}

/// An [`Affine`] in single precision, for loops over voxels.
#[derive(Clone, Copy, Debug)]
pub struct FastAffine([[f32; 4]; 3]);

impl FastAffine {
    /// Where a point goes.
    #[inline(always)]
    pub fn apply(&self, [x, y, z]: [f32; 3]) -> [f32; 3] {
        let row = |r: &[f32; 4]| r[0] * x + (r[1] * y + r[2] * z + r[3]);
        [row(&self.0[0]), row(&self.0[1]), row(&self.0[2])]
    }

    /// Where a voxel's centre goes.
    #[inline(always)]
    pub fn of_voxel(&self, [i, j, k]: [usize; 3]) -> [f32; 3] {
        self.apply([i as i32 as f32, j as i32 as f32, k as i32 as f32])
    }
}

impl<A, B> Affine<A, B> {
    /// This map in single precision.
    pub fn fast(&self) -> FastAffine {
        FastAffine(self.rows().map(|row| row.map(|value| value as f32)))
    }
}

/// Reads a volume between its voxels. Positions are voxel coordinates.
#[derive(Clone, Copy)]
pub struct Sampler<'a, T> {
    data: &'a [T],
    /// Just under the last index of each axis, so that a cell's far corner is always inside.
    limits: [f32; 3],
    strides: [i32; 2],
}

impl<T: Copy> Sampler<'_, T> {
    /// A coordinate, brought inside the volume, as the index before it and the fraction past that.
    #[inline(always)]
    fn split(&self, coordinate: f32, axis: usize) -> (i32, f32) {
        // Comparisons rather than `clamp`, so that NaN becomes 0.
        let low = if coordinate > 0.0 { coordinate } else { 0.0 };
        let inside = if low < self.limits[axis] { low } else { self.limits[axis] };
        // SAFETY: `inside` is between 0 and a dimension, which fits an i32.
        let whole: i32 = unsafe { inside.to_int_unchecked() };
        (whole, inside - whole as f32)
    }

    /// The eight voxels around a position, and the position's place among them.
    #[inline(always)]
    fn cell(&self, [x, y, z]: [f32; 3]) -> ([T; 8], [f32; 3]) {
        let ((i, fx), (j, fy), (k, fz)) = (self.split(x, 0), self.split(y, 1), self.split(z, 2));
        let [row, slice] = self.strides;
        let first = i + j * row + k * slice;
        // SAFETY: each index is at most its dimension less 2, and `Volume::sampler` checked the length.
        let at = |offset: i32| unsafe { *self.data.as_ptr().offset((first + offset) as isize) };
        let corners =
            [at(0), at(1), at(row), at(row + 1), at(slice), at(slice + 1), at(slice + row), at(slice + row + 1)];
        (corners, [fx, fy, fz])
    }

    /// The value at a position, from voxels that `unpack` makes fit to blend; past an edge, the edge's value.
    #[inline(always)]
    pub fn unpacked<U: Blend>(&self, position: [f32; 3], unpack: impl Fn(T) -> U) -> U {
        let (c, [fx, fy, fz]) = self.cell(position);
        // No closure, which would not be inlined for many channels, and so lose the caller's vector instructions.
        let near = unpack(c[0]).blend(unpack(c[1]), fx).blend(unpack(c[2]).blend(unpack(c[3]), fx), fy);
        let far = unpack(c[4]).blend(unpack(c[5]), fx).blend(unpack(c[6]).blend(unpack(c[7]), fx), fy);
        near.blend(far, fz)
    }

    /// The value of the voxel nearest to a position.
    #[inline(always)]
    pub fn nearest(&self, position: [f32; 3]) -> T {
        let [i, j, k] = [0, 1, 2].map(|axis| {
            let (whole, fraction) = self.split(position[axis], axis);
            whole + i32::from(fraction > 0.5)
        });
        self.data[(i + j * self.strides[0] + k * self.strides[1]) as usize]
    }

    /// Whether a position lies in one of the voxels.
    #[inline(always)]
    pub fn contains(&self, position: [f32; 3]) -> bool {
        let within = |axis: usize| (position[axis] >= -0.5) & (position[axis] <= self.limits[axis] + 0.5);
        within(0) & within(1) & within(2)
    }
}

impl<T: Blend> Sampler<'_, T> {
    /// The value at a position; past an edge, the edge's value.
    #[inline(always)]
    pub fn clamped(&self, position: [f32; 3]) -> T {
        self.unpacked(position, |value| value)
    }

    /// The value at a position; zero outside the volume.
    #[inline(always)]
    pub fn or_zero(&self, position: [f32; 3]) -> T {
        if self.contains(position) { self.clamped(position) } else { T::default() }
    }
}

impl Sampler<'_, f32> {
    /// As [`Self::clamped`], with the slope along each axis.
    #[inline(always)]
    pub fn with_gradient(&self, position: [f32; 3]) -> (f32, [f32; 3]) {
        let (c, [fx, fy, fz]) = self.cell(position);
        let dx = [c[1] - c[0], c[3] - c[2], c[5] - c[4], c[7] - c[6]];
        let x = [c[0] + dx[0] * fx, c[2] + dx[1] * fx, c[4] + dx[2] * fx, c[6] + dx[3] * fx];
        let dy = [x[1] - x[0], x[3] - x[2]];
        let (near, far) = (x[0] + dy[0] * fy, x[2] + dy[1] * fy);
        let slope_x = dx[0].blend(dx[1], fy).blend(dx[2].blend(dx[3], fy), fz);
        (near.blend(far, fz), [slope_x, dy[0].blend(dy[1], fz), far - near])
    }
}

impl<T: Copy + Send + Sync, S: Sync> Volume<T, S> {
    /// Reads between the voxels.
    ///
    /// # Panics
    /// If an axis has fewer than two voxels.
    pub fn sampler(&self) -> Sampler<'_, T> {
        let dims = self.grid.dims;
        assert!(dims.iter().all(|n| (2..1 << 20).contains(n)), "interpolation needs two voxels on each axis");
        assert!(self.data.len() == self.grid.voxels() && i32::try_from(self.data.len()).is_ok());
        let limits = dims.map(|n| ((n - 1) as f32).next_down());
        Sampler { data: &self.data, limits, strides: [dims[0] as i32, (dims[0] * dims[1]) as i32] }
    }

    /// The volume on another grid of the same space; zero where it does not reach.
    pub fn resampled(&self, grid: Grid<S>) -> Self
    where
        T: Blend,
    {
        let (sampler, to_source) = (self.sampler(), grid.to_world.then(&self.grid.to_world.inverse()).fast());
        Self::from_fn(grid, |voxel| sampler.or_zero(to_source.of_voxel(voxel)))
    }
}

//! Views of an image that need no knowledge of its bias, scale or pose.

use nalgebra::{Matrix3, Vector3};
use sulcus_volume::{Affine, Grid, Volume};

use crate::scan::at_resolution;
use crate::statistics::quantile;
use crate::tune;

const VOXEL_MM: f64 = 3.0;
const MARGIN_MM: f64 = 18.0;
const NEIGHBOURHOOD_SIGMA_MM: f64 = 10.0;
/// The part of a head, from the crown down, that holds the brain and no neck.
const CRANIUM_HEIGHT_MM: f64 = 120.0;

/// An image with each voxel set against its neighbourhood, which divides out bias and scale.
pub struct Relief<S> {
    /// Only what is more than about a centimetre thick. Scalp and marrow are gone, whose layers
    /// differ among people and can pass for the edge of the brain.
    pub bulk: Volume<f32, S>,
    /// Edges alone, which tell a head from a round thing of its size.
    pub detail: Volume<f32, S>,
    /// Sparse positions inside the object.
    body: Vec<Vector3<f64>>,
}

impl<S: Clone + Sync> Relief<S> {
    pub fn new(image: &Volume<f32, S>) -> Self {
        let small = at_resolution(image, 3.3, 1.3).resampled(padded(&image.grid));
        let sparse = small.shrunk([2; 3]);
        let bright = quantile(&mut sparse.data.clone(), 0.985).max(f32::MIN_POSITIVE);
        // A mean of roots, so that fat near a surface coil does not outweigh the brain beneath it.
        let around = sparse.map(f32::sqrt).blurred([NEIGHBOURHOOD_SIGMA_MM; 3]).map(|root| root * root);
        let floor = tune("floor", 0.06) * bright;
        let ratio = small.zip(&around.resampled(small.grid), |value, around| value / (value + around + floor));

        let trend = at_resolution(&ratio, 6.0, 7.0).resampled(small.grid);
        let opened = spread(spread(ratio.clone(), f32::min), f32::max);
        let inside = (0..sparse.data.len()).step_by(3).filter(|&index| sparse.data[index] > 0.1 * bright);
        let hp = tune("hp", 0.8);
        let bulk = opened.blurred([tune("bs", 3.0) as f64; 3]);
        let broad = at_resolution(&bulk, 6.0, 12.0).resampled(small.grid);
        Self {
            bulk: bulk.zip(&broad, |value, broad| value - hp * broad),
            detail: ratio.zip(&trend, |value, trend| value - trend),
            body: inside.map(|index| sparse.grid.position(sparse.grid.voxel(index)).xyz.into()).collect(),
        }
    }

    /// The centre of the cranium, if `up` is the way to the crown.
    pub fn centre(&self, up: Vector3<f64>) -> Vector3<f64> {
        let crown = quantile(&mut self.body.iter().map(|point| point.dot(&up) as f32).collect::<Vec<_>>(), 0.995);
        let cranium = self.body.iter().filter(|point| point.dot(&up) > f64::from(crown) - CRANIUM_HEIGHT_MM);
        cranium.clone().sum::<Vector3<f64>>() / cranium.count().max(1) as f64
    }
}

/// A grid of [`VOXEL_MM`] along the same axes, with a margin all round.
fn padded<S>(grid: &Grid<S>) -> Grid<S> {
    let spacing = Vector3::from(grid.spacing_mm());
    let dims =
        [0, 1, 2].map(|axis| ((grid.dims[axis] as f64 * spacing[axis] + 2.0 * MARGIN_MM) / VOXEL_MM + 1e-3) as usize);
    let to_old =
        Affine::new(Matrix3::from_diagonal(&spacing.map(|mm| VOXEL_MM / mm)), spacing.map(|mm| -MARGIN_MM / mm));
    Grid { dims, to_world: to_old.then(&grid.to_world) }
}

/// Erosion (with `min`) or dilation (with `max`) by a ball of two voxels' radius: a cube, then a cross.
fn spread<S>(mut image: Volume<f32, S>, pick: impl Fn(f32, f32) -> f32) -> Volume<f32, S> {
    let [nx, ny, _] = image.grid.dims;
    let mut step = |strides: &[usize]| {
        let before = image.data.clone();
        for &stride in strides {
            image.data.iter_mut().zip(&before[stride..]).for_each(|(out, &next)| *out = pick(*out, next));
            image.data[stride..].iter_mut().zip(&before).for_each(|(out, &last)| *out = pick(*out, last));
        }
    };
    let strides = [1, nx, nx * ny];
    strides.chunks(1).for_each(&mut step);
    step(&strides);
    image
}

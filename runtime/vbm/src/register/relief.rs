//! Views of an image that need no knowledge of its bias, scale or pose.

use nalgebra::Vector3;
use sulcus_volume::{Point, Volume};

use crate::scan::{at_resolution, respaced};
use crate::statistics::quantile;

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
    /// The same, blurred so that a fit finds them from farther away.
    pub soft: Volume<f32, S>,
    /// Sparse positions inside the object.
    body: Vec<Vector3<f64>>,
}

impl<S: Clone + Sync> Relief<S> {
    pub fn new(image: &Volume<f32, S>) -> Self {
        let small = at_resolution(image, 3.3, 1.3);
        // Noise has no negative values in a magnitude image, so it lifts the air, which must be dark.
        let air = quantile(&mut small.data.iter().copied().step_by(7).collect::<Vec<_>>(), 0.1);
        let small = small.map(|value| (value - air).max(0.0)).resampled(respaced(&image.grid, VOXEL_MM, MARGIN_MM));
        let sparse = small.shrunk([2; 3]);
        let bright = quantile(&mut sparse.data.clone(), 0.985).max(f32::MIN_POSITIVE);
        // A mean of roots, so that fat near a surface coil does not outweigh the brain beneath it.
        let around = sparse.map(f32::sqrt).blurred([NEIGHBOURHOOD_SIGMA_MM; 3]).map(|root| root * root);
        let floor = 0.06 * bright;
        let ratio = small.zip(&around.resampled(small.grid), |value, around| value / (value + around + floor));

        let trend = at_resolution(&ratio, 6.0, 7.0).resampled(small.grid);
        let opened = spread(spread(ratio.clone(), f32::min), f32::max);
        let inside = (0..sparse.data.len()).step_by(3).filter(|&index| sparse.data[index] > 0.1 * bright);

        let detail = ratio.zip(&trend, |value, trend| value - trend);
        let bulk = opened.blurred([3.0; 3]);
        let broad = at_resolution(&bulk, 6.0, 12.0).resampled(small.grid);
        Self {
            bulk: bulk.zip(&broad, |value, broad| value - 0.8 * broad),
            soft: detail.blurred([2.5; 3]),
            detail,
            body: inside.map(|index| sparse.grid.position(sparse.grid.voxel(index)).xyz.into()).collect(),
        }
    }

    /// With NaN, which fits pass over, from the faces of the object's bounding box outward. Where a head has
    /// been cut, by the field of view or by blanking, the cut is one of those faces.
    pub fn within_bounds(mut self) -> Self {
        const INSET_VOXELS: f64 = 2.0;
        let (grid, to_voxel) = (self.bulk.grid, self.bulk.grid.to_world.inverse());
        let bounds = [0, 1, 2].map(|axis| {
            let mut places: Vec<f32> =
                self.body.iter().map(|&point| to_voxel.apply(Point::new(point.into())).xyz[axis] as f32).collect();
            f64::from(quantile(&mut places, 0.005)) + INSET_VOXELS
                ..f64::from(quantile(&mut places, 0.995)) - INSET_VOXELS
        });
        for index in 0..grid.voxels() {
            if !grid.voxel(index).iter().zip(&bounds).all(|(&place, bounds)| bounds.contains(&(place as f64))) {
                [self.bulk.data[index], self.detail.data[index], self.soft.data[index]] = [f32::NAN; 3];
            }
        }
        self
    }

    /// The centre of the cranium, if `up` is the way to the crown.
    pub fn centre(&self, up: Vector3<f64>) -> Vector3<f64> {
        let crown = quantile(&mut self.body.iter().map(|point| point.dot(&up) as f32).collect::<Vec<_>>(), 0.995);
        let cranium = self.body.iter().filter(|point| point.dot(&up) > f64::from(crown) - CRANIUM_HEIGHT_MM);
        cranium.clone().sum::<Vector3<f64>>() / cranium.count().max(1) as f64
    }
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

//! Brings any scan to the size and sharpness that the other steps expect.

use nalgebra::{Matrix3, Vector3};
use rayon::prelude::*;
use sulcus_volume::{Affine, Grid, Point, Scanner, Template, Volume};

/// Voxels are averaged in blocks as long as the blocks stay under this.
const WORKING_VOXEL_MM: f64 = 1.3;

/// The scan with its axes in RAS order, voxels of about 1 mm or more, and values from 0 to about 1.
pub fn standardised(scan: Volume) -> Volume {
    let factors = factors(&scan.grid, WORKING_VOXEL_MM);
    let mut scan = if factors == [1; 3] { scan } else { { scan }.shrunk(factors) }.into_ras();
    let usable = |value: f32| if value > 0.0 && value.is_finite() { value } else { 0.0 };
    // A power of two, which changes no digit, and keeps the squares of any scanner's values within range.
    let brightest = scan.data.par_iter().with_min_len(1 << 16).map(|&value| usable(value)).reduce(|| 0.0, f32::max);
    let scale = (-brightest.max(1e-30).log2().round().min(120.0)).exp2();
    scan.data.par_iter_mut().with_min_len(1 << 16).for_each(|value| *value = usable(*value) * scale);
    scan
}

fn factors<S>(grid: &Grid<S>, voxel_mm: f64) -> [usize; 3] {
    // The allowance keeps a header's rounding from changing the factor.
    grid.spacing_mm().map(|spacing| ((voxel_mm / spacing + 1e-3) as usize).max(1))
}

/// Shrinks to voxels of at most `voxel_mm`, then blurs until a point spreads by `sigma_mm` in all,
/// counting the width of the voxels.
pub fn at_resolution<S: Sync>(image: &Volume<f32, S>, voxel_mm: f64, sigma_mm: f64) -> Volume<f32, S> {
    let blur = |image: &Volume<f32, S>| {
        image.blurred(image.grid.spacing_mm().map(|width| (sigma_mm * sigma_mm - width * width / 12.0).max(0.0).sqrt()))
    };
    match factors(&image.grid, voxel_mm) {
        [1, 1, 1] => blur(image),
        factors => blur(&image.shrunk(factors)),
    }
}

/// The box around the brain.
pub struct Working {
    /// On the scan's own voxels, smoothed to the sharpness of 2 mm ones.
    pub fine: Volume,
    /// On voxels of 2 mm, whatever the scan's.
    pub coarse: Volume,
}

impl Working {
    pub fn new(scan: Volume, affine: &Affine<Template, Scanner>, outline: &[Point<Template>]) -> Self {
        let boxed = cropped(&scan, affine, outline);
        drop(scan);
        let fine = at_resolution(&boxed, 0.0, 0.6);
        Self { coarse: at_resolution(&fine, 0.0, 0.7).resampled(respaced(&fine.grid, 2.0, 0.0)), fine }
    }
}

/// A grid of `voxel_mm` along the same axes, with a margin all round.
pub fn respaced<S>(grid: &Grid<S>, voxel_mm: f64, margin_mm: f64) -> Grid<S> {
    let spacing = Vector3::from(grid.spacing_mm());
    let dims =
        [0, 1, 2].map(|axis| ((grid.dims[axis] as f64 * spacing[axis] + 2.0 * margin_mm) / voxel_mm + 1e-3) as usize);
    let to_old =
        Affine::new(Matrix3::from_diagonal(&spacing.map(|mm| voxel_mm / mm)), spacing.map(|mm| -margin_mm / mm));
    Grid { dims, to_world: to_old.then(&grid.to_world) }
}

/// The box of a scan's voxels that holds `points` of the template.
pub fn cropped<T: Copy + Default + Send + Sync>(
    scan: &Volume<T>,
    affine: &Affine<Template, Scanner>,
    points: &[Point<Template>],
) -> Volume<T> {
    const MARGIN_MM: f64 = 12.0;
    let to_voxel = affine.then(&scan.grid.to_world.inverse());
    let spans = [0, 1, 2].map(|axis| {
        let places = points.iter().map(|&point| to_voxel.apply(point).xyz[axis]);
        let margin = MARGIN_MM / scan.grid.spacing_mm()[axis];
        let (first, last) =
            (places.clone().fold(f64::MAX, f64::min) - margin, places.fold(f64::MIN, f64::max) + margin);

        (first.floor() as isize, (last - first) as usize + 2)
    });
    scan.window(spans.map(|(first, _)| first), spans.map(|(_, length)| length))
}

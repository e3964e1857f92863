//! Brings any scan to the size and sharpness that the other steps expect.

use nalgebra::{Matrix3, Vector3};
use rayon::prelude::*;
use sulcus_volume::{Affine, Grid, Volume};

use crate::prior::Priors;

/// Voxels are averaged in blocks as long as the blocks stay under this.
const WORKING_VOXEL_MM: f64 = 1.3;

/// The scan with its axes in RAS order, voxels of about 1 mm or more, and values from 0 to about 1.
pub fn standardised(scan: Volume) -> Volume {
    let factors = scan.grid.block_factors(WORKING_VOXEL_MM);
    let mut scan = if factors == [1; 3] { scan } else { { scan }.shrunk(factors) }.into_ras();
    let usable = |value: f32| if value > 0.0 && value.is_finite() { value } else { 0.0 };
    // A power of two, which changes no digit, and keeps the squares of any scanner's values within range.
    let brightest = scan.data.par_iter().with_min_len(1 << 16).map(|&value| usable(value)).reduce(|| 0.0, f32::max);
    let scale = (-brightest.max(1e-30).log2().round().min(120.0)).exp2();
    scan.data.par_iter_mut().with_min_len(1 << 16).for_each(|value| *value = usable(*value) * scale);
    scan
}

/// Shrinks to voxels of at most `voxel_mm`, then blurs until a point spreads by `sigma_mm` in all,
/// counting the width of the voxels.
pub fn at_resolution<S: Sync>(image: &Volume<f32, S>, voxel_mm: f64, sigma_mm: f64) -> Volume<f32, S> {
    let blur = |image: &Volume<f32, S>| {
        image.blurred(image.grid.spacing_mm().map(|width| (sigma_mm * sigma_mm - width * width / 12.0).max(0.0).sqrt()))
    };
    match image.grid.block_factors(voxel_mm) {
        [1, 1, 1] => blur(image),
        factors => blur(&image.shrunk(factors)),
    }
}

/// The box around the cranial cavity.
pub struct Working {
    /// On the scan's own voxels.
    pub sharp: Volume,
    /// The same, smoothed to the sharpness of 2 mm voxels.
    pub smooth: Volume,
    /// Voxels of 2 mm along the same axes, whatever the scan's.
    pub coarse: Grid,
}

impl Working {
    pub fn new(scan: Volume, priors: &Priors) -> Self {
        const MARGIN_MM: f64 = 4.0;
        const COARSE_MM: f64 = 2.0;
        let boxed = scan.around(&priors.cavity_points(), MARGIN_MM);
        drop(scan);
        let steps = Vector3::from(boxed.grid.spacing_mm()).map(|mm| COARSE_MM / mm);
        let dims = [0, 1, 2].map(|axis| (boxed.grid.dims[axis] as f64 / steps[axis] + 1e-3) as usize);
        // Where the scan has 1 mm voxels, each coarse one lies in the middle of eight.
        let to_fine = Affine::new(Matrix3::from_diagonal(&steps), steps.map(|step| (step - 1.0) / 2.0));
        Self {
            coarse: Grid { dims, to_world: to_fine.then(&boxed.grid.to_world) },
            smooth: at_resolution(&boxed, 0.0, 0.6),
            sharp: boxed,
        }
    }
}

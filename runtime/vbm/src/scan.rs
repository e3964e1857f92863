//! Brings any scan to the size and sharpness that the other steps expect.

use sulcus_volume::{Affine, Grid, Point, Scanner, Template, Volume};

/// Voxels are averaged in blocks as long as the blocks stay under this.
const WORKING_VOXEL_MM: f64 = 1.3;

/// The scan with its axes in RAS order, voxels of about 1 mm or more, and nothing negative.
pub fn standardised(scan: Volume) -> Volume {
    let factors = factors(&scan.grid, WORKING_VOXEL_MM);
    let mut scan = if factors == [1; 3] { scan } else { { scan }.shrunk(factors) }.into_ras();
    scan.data.iter_mut().for_each(|value| *value = if *value > 0.0 && value.is_finite() { *value } else { 0.0 });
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

/// The box of a scan's voxels that holds `points` of the template.
pub fn cropped<T: Copy + Default + Send + Sync>(
    scan: &Volume<T>,
    affine: &Affine<Template, Scanner>,
    points: &[Point<Template>],
) -> Volume<T> {
    const MARGIN_MM: f64 = 10.0;
    let to_voxel = affine.then(&scan.grid.to_world.inverse());
    let spans = [0, 1, 2].map(|axis| {
        let places = points.iter().map(|&point| to_voxel.apply(point).xyz[axis]);
        let margin = MARGIN_MM / scan.grid.spacing_mm()[axis];
        let (first, last) =
            (places.clone().fold(f64::MAX, f64::min) - margin, places.fold(f64::MIN, f64::max) + margin);
        // A multiple of six, so that blocks of two and of three fill it.
        (first.floor() as isize, ((last - first) as usize + 1).next_multiple_of(6))
    });
    scan.window(spans.map(|(first, _)| first), spans.map(|(_, length)| length))
}

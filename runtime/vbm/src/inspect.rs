//! The measures that quality control judges.

use sulcus_volume::{Grid, Volume};

use crate::intensity::{Intensity, Levels};
use crate::quality::{self, Concern, Quality};
use crate::register::Warp;
use crate::scan::at_resolution;
use crate::statistics::{Line, quantile, select};
use crate::template::{Image, Prior, Template, lattice};

/// Whether the grid could hold a brain in enough detail.
pub fn geometry(grid: &Grid, quality: &mut Quality) -> Result<(), Concern> {
    // Distances between planes of voxels, which on a sheared grid are less than the spacings.
    let planes_mm = grid.to_world.inverse().linear.row_iter().map(|row| row.norm().recip()).collect::<Vec<_>>();
    let sides_mm = planes_mm.iter().zip(grid.dims).map(|(plane, count)| plane * count as f64);
    quality.check(&quality::THICKNESS, grid.spacing_mm().into_iter().fold(0.0, f64::max))?;
    quality.check(&quality::EXTENT, if grid.to_world.is_regular() { sides_mm.fold(f64::MAX, f64::min) } else { 0.0 })
}

/// Whether all of the brain is within the scan's own grid, and holds any signal there.
pub fn coverage(
    scan: &Volume,
    view: &Grid,
    warp: &Warp,
    template: &Template,
    quality: &mut Quality,
) -> Result<(), Concern> {
    let (priors, grid) = (&template.lattice_priors, lattice());
    let locate = warp.locate(&grid, view);
    let outside = Volume::from_fn(grid, |voxel| {
        let within =
            locate(voxel).into_iter().zip(view.dims).all(|(place, count)| (-2.0..count as f32 + 1.0).contains(&place));
        f32::from(!within)
    });
    let in_brain = |image: &Image| select(&image.data, &priors.data, |prior| prior.brain() > 0.6);
    quality.check(&quality::OUTSIDE, percent(&in_brain(&outside), |outside| outside > 0.0))?;

    let mut signal = in_brain(&warp.pull(scan, grid).blurred([3.0; 3]));
    let faint = 0.15 * quantile(&mut signal, 0.7);
    quality.check(&quality::BLANK, percent(&signal, |value| value <= faint))
}

/// Whether the tissues are ordered as in T1.
pub fn contrast(levels: Levels, quality: &mut Quality) -> Result<(), Concern> {
    quality.check(&quality::CONTRAST, f64::from(1.0 - levels.grey / levels.white))?;
    quality.check(&quality::FLUID, f64::from(1.0 - levels.csf / levels.grey))
}

/// Noise, and the bright vessels that a contrast agent leaves. `scan` is on the lattice.
pub fn signal(scan: &Image, intensity: &Intensity, template: &Template, quality: &mut Quality) -> Result<(), Concern> {
    const SD_PER_MEDIAN_DEVIATION: f32 = 1.4826;
    let (priors, Levels { grey, white, .. }) = (&template.lattice_priors.data, intensity.levels);
    let corrected = scan.zip(&intensity.gain, |value, gain| value * gain);
    let mut misses = select(&corrected.map(|value| (value - white).abs()).data, priors, |prior| prior.white > 0.95);
    quality.check(&quality::NOISE, f64::from(SD_PER_MEDIAN_DEVIATION * quantile(&mut misses, 0.5) / (white - grey)))?;

    let spaces =
        select(&corrected.data, priors, |prior: Prior| prior.depth > 0.8 && prior.white < 0.1 && prior.brain() < 0.6);
    quality.check(&quality::ENHANCEMENT, percent(&spaces, |value| value > 1.15 * white))
}

/// How well grey and white matter on the lattice match their priors.
pub fn fit(tissues: [Image; 2], template: &Template, quality: &mut Quality) -> Result<(), Concern> {
    let correlations = [0, 1].map(|tissue| correlation(&tissues[tissue], &template.tissues.images[tissue], template));
    quality.check(&quality::FIT, (correlations[0] + correlations[1]) / 2.0)
}

/// The correlation of an `mwc1` with the mean (Lu et al.'s quality control).
pub fn map(mwc1: &Image, template: &Template, quality: &mut Quality) -> Result<(), Concern> {
    quality.check(&quality::MEAN, correlation(&for_comparison(mwc1), &template.mean_mwc1, template))
}

/// An `mwc1` as it is compared with the mean: smoothed, on the lattice.
pub fn for_comparison(mwc1: &Image) -> Image {
    at_resolution(mwc1, 3.0, 1.7).resampled(lattice())
}

fn correlation(a: &Image, b: &Image, template: &Template) -> f64 {
    let inside = |image: &Image| select(&image.data, &template.lattice_priors.data, |prior| prior.depth > 0.5);
    Line::through(&inside(a), &inside(b)).correlation
}

fn percent(values: &[f32], counts: impl Fn(f32) -> bool) -> f64 {
    100.0 * values.iter().filter(|&&value| counts(value)).count() as f64 / values.len().max(1) as f64
}

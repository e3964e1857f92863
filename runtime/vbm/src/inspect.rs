//! The measures that quality control judges.

use sulcus_volume::{Grid, Volume};

use crate::TissueVolumes;
use crate::intensity::{Intensity, Levels};
use crate::normalise::Normalised;
use crate::quality::{self, Concern, Quality};
use crate::register::{Warp, pose::Pose, relief::Relief};
use crate::scan::at_resolution;
use crate::statistics::{Line, quantile, select, spread};
use crate::template::{Image, Prior, Template, lattice};

/// Whether the grid could hold a brain in enough detail.
pub fn geometry(grid: &Grid, quality: &mut Quality) -> Result<(), Concern> {
    // Distances between planes of voxels, which on a sheared grid are less than the spacings.
    let to_voxel = grid.to_world.inverse().linear;
    let sides_mm = to_voxel.row_iter().zip(grid.dims).map(|(row, count)| count as f64 / row.norm());
    quality.check(&quality::THICKNESS, grid.spacing_mm().into_iter().fold(0.0, f64::max))?;
    quality.check(&quality::EXTENT, if grid.to_world.is_regular() { sides_mm.fold(f64::MAX, f64::min) } else { 0.0 })
}

/// Whether the scan shows a T1-weighted head, and all of its brain. `view` is the scan's own grid.
pub fn head(
    scan: &Volume,
    view: &Grid,
    pose: &Pose,
    template: &Template,
    quality: &mut Quality,
) -> Result<(), Concern> {
    if quality::LIKENESS.flags(pose.likeness) {
        let mut small = at_resolution(scan, 3.3, 0.0);
        let brightest = quantile(&mut small.data.clone(), 0.999);
        small.data.iter_mut().for_each(|value| *value = (brightest - *value).max(0.0));
        let negative = Pose::upright(&Relief::new(&small), &template.appearances);
        quality.check(&quality::INVERSION, negative.likeness - pose.likeness)?;
        // A fit to part of a head slides off toward the neck, and would hide what is missing.
        let part = Pose::partial(&Relief::new(scan).within_bounds(), &template.appearances);
        if !quality::LIKENESS.flags(part.likeness) {
            coverage(scan, view, &Warp::new(part.fit.affine), template, &mut Quality::default())?;
        }
    }
    quality.check(&quality::LIKENESS, pose.likeness)?;
    coverage(scan, view, &Warp::new(pose.fit.affine), template, quality).map_err(|concern| blame(pose, concern))
}

/// The reason for refusing an image: `concern`, unless it hardly looked like a head in the first place.
pub fn blame(pose: &Pose, concern: Concern) -> Concern {
    if quality::LIKENESS.flags(pose.likeness) { quality::LIKENESS.beside(&concern) } else { concern }
}

fn coverage(
    scan: &Volume,
    view: &Grid,
    warp: &Warp,
    template: &Template,
    quality: &mut Quality,
) -> Result<(), Concern> {
    /// An affine fit places the brain's edge no better than this.
    const SLACK_VOXELS: f32 = 1.5;
    let (priors, grid) = (&template.lattice_priors, lattice());
    let locator = warp.locator(&grid, view);
    let within =
        |(place, count): (f32, usize)| (-0.5 - SLACK_VOXELS..count as f32 - 0.5 + SLACK_VOXELS).contains(&place);
    let outside = Volume::from_fn(grid, |voxel| f32::from(!locator.of(voxel).into_iter().zip(view.dims).all(within)));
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

/// Whether the finished maps can be trusted. `seen` is the scan on the lattice.
pub fn result(
    maps: &Normalised,
    seen: &Image,
    intensity: &Intensity,
    volumes_ml: TissueVolumes,
    template: &Template,
    quality: &mut Quality,
) -> Result<(), Concern> {
    let (priors, Levels { grey, white, .. }) = (&template.lattice_priors.data, intensity.levels);
    contrast(intensity.levels, quality)?;
    let corrected = seen.zip(&intensity.gain, |value, gain| value * gain).data;
    let noise = spread(&select(&corrected, priors, |prior| prior.white > 0.95), white);
    quality.check(&quality::NOISE, f64::from(noise / (white - grey)))?;

    let fit = |tissue: usize| {
        correlation(&for_comparison(&maps.densities[tissue]), &template.tissues.images[tissue], template)
    };
    quality.check(&quality::FIT, (fit(0) + fit(1)) / 2.0)?;
    map(&maps.mwc1, template, quality)?;

    let spaces =
        select(&corrected, priors, |prior: Prior| prior.depth > 0.8 && prior.white < 0.1 && prior.brain() < 0.6);
    quality.check(&quality::ENHANCEMENT, percent(&spaces, |value| value > 1.15 * white))?;
    [quality::SMALL, quality::LARGE]
        .iter()
        .try_for_each(|limit| quality.check(limit, volumes_ml.tiv.unwrap_or(f64::NAN)))
}

/// The correlation of an `mwc1` with the mean (Lu et al.'s quality control).
pub fn map(mwc1: &Image, template: &Template, quality: &mut Quality) -> Result<(), Concern> {
    quality.check(&quality::MEAN, correlation(&for_comparison(mwc1), &template.mean_mwc1, template))
}

/// A map as it is compared with the template's: smoothed, on the lattice.
pub fn for_comparison(map: &Image) -> Image {
    at_resolution(map, 3.0, 1.7).resampled(lattice())
}

fn correlation(a: &Image, b: &Image, template: &Template) -> f64 {
    let inside = |image: &Image| select(&image.data, &template.lattice_priors.data, |prior| prior.depth > 0.5);
    Line::through(&inside(a), &inside(b)).correlation
}

fn percent(values: &[f32], counts: impl Fn(f32) -> bool) -> f64 {
    100.0 * values.iter().filter(|&&value| counts(value)).count() as f64 / values.len().max(1) as f64
}

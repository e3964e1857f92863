//! The measures that quality control judges.

use sulcus_anatomy::field::usual_brightness;
use sulcus_anatomy::{Cranium, Deep, Location, Networks, Structure};
use sulcus_volume::statistics::{Line, quantile, select, spread};
use sulcus_volume::{Grid, Volume};

use crate::intensity::{Intensity, Levels};
use crate::normalise::Normalised;
use crate::prior::{Prior, Priors};
use crate::quality::{self, Concern, Quality};
use crate::register::Warp;
use crate::scan::at_resolution;
use crate::template::{Image, Template, lattice};

/// Whether the grid could hold a brain in enough detail.
pub fn geometry(grid: &Grid, quality: &mut Quality) -> Result<(), Concern> {
    // Distances between planes of voxels, which on a sheared grid are less than the spacings.
    let to_voxel = grid.to_world.inverse().linear;
    let sides_mm = to_voxel.row_iter().zip(grid.dims).map(|(row, count)| count as f64 / row.norm());
    quality.check(&quality::THICKNESS, grid.spacing_mm().into_iter().fold(0.0, f64::max))?;
    quality.check(&quality::EXTENT, if grid.to_world.is_regular() { sides_mm.fold(f64::MAX, f64::min) } else { 0.0 })
}

/// Whether the locator found a head. Where it is in doubt, it is also shown the scan's negative.
pub fn head(scan: &Volume, location: &Location, networks: &Networks, quality: &mut Quality) -> Result<(), Concern> {
    if quality::HEAD.flags(location.confidence) {
        let small = at_resolution(scan, 3.3, 0.0);
        let brightest = quantile(&mut small.data.clone(), 0.999);
        let negative = networks.locate(&small.map(|value| (brightest - value).max(0.0)));
        if !quality::HEAD.flags(negative.confidence) {
            quality.check(&quality::INVERSION, negative.confidence - location.confidence)?;
        }
    }
    quality.check(&quality::HEAD, location.confidence)
}

/// The reason for refusing an image: `concern`, unless it hardly looked like a head in the first place.
pub fn blame(quality: &Quality, concern: Concern) -> Concern {
    let is_doubted = quality::HEAD.is_raised_in(quality) && concern.code != "not_a_brain";
    if is_doubted { quality::HEAD.beside(&concern) } else { concern }
}

/// Whether all of the brain is there. `view` is the scan's own grid.
///
/// It asks where the template's brain falls, because the coarse network draws a cut brain as a smaller one.
pub fn coverage(
    cranium: &Cranium,
    location: &Location,
    view: &Grid,
    template: &Template,
    quality: &mut Quality,
) -> Result<(), Concern> {
    /// An affine fit places the brain's edge no better than this.
    const SLACK_VOXELS: f32 = 1.5;
    /// Even where a coil is weakest, tissue has more than this share of the brain's usual brightness.
    const BLANK: f32 = 0.07;
    let (warp, grid) = (Warp::new(location.pose), lattice());
    let brain = template.tissues.images[0].zip(&template.tissues.images[1], |grey, white| grey + white);
    let in_brain = |image: &Image| select(&image.data, &brain.data, |brain| brain > 0.6);

    let locator = warp.locator(&grid, view);
    let within =
        |(place, count): (f32, usize)| (-0.5 - SLACK_VOXELS..count as f32 - 0.5 + SLACK_VOXELS).contains(&place);
    let outside = Volume::from_fn(grid, |voxel| f32::from(!locator.of(voxel).into_iter().zip(view.dims).all(within)));
    quality.check(&quality::OUTSIDE, percent(&in_brain(&outside), |outside| outside > 0.0))?;

    let mut signal = in_brain(&warp.pull(&cranium.image, grid).blurred([3.0; 3]));
    let faint = BLANK * quantile(&mut signal, 0.7);
    quality.check(&quality::BLANK, percent(&signal, |value| value <= faint))
}

/// Notes that the intracranial volume is an estimate, if the skull has been stripped.
pub fn skull(cranium: &Cranium, priors: &Priors, quality: &mut Quality) {
    /// The scalp is brighter than this share of the brain's usual brightness.
    const SCALP: f32 = 0.3;
    /// A stripped brain keeps less than this around it, and a head has several times as much.
    const LEAST_SCALP_ML: f64 = 150.0;
    let level = SCALP * usual_brightness(&cranium.image);
    let is_scalp = |value, channels| f32::from(Prior::from_channels(channels).cavity < 0.1 && value > level);
    if cranium.image.zip(&priors.channels, is_scalp).integral_ml() < LEAST_SCALP_ML {
        let message = "The scan has no skull, so its intracranial volume is estimated from the brain.";
        quality.notes.push(Concern { code: "tiv_estimated".into(), message: message.into() });
    }
}

/// Whether the tissues are ordered as in T1, stand out from the noise, and show no contrast agent.
pub fn signal(intensity: &Intensity, template: &Template, quality: &mut Quality) -> Result<(), Concern> {
    let Intensity { samples, priors, levels: Levels { csf, grey, white }, .. } = intensity;
    // The network expects T1, and may call whatever is brighter white matter. So the template is asked too.
    let [usual_grey, usual_white] = [0, 1].map(|tissue| &template.tissues.images[tissue].data);
    let median_in = |usual: &[f32], least: f32| {
        let places = (0..samples.len()).filter(|&n| usual[n] > least && priors[n].brain() > 0.8);
        quantile(&mut places.map(|n| samples[n]).collect::<Vec<_>>(), 0.5)
    };
    let ratio = (grey / white).max(median_in(usual_grey, 0.7) / median_in(usual_white, 0.9));
    quality.check(&quality::CONTRAST, f64::from(1.0 - ratio))?;
    quality.check(&quality::FLUID, f64::from(1.0 - csf / grey))?;
    let noise = spread(&select(samples, priors, |prior| prior.white > 0.98), *white);
    quality.check(&quality::NOISE, f64::from(noise / (white - grey)))?;
    // Where the template has CSF, because the network takes what is bright there for brain or for bone.
    let is_space = |&n: &usize| {
        template.depth.data[n] > 0.8
            && usual_white[n] < 0.1
            && usual_grey[n] + usual_white[n] < 0.6
            && priors[n].cavity > 0.1
    };
    let spaces: Vec<f32> = (0..samples.len()).filter(is_space).map(|n| samples[n]).collect();
    quality.check(&quality::ENHANCEMENT, percent(&spaces, |value| value > 1.15 * white))
}

/// Whether the head has an adult's size.
pub fn size(cranium: &Cranium, quality: &mut Quality) -> Result<(), Concern> {
    let cavity_ml = cranium.cavity_ml();
    [quality::SMALL, quality::LARGE].iter().try_for_each(|limit| quality.check(limit, cavity_ml))
}

/// Whether the coarse network is sure of the tissues.
pub fn tissues(cranium: &Cranium, quality: &mut Quality) -> Result<(), Concern> {
    quality.check(&quality::TISSUE, cranium.confidence())
}

/// Whether the fine network is sure of both hippocampi.
pub fn deep(deep: &Deep, quality: &mut Quality) -> Result<(), Concern> {
    quality.check(&quality::HIPPOCAMPUS, deep.confidence(Structure::Hippocampus))
}

/// Whether the warped maps can be trusted.
pub fn maps(maps: &Normalised, template: &Template, quality: &mut Quality) -> Result<(), Concern> {
    quality.measures.insert("least_jacobian".into(), maps.least_jacobian);
    let fit = |tissue: usize| {
        correlation(&for_comparison(&maps.densities[tissue]), &template.tissues.images[tissue], template)
    };
    quality.check(&quality::FIT, (fit(0) + fit(1)) / 2.0)?;
    map(&maps.mwc1, template, quality)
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
    let inside = |image: &Image| select(&image.data, &template.depth.data, |depth| depth > 0.5);
    Line::through(&inside(a), &inside(b)).correlation
}

fn percent(values: &[f32], counts: impl Fn(f32) -> bool) -> f64 {
    100.0 * values.iter().filter(|&&value| counts(value)).count() as f64 / values.len().max(1) as f64
}

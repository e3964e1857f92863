//! Makes the template's images from their public sources.
//!
//! ICBM152 is warped onto SPM's tissue priors, and carries its head, mask and atlas along. The shipped priors
//! are then the mean of real scans normalised to SPM's, so that nothing of SPM's own is shipped.

use nalgebra::{Matrix3, Vector3};
use sulcus_volume::{Affine, Grid, Scanner, Template as Space, Volume, spm_grid};

use crate::intensity::Levels;
use crate::regions::{Substance, grown, structure, substance};
use crate::register::Warp;
use crate::scan::at_resolution;
use crate::smooth_field::Smoothness;
use crate::statistics::{quantile, ramp};
pub use crate::template::Assets;
use crate::template::{Image, MATCHING_SIGMA_MM, Template, box_grid, brain_grid, lattice};
use crate::{Concern, Options, normalise, temporal};

/// ICBM152 2009, in its own space.
#[allow(missing_docs)]
pub struct Icbm {
    pub head: Volume,
    pub mask: Volume,
    pub grey: Volume,
    pub white: Volume,
    pub cerebra: Volume,
}

/// The template with SPM's grey and white priors standing in for our own. It must not be shipped.
pub fn scaffold(icbm: &Icbm, spm_priors: [Image; 2]) -> Assets {
    let [grey, white] = spm_priors.map(|prior| prior.resampled(brain_grid(2.0)));
    let blank = |grid| Volume::filled(grid, 0.0);
    let mut assets = Assets {
        head: blank(lattice()),
        cavity: grey.zip(&white, |grey, white| grey + white).blurred([3.0; 3]).map(|brain| f32::from(brain > 0.1)),
        mean_mwc1: grey.resampled(lattice()),
        grey,
        white,
        labels: blank(spm_grid()),
        temporal_tones: blank(temporal::grid()),
        temporal_labels: blank(temporal::grid()),
    };
    let tissues = [&icbm.grey, &icbm.white].map(|tissue| at_resolution(tissue, 2.0, 0.0));

    let warp = normalise::warp_to_priors(&tissues, identity(), &Template::new(assets.clone()), normalise::FINAL);

    // The head reaches below ICBM's last slice, which is repeated there so that the neck has no false edge.
    let head = at_resolution(&without_haze(&icbm.head), 0.0, 0.87);
    let head_grid = box_grid([-99.0, -135.0, -105.0], [99.0, 108.0, 111.0], 3.0);
    let (sampler, locator) = (head.sampler(), warp.locator(&head_grid, &head.grid));
    assets.head = Volume::from_fn(head_grid, |voxel| sampler.clamped(locator.of(voxel)));
    assets.cavity = warp.pull(&icbm.mask.blurred([1.0; 3]), brain_grid(2.0));
    // Labels grow to catch what a smooth warp leaves beside them. The medial temporal structures keep their
    // size, because what borders them, such as the choroid plexus, is not theirs.
    let labels = nearest(&icbm.cerebra, &warp, spm_grid()).map(|label| label as u8);
    assets.labels =
        (0..3).fold(labels, |labels, _| grown(&labels, |_, label| !temporal::measures_grey(label))).map(f32::from);
    assets.temporal_labels = nearest(&icbm.cerebra, &warp, temporal::grid());

    let scaffold = Template::new(assets.clone());
    let levels = Levels::measure(&warp.pull(&icbm.head, lattice()).data, &scaffold.lattice_priors.data);
    let tones = icbm.head.zip(&icbm.mask, |value, mask| levels.tone(value).clamp(0.0, 2.5) * mask);
    assets.temporal_tones = warp.pull(&tones, temporal::grid());
    assets
}

/// Replaces SPM's priors by the mean of `scans` and their mirror images.
pub fn with_cohort_priors(mut assets: Assets, scans: impl Iterator<Item = Volume>) -> Result<Assets, Concern> {
    let template = Template::new(assets.clone());
    let (mut sums, mut count) = ([(); 3].map(|()| Volume::filled(spm_grid(), 0.0)), 0.0);
    for scan in scans {
        let maps = crate::pipeline::run(scan, Options::default(), &template)?;
        for (sum, map) in sums.iter_mut().zip([maps.wc1, maps.wc2.expect("our own maps have it"), maps.mwc1]) {
            let last = sum.grid.dims[0] - 1;
            *sum =
                Volume::from_fn(sum.grid, |[i, j, k]| sum.at([i, j, k]) + map.at([i, j, k]) + map.at([last - i, j, k]));
        }
        count += 2.0;
    }
    let [grey, white, mwc1] = sums.map(|sum| sum.map(|sum| sum / count));
    // A smooth warp leaves each scan short of SPM's shape, and so their mean; a supple one takes it the rest of the way.
    let supple = Smoothness { wavelength_mm: 12.0, bending: 1.0, stretching: 0.01, size: 1e-5, curvature: 0.002 };
    let means = [grey, white].map(Volume::assume_space);
    let matching = means.each_ref().map(|mean| at_resolution(mean, 0.0, MATCHING_SIGMA_MM));
    let warp = template.tissues.deform(&Warp::new(identity()), &matching, supple, 60);
    [assets.grey, assets.white] = means.map(|mean| warp.pull(&mean, brain_grid(2.0)));

    // Where white matter meets CSF the mean has a rim of false grey matter, far from any grey region of the atlas.
    let is_grey = |label: f32| {
        label > 0.0 && (substance(label as u8) == Substance::Grey || structure(label as u8) == "ventral_diencephalon")
    };
    let near_grey = assets.labels.map(|label| f32::from(is_grey(label))).blurred([2.0; 3]).resampled(brain_grid(2.0));
    let rim = assets.grey.zip(&near_grey, |grey, near| grey * ramp(near, 0.1, 0.02));
    assets.grey = assets.grey.zip(&rim, |grey, rim| grey - rim);
    assets.white = assets.white.zip(&rim, |white, rim| white + rim / 2.0);
    assets.mean_mwc1 = crate::inspect::for_comparison(&mwc1);
    Ok(assets)
}

/// Averaging left a haze in the air around ICBM's head, which no single scan has.
fn without_haze(head: &Volume) -> Volume {
    let bright = quantile(&mut head.data.clone(), 0.98);
    head.map(|value| value * ramp(value, 0.13 * bright, 0.3 * bright))
}

fn identity() -> Affine<Space, Scanner> {
    Affine::new(Matrix3::identity(), Vector3::zeros())
}

fn nearest(labels: &Volume, warp: &Warp, grid: Grid<Space>) -> Image {
    let (sampler, locator) = (labels.sampler(), warp.locator(&grid, &labels.grid));
    Volume::from_fn(grid, |voxel| sampler.nearest(locator.of(voxel)))
}

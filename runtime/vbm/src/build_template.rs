//! Makes the template's images from their public sources.
//!
//! ICBM152 is warped onto SPM's tissue priors, and carries its mask and atlas along. The shipped priors
//! are then the mean of real scans normalised to SPM's, so that nothing of SPM's own is shipped.

use nalgebra::{Matrix3, Vector3};
use sulcus_anatomy::Structure;
use sulcus_volume::statistics::ramp;
use sulcus_volume::{Affine, Scanner, Template as Space, Volume, spm_grid};

use crate::regions::{self, Label, Source};
use crate::register::Warp;
use crate::scan::at_resolution;
use crate::smooth_field::Smoothness;
pub use crate::template::Assets;
use crate::template::{Image, MATCHING_SIGMA_MM, Template, brain_grid, lattice};
use crate::{NETWORKS, Options, Refusal, normalise};

/// ICBM152 2009, in its own space.
#[allow(missing_docs)]
pub struct Icbm {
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
        cavity: grey.zip(&white, |grey, white| grey + white).blurred([3.0; 3]).map(|brain| f32::from(brain > 0.1)),
        mean_mwc1: grey.resampled(lattice()),
        grey,
        white,
        labels: blank(spm_grid()),
        parcels: blank(spm_grid()),
    };
    let tissues = [&icbm.grey, &icbm.white].map(|tissue| at_resolution(tissue, 2.0, 0.0));

    let warp = normalise::warp_to_priors(&tissues, identity(), &Template::new(assets.clone()));

    assets.cavity = warp.pull(&icbm.mask.blurred([1.0; 3]), brain_grid(2.0));
    let (sampler, locator) = (icbm.cerebra.sampler(), warp.locator(&spm_grid(), &icbm.cerebra.grid));
    let labels = Volume::from_fn(spm_grid(), |voxel| sampler.nearest(locator.of(voxel)) as Label);

    // Labels grow to catch what a smooth warp leaves beside them. The medial temporal structures keep their
    // size, because what borders them, such as the choroid plexus, is not theirs.
    let may_grow = |label| !regions::MEDIAL_TEMPORAL[..4].iter().any(|name| regions::name(label).starts_with(name));
    assets.labels = grown(labels.clone(), 3, may_grow).map(f32::from);
    let is_parcel = |label| match regions::source(label) {
        Source::Network(structure) => structure == Structure::CerebellarCortex,
        Source::Parcel | Source::Vermis | Source::Chiasm => true,
    };
    let parcels = labels.map(|label| if label > 0 && is_parcel(label) { label } else { 0 });
    // The chiasm takes white matter too, so it would swallow its neighbours.
    assets.parcels = grown(parcels, 6, |label| regions::source(label) != Source::Chiasm).map(f32::from);
    assets
}

/// Replaces SPM's priors by the mean of `scans` and their mirror images.
pub fn with_cohort_priors(mut assets: Assets, scans: impl Iterator<Item = Volume>) -> Result<Assets, Box<Refusal>> {
    let template = Template::new(assets.clone());
    let (mut sums, mut count) = ([(); 3].map(|()| Volume::filled(spm_grid(), 0.0)), 0.0);
    for scan in scans {
        let maps = crate::pipeline::run(scan, Options::default(), &NETWORKS, &template)?;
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
    let diencephalon = Source::Network(Structure::VentralDiencephalon);
    let is_grey = |label: f32| {
        label > 0.0 && (regions::is_grey(label as Label) || regions::source(label as Label) == diencephalon)
    };
    let near_grey = assets.labels.map(|label| f32::from(is_grey(label))).blurred([2.0; 3]).resampled(brain_grid(2.0));
    let rim = assets.grey.zip(&near_grey, |grey, near| grey * ramp(near, 0.1, 0.02));
    assets.grey = assets.grey.zip(&rim, |grey, rim| grey - rim);
    assets.white = assets.white.zip(&rim, |white, rim| white + rim / 2.0);
    assets.mean_mwc1 = crate::inspect::for_comparison(&mwc1);
    Ok(assets)
}

fn identity() -> Affine<Space, Scanner> {
    Affine::new(Matrix3::identity(), Vector3::zeros())
}

/// Gives each unlabelled voxel the commonest label among its six neighbours that may grow, `steps` times over.
fn grown(labels: Volume<Label, Space>, steps: usize, may_grow: impl Fn(Label) -> bool) -> Volume<Label, Space> {
    let may_grow: Vec<bool> = (0..=regions::REGION_COUNT).map(|label| label > 0 && may_grow(label)).collect();
    let dims = labels.grid.dims;
    (0..steps).fold(labels, |labels, _| {
        Volume::from_fn(labels.grid, |voxel| {
            let neighbours: [Label; 6] = std::array::from_fn(|side| {
                let (mut next, axis) = (voxel, side / 2);
                next[axis] =
                    if side % 2 == 0 { voxel[axis].saturating_sub(1) } else { (voxel[axis] + 1).min(dims[axis] - 1) };
                labels.at(next)
            });
            let votes = |label: &Label| neighbours.iter().filter(|other| *other == label).count();
            let offers = neighbours.into_iter().filter(|&label| may_grow[usize::from(label)]);
            if labels.at(voxel) > 0 { labels.at(voxel) } else { offers.max_by_key(votes).unwrap_or(0) }
        })
    })
}

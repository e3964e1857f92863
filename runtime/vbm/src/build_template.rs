//! Makes the template's images from their public sources.
//!
//! ICBM152 is warped onto SPM's tissue priors, and carries its head, mask and atlas along. The shipped priors
//! are then the mean of real scans normalised to SPM's, so that nothing of SPM's own is shipped.

use sulcus_volume::{Grid, Template as Space, Volume, spm_grid};

use crate::intensity::Levels;
use crate::register::Warp;
use crate::scan::at_resolution;
use crate::statistics::{quantile, ramp};
pub use crate::template::Assets;
use crate::template::{Image, Template, box_grid, brain_grid, lattice};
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
        grey,
        white,
        mean_mwc1: blank(lattice()),
        labels: blank(spm_grid()),
        temporal_tones: blank(temporal::grid()),
        temporal_labels: blank(temporal::grid()),
    };
    let tissues = [&icbm.grey, &icbm.white].map(|tissue| at_resolution(tissue, 2.0, 0.0));
    let identity = sulcus_volume::Affine::new(nalgebra::Matrix3::identity(), nalgebra::Vector3::zeros());
    let warp = normalise::warp_to_priors(&tissues, identity, &Template::new(assets.clone()));

    // The head reaches below ICBM's last slice, which is repeated there so that the neck has no false edge.
    let head = at_resolution(&without_haze(&icbm.head), 0.0, 0.87);
    let head_grid = box_grid([-99.0, -135.0, -105.0], [99.0, 108.0, 111.0], 3.0);
    let (sampler, locate) = (head.sampler(), warp.locate(&head_grid, &head.grid));
    assets.head = Volume::from_fn(head_grid, |voxel| sampler.clamped(locate(voxel)));
    assets.cavity = warp.pull(&icbm.mask.blurred([1.0; 3]), brain_grid(2.0));
    assets.labels = grown(grown(grown(nearest(&icbm.cerebra, &warp, spm_grid()))));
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
    assets.grey = grey.resampled(brain_grid(2.0));
    assets.white = white.resampled(brain_grid(2.0));
    assets.mean_mwc1 = crate::inspect::for_comparison(&mwc1);
    Ok(assets)
}

/// Averaging left a haze in the air around ICBM's head, which no single scan has.
fn without_haze(head: &Volume) -> Volume {
    let bright = quantile(&mut head.data.clone(), 0.98);
    head.map(|value| value * ramp(value, 0.13 * bright, 0.3 * bright))
}

fn nearest(labels: &Volume, warp: &Warp, grid: Grid<Space>) -> Image {
    let (sampler, locate) = (labels.sampler(), warp.locate(&grid, &labels.grid));
    Volume::from_fn(grid, |voxel| sampler.nearest(locate(voxel)))
}

/// Gives each unlabelled voxel the commonest label among its six neighbours.
fn grown(labels: Image) -> Image {
    let sampler = labels.sampler();
    Volume::from_fn(labels.grid, |voxel| {
        if labels.at(voxel) > 0.0 {
            return labels.at(voxel);
        }
        let neighbours: [f32; 6] = std::array::from_fn(|side| {
            let mut position = voxel.map(|index| index as f32);
            position[side / 2] += [-1.0, 1.0][side % 2];
            sampler.nearest(position)
        });
        let votes = |label: &f32| neighbours.iter().filter(|other| *other == label).count();
        neighbours.into_iter().filter(|&label| label > 0.0).max_by_key(votes).unwrap_or(0.0)
    })
}

//! The main deformation, which matches a scan's tissues to the priors, and the maps that it gives.

use std::collections::BTreeMap;

use rayon::prelude::*;
use sulcus_volume::{Affine, Scanner, Template as Space, Volume, spm_grid};

use crate::intensity::Levels;
use crate::regions::{Atlas, Substance};
use crate::register::Warp;
use crate::register::affine::{Freedom, Landmarks};
use crate::scan::at_resolution;
use crate::segment::{Tissues, unpack};
use crate::smooth_field::Smoothness;
use crate::template::{Image, MATCHING_SIGMA_MM, Template, lattice};

/// How closely a warp is fitted.
#[derive(Clone, Copy)]
pub struct Effort {
    wavelength_mm: f64,
    evaluations: usize,
}

/// Enough to place the priors for the next segmentation.
pub const DRAFT: Effort = Effort { wavelength_mm: 28.0, evaluations: 16 };
/// About as supple as SPM's own warp. A suppler one would give maps less like SPM's.
pub const FINAL: Effort = Effort { wavelength_mm: 18.0, evaluations: 30 };

/// Matches grey and white matter to the priors. It sees nothing outside the brain, and starts again from an
/// affine fit, so a head and its stripped brain get the same warp.
pub fn warp_to_priors(
    tissues: &[Volume; 2],
    start: Affine<Space, Scanner>,
    template: &Template,
    effort: Effort,
) -> Warp {
    let target = &template.tissues;
    let tissues = tissues.each_ref().map(|tissue| at_resolution(tissue, 0.0, MATCHING_SIGMA_MM));
    let solid = |grey: f32, white: f32| grey + 1.3 * white;
    let landmarks = Landmarks::new(&target.images[0].zip(&target.images[1], solid), &target.weight, 2);
    let fit = landmarks.fit(&at_resolution(&tissues[0].zip(&tissues[1], solid), 4.5, 3.0), start, Freedom::Affine, 12);

    let Effort { wavelength_mm, evaluations } = effort;
    let smoothness = Smoothness { wavelength_mm, bending: 15.0, stretching: 0.1, size: 1e-5, curvature: 0.004 };
    target.deform(&Warp::new(fit.affine), &tissues, smoothness, evaluations)
}

/// A scan's tissues on SPM's grid.
pub struct Normalised {
    /// Grey matter, white matter and CSF.
    pub densities: [Image; 3],
    pub mwc1: Image,
    /// The brain alone, without bias, white matter at 1.
    pub t1: Image,
    /// The smallest Jacobian determinant anywhere.
    pub least_jacobian: f64,
    jacobian: Image,
}

impl Normalised {
    pub fn new(tissues: &Tissues, warp: &Warp, levels: Levels, template: &Template) -> Self {
        let grid = spm_grid();
        let (sampler, locator) = (tissues.sampler(), warp.locator(&grid, &tissues.grid));
        let coarse = warp.jacobian();
        let (expansion, to_lattice) = (coarse.sampler(), grid.to_world.then(&lattice().to_world.inverse()).fast());

        let mut maps = [(); 6].map(|()| Volume::filled(grid, 0.0));
        let [nx, ny, _] = grid.dims;
        let [a, b, c, d, e, f] = maps.each_mut().map(|map| map.data.par_chunks_mut(nx));
        (a, b, c, d, e, f).into_par_iter().enumerate().for_each(|(row, (wc1, wc2, wc3, mwc1, t1, jacobian))| {
            for i in template.spm_spans[row].clone() {
                let voxel = [i, row % ny, row / ny];
                let [grey, white, csf, tone] = sampler.unpacked(locator.of(voxel), unpack);
                jacobian[i] = expansion.clamped(to_lattice.of_voxel(voxel));
                (wc1[i], wc2[i], wc3[i], mwc1[i]) = (grey, white, csf, grey * jacobian[i]);
                t1[i] = levels.brightness(tone) * (grey + white + csf).min(1.0);
            }
        });
        let [grey, white, csf, mwc1, t1, jacobian] = maps;
        let least_jacobian = coarse.data.iter().copied().fold(f32::MAX, f32::min).into();
        Self { densities: [grey, white, csf], mwc1, t1, least_jacobian, jacobian }
    }

    pub fn regions_ml(&self, atlas: &Atlas) -> BTreeMap<String, f64> {
        let [grey, white, csf] = &self.densities;
        atlas.volumes_ml(&[Substance::Grey, Substance::Solid, Substance::Csf], |substance, index| {
            let density = match substance {
                Substance::Grey => grey.data[index],
                Substance::Solid => grey.data[index] + white.data[index],
                Substance::Csf => csf.data[index],
            };
            density * self.jacobian.data[index]
        })
    }
}

//! The main deformation, which matches a scan's tissues to the priors, and the maps that it gives.

use rayon::prelude::*;
use sulcus_volume::{Affine, Grid, Scanner, Template as Space, Volume, spm_grid};

use crate::register::Warp;
use crate::register::affine::{Freedom, Landmarks};
use crate::scan::at_resolution;
use crate::segment::{Tissues, unpack};
use crate::smooth_field::Smoothness;
use crate::template::{Image, MATCHING_SIGMA_MM, Prior, Template, lattice};
use crate::tune;

/// Matches grey and white matter to the priors. It sees nothing outside the brain, and starts again from an
/// affine fit, so a head and its stripped brain get the same warp.
pub fn warp_to_priors(tissues: &[Volume; 2], start: Affine<Space, Scanner>, template: &Template) -> Warp {
    let target = &template.tissues;
    let tissues = tissues.each_ref().map(|tissue| at_resolution(tissue, 0.0, MATCHING_SIGMA_MM));
    let solid = |grey: f32, white: f32| grey + 1.3 * white;
    let landmarks = Landmarks::new(&target.images[0].zip(&target.images[1], solid), &target.weight, 2);
    let fit = landmarks.fit(&tissues[0].zip(&tissues[1], solid).blurred([2.0; 3]), start, Freedom::Affine, 8);

    let stages = [
        (tune("b1_wave", 24.0), tune("b1_bend", 10.0), tune("b1_str", 0.03), tune("b1_n", 0.0)),
        (tune("b2_wave", 18.0), tune("b2_bend", 10.0), tune("b2_str", 0.1), tune("b2_n", 30.0)),
    ];
    stages.iter().filter(|s| s.3 > 0.0).fold(
        Warp::new(fit.affine),
        |warp, &(wave, bending, stretching, evaluations)| {
            let smoothness = Smoothness {
                wavelength_mm: wave as f64,
                bending: bending as f64,
                stretching: stretching as f64,
                size: tune("b_size", 1e-5) as f64,
                curvature: tune("b_curv", 0.004) as f64,
            };
            let moving = tissues.each_ref().map(|tissue| warp.pull(tissue, lattice()));
            warp.after(&target.fit(&moving, smoothness, evaluations as usize))
        },
    )
}

/// A scan's tissues on SPM's grid.
pub struct Normalised {
    /// Grey matter, white matter and CSF.
    pub densities: [Image; 3],
    pub tones: Image,
    pub jacobian: Image,
}

impl Normalised {
    pub fn new(tissues: &Tissues, warp: &Warp, template: &Template) -> Self {
        let grid: Grid<Space> = spm_grid();
        let (sampler, locate) = (tissues.sampler(), warp.locate(&grid, &tissues.grid));
        let expansion = warp.jacobian();
        let (expansion, to_lattice) = (expansion.sampler(), grid.to_world.then(&lattice().to_world.inverse()).fast());
        let near = |[i, j, k]: [f32; 3]| {
            let voxel = [i, j, k].map(|index| index as usize);
            let inside = (0..3).all(|axis| voxel[axis] < template.lattice_priors.grid.dims[axis]);
            inside && matches!(template.lattice_priors.at(voxel), Prior { depth: 0.03.., .. })
        };

        let [mut grey, mut white, mut csf, mut tones, mut jacobian] = [(); 5].map(|()| Volume::filled(grid, 0.0));
        let [nx, ny, _] = grid.dims;
        let [a, b, c, d, e] =
            [&mut grey, &mut white, &mut csf, &mut tones, &mut jacobian].map(|map| map.data.par_chunks_mut(nx));
        (a, b, c, d, e).into_par_iter().enumerate().for_each(|(row, (grey, white, csf, tones, jacobian))| {
            for i in 0..nx {
                let voxel = [i, row % ny, row / ny];
                let place = to_lattice.of_voxel(voxel);
                if near(place) {
                    [grey[i], white[i], csf[i], tones[i]] = sampler.unpacked(locate(voxel), unpack);
                    jacobian[i] = expansion.clamped(place);
                }
            }
        });
        Self { densities: [grey, white, csf], tones, jacobian }
    }
}

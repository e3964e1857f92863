//! The main deformation, which matches a scan's tissues to the priors, and the maps that it gives.

use std::ops::Range;

use multiversion::multiversion;
use nalgebra::{Rotation3, Vector3};
use rayon::prelude::*;
use sulcus_anatomy::field::{BRAIN_CENTRE_MM, TYPICAL_SCALE};
use sulcus_volume::statistics::sum;
use sulcus_volume::{Affine, FastAffine, Sampler, Scanner, Template as Space, Volume, spm_grid};

use crate::intensity::Levels;
use crate::regions::{Label, freesurfer_number};
use crate::register::affine::{Fit, Landmarks};
use crate::register::{Locator, Warp};
use crate::scan::at_resolution;
use crate::segment::{Tissues, unpack};
use crate::smooth_field::Smoothness;
use crate::template::{Image, MATCHING_SIGMA_MM, Template, lattice};

/// About as supple as SPM's own warp. A suppler one would give maps less like SPM's.
const SMOOTHNESS: Smoothness =
    Smoothness { wavelength_mm: 18.0, bending: 15.0, stretching: 0.1, size: 1e-5, curvature: 0.004 };
const EVALUATIONS: usize = 30;

/// Matches grey and white matter to the priors. It sees nothing outside the brain, and starts again from an
/// affine fit, so a head and its stripped brain get the same warp.
pub fn warp_to_priors(tissues: &[Volume; 2], start: Affine<Space, Scanner>, template: &Template) -> Warp {
    let tissues = tissues.each_ref().map(|tissue| at_resolution(tissue, 0.0, MATCHING_SIGMA_MM));
    let fit = landmarks(template).fit(&at_resolution(&tissues[0].zip(&tissues[1], solid), 4.5, 3.0), start, 12);
    template.tissues.deform(&Warp::new(fit.affine), &tissues, SMOOTHNESS, EVALUATIONS)
}

/// Grey and white matter as one image, much as a T1 scan shows them.
fn solid(grey: f32, white: f32) -> f32 {
    grey + 1.3 * white
}

fn landmarks(template: &Template) -> Landmarks {
    let target = &template.tissues;
    Landmarks::new(&target.images[0].zip(&target.images[1], solid), &target.weight, 2)
}

/// See [`crate::pose_of_brain`].
pub fn pose_of_brain(brain: &Volume, template: &Template) -> Affine<Space, Scanner> {
    let (brain, landmarks) = (at_resolution(brain, 4.5, 3.0), landmarks(template));
    let weighted = |(index, &value): (usize, &f32)| {
        Vector3::from(brain.grid.position(brain.grid.voxel(index)).xyz) * f64::from(value)
    };
    let centre = brain.data.iter().enumerate().map(weighted).sum::<Vector3<f64>>() / sum(&brain.data);
    let from_nod = |degrees: f64| {
        let linear = Rotation3::new(Vector3::x() * degrees.to_radians()).into_inner() * TYPICAL_SCALE;
        landmarks.fit(&brain, Affine::new(linear, centre - linear * Vector3::from(BRAIN_CENTRE_MM)), 30)
    };
    Fit::best([-20.0, 0.0, 20.0].map(from_nod)).affine
}

/// A scan's tissues on SPM's grid.
pub struct Normalised {
    /// Grey matter, white matter and CSF.
    pub densities: [Image; 3],
    pub mwc1: Image,
    /// The brain alone, without bias, white matter at 1.
    pub t1: Image,
    /// FreeSurfer's numbers.
    pub labels: Image,
    /// The smallest Jacobian determinant anywhere.
    pub least_jacobian: f64,
}

impl Normalised {
    pub fn new(tissues: &Tissues, labels: &Volume<Label>, warp: &Warp, levels: Levels, template: &Template) -> Self {
        let (grid, jacobian) = (spm_grid(), warp.jacobian());
        let source = Source {
            locator: warp.locator(&grid, &tissues.grid),
            tissues: tissues.sampler(),
            labels: labels.sampler(),
            numbers: std::array::from_fn(|label| freesurfer_number(label as Label).into()),
            jacobian: jacobian.sampler(),
            to_lattice: grid.to_world.then(&lattice().to_world.inverse()).fast(),
            levels,
        };
        let mut maps = [(); 6].map(|()| Volume::filled(grid, 0.0));
        let [nx, ny, _] = grid.dims;
        let [a, b, c, d, e, f] = maps.each_mut().map(|map| map.data.par_chunks_mut(nx));
        (a, b, c, d, e, f).into_par_iter().enumerate().for_each(|(row, rows)| {
            pull_row(&source, template.spm_spans[row].clone(), [row % ny, row / ny], rows.into());
        });
        let [grey, white, csf, mwc1, t1, labels] = maps;
        let least_jacobian = jacobian.data.iter().copied().fold(f32::MAX, f32::min).into();
        Self { densities: [grey, white, csf], mwc1, t1, labels, least_jacobian }
    }
}

/// What the maps are read from.
struct Source<'a> {
    locator: Locator<'a>,
    tissues: Sampler<'a, [u8; 4]>,
    labels: Sampler<'a, Label>,
    /// FreeSurfer's number for each label.
    numbers: [f32; 256],
    jacobian: Sampler<'a, f32>,
    to_lattice: FastAffine,
    levels: Levels,
}

/// Fills one row of each map, in the order of [`Normalised`]'s fields.
#[multiversion(targets = "simd")]
fn pull_row(source: &Source, span: Range<usize>, row: [usize; 2], maps: [&mut [f32]; 6]) {
    let [wc1, wc2, wc3, mwc1, t1, labels] = maps;
    for i in span {
        let voxel = [i, row[0], row[1]];
        let position = source.locator.of(voxel);
        let [grey, white, csf, tone] = source.tissues.unpacked(position, unpack);
        (wc1[i], wc2[i], wc3[i]) = (grey, white, csf);
        if grey > 0.0 {
            mwc1[i] = grey * source.jacobian.clamped(source.to_lattice.of_voxel(voxel));
        }
        t1[i] = source.levels.brightness(tone) * (grey + white + csf).min(1.0);
        labels[i] = source.numbers[usize::from(source.labels.nearest(position))];
    }
}

//! The medial temporal lobes, measured on a finer warp of their own.
//!
//! A structure's volume is its warped label, extended into the CSF beside it, with each voxel counted by its
//! share of tissue. That share is linear in tone, so blur moves signal about within the label without adding
//! or losing much, and CSF that has replaced tissue counts as loss however finely it is mixed in.

use std::collections::BTreeMap;

use sulcus_volume::{Grid, Template as Space, Volume};

use crate::regions::{self, Substance};
use crate::register::Warp;
use crate::register::deform::Target;
use crate::scan::{at_resolution, cropped};
use crate::segment::{Tissues, unpack};
use crate::smooth_field::Smoothness;
use crate::statistics::ramp;
use crate::template::{Image, box_grid};

/// The structures that are measured on a warp of their own, by their names without a side.
pub const MEDIAL_TEMPORAL: [&str; 5] =
    ["hippocampus", "amygdala", "entorhinal", "parahippocampal", "inferior_lateral_ventricle"];
const SMOOTHNESS: Smoothness =
    Smoothness { wavelength_mm: 12.0, bending: 3.0, stretching: 0.05, size: 1e-4, curvature: 0.01 };
const EVALUATIONS: usize = 20;
const SIGMA_MM: f64 = 0.8;
/// The CSF of narrow cisterns, with their vessels, membranes and blurred walls, reaches this tone.
const CISTERN_TONE: f32 = 0.28;
/// Grey matter is never brighter than this; the rest is white matter's.
const BRIGHTEST_GREY_TONE: f32 = 1.4;
/// These structures are usually a little brighter than the cortex that defines tone 1.
const USUAL_TONE: f32 = 1.1;
/// The usual step from grey to white matter, as a fraction of the step from CSF to grey.
const WHITE_STEP: f32 = 0.7;

/// The box around both medial temporal lobes.
pub fn grid() -> Grid<Space> {
    box_grid([-50.0, -54.0, -52.0], [50.0, 16.0, 13.0], 1.25)
}

/// Whether this module measures a label.
pub fn measures(label: u8) -> bool {
    label > 0 && MEDIAL_TEMPORAL.contains(&regions::structure(label))
}

/// Whether a label is grey matter that this module measures.
pub fn measures_grey(label: u8) -> bool {
    measures(label) && regions::substance(label) == Substance::Grey
}

pub struct TemporalLobes {
    target: Target,
    /// Each voxel that counts toward a structure, with its label. One may count for a ventricle and its neighbour.
    members: Vec<(usize, u8)>,
    /// 1 in and around the structures.
    pub reach: Image,
}

impl TemporalLobes {
    pub fn new(tones: &Image, labels: &Volume<u8, Space>) -> Self {
        let (is_measured, is_grey): ([bool; 256], [bool; 256]) = (
            std::array::from_fn(|label| measures(label as u8)),
            std::array::from_fn(|label| measures_grey(label as u8)),
        );
        let inside = labels.map(|label| f32::from(is_measured[usize::from(label)]));
        let is_fluid = |voxel| {
            tones.at(voxel) < 0.9 && (labels.at(voxel) == 0 || regions::substance(labels.at(voxel)) == Substance::Csf)
        };
        let grey = labels.map(|label| if is_grey[usize::from(label)] { label } else { 0 });
        // Not the hippocampus: the CSF beside it holds the choroid plexus, which is as bright as grey matter.
        let may_take = |voxel, label| is_fluid(voxel) && regions::structure(label) != "hippocampus";
        let grey = (0..3).fold(grey, |grey, _| regions::grown(&grey, may_take));
        let horns = labels
            .data
            .iter()
            .copied()
            .enumerate()
            .filter(|&(_, label)| is_measured[usize::from(label)] && !is_grey[usize::from(label)]);
        Self {
            target: Target::new(
                vec![tones.blurred([0.5; 3]).map(borders)],
                inside.blurred([4.0; 3]).map(|near| ramp(near, 0.01, 0.1)),
            ),
            members: grey.data.iter().copied().enumerate().filter(|&(_, label)| label > 0).chain(horns).collect(),
            reach: inside.blurred([2.5; 3]).map(|near| ramp(near, 0.02, 0.15)),
        }
    }

    pub fn volumes_ml(&self, tissues: &Tissues, warp: &Warp) -> BTreeMap<String, f64> {
        let grid = grid();
        let corner = |number: usize| grid.position([0, 1, 2].map(|axis| (number >> axis & 1) * (grid.dims[axis] - 1)));
        let tones =
            cropped(tissues, &warp.affine, &(0..8).map(corner).collect::<Vec<_>>()).map(|voxel| unpack(voxel)[3]);
        let smooth = at_resolution(&tones, 0.0, SIGMA_MM);
        let warp = self.target.deform(warp, &[smooth.map(borders)], SMOOTHNESS, EVALUATIONS);
        // The smoothing that steadies the warp would bleed white matter into the amygdala, so half is undone.
        let (seen, jacobian) = (warp.pull(&smooth.zip(&tones, f32::midpoint), grid), warp.jacobian());

        let mut sums = BTreeMap::new();
        for &(index, label) in &self.members {
            let tissue = tissue_share(seen.data[index]);
            let share = if regions::substance(label) == Substance::Csf { (1.0 - tissue).max(0.0) } else { tissue };
            *sums.entry(label).or_insert(0.0) += f64::from(share * jacobian.data[index]);
        }
        sums.into_iter().map(|(label, sum)| (regions::name(label), sum * grid.voxel_ml())).collect()
    }
}

/// What the warp sees: the borders with CSF and with white matter, and no shade of grey between. Otherwise it
/// would make up for a thinned structure by drawing in its brighter neighbours.
fn borders(tone: f32) -> f32 {
    ramp(tone, 0.0, 0.65) + ramp(tone, 1.5, 2.0)
}

fn tissue_share(tone: f32) -> f32 {
    let over_csf = |tone: f32| tone.min(1.0) + WHITE_STEP * (tone - 1.0).max(0.0) - CISTERN_TONE;
    over_csf(tone.clamp(CISTERN_TONE, BRIGHTEST_GREY_TONE)) / over_csf(USUAL_TONE)
}

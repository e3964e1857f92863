//! The medial temporal lobes, measured on a finer warp of their own.

use std::collections::BTreeMap;

use sulcus_volume::{Grid, Template as Space, Volume};

use crate::register::Warp;
use crate::register::deform::Target;
use crate::scan::at_resolution;
use crate::segment::{Tissues, unpack};
use crate::smooth_field::Smoothness;
use crate::statistics::ramp;
use crate::template::{Image, box_grid};
use crate::tune;

pub const LABELS: [u8; 10] = [48, 99, 19, 70, 36, 87, 18, 69, 5, 56];

/// The box around both medial temporal lobes.
pub fn grid() -> Grid<Space> {
    box_grid([-50.0, -54.0, -52.0], [50.0, 16.0, 13.0], 1.25)
}

pub struct TemporalLobes {
    target: Target,
    labels: Volume<u8, Space>,
}

impl TemporalLobes {
    pub fn new(tones: Image, labels: &Image) -> Self {
        let labels = labels.map(|label| label as u8);
        let near =
            labels.map(|label| f32::from(LABELS.contains(&label))).blurred([4.0; 3]).map(|near| ramp(near, 0.01, 0.1));
        Self { target: Target::new(vec![tones.blurred([tune("d_tsig", 0.5) as f64; 3])], near), labels }
    }

    pub fn measure(&self, tissues: &Tissues, warp: &Warp) -> BTreeMap<String, f64> {
        let grid = self.labels.grid;
        let corners: Vec<_> =
            (0..8).map(|c| grid.position([0, 1, 2].map(|axis| (c >> axis & 1) * (grid.dims[axis] - 1)))).collect();
        let tones = crate::scan::cropped(tissues, &warp.affine, &corners).map(|voxel| unpack(voxel)[3]);
        let smooth = at_resolution(&tones, 0.0, tune("d_sig", 0.8) as f64);
        let stages = [
            (tune("d1_wave", 16.0), tune("d1_bend", 3.0), tune("d1_n", 14.0)),
            (tune("d2_wave", 8.0), tune("d2_bend", 1.0), tune("d2_n", 14.0)),
        ];
        let warp = stages.iter().filter(|s| s.2 > 0.0).fold(warp.clone(), |warp, &(wave, bending, evaluations)| {
            let smoothness = Smoothness {
                wavelength_mm: wave as f64,
                bending: bending as f64,
                stretching: tune("d_str", 0.05) as f64,
                size: 1e-4,
                curvature: tune("d_curv", 0.01) as f64,
            };
            warp.after(&self.target.fit(&[warp.pull(&smooth, grid)], smoothness, evaluations as usize))
        });
        let (seen, jacobian) = (warp.pull(&smooth, grid), warp.jacobian());
        crate::dump("mtl_t", &seen);
        crate::dump("mtl_raw", &warp.pull(&tones, grid));
        crate::dump("mtl_j", &jacobian);
        let mut ml = BTreeMap::new();
        for ((label, tone), jacobian) in self.labels.data.iter().zip(&seen.data).zip(&jacobian.data) {
            if LABELS.contains(label) {
                let tissue = tone.min(1.0);
                let share = if matches!(label, 5 | 56) { 1.0 - tissue } else { tissue };
                *ml.entry(*label).or_insert(0.0) += f64::from(share * jacobian) * grid.voxel_ml();
            }
        }
        ml.into_iter().map(|(label, ml)| (crate::regions::name(label), ml)).collect()
    }
}

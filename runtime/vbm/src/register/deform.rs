//! One smooth deformation that lowers the squared difference between a scan and a target.
//!
//! Each is kept from folding, so any number of them compose into a diffeomorphism.

use std::ops::Range;

use multiversion::multiversion;
use sulcus_volume::{Sampler, Template, Volume};

use super::warp::{Shift, Warp, expansion};
use crate::smooth_field::{SmoothField, Smoothness};

/// No voxel shrinks to less than this in one deformation.
const LEAST_EXPANSION: f32 = 0.15;

/// Images to match, and how much each voxel counts. All share one grid whose axes are the template's.
pub struct Target {
    pub images: Vec<Volume<f32, Template>>,
    pub weight: Volume<f32, Template>,
    /// For each row, the voxels that have any weight.
    spans: Vec<Range<usize>>,
}

impl Target {
    pub fn new(images: Vec<Volume<f32, Template>>, weight: Volume<f32, Template>) -> Self {
        Self { spans: spans(&weight), images, weight }
    }

    /// Adds to `warp` the deformation that makes `images`, one for each of the target's, most like them.
    pub fn deform(&self, warp: &Warp, images: &[Volume], smoothness: Smoothness, evaluations: usize) -> Warp {
        let moving: Vec<_> = images.iter().map(|image| warp.pull(image, self.weight.grid)).collect();
        warp.after(self.fit(&moving, smoothness, evaluations))
    }

    /// As [`Self::deform`], for images that are already on the target's grid.
    fn fit(&self, moving: &[Volume<f32, Template>], smoothness: Smoothness, evaluations: usize) -> Shift {
        let grid = self.weight.grid;
        let [nx, ny, _] = grid.dims;
        let voxels_per_mm = [0, 1, 2].map(|axis| grid.to_world.linear[(axis, axis)].recip() as f32);
        let samplers: Vec<_> = moving.iter().map(Volume::sampler).collect();

        let mut field = SmoothField::<3>::new(grid, smoothness);
        field.fit(evaluations, |k, slice| {
            let shift = slice.to_vec();
            slice.fill(0.0);
            let mut costs = vec![0.0; nx];
            for (j, span) in self.spans[k * ny..][..ny].iter().enumerate().filter(|(_, span)| !span.is_empty()) {
                let (first, length) = ([span.start, j, k], span.len());
                let components =
                    [0, 1, 2].map(|axis| (axis * ny + j) * nx + span.start).map(|start| start..start + length);
                let row = Row {
                    first: first.map(|index| index as f32),
                    voxels_per_mm,
                    shift: components.clone().map(|range| &shift[range]),
                    weight: &self.weight.data[grid.index(first)..][..length],
                };
                let [x, y, z] = slice.get_disjoint_mut(components).expect("components lie apart");
                for (sampler, image) in samplers.iter().zip(&self.images) {
                    mismatch(&row, *sampler, &image.data[grid.index(first)..], &mut costs, x, y, z);
                }
            }
            costs.iter().copied().map(f64::from).sum::<f64>() / 2.0
        });
        unfolded(field.values())
    }
}

/// For each row of an image, the range from its first voxel over 0.01 to its last.
pub fn spans(image: &Volume<f32, Template>) -> Vec<Range<usize>> {
    let counts = |value: &f32| *value > 0.01;
    let span = |row: &[f32]| Some(row.iter().position(counts)?..row.iter().rposition(counts)? + 1);
    image.data.chunks(image.grid.dims[0]).map(|row| span(row).unwrap_or(0..0)).collect()
}

struct Row<'a> {
    first: [f32; 3],
    voxels_per_mm: [f32; 3],
    shift: [&'a [f32]; 3],
    weight: &'a [f32],
}

/// Adds a row's weighted squared differences to `costs`, and their derivatives by the shift to `x`, `y` and `z`.
#[multiversion(targets = "simd")]
fn mismatch(
    row: &Row,
    moving: Sampler<f32>,
    target: &[f32],
    costs: &mut [f32],
    x: &mut [f32],
    y: &mut [f32],
    z: &mut [f32],
) {
    let (length, first, scale) = (row.weight.len(), row.first, row.voxels_per_mm);
    let (ux, uy, uz) = (&row.shift[0][..length], &row.shift[1][..length], &row.shift[2][..length]);
    let (target, costs, x, y, z) =
        (&target[..length], &mut costs[..length], &mut x[..length], &mut y[..length], &mut z[..length]);
    for i in 0..length {
        let position =
            [first[0] + i as i32 as f32 + ux[i] * scale[0], first[1] + uy[i] * scale[1], first[2] + uz[i] * scale[2]];
        let (value, slope) = moving.with_gradient(position);
        let difference = value - target[i];
        let force = row.weight[i] * difference;
        costs[i] += force * difference;
        x[i] += force * slope[0] * scale[0];
        y[i] += force * slope[1] * scale[1];
        z[i] += force * slope[2] * scale[2];
    }
}

/// Shortens a shift until it folds nowhere.
fn unfolded(mut shift: Shift) -> Shift {
    while expansion(&shift).data.iter().any(|&expansion| expansion < LEAST_EXPANSION) {
        shift = shift.map(|step| step.map(|mm| mm * 0.92));
    }
    shift
}

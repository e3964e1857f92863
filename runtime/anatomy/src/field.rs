//! Each network's field of view, and the layout of its input and output. The trainer uses the same code.
//!
//! A network works on *cells* of 2 x 2 x 2 voxels. A cell's eight voxels are its input channels, and a segmenter
//! gives eight sets of logits for each cell. That takes far less time than layers at the voxels' own resolution.

use nalgebra::{Matrix3, Vector3};
use rayon::prelude::*;
use sulcus_volume::statistics::quantile;
use sulcus_volume::{Affine, Grid, Scanner, Template, Volume};

use crate::Side;

/// The voxels in a cell.
pub const CELL_VOXELS: usize = 8;
/// A cell's voxels, and its place along each axis of the field.
pub const INPUT_CHANNELS: usize = CELL_VOXELS + 3;
/// The locator's outputs for each cell: the logit of lying in the cavity, and the way to its place in the template.
pub const LOCATOR_CHANNELS: usize = 4;
/// The unit of that way.
pub const LOCATOR_UNIT_MM: f32 = 20.0;
/// The usual size of a head, relative to SPM's template.
pub const TYPICAL_SCALE: f64 = 0.91;
/// The centre of mass of the template's brain.
pub const BRAIN_CENTRE_MM: [f64; 3] = [0.0, -21.0, 10.0];

/// A box of the template. Its millimetres are about a tenth smaller in a real head.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Field {
    /// Voxels along each axis.
    pub dims: [usize; 3],
    /// The width of a voxel.
    pub voxel_mm: f64,
    /// The centre of the first voxel.
    pub first_mm: [f64; 3],
}

/// The whole head, with room for a poor first guess at its pose.
pub const LOCATOR: Field = Field { dims: [48; 3], voxel_mm: 5.5, first_mm: [-129.25, -147.25, -124.25] };
/// The right half of the cranium. The left half is seen in a mirror.
pub const COARSE: Field = Field { dims: [40, 88, 80], voxel_mm: 2.4, first_mm: [-6.0, -122.0, -88.0] };
/// The right deep grey matter and medial temporal lobe. The left ones are seen in a mirror.
pub const FINE: Field = Field { dims: [48, 80, 72], voxel_mm: 1.15, first_mm: [-5.175, -52.0, -42.0] };

impl Field {
    /// The field's voxels in the template.
    pub fn grid(&self, side: Side) -> Grid<Template> {
        let mirror = Vector3::new(if side == Side::Left { -1.0 } else { 1.0 }, 1.0, 1.0);
        let linear = Matrix3::from_diagonal(&(mirror * self.voxel_mm));
        Grid { dims: self.dims, to_world: Affine::new(linear, mirror.component_mul(&Vector3::from(self.first_mm))) }
    }

    /// The field's voxels in a scan whose head has this pose.
    pub fn placed(&self, side: Side, pose: &Affine<Template, Scanner>) -> Grid {
        Grid { dims: self.dims, to_world: self.grid(side).to_world.then(pose) }
    }

    /// The field's cells in the template, on the right side.
    pub fn cells(&self) -> Grid<Template> {
        let to_voxel = Affine::new(Matrix3::identity() * 2.0, Vector3::repeat(0.5));
        Grid { dims: self.dims.map(|count| count / 2), to_world: to_voxel.then(&self.grid(Side::Right).to_world) }
    }

    /// A voxel's place in a segmenter's output, which goes by cell and then by voxel within the cell.
    #[inline(always)]
    pub fn slot(&self, [i, j, k]: [usize; 3]) -> usize {
        let cell = (k / 2 * (self.dims[1] / 2) + j / 2) * (self.dims[0] / 2) + i / 2;
        cell * CELL_VOXELS + k % 2 * 4 + j % 2 * 2 + i % 2
    }

    /// Averages a scan's voxels in blocks, so that this field can sample it without aliasing.
    pub fn block_factors(&self, scan: &Grid) -> [usize; 3] {
        scan.block_factors(1.1 * self.voxel_mm)
    }

    /// A network's input, by z, y, x and channel, from an image on the field's voxels.
    pub fn input(&self, image: &Volume) -> Vec<f32> {
        /// Brightness is cut off at this multiple of the usual one, then centred and spread.
        const BRIGHTEST: f32 = 2.2;
        const CENTRE: f32 = 0.8;
        const GAIN: f32 = 3.0;
        let (cells, scale) = (self.cells(), usual_brightness(image).recip());
        let mut input = vec![[0.0; INPUT_CHANNELS]; cells.voxels()];
        input.par_iter_mut().enumerate().with_min_len(1 << 12).for_each(|(index, channels)| {
            let cell = cells.voxel(index);
            for (corner, channel) in channels[..CELL_VOXELS].iter_mut().enumerate() {
                let value = image.at([0, 1, 2].map(|axis| 2 * cell[axis] + (corner >> axis & 1)));
                *channel = ((value * scale).min(BRIGHTEST) - CENTRE) * GAIN;
            }
            for (axis, channel) in channels[CELL_VOXELS..].iter_mut().enumerate() {
                *channel = (2 * cell[axis] + 1) as f32 / cells.dims[axis] as f32 - 1.0;
            }
        });
        input.into_flattened()
    }
}

/// The mean brightness in the middle of an image, each voxel weighted by its brightness so that air and CSF
/// count for little. The brightest voxels are cut down first, because they may be vessels or spikes.
pub fn usual_brightness(image: &Volume) -> f32 {
    let dims = image.grid.dims;
    let mut middle = image.window(dims.map(|count| count as isize / 4), dims.map(|count| count / 2)).data;
    let limit = quantile(&mut middle.clone(), 0.98);
    middle.iter_mut().for_each(|value| *value = value.min(limit));
    let power = |exponent| middle.iter().map(|&value| f64::from(value).powi(exponent)).sum::<f64>();
    ((power(2) / power(1)) as f32).max(1e-12)
}

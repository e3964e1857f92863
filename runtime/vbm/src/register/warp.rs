//! A map from the template into a scan, and the images that it carries either way.

use nalgebra::{Matrix3, Vector3};
use rayon::prelude::*;
use sulcus_volume::{Affine, Blend, Grid, Scanner, Template, Volume};

/// A displacement in template millimetres at each voxel. Its grid's axes are the template's.
pub type Shift = Volume<[f32; 3], Template>;

/// Sends template point `x` to `affine(x + shift(x))`.
#[derive(Clone)]
pub struct Warp {
    pub affine: Affine<Template, Scanner>,
    shift: Shift,
}

#[inline(always)]
fn add(a: [f32; 3], b: [f32; 3]) -> [f32; 3] {
    [a[0] + b[0], a[1] + b[1], a[2] + b[2]]
}

impl Warp {
    /// No deformation.
    pub fn new(affine: Affine<Template, Scanner>) -> Self {
        let grid = Grid { dims: [2; 3], to_world: Affine::new(Matrix3::identity(), Vector3::zeros()) };
        Self { affine, shift: Volume::filled(grid, [0.0; 3]) }
    }

    /// The warp that moves by `step` first. It is known only on `step`'s grid.
    pub fn after(&self, step: &Shift) -> Self {
        let (shift, to_world) = (self.shift_at(), step.grid.to_world.fast());
        let shift = Volume::from_fn(step.grid, |voxel| {
            let step = step.at(voxel);
            add(step, shift(add(to_world.of_voxel(voxel), step)))
        });
        Self { affine: self.affine, shift }
    }

    fn shift_at(&self) -> impl Fn([f32; 3]) -> [f32; 3] + Sync {
        let (sampler, to_voxel) = (self.shift.sampler(), self.shift.grid.to_world.inverse().fast());
        move |point| sampler.clamped(to_voxel.apply(point))
    }

    /// Where each voxel of `grid` falls among the voxels of `scan`.
    pub fn locate(&self, grid: &Grid<Template>, scan: &Grid) -> impl Fn([usize; 3]) -> [f32; 3] + Sync + use<'_> {
        let (shift, to_world) = (self.shift_at(), grid.to_world.fast());
        let to_scan = self.affine.then(&scan.to_world.inverse()).fast();
        move |voxel| {
            let point = to_world.of_voxel(voxel);
            to_scan.apply(add(point, shift(point)))
        }
    }

    /// Brings an image of the scan onto a template grid.
    pub fn pull<T: Blend>(&self, image: &Volume<T>, grid: Grid<Template>) -> Volume<T, Template> {
        let (sampler, locate) = (image.sampler(), self.locate(&grid, &image.grid));
        Volume::from_fn(grid, |voxel| sampler.or_zero(locate(voxel)))
    }

    /// As [`Self::pull`], but takes the nearest voxel, so that the values are ones that the scan really has.
    pub fn pick(&self, image: &Volume, grid: Grid<Template>) -> Volume<f32, Template> {
        let (sampler, locate) = (image.sampler(), self.locate(&grid, &image.grid));
        Volume::from_fn(grid, |voxel| sampler.nearest(locate(voxel)))
    }

    /// Where each voxel of a scan's grid lies in the template.
    pub fn origins(&self, grid: Grid) -> Volume<[f32; 3]> {
        let inverse = self.inverse_shift();
        let (sampler, to_voxel) = (inverse.sampler(), inverse.grid.to_world.inverse().fast());
        let to_template = grid.to_world.then(&self.affine.inverse()).fast();
        Volume::from_fn(grid, |voxel| {
            let point = to_template.of_voxel(voxel);
            add(point, sampler.clamped(to_voxel.apply(point)))
        })
    }

    /// By damped fixed-point iteration, each voxel starting from its neighbour's answer.
    fn inverse_shift(&self) -> Shift {
        const TOLERANCE_MM: f32 = 0.05;
        let (grid, shift) = (self.shift.grid, self.shift_at());
        let to_world = grid.to_world.fast();
        let mut inverse = Volume::filled(grid, [0.0; 3]);
        inverse.data.par_chunks_mut(grid.dims[0]).enumerate().for_each(|(row, out)| {
            let mut back = Vector3::zeros();
            for (i, out) in out.iter_mut().enumerate() {
                let point = to_world.of_voxel([i, row % grid.dims[1], row / grid.dims[1]]);
                for round in 0..30 {
                    let miss = back + Vector3::from(shift(add(point, back.into())));
                    back -= miss * if round < 3 { 0.9 } else { 0.4 };
                    if miss.norm_squared() < TOLERANCE_MM * TOLERANCE_MM {
                        break;
                    }
                }
                *out = back.into();
            }
        });
        inverse
    }

    /// The scan's volume for each unit of the template's, on the deformation's grid.
    pub fn jacobian(&self) -> Volume<f32, Template> {
        let scale = self.affine.linear.determinant() as f32;
        expansion(&self.shift).map(|expansion| expansion * scale)
    }
}

/// The Jacobian determinant of `x + shift(x)`, by central differences.
pub fn expansion(shift: &Shift) -> Volume<f32, Template> {
    let (dims, step_mm) = (shift.grid.dims, shift.grid.to_world.linear.diagonal().cast::<f32>());
    Volume::from_fn(shift.grid, |voxel| {
        let slope = |axis: usize| {
            let (mut before, mut after) = (voxel, voxel);
            before[axis] = voxel[axis].saturating_sub(1);
            after[axis] = (voxel[axis] + 1).min(dims[axis] - 1);
            let distance = (after[axis] - before[axis]) as f32 * step_mm[axis];
            (Vector3::from(shift.at(after)) - Vector3::from(shift.at(before))) / distance
        };
        (Vector3::x() + slope(0)).dot(&(Vector3::y() + slope(1)).cross(&(Vector3::z() + slope(2))))
    })
}

//! A map from the template into a scan, and the images that it carries either way.

use nalgebra::Vector3;
use rayon::prelude::*;
use sulcus_volume::{Affine, Blend, FastAffine, Grid, Sampler, Scanner, Template, Volume};

/// A displacement in template millimetres at each voxel. Its grid's axes are the template's.
pub type Shift = Volume<[f32; 3], Template>;

/// Sends template point `x` to `affine(x + shift(x))`.
#[derive(Clone)]
pub struct Warp {
    pub affine: Affine<Template, Scanner>,
    shift: Option<Shift>,
}

/// Reads a shift at any template position.
struct Reader<'a>(Sampler<'a, [f32; 3]>, FastAffine);

impl<'a> Reader<'a> {
    fn new(shift: &'a Shift) -> Self {
        Self(shift.sampler(), shift.grid.to_world.inverse().fast())
    }

    #[inline(always)]
    fn at(&self, point: [f32; 3]) -> [f32; 3] {
        self.0.clamped(self.1.apply(point))
    }
}

enum Lookup<'a> {
    None,
    Direct(&'a Shift),
    Between(Reader<'a>),
}

/// Takes voxels of a template grid to voxel coordinates in a scan.
pub struct Locator<'a> {
    shift: Lookup<'a>,
    to_world: FastAffine,
    to_scan: FastAffine,
}

impl Locator<'_> {
    #[inline(always)]
    pub fn of(&self, voxel: [usize; 3]) -> [f32; 3] {
        let point = self.to_world.of_voxel(voxel);
        self.to_scan.apply(match &self.shift {
            Lookup::None => point,
            Lookup::Direct(shift) => add(point, shift.at(voxel)),
            Lookup::Between(shift) => add(point, shift.at(point)),
        })
    }
}

#[inline(always)]
fn add(a: [f32; 3], b: [f32; 3]) -> [f32; 3] {
    [a[0] + b[0], a[1] + b[1], a[2] + b[2]]
}

impl Warp {
    /// No deformation.
    pub fn new(affine: Affine<Template, Scanner>) -> Self {
        Self { affine, shift: None }
    }

    /// The warp that moves by `step` first. It is known only on `step`'s grid.
    pub fn after(&self, step: Shift) -> Self {
        let Some(shift) = self.shift.as_ref().map(Reader::new) else {
            return Self { affine: self.affine, shift: Some(step) };
        };
        let to_world = step.grid.to_world.fast();
        let shift = Volume::from_fn(step.grid, |voxel| {
            let step = step.at(voxel);
            add(step, shift.at(add(to_world.of_voxel(voxel), step)))
        });
        Self { affine: self.affine, shift: Some(shift) }
    }

    /// Where each voxel of `grid` falls among the voxels of `scan`.
    pub fn locator(&self, grid: &Grid<Template>, scan: &Grid) -> Locator<'_> {
        let shift = match &self.shift {
            None => Lookup::None,
            Some(shift) if shift.grid == *grid => Lookup::Direct(shift),
            Some(shift) => Lookup::Between(Reader::new(shift)),
        };
        Locator { shift, to_world: grid.to_world.fast(), to_scan: self.affine.then(&scan.to_world.inverse()).fast() }
    }

    /// Brings an image of the scan onto a template grid.
    pub fn pull<T: Blend>(&self, image: &Volume<T>, grid: Grid<Template>) -> Volume<T, Template> {
        let (sampler, locator) = (image.sampler(), self.locator(&grid, &image.grid));
        Volume::from_fn(grid, |voxel| sampler.or_zero(locator.of(voxel)))
    }

    /// As [`Self::pull`], but takes the nearest voxel, so that the values are ones that the scan really has.
    pub fn pick(&self, image: &Volume, grid: Grid<Template>) -> Volume<f32, Template> {
        let (sampler, locator) = (image.sampler(), self.locator(&grid, &image.grid));
        Volume::from_fn(grid, |voxel| sampler.nearest(locator.of(voxel)))
    }

    fn deformation(&self) -> &Shift {
        self.shift.as_ref().expect("the warp has been deformed")
    }

    /// Where each voxel of a scan's grid lies in the template.
    pub fn origins(&self, grid: Grid) -> Volume<[f32; 3]> {
        let inverse = self.inverse_shift();
        let inverse = Reader::new(&inverse);
        let to_template = grid.to_world.then(&self.affine.inverse()).fast();
        Volume::from_fn(grid, |voxel| {
            let point = to_template.of_voxel(voxel);
            add(point, inverse.at(point))
        })
    }

    /// By damped fixed-point iteration, each voxel starting from its neighbour's answer.
    fn inverse_shift(&self) -> Shift {
        const TOLERANCE_MM: f32 = 0.05;
        let (grid, shift) = (self.deformation().grid, Reader::new(self.deformation()));
        let to_world = grid.to_world.fast();
        let mut inverse = Volume::filled(grid, [0.0; 3]);
        inverse.data.par_chunks_mut(grid.dims[0]).enumerate().for_each(|(row, out)| {
            let mut back = Vector3::zeros();
            for (i, out) in out.iter_mut().enumerate() {
                let point = to_world.of_voxel([i, row % grid.dims[1], row / grid.dims[1]]);
                for round in 0..30 {
                    let miss = back + Vector3::from(shift.at(add(point, back.into())));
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
        expansion(self.deformation()).map(|expansion| expansion * scale)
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

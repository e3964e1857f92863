//! Parallel slices of one kind, and the grid that they form.

use nalgebra::{Matrix3, Vector3};
use serde::{Deserialize, Serialize};
use sulcus_volume::{Affine, Grid};

use crate::read::{Frame, Plane};
use crate::{Error, Header};

/// Slices nearer to each other than this are at one position.
pub(crate) const SAME_POSITION_MM: f64 = 0.02;
/// A step this many times the usual one leaves room for a slice.
const GAP_STEPS: f64 = 1.5;
/// How far a slice may lie from its place on the grid, in steps.
const TOLERANCE_STEPS: f64 = 0.2;

/// One frame of one instance.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Slice {
    pub instance: usize,
    pub frame: usize,
}

/// The slices of a series that share an orientation, a size, an echo and an image type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stack {
    /// What tells the stack from the others of its series in a file name, such as `_e2_ph`; empty for the only one.
    pub suffix: String,
    pub(crate) instances: Vec<Header>,
    /// Each time that the stack was acquired, its slices in order along their normal. None is empty.
    pub(crate) volumes: Vec<Vec<Slice>>,
}

impl Stack {
    /// Keeps of `headers` those that the volumes use.
    pub(crate) fn new(headers: &[Header], mut volumes: Vec<Vec<Slice>>, suffix: String) -> Self {
        let (mut instances, mut places) = (Vec::new(), std::collections::HashMap::new());
        for slice in volumes.iter_mut().flatten() {
            slice.instance = *places.entry(slice.instance).or_insert_with(|| {
                instances.push(headers[slice.instance].clone());
                instances.len() - 1
            });
        }
        Self { suffix, instances, volumes }
    }

    /// A stack of one of the volumes.
    pub(crate) fn volume(&self, index: usize) -> Self {
        Self::new(&self.instances, vec![self.volumes[index].clone()], self.suffix.clone())
    }

    fn frame(&self, slice: Slice) -> &Frame {
        &self.instances[slice.instance].frames[slice.frame]
    }

    pub(crate) fn first(&self) -> (&Header, &Frame) {
        (&self.instances[0], self.frame(self.volumes[0][0]))
    }

    pub(crate) fn frames(&self) -> impl Iterator<Item = &Frame> {
        self.volumes.iter().flatten().map(|&slice| self.frame(slice))
    }

    /// The first fault in any of the files.
    pub(crate) fn check_files(&self) -> Result<(), Error> {
        let fault = self.instances.iter().find_map(|header| Some(header.location.blame(header.fault.clone()?)));
        fault.map_or(Ok(()), Err)
    }

    /// The largest side of a voxel that more slices could not make smaller.
    pub(crate) fn coarsest_mm(&self) -> Option<f64> {
        let (header, frame) = self.first();
        let in_plane = frame.plane.map(|plane| [plane.across, plane.down].map(|step| Vector3::from(step).norm()))?;
        Some(in_plane.into_iter().chain(header.acquisition.slice_step_mm).fold(0.0, f64::max))
    }

    /// The grid of every volume, if each step between slices is the same.
    pub fn grid(&self) -> Result<Grid, Error> {
        let grids = self.volumes.iter().map(|slices| self.grid_of(slices)).collect::<Result<Vec<_>, _>>()?;
        if grids.iter().any(|grid| grid.dims != grids[0].dims) {
            return Err(Error::Gap("The volumes of the series have different numbers of slices".into()));
        }
        Ok(grids[0])
    }

    fn grid_of(&self, slices: &[Slice]) -> Result<Grid, Error> {
        let planes: Option<Vec<Plane>> = slices.iter().map(|&slice| self.frame(slice).plane).collect();
        let planes = planes.ok_or(Error::NoGeometry)?;
        let (header, first) = (&self.instances[slices[0].instance], planes[0]);
        let origins: Vec<_> = planes.iter().map(|plane| Vector3::from(plane.origin)).collect();
        let step = match origins[..] {
            [start, .., end] => {
                self.check_steps(slices, &origins, first.normal())?;
                (end - start) / (origins.len() - 1) as f64
            }
            _ => first.normal() * header.acquisition.slice_step_mm.unwrap_or(1.0),
        };
        let strays = |index: &usize| {
            (origins[*index] - origins[0] - step * *index as f64).norm() > TOLERANCE_STEPS * step.norm()
        };
        if let Some(index) = (0..origins.len()).find(strays) {
            return Err(Error::Irregular(format!("{} is out of line with the others", self.name(slices, index))));
        }

        let [columns, rows] = header.layout.as_ref().ok_or(Error::Truncated)?.slice_size();
        let to_ras = Matrix3::from_diagonal(&Vector3::new(-1.0, -1.0, 1.0));
        let axes = Matrix3::from_columns(&[first.across.into(), first.down.into(), step]);
        Ok(Grid { dims: [columns, rows, origins.len()], to_world: Affine::new(to_ras * axes, to_ras * origins[0]) })
    }

    /// Checks every step, since a doubled slice can hide a missing one from a count.
    fn check_steps(&self, slices: &[Slice], origins: &[Vector3<f64>], normal: Vector3<f64>) -> Result<(), Error> {
        let steps: Vec<_> = origins.windows(2).map(|pair| (pair[1] - pair[0]).dot(&normal)).collect();
        let mut distinct: Vec<_> = steps.iter().copied().filter(|&step| step > SAME_POSITION_MM).collect();
        distinct.sort_by(f64::total_cmp);
        // The stated step shows that every second slice is missing, which the positions alone do not.
        let stated = self.instances[0].acquisition.slice_step_mm.filter(|_| self.instances[0].frames.len() == 1);
        let usual = distinct.get(distinct.len() / 4).copied().into_iter().chain(stated).fold(f64::MAX, f64::min);

        let gaps: Vec<_> = (0..steps.len()).filter(|&index| steps[index] > GAP_STEPS * usual).collect();
        if let Some(&index) = gaps.first() {
            let missing = gaps.iter().map(|&gap| (steps[gap] / usual).round() - 1.0).sum::<f64>();
            return Err(Error::Gap(format!(
                "{missing} {} missing: there is a gap of {:.1} mm between {} and {}, where the step is {usual:.1} mm",
                if missing == 1.0 { "slice is" } else { "slices are" },
                steps[index],
                self.name(slices, index),
                self.name(slices, index + 1),
            )));
        }
        match steps.iter().position(|&step| step <= SAME_POSITION_MM) {
            Some(index) => Err(Error::Irregular(format!(
                "{} and {} differ but lie at one position",
                self.name(slices, index),
                self.name(slices, index + 1)
            ))),
            None => Ok(()),
        }
    }

    fn name(&self, slices: &[Slice], index: usize) -> String {
        let header = &self.instances[slices[index].instance];
        match header.instance_number {
            _ if header.frames.len() > 1 => format!("frame {}", slices[index].frame + 1),
            Some(number) => format!("instance {number}"),
            None => format!("slice {}", index + 1),
        }
    }
}

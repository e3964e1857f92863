//! Finds the head in a scan, from any pose.
//!
//! The locator says where in the template each cell of its field lies. An affine fit to those places is a better
//! pose, from which it looks again. It recognises only a head within about 55 degrees of upright, so a scan in which
//! it finds none is tried in each of a cube's 24 turns.

use std::f64::consts::FRAC_PI_2;

use nalgebra::{Matrix3x4, Matrix4, Rotation3, Vector3};
use sulcus_volume::{Affine, Point, Scanner, Template, Volume};

use crate::field::{BRAIN_CENTRE_MM, LOCATOR, LOCATOR_CHANNELS, LOCATOR_UNIT_MM, TYPICAL_SCALE};
use crate::{Networks, Side};

/// The usual volume of a cavity, once its brain is fitted to the template. From the training maps.
const CAVITY_ML: f64 = 1950.0;
/// A head found this surely is the right one, and other poses are not tried.
const CONVINCING: f64 = 0.8;
/// A look that moves the pose less than this is the last.
const SETTLED_MM: f64 = 4.0;
const MOST_LOOKS: usize = 4;
/// Above a long neck, the brain lies about this far above the middle of all that is in the scan.
const NECK_MM: f64 = 65.0;
/// A fit outside these sizes, relative to the template, is no head's.
const SCALES: std::ops::Range<f64> = 0.45..1.5;

/// Where a head lies.
#[derive(Clone, Copy, Debug)]
pub struct Location {
    /// From the template to the scan.
    pub pose: Affine<Template, Scanner>,
    /// The share of a cavity that the locator recognised: near 1 for a head, and near 0 for anything else.
    pub confidence: f64,
}

impl Networks {
    /// The pose of the head in a scan, whose values must be finite and not negative.
    pub fn locate(&self, scan: &Volume) -> Location {
        let scan = scan.shrunk(LOCATOR.block_factors(&scan.grid));
        let middle = middle(&scan);
        let start = |turn: Rotation3<f64>, rise_mm: f64| {
            let linear = turn.into_inner() * TYPICAL_SCALE;
            Affine::new(linear, middle + turn * Vector3::z() * rise_mm - linear * Vector3::from(BRAIN_CENTRE_MM))
        };
        let upright = self.settle(&scan, start(Rotation3::identity(), 0.0));
        if upright.confidence >= CONVINCING {
            return upright;
        }
        let quarters = |axis: Vector3<f64>, count: u8| Rotation3::new(axis * f64::from(count) * FRAC_PI_2);
        let crowns = (0..4).map(|n| quarters(Vector3::x(), n)).chain([1, 3].map(|n| quarters(Vector3::y(), n)));
        let turns = crowns.flat_map(|crown| (0..4).map(move |n| crown * quarters(Vector3::z(), n)));
        let looks = turns.flat_map(|turn| [0.0, NECK_MM].map(|rise_mm| self.look(&scan, start(turn, rise_mm))));
        surest([upright, self.settle(&scan, surest(looks).pose)])
    }

    fn settle(&self, scan: &Volume, start: Affine<Template, Scanner>) -> Location {
        let mut location = self.look(scan, start);
        for _ in 1..MOST_LOOKS {
            let before = location.pose;
            location = self.look(scan, before);
            if largest_move_mm(&before, &location.pose) < SETTLED_MM {
                break;
            }
        }
        location
    }

    fn look(&self, scan: &Volume, pose: Affine<Template, Scanner>) -> Location {
        let outputs = self.locator.run(&scan.resampled(LOCATOR.placed(Side::Right, &pose)));
        let cells = LOCATOR.cells();
        let (mut moments, mut products, mut cavity_cells) = (Matrix4::zeros(), Matrix3x4::zeros(), 0.0);
        for (index, &[logit, x, y, z]) in outputs.as_chunks::<LOCATOR_CHANNELS>().0.iter().enumerate() {
            let inside = 1.0 / (1.0 + f64::from(-logit).exp());
            let seen = Vector3::from(cells.position(cells.voxel(index)).xyz);
            let place = seen + (Vector3::new(x, y, z) * LOCATOR_UNIT_MM).cast();
            // Cubed, so that the many cells that are surely outside add up to nothing.
            let weighted = seen.push(1.0).transpose() * inside.powi(3);
            moments += seen.push(1.0) * weighted;
            products += place * weighted;
            cavity_cells += inside;
        }
        let fit = products * moments.try_inverse().unwrap_or_default();
        let to_template = Affine::<Template, Template>::new(fit.fixed_columns::<3>(0).into(), fit.column(3).into());
        let found = to_template.inverse().then(&pose);
        if !SCALES.contains(&found.linear.determinant().cbrt()) {
            return Location { pose, confidence: 0.0 };
        }
        let share = cavity_cells * cells.voxel_ml() * to_template.linear.determinant() / CAVITY_ML;
        Location { pose: found, confidence: share.min(1.0) }
    }
}

fn surest(locations: impl IntoIterator<Item = Location>) -> Location {
    locations
        .into_iter()
        .reduce(|best, next| if next.confidence > best.confidence { next } else { best })
        .expect("some")
}

/// The centre of the voxels that are brighter than the mean, or of the grid where there are none.
fn middle(scan: &Volume) -> Vector3<f64> {
    let mean = (sulcus_volume::statistics::sum(&scan.data) / scan.data.len() as f64) as f32;
    let place = |voxel| Vector3::from(scan.grid.position(voxel).xyz);
    let bright = (0..scan.data.len()).filter(|&index| scan.data[index] > mean);
    let start = (place(scan.grid.dims.map(|count| count / 2)), 1.0);
    let (sum, count) = bright.fold(start, |(sum, count), index| (sum + place(scan.grid.voxel(index)), count + 1.0));
    sum / count
}

/// How far two poses differ at the brain's ends.
fn largest_move_mm(from: &Affine<Template, Scanner>, to: &Affine<Template, Scanner>) -> f64 {
    const BRAIN_RADIUS_MM: f64 = 70.0;
    let ends = (0..3).flat_map(|axis| [-BRAIN_RADIUS_MM, BRAIN_RADIUS_MM].map(|mm| Vector3::ith(axis, mm)));
    let moved = |end: Vector3<f64>| {
        let point = Point::new((end + Vector3::from(BRAIN_CENTRE_MM)).into());
        (Vector3::from(to.apply(point).xyz) - Vector3::from(from.apply(point).xyz)).norm()
    };
    ends.map(moved).fold(0.0, f64::max)
}

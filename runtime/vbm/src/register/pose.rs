//! Finds the head in a scan, from any pose.

use std::f64::consts::FRAC_PI_2;

use nalgebra::{Matrix3, Rotation3, Vector3};
use rayon::prelude::*;
use sulcus_volume::{Affine, Scanner, Template, Volume};

use super::Warp;
use super::affine::{Fit, Freedom, Landmarks};
use super::deform::Target;
use super::relief::Relief;
use crate::smooth_field::Smoothness;
use crate::statistics::ramp;

/// SPM's template is larger than most heads.
const TYPICAL_SCALE: f64 = 0.9;
/// An upright fit this good is the right one, and other poses are not tried.
const CONVINCING_LIKENESS: f64 = 0.58;

/// What a scan may look like: the template's whole head, or its brain alone.
pub struct Appearance {
    centre: Vector3<f64>,
    bulk: Landmarks,
    soft: Landmarks,
    sparse: Landmarks,
    detail: Landmarks,
    target: Target,
}

impl Appearance {
    /// `cavity` is the brain's mask, on the grid that deformations use.
    pub fn new(image: &Volume<f32, Template>, cavity: &Volume<f32, Template>) -> Self {
        let relief = Relief::new(image);
        let reach = cavity.blurred([8.0; 3]);
        let detail = relief.detail.resampled(cavity.grid);
        let bulk = relief.bulk.shrunk([2; 3]);
        let around = cavity.resampled(bulk.grid).blurred([14.0; 3]).map(|reach| ramp(reach, 0.0, 0.02));

        let near = reach.map(|reach| ramp(reach, 0.27, 0.42));
        Self {
            centre: relief.centre(Vector3::z()),
            bulk: Landmarks::new(&bulk, &around, 2),
            soft: Landmarks::new(&relief.soft.resampled(cavity.grid), &near, 3),
            sparse: Landmarks::new(&detail, &near, 3),
            detail: Landmarks::new(&detail, &near, 2),
            target: Target::new(vec![detail], near),
        }
    }

    /// A rough fit from one turn, started at `nudge_mm` from the cranium's centre.
    fn try_turn(&self, scan: &Relief<Scanner>, turn: Rotation3<f64>, nudge_mm: [f64; 3]) -> Fit {
        let linear = turn.into_inner() * TYPICAL_SCALE;
        let origin = scan.centre(turn * Vector3::z()) - linear * (self.centre + Vector3::from(nudge_mm));
        let similar = self.bulk.fit(&scan.bulk, Affine::new(linear, origin), Freedom::Similarity, 12);
        self.bulk.fit(&scan.bulk, similar.affine, Freedom::Affine, 8)
    }

    fn refine(&self, scan: &Relief<Scanner>, rough: Fit) -> Pose<'_> {
        let rough = self.bulk.fit(&scan.bulk, rough.affine, Freedom::Affine, 12);
        // Under a thick skull or much CSF, the brain is smaller than the head's bulk suggests.
        let fits = [1.0, 0.96, 0.92, 0.88].map(|scale| {
            let shrink = Affine::new(Matrix3::identity() * scale, Vector3::new(0.0, -18.0, -20.0) * (1.0 - scale));
            let near = self.soft.fit(&scan.soft, shrink.then(&rough.affine), Freedom::Affine, 14);
            self.sparse.fit(&scan.detail, near.affine, Freedom::Affine, 14)
        });
        let fit = self.detail.fit(&scan.detail, Fit::best(fits).affine, Freedom::Affine, 12);
        Pose { fit, likeness: (rough.correlation + 2.0 * fit.correlation) / 3.0, appearance: self }
    }
}

/// Where the head lies, and which appearance it has.
pub struct Pose<'a> {
    pub fit: Fit,
    /// The correlation with the template, two parts in detail to one in bulk.
    pub likeness: f64,
    appearance: &'a Appearance,
}

impl<'a> Pose<'a> {
    /// Tries upright heads first, and every other pose only if none convinces.
    pub fn find(scan: &Relief<Scanner>, appearances: &'a [Appearance; 2]) -> Self {
        let upright = Self::upright(scan, appearances);
        if upright.likeness >= CONVINCING_LIKENESS {
            return upright;
        }
        let quarter = |axis: Vector3<f64>, count: u8| Rotation3::new(axis * f64::from(count) * FRAC_PI_2);
        let crowns = (0..4).map(|n| quarter(Vector3::x(), n)).chain([1, 3].map(|n| quarter(Vector3::y(), n)));
        let cube = crowns.flat_map(|crown| (0..4).map(move |n| crown * quarter(Vector3::z(), n)));
        // The cube's 24 turns, and each of them half-way to its neighbours.
        let halves = [Vector3::zeros(), Vector3::x(), Vector3::y(), Vector3::z()].map(|axis| quarter(axis / 2.0, 1));
        let turns: Vec<_> = cube.flat_map(|turn| halves.map(|half| turn * half)).collect();
        let found = Self::among(scan, appearances, &turns, &[[0.0; 3]]);
        let again = Self::near(scan, appearances, found.turn());
        Self::best([upright, found, again])
    }

    /// The best fit of a head that is upright in the scanner, nodding or not.
    pub fn upright(scan: &Relief<Scanner>, appearances: &'a [Appearance; 2]) -> Self {
        Self::near(scan, appearances, Rotation3::identity())
    }

    fn near(scan: &Relief<Scanner>, appearances: &'a [Appearance; 2], turn: Rotation3<f64>) -> Self {
        let nods = [0.0, -25.0, 25.0].map(|degrees: f64| turn * Rotation3::new(Vector3::x() * degrees.to_radians()));
        Self::among(scan, appearances, &nods, &[[0.0; 3], [0.0, 0.0, 15.0], [0.0, 0.0, -15.0]])
    }

    fn among(
        scan: &Relief<Scanner>,
        appearances: &'a [Appearance; 2],
        turns: &[Rotation3<f64>],
        nudges_mm: &[[f64; 3]],
    ) -> Self {
        let refined = appearances.par_iter().map(|appearance| {
            let from_turn = |&turn| nudges_mm.iter().map(move |&nudge| appearance.try_turn(scan, turn, nudge));
            appearance.refine(scan, Fit::best(turns.par_iter().flat_map_iter(from_turn).collect::<Vec<_>>()))
        });
        Self::best(refined.collect::<Vec<_>>())
    }

    fn best(poses: impl IntoIterator<Item = Self>) -> Self {
        poses.into_iter().max_by(|a, b| a.likeness.total_cmp(&b.likeness)).expect("a pose was tried")
    }

    /// The rotation nearest to the fit.
    fn turn(&self) -> Rotation3<f64> {
        let (x, y) = (self.fit.affine.linear.column(0).normalize(), self.fit.affine.linear.column(1));
        let z = x.cross(&y).normalize();
        Rotation3::from_basis_unchecked(&[x, z.cross(&x), z])
    }

    /// The best fit of an upright head of which only a part may be in `scan`.
    pub fn partial(scan: &Relief<Scanner>, appearances: &'a [Appearance; 2]) -> Self {
        let sideways = [
            [0.0, 0.0, -35.0],
            [0.0, 0.0, -55.0],
            [20.0, 0.0, 0.0],
            [-20.0, 0.0, 0.0],
            [0.0, 25.0, 0.0],
            [0.0, -25.0, 0.0],
        ];
        Self::best([
            Self::upright(scan, appearances),
            Self::among(scan, appearances, &[Rotation3::identity()], &sideways),
        ])
    }

    /// Bends the template to the outline of this brain and its ventricles.
    pub fn outline(&self, scan: &Relief<Scanner>) -> Warp {
        let smoothness =
            Smoothness { wavelength_mm: 24.0, bending: 0.3, stretching: 0.001, size: 1e-6, curvature: 1e-4 };
        let (warp, target) = (Warp::new(self.fit.affine), &self.appearance.target);
        let moving = warp.pull(&scan.detail, target.weight.grid).map(|value| self.fit.gain * value + self.fit.offset);
        warp.after(target.fit(&[moving], smoothness, 15))
    }
}

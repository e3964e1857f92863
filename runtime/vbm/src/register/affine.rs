//! Affine registration by Gauss-Newton steps on the correlation between a scan and a target.

use nalgebra::{DMatrix, Matrix3, Matrix3x4, SMatrix, SVector, Vector3};
use sulcus_volume::{Affine, Scanner, Template, Volume};

use sulcus_volume::statistics::Line;

/// The middle of the brain, about which steps turn and scale.
const CENTRE_MM: [f32; 3] = [0.0, -18.0, 10.0];
/// Gauss-Newton overestimates the curvature between two different heads, so its steps are lengthened.
const STEP_GAIN: f64 = 1.6;

/// A fit that leaves these sizes, relative to the template, has lost the head.
const HEAD_SCALES: std::ops::Range<f64> = 0.55..1.3;

/// A map into the scan, and how well the scan then matches.
#[derive(Clone, Copy)]
pub struct Fit {
    pub affine: Affine<Template, Scanner>,
    pub correlation: f64,
}

impl Fit {
    /// The one that matches best.
    pub fn best(fits: impl IntoIterator<Item = Self>) -> Self {
        fits.into_iter().max_by(|a, b| a.correlation.total_cmp(&b.correlation)).expect("a fit was tried")
    }
}

/// Points of the template, with the values that a scan should have there.
pub struct Landmarks {
    /// Relative to [`CENTRE_MM`].
    points: Vec<[f32; 3]>,
    values: Vec<f32>,
}

impl Landmarks {
    /// Every `stride`th voxel of an image, where `mask` is over a half.
    pub fn new(image: &Volume<f32, Template>, mask: &Volume<f32, Template>, stride: usize) -> Self {
        let ([nx, ny, nz], to_world) = (image.grid.dims, image.grid.to_world.fast());
        let along = |n: usize| (0..n).step_by(stride);
        let (points, values) = along(nz)
            .flat_map(|k| along(ny).flat_map(move |j| along(nx).map(move |i| [i, j, k])))
            .filter(|&voxel| mask.at(voxel) > 0.5)
            .map(|voxel| {
                let point = Vector3::from(to_world.of_voxel(voxel)) - Vector3::from(CENTRE_MM);
                (<[f32; 3]>::from(point), image.at(voxel))
            })
            .unzip();
        Self { points, values }
    }

    /// Improves on `start`.
    pub fn fit(&self, scan: &Volume, start: Affine<Template, Scanner>, steps: usize) -> Fit {
        let centre = Affine::<Template, Template>::new(Matrix3::identity(), Vector3::from(CENTRE_MM).cast());
        let (sampler, to_voxel) = (scan.sampler(), scan.grid.to_world.inverse());
        let mut centred = centre.then(&start);
        let mut best = Fit { affine: start, correlation: -1.0 };
        for _ in 0..steps {
            let to_scan = centred.then(&to_voxel);
            let fast = to_scan.fast();
            let (seen, slopes): (Vec<f32>, Vec<[f32; 3]>) =
                self.points.iter().map(|&point| sampler.with_gradient(fast.apply(point))).unzip();
            let line = Line::through(&seen, &self.values);
            // A poor match has a gain near zero, which would make the step enormous.
            let (gain, offset) = line.at_least(0.4);
            if line.correlation > best.correlation {
                let affine = centre.inverse().then(&centred);
                best = Fit { affine, correlation: line.correlation };
            }

            let to_template = to_scan.linear.transpose().cast::<f32>() * gain;
            let mut rows = Vec::with_capacity(13 * seen.len());
            for (index, (&[x, y, z], slope)) in self.points.iter().zip(slopes).enumerate() {
                let slope = to_template * Vector3::from(slope);
                let miss = gain * seen[index] + offset - self.values[index];
                rows.extend_from_slice([x, y, z, 1.0].map(|factor| (slope * factor).data.0[0]).as_flattened());
                rows.push(miss);
            }
            // Each point's twelve derivatives and its miss: one product gives both sides of the normal equations.
            let rows = DMatrix::from_vec(13, seen.len(), rows);
            let sums = (&rows * rows.transpose()).cast::<f64>();
            let (hessian, gradient) = (sums.fixed_view::<12, 12>(0, 0).into_owned(), sums.fixed_view::<12, 1>(0, 12));
            let Some(step) = solve(hessian, gradient * STEP_GAIN) else { break };
            centred = step.then(&centred);
            if !HEAD_SCALES.contains(&centred.linear.determinant().cbrt()) {
                break;
            }
        }
        best
    }
}

/// The Newton step. Its twelve parameters are the columns of a 3 x 4 matrix.
fn solve(hessian: SMatrix<f64, 12, 12>, gradient: SVector<f64, 12>) -> Option<Affine<Template, Template>> {
    let step = -Matrix3x4::from_column_slice(hessian.cholesky()?.solve(&gradient).as_slice());
    let linear = Matrix3::identity() + step.fixed_columns::<3>(0);
    // A mirror image would swap left and right.
    (linear.determinant() > 0.5).then(|| Affine::new(linear, step.column(3).into()))
}

//! Smooth fields as sums of cosines (Ashburner and Friston, Hum. Brain Mapp. 7, 1999), fitted to any
//! cost that is a sum over voxels. Both the bias field and the deformations are such fields.

use std::f64::consts::PI;

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;
use sulcus_volume::{Grid, Template, Volume};

use crate::lbfgs;

/// How smooth a field must be. Energies are per voxel, in the units of the cost.
#[derive(Clone, Copy, Debug)]
pub struct Smoothness {
    /// The shortest wave in the field.
    pub wavelength_mm: f64,
    /// The weight of the squared second derivatives.
    pub bending: f64,
    /// The weight of the squared first derivatives.
    pub stretching: f64,
    /// The weight of the squared values.
    pub size: f64,
    /// The cost's typical second derivative in a voxel. It speeds the fit and does not move its optimum.
    pub curvature: f64,
}

/// A field with `N` components on a grid.
pub struct SmoothField<const N: usize> {
    grid: Grid<Template>,
    /// For each axis the orthonormal cosines as columns, and as rows.
    cosines: [(DMatrix<f32>, DMatrix<f32>); 3],
    /// From the optimiser's variables to coefficients, which run by x, y, component and z.
    scale: DVector<f32>,
    penalty: DVector<f32>,
    variables: DVector<f32>,
}

impl<const N: usize> SmoothField<N> {
    /// A field of zeros.
    pub fn new(grid: Grid<Template>, smoothness: Smoothness) -> Self {
        let length_mm = [0, 1, 2].map(|axis| grid.dims[axis] as f64 * grid.spacing_mm()[axis]);
        let [kx, ky, kz] = length_mm.map(|length| (2.0 * length / smoothness.wavelength_mm) as usize + 1);
        let cosines = [(0, kx), (1, ky), (2, kz)].map(|(axis, count)| {
            let n = grid.dims[axis] as f64;
            let columns = DMatrix::from_fn(grid.dims[axis], count, |i, k| {
                ((if k == 0 { 1.0 } else { 2.0 } / n).sqrt() * (PI * (i as f64 + 0.5) * k as f64 / n).cos()) as f32
            });
            let rows = columns.transpose();
            (columns, rows)
        });
        let stiffness = DVector::from_fn(kx * ky * N * kz, |index, _| {
            let orders = [index % kx, index / kx % ky, index / (kx * ky * N)];
            let frequency_squared: f64 = (0..3).map(|axis| (PI * orders[axis] as f64 / length_mm[axis]).powi(2)).sum();
            ((smoothness.bending * frequency_squared + smoothness.stretching) * frequency_squared + smoothness.size)
                as f32
        });
        let scale = stiffness.map(|stiffness| (stiffness + smoothness.curvature as f32).sqrt().recip());
        let penalty = stiffness.zip_map(&scale, |stiffness, scale| stiffness * scale * scale);
        Self { grid, cosines, variables: DVector::zeros(scale.len()), scale, penalty }
    }

    /// Moves the field toward the least cost plus roughness. `slice_cost` is given a slice's number and
    /// the field there, one component after another. It returns the cost, and overwrites the field with
    /// the cost's derivative.
    pub fn fit(&mut self, evaluations: usize, slice_cost: impl Fn(usize, &mut [f32]) -> f64 + Sync) {
        let [(_, x_rows), (y_columns, _), (z_columns, _)] = &self.cosines;
        self.variables = lbfgs::minimise(self.variables.clone(), evaluations, |variables| {
            let mut planes = self.planes(variables);
            let plane_length = planes.len() / self.grid.dims[2];
            let costs: Vec<f64> = (planes.par_chunks_mut(plane_length).enumerate())
                .map(|(k, plane)| {
                    let mut slice = self.slice(plane);
                    let cost = slice_cost(k, &mut slice);
                    let along_x = product(x_rows.as_slice(), &slice, self.grid.dims[0]);
                    for (out, along_x) in plane.chunks_mut(plane_length / N).zip(along_x.chunks(along_x.len() / N)) {
                        out.copy_from_slice(&product(along_x, y_columns.as_slice(), self.grid.dims[1]));
                    }
                    cost
                })
                .collect();
            let pull = self.penalty.component_mul(variables);
            let cost = costs.iter().sum::<f64>() + f64::from(pull.dot(variables)) / 2.0;
            let gradient = DVector::from_vec(product(&planes, z_columns.as_slice(), self.grid.dims[2]));
            (cost, gradient.component_mul(&self.scale) + pull)
        });
    }

    /// The field in each voxel.
    pub fn values(&self) -> Volume<[f32; N], Template> {
        let planes = self.planes(&self.variables);
        let area = self.grid.dims[0] * self.grid.dims[1];
        let mut values = Volume::filled(self.grid, [0.0; N]);
        values.data.par_chunks_mut(area).zip(planes.par_chunks(planes.len() / self.grid.dims[2])).for_each(
            |(out, plane)| {
                let slice = self.slice(plane);
                for (index, out) in out.iter_mut().enumerate() {
                    *out = std::array::from_fn(|component| slice[component * area + index]);
                }
            },
        );
        values
    }

    /// Each slice's coefficients in x and y, one slice after another.
    fn planes(&self, variables: &DVector<f32>) -> Vec<f32> {
        let z_rows = &self.cosines[2].1;
        product(variables.component_mul(&self.scale).as_slice(), z_rows.as_slice(), z_rows.nrows())
    }

    fn slice(&self, plane: &[f32]) -> Vec<f32> {
        let [(x_columns, _), (_, y_rows), _] = &self.cosines;
        let along_y: Vec<_> =
            plane.chunks(plane.len() / N).map(|waves| product(waves, y_rows.as_slice(), y_rows.nrows())).collect();
        product(x_columns.as_slice(), &along_y.concat(), x_columns.ncols())
    }
}

/// `left` times `right`, all stored by columns; `left` has `inner` columns. nalgebra would leave its vector
/// kernels for a plain loop whenever a side is under six, as the bias field's are.
fn product(left: &[f32], right: &[f32], inner: usize) -> Vec<f32> {
    let (rows, columns) = (left.len() / inner, right.len() / inner);
    let mut out = vec![0.0; rows * columns];
    let (a, b, c) = (left.as_ptr(), right.as_ptr(), out.as_mut_ptr());
    // SAFETY: by the lines above, each slice holds at least the matrix that its sizes and strides describe.
    unsafe {
        matrixmultiply::sgemm(
            rows,
            inner,
            columns,
            1.0,
            a,
            1,
            rows as isize,
            b,
            1,
            inner as isize,
            0.0,
            c,
            1,
            rows as isize,
        )
    };
    out
}

//! Ridge logistic regression, with both classes weighing the same.

use nalgebra::{DMatrix, DVector};
use sulcus_cohort::stats;

use crate::metrics::sigmoid;

const NEWTON_STEPS: usize = 12;

#[derive(Clone, Debug, Default)]
pub struct Logistic {
    pub intercept: f64,
    pub weights: Vec<f64>,
}

impl Logistic {
    /// `ridges` holds the penalty on each feature's weight, once the feature is scaled to an SD of 1.
    pub fn fit(rows: &[(&[f64], bool)], ridges: &[f64]) -> Self {
        let column = |n: usize| rows.iter().map(|(features, _)| features[n]).collect::<Vec<_>>();
        let scales: Vec<_> =
            (0..ridges.len()).map(column).map(|c| (stats::mean(&c), stats::sd(&c).max(1e-9))).collect();
        let design = DMatrix::from_fn(rows.len(), ridges.len() + 1, |row, n| match scales.get(n) {
            Some((mean, sd)) => (rows[row].0[n] - mean) / sd,
            None => 1.0,
        });
        let penalty = DVector::from_iterator(design.ncols(), ridges.iter().copied().chain([1e-6]));
        let share = rows.iter().filter(|(_, positive)| *positive).count() as f64 / rows.len() as f64;

        let mut fitted = DVector::zeros(design.ncols());
        for _ in 0..NEWTON_STEPS {
            let (mut errors, mut curved) = (&design * &fitted, design.transpose());
            for ((error, mut curved), &(_, positive)) in errors.iter_mut().zip(curved.column_iter_mut()).zip(rows) {
                let (p, weight) = (sigmoid(*error), 0.5 / if positive { share } else { 1.0 - share });
                *error = weight * (p - f64::from(positive));
                curved *= weight * p * (1.0 - p);
            }
            let gradient = design.tr_mul(&errors) + penalty.component_mul(&fitted);
            let hessian = curved * &design + DMatrix::from_diagonal(&penalty);
            fitted -= hessian.cholesky().expect("the penalty makes it positive").solve(&gradient);
        }
        let weights: Vec<f64> = fitted.iter().zip(&scales).map(|(weight, (_, sd))| weight / sd).collect();
        let at_mean: f64 = weights.iter().zip(&scales).map(|(weight, (mean, _))| weight * mean).sum();
        Self { intercept: fitted[ridges.len()] - at_mean, weights }
    }

    /// Features beyond the weights are ignored.
    pub fn logit(&self, features: &[f64]) -> f64 {
        self.intercept + self.weights.iter().zip(features).map(|(weight, feature)| weight * feature).sum::<f64>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_recovers_the_odds_whatever_the_size_of_each_class() {
        let counts = [(&[10.0][..], true, 1), (&[12.0], true, 3), (&[10.0], false, 30), (&[12.0], false, 10)];
        let rows: Vec<_> = counts.into_iter().flat_map(|(x, positive, n)| vec![(x, positive); n]).collect();
        let model = Logistic::fit(&rows, &[1e-6]);
        assert!((model.logit(&[12.0]) - 3_f64.ln()).abs() < 1e-4 && model.logit(&[11.0]).abs() < 1e-4);
    }
}

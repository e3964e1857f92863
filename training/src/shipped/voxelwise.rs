//! Reduces maps to their principal components, so that a linear model of every voxel can be fitted to few scans.

use anyhow::Result;
use tch::{Device, Kind, Tensor};

use super::logistic::Logistic;
use crate::data::{Loader, Sample};
use crate::network::{Model, Network};

/// The principal components of smoothed maps, once what head size explains is taken out.
pub struct Components {
    /// For each training scan, the logarithm of head size and then its score on each component.
    pub features: Vec<Vec<f64>>,
    /// Each component's variance. They sum to about 1 for each map.
    pub variances: Vec<f64>,
    /// From smoothed maps to scores, and the scores that a constant and head size explain.
    directions: Tensor,
    explained: Tensor,
}

/// From 3 mm maps to local contrast on a 6 mm grid, left and right together. Averaging lowers the noise, and
/// the mean over 42 mm is taken away because scanners differ most in what varies slowly.
fn smoothed(input: &Tensor) -> Tensor {
    let mean = |x: &Tensor, size: i64, stride| x.avg_pool3d([size; 3], [stride; 3], [size / 2; 3], false, true, None);
    let local = mean(&mean(&(input + input.flip(4)), 3, 1), 3, 2);
    (&local - mean(&local, 7, 1)).flatten(2, -1)
}

impl Components {
    pub fn fit(samples: &[&Sample], log_tiv: &[f64], loader: &Loader) -> Result<Self> {
        let mut batches = Vec::new();
        loader.stream(samples, crate::fit::BATCH.into(), Device::Cpu, |_, input| {
            batches.push(smoothed(&input));
            Ok(())
        })?;
        Self::of(&Tensor::cat(&batches, 0), log_tiv)
    }

    fn of(smoothed: &Tensor, log_tiv: &[f64]) -> Result<Self> {
        let (maps, scans) = (smoothed.to_kind(Kind::Double), log_tiv.len() as i64);
        let head_size = Tensor::from_slice(log_tiv);
        let design = Tensor::stack(&[head_size.ones_like(), head_size], 1);
        let trend = design.pinverse(1e-12).matmul(&maps.flatten(1, -1));
        let residuals = &maps - design.matmul(&trend).view_as(&maps);
        let spread = (residuals.square().sum_dim_intlist([0, 2].as_slice(), true, None) / scans as f64).sqrt();
        let scaled = &residuals / &spread;

        let (sizes, vectors) = scaled.flatten(1, -1).matmul(&scaled.flatten(1, -1).tr()).linalg_eigh("L");
        // The two smallest are 0, having gone with the trend.
        let (sizes, vectors) = (sizes.narrow(0, 2, scans - 2), vectors.narrow(1, 2, scans - 2));
        let directions = (scaled / spread).flatten(1, -1).tr().matmul(&(&vectors / sizes.sqrt()));
        let features = Tensor::cat(&[design.narrow(1, 1, 1), vectors * sizes.sqrt()], 1);
        Ok(Self {
            features: Vec::try_from(&features)?,
            variances: Vec::try_from(sizes / scans as f64)?,
            explained: trend.matmul(&directions),
            directions,
        })
    }

    /// Splits a model of [`Components::features`] into a part for head size and a network of one layer for the maps.
    pub fn unfold(&self, fitted: &Logistic) -> (Logistic, Model) {
        let weights = Tensor::from_slice(&fitted.weights[1..]);
        let explained = |term| self.explained.get(term).dot(&weights).double_value(&[]);
        let head_size =
            Logistic { intercept: fitted.intercept - explained(0), weights: vec![fitted.weights[0] - explained(1)] };

        let probe =
            Tensor::zeros(Network::COMPACT.graph().input.shape(1), tch::kind::DOUBLE_CPU).set_requires_grad(true);
        smoothed(&probe).flatten(0, -1).dot(&self.directions.mv(&weights)).backward();
        (head_size, Model::linear(&Network::COMPACT.graph(), &probe.grad()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::network::Mode;

    #[test]
    fn the_unfolded_model_gives_the_logits_of_the_fitted_one() {
        let input = Tensor::rand(Network::COMPACT.graph().input.shape(5), tch::kind::FLOAT_CPU);
        let log_tiv = [7.1, 7.3, 7.2, 7.4, 7.25];
        let components = Components::of(&smoothed(&input), &log_tiv).unwrap();
        let fitted = Logistic { intercept: -14.0, weights: vec![2.0, 1.0, -0.5, 0.3] };
        let (head_size, network) = components.unfold(&fitted);
        let from_maps = Vec::<f64>::try_from(network.logits(&input, Mode::Score)).unwrap();
        for (n, features) in components.features.iter().enumerate() {
            assert!((head_size.logit(&[log_tiv[n]]) + from_maps[n] - fitted.logit(features)).abs() < 1e-3);
        }
    }
}

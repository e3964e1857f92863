//! The optimiser: Muon (Jordan et al. 2024) for the hidden convolutions, and Adam for the other weights.
//!
//! Muon orthogonalises each layer's update, which lets a network without batch norm learn from two images a step.

use tch::{Kind, Tensor};

use crate::network::{Model, Weights};

const MUON_RATE: f64 = 0.005;
const MUON_MOMENTUM: f64 = 0.95;
const WEIGHT_DECAY: f64 = 0.02;
const ADAM_RATE: f64 = 0.002;
const ADAM_BETAS: [f64; 2] = [0.9, 0.99];
/// A gradient is cut down to this norm, so that one freak image cannot fill the momentum.
const LARGEST_NORM: f64 = 2.0;

#[derive(Default)]
pub struct Muon {
    /// The running means of each weight's gradient and, for Adam, of its square.
    pub moments: Weights,
}

impl Muon {
    /// Applies and clears the gradients. `step` counts from 0, and `pace` multiplies the learning rates.
    pub fn step(&mut self, model: &Model, step: u64, pace: f64, precision: Kind) {
        let _guard = tch::no_grad_guard();
        let norms: Vec<Tensor> = model.trained().map(|(_, weight)| weight.grad().norm()).collect();
        let clip = (LARGEST_NORM / Tensor::stack(&norms, 0).norm().double_value(&[])).min(1.0);
        for (name, weight) in model.trained() {
            let (mut weight, gradient) = (weight.shallow_clone(), weight.grad() * clip);
            let mut average = |moment: &str, value: &Tensor, memory: f64| {
                let mean = self.moments.entry(format!("{name}.{moment}")).or_insert_with(|| value.zeros_like());
                mean.lerp_(value, 1.0 - memory)
            };
            if weight.dim() == 5 {
                let nesterov = gradient.lerp(&average("mean", &gradient, MUON_MOMENTUM), MUON_MOMENTUM);
                let update = orthogonalised(&nesterov.flatten(1, -1), precision).view_as(&weight);
                weight *= 1.0 - pace * MUON_RATE * WEIGHT_DECAY;
                weight -= update * (pace * MUON_RATE);
            } else {
                let [mean, square] =
                    [("mean", gradient.shallow_clone(), ADAM_BETAS[0]), ("square", gradient.square(), ADAM_BETAS[1])]
                        .map(|(moment, value, beta)| {
                            average(moment, &value, beta) / (1.0 - beta.powf(step as f64 + 1.0))
                        });
                weight -= mean / (square.sqrt() + 1e-10) * (pace * ADAM_RATE);
            }
            weight.zero_grad();
        }
    }
}

/// The matrix with its singular values brought near 1, by five Newton-Schulz steps. It has no more rows than columns.
fn orthogonalised(matrix: &Tensor, precision: Kind) -> Tensor {
    const COEFFICIENTS: [f64; 3] = [3.4445, -4.775, 2.0315];
    let start = (matrix / (matrix.norm() + 1e-12)).to_kind(precision);
    let step = |x: Tensor, _| {
        let gram = x.matmul(&x.tr());
        &x * COEFFICIENTS[0] + (&gram * COEFFICIENTS[1] + gram.matmul(&gram) * COEFFICIENTS[2]).matmul(&x)
    };
    (0..5).fold(start, step).to_kind(Kind::Float)
}

//! The paper's optimiser, and the loss scaling that mixed precision needs.

use serde::{Deserialize, Serialize};
use tch::Tensor;

use crate::network::{Model, Weights};

const MOMENTUM: f64 = 0.9;
const DECAY_PER_STEP: f64 = 0.001;

/// Dynamic loss scaling (Micikevicius et al. 2018): as large as half-precision gradients can bear.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LossScale {
    pub factor: f64,
    steps_since_overflow: u32,
}

impl LossScale {
    const FIRST: f64 = 65536.0;
    const STEPS_TO_GROW: u32 = 2000;

    pub fn new() -> Self {
        Self { factor: Self::FIRST, steps_since_overflow: 0 }
    }

    fn update(&mut self, overflowed: bool) {
        self.steps_since_overflow = if overflowed { 0 } else { self.steps_since_overflow + 1 };
        if overflowed {
            self.factor /= 2.0;
        } else if self.steps_since_overflow.is_multiple_of(Self::STEPS_TO_GROW) {
            self.factor *= 2.0;
        }
    }
}

/// SGD with Nesterov momentum, in Keras' form: the velocity includes the rate.
pub struct Sgd {
    pub first_rate: f64,
    pub velocity: Weights,
}

impl Sgd {
    pub fn new(model: &Model, first_rate: f64) -> Self {
        Self {
            first_rate,
            velocity: model.trained().map(|(name, w)| (name.clone(), w.detach().zeros_like())).collect(),
        }
    }

    /// Applies and clears gradients that were multiplied by `scale`. If any is not finite, nothing moves,
    /// and the answer is false.
    pub fn step(&mut self, model: &Model, number: u64, scale: &mut LossScale) -> bool {
        let _guard = tch::no_grad_guard();
        let largest: Vec<Tensor> = model.trained().map(|(_, weight)| weight.grad().abs().max()).collect();
        let finite = Tensor::stack(&largest, 0).isfinite().all().int64_value(&[]) != 0;
        let rate = self.first_rate / (1.0 + DECAY_PER_STEP * number as f64);
        for ((_, weight), velocity) in model.trained().zip(self.velocity.values_mut()) {
            let mut weight = weight.shallow_clone();
            if finite {
                let descent = weight.grad() * (-rate / scale.factor);
                *velocity = &*velocity * MOMENTUM + &descent;
                weight += &*velocity * MOMENTUM + descent;
            }
            weight.zero_grad();
        }
        scale.update(!finite);
        finite
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::network::Network;

    /// One weight, from 0, whose gradient is always `gradient`.
    fn descend(gradients: &[f64], scale: &mut LossScale) -> f64 {
        let weight = Tensor::zeros([1], tch::kind::FLOAT_CPU).set_requires_grad(true);
        let weights = [("w".into(), weight.shallow_clone())].into();
        let model = Model { graph: Network::COMPACT.graph(), weights, device: tch::Device::Cpu };
        let mut sgd = Sgd::new(&model, 0.01);
        for (n, gradient) in gradients.iter().enumerate() {
            (&weight * (gradient * scale.factor)).backward();
            assert_eq!(sgd.step(&model, 1000 * n as u64, scale), gradient.is_finite());
        }
        weight.double_value(&[0])
    }

    #[test]
    fn steps_follow_nesterov_with_a_decaying_rate() {
        let (first, second) = (-0.01 * 1.9, 0.9 * (0.9 * -0.01 - 0.005) - 0.005);
        assert!((descend(&[1.0, 1.0], &mut LossScale::new()) - (first + second)).abs() < 1e-7);
    }

    #[test]
    fn an_overflow_moves_nothing_and_halves_the_scale_which_later_grows_back() {
        let mut scale = LossScale::new();
        assert!((descend(&[1.0, f64::INFINITY, f64::NAN], &mut scale) + 0.019).abs() < 1e-7);
        assert_eq!(scale.factor, LossScale::FIRST / 4.0);
        (0..LossScale::STEPS_TO_GROW).for_each(|_| scale.update(false));
        assert_eq!(scale.factor, LossScale::FIRST / 2.0);
    }
}

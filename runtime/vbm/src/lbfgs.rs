//! Limited-memory BFGS with a backtracking line search (Nocedal, Math. Comp. 35, 1980).

use std::collections::VecDeque;

use nalgebra::DVector;

const MEMORY: usize = 6;
const SUFFICIENT_DECREASE: f64 = 1e-4;

/// Minimises from `start`, calling `cost_and_gradient` a fixed number of times so that time is predictable.
/// The variables should be scaled so that the curvature along each is about 1.
pub fn minimise(
    start: DVector<f32>,
    evaluations: usize,
    cost_and_gradient: impl Fn(&DVector<f32>) -> (f64, DVector<f32>),
) -> DVector<f32> {
    let mut point = start;
    let (mut cost, mut gradient) = cost_and_gradient(&point);
    let mut history = VecDeque::new();
    let mut step = -&gradient;
    for _ in 1..evaluations {
        let trial = &point + &step;
        let (trial_cost, trial_gradient) = cost_and_gradient(&trial);
        if trial_cost <= cost + SUFFICIENT_DECREASE * f64::from(gradient.dot(&step)) {
            let change = &trial_gradient - &gradient;
            let curvature = step.dot(&change);
            if curvature > 1e-12 {
                history.truncate(MEMORY - 1);
                history.push_front(Pair { step, change, curvature });
            }
            (point, cost, gradient) = (trial, trial_cost, trial_gradient);
            step = direction(&history, &gradient);
        } else {
            step *= 0.3;
        }
    }
    point
}

struct Pair {
    step: DVector<f32>,
    change: DVector<f32>,
    curvature: f32,
}

/// The two-loop recursion; `history` has the newest pair first.
fn direction(history: &VecDeque<Pair>, gradient: &DVector<f32>) -> DVector<f32> {
    let mut direction = -gradient;
    let mut weights = Vec::with_capacity(MEMORY);
    for pair in history {
        let weight = pair.step.dot(&direction) / pair.curvature;
        direction.axpy(-weight, &pair.change, 1.0);
        weights.push(weight);
    }
    if let Some(newest) = history.front() {
        direction *= newest.curvature / newest.change.dot(&newest.change);
    }
    for (pair, weight) in history.iter().zip(weights).rev() {
        direction.axpy(weight - pair.change.dot(&direction) / pair.curvature, &pair.step, 1.0);
    }
    direction
}

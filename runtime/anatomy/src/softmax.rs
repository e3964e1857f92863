//! From a segmenter's logits to probabilities.

use crate::CLASSES;

/// Probabilities that are proportional to the exponentials of the logits. It vectorises where it is inlined.
#[inline(always)]
pub fn softmax(logits: &[f32; CLASSES]) -> [f32; CLASSES] {
    let largest = fold(logits, |a, b| if a > b { a } else { b });
    let mut powers = [0.0; CLASSES];
    for (power, logit) in powers.iter_mut().zip(logits) {
        *power = exp_of_negative(logit - largest);
    }
    let scale = fold(&powers, |a, b| a + b).recip();
    for power in &mut powers {
        *power *= scale;
    }
    powers
}

/// Combines the values pairwise, which vector instructions can follow.
#[inline(always)]
fn fold(values: &[f32; CLASSES], combine: impl Fn(f32, f32) -> f32) -> f32 {
    let half: [f32; 8] = std::array::from_fn(|i| combine(values[i], values[i + 8]));
    let quarter: [f32; 4] = std::array::from_fn(|i| combine(half[i], half[i + 4]));
    combine(combine(quarter[0], quarter[2]), combine(quarter[1], quarter[3]))
}

/// `exp` to one part in 10,000, and never under 2^-40. The standard library's is a call for each value.
#[inline(always)]
fn exp_of_negative(x: f32) -> f32 {
    /// Adding this rounds to a whole number, and leaves that number in the sum's lowest bits.
    const ROUNDER: f32 = 12_582_912.0;
    let exponent = x * std::f32::consts::LOG2_E;
    let exponent = if exponent > -40.0 { exponent } else { -40.0 };
    let rounded = exponent + ROUNDER;
    let rest = (exponent - (rounded - ROUNDER)) * std::f32::consts::LN_2;
    let series = 1.0 + rest * (1.0 + rest * (0.5 + rest * (1.0 / 6.0 + rest * (1.0 / 24.0))));
    f32::from_bits(series.to_bits().wrapping_add(rounded.to_bits() << 23))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_exact_exponential() {
        let logits: [f32; CLASSES] = std::array::from_fn(|class| 300.0 - 1.37 * (class * 7 % CLASSES) as f32);
        let total: f32 = logits.iter().map(|logit| (logit - 300.0).exp()).sum();
        for (found, logit) in softmax(&logits).into_iter().zip(logits) {
            assert!((found * total / (logit - 300.0).exp() - 1.0).abs() < 2e-4, "{logit}");
        }
    }
}

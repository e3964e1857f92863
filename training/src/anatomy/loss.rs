//! The losses, and their gradients by a network's outputs.
//!
//! They are written out here because libtorch takes half as long over them as over all the convolutions.

use multiversion::multiversion;
use sulcus_anatomy::field::{LOCATOR_CHANNELS, LOCATOR_UNIT_MM};
use sulcus_anatomy::{CLASSES, softmax};

use super::example::Target;

/// Overwrites `outputs` with the gradient, and gives figures of how well they fitted: each class's Dice, or the
/// locator's Dice of the cavity and its mean error in millimetres.
pub fn gradient(outputs: &mut [f32], target: &Target) -> Vec<f32> {
    match target {
        Target::Classes(shares) => segmentation(outputs.as_chunks_mut().0, shares).into(),
        Target::Places(places) => location(outputs.as_chunks_mut().0, places).into(),
    }
}

/// Cross-entropy, plus the mean of the classes' soft Dice losses (Milletari et al., V-Net, 2016).
#[multiversion(targets = "simd")]
fn segmentation(outputs: &mut [[f32; CLASSES]], shares: &[[f32; CLASSES]]) -> [f32; CLASSES] {
    /// Keeps a class with hardly any voxels from ruling the gradient.
    const SMOOTHING_VOXELS: f32 = 100.0;
    let (mut overlap, mut size) = ([SMOOTHING_VOXELS; CLASSES], [SMOOTHING_VOXELS; CLASSES]);
    for (output, share) in outputs.iter_mut().zip(shares) {
        let (probabilities, known) = (softmax(output), sum(share));
        for class in 0..CLASSES {
            output[class] = known * probabilities[class];
            overlap[class] += 2.0 * output[class] * share[class];
            size[class] += output[class] * output[class] + share[class] * share[class];
        }
    }
    let dice: [f32; CLASSES] = std::array::from_fn(|class| overlap[class] / size[class]);
    let weights = size.map(|size| 2.0 / (size * CLASSES as f32));
    let per_voxel = 1.0 / shares.len() as f32;
    for (output, share) in outputs.iter_mut().zip(shares) {
        let (mut slopes, mut weighted) = ([0.0; CLASSES], [0.0; CLASSES]);
        for class in 0..CLASSES {
            slopes[class] = weights[class] * (dice[class] * output[class] - share[class]);
            weighted[class] = slopes[class] * output[class];
        }
        let mean_slope = sum(&weighted);
        for class in 0..CLASSES {
            output[class] = output[class] * (slopes[class] - mean_slope) + per_voxel * (output[class] - share[class]);
        }
    }
    dice
}

#[inline(always)]
fn sum(values: &[f32; CLASSES]) -> f32 {
    let quarter: [f32; 4] = std::array::from_fn(|i| (values[i] + values[i + 8]) + (values[i + 4] + values[i + 12]));
    (quarter[0] + quarter[2]) + (quarter[1] + quarter[3])
}

/// Cross-entropy of the cavity, plus Huber's loss of the places within it.
fn location(outputs: &mut [[f32; LOCATOR_CHANNELS]], places: &[[f32; LOCATOR_CHANNELS]]) -> [f32; 2] {
    /// About how many cells a cavity fills.
    const CAVITY_CELLS: f32 = 1500.0;
    const HUBER_MM: f32 = 2.0;
    let (mut overlap, mut size, mut error_mm, mut cells) = (1.0, 1.0, 0.0, 1e-6);
    for (output, place) in outputs.iter_mut().zip(places) {
        let (found, cavity) = (crate::metrics::sigmoid(output[0].into()) as f32, place[0]);
        (overlap, size, cells) =
            (overlap + 2.0 * found * cavity, size + found * found + cavity * cavity, cells + cavity);
        output[0] = (found - cavity) / CAVITY_CELLS;
        for axis in 1..LOCATOR_CHANNELS {
            let miss_mm = (output[axis] - place[axis]) * LOCATOR_UNIT_MM;
            error_mm += cavity * miss_mm.abs() / 3.0;
            output[axis] = cavity * (miss_mm / HUBER_MM).clamp(-1.0, 1.0) / CAVITY_CELLS;
        }
    }
    [overlap / size, error_mm / cells]
}

#[cfg(test)]
mod tests {
    use tch::{Kind, Tensor};

    use super::*;

    #[test]
    fn the_segmentation_gradient_is_libtorchs() {
        tch::manual_seed(1);
        let logits = Tensor::randn([500, CLASSES as i64], tch::kind::FLOAT_CPU).set_requires_grad(true);
        let shares = (Tensor::randn_like(&logits) * 4.0).softmax(1, None);
        let found = logits.softmax(1, None);
        let over_voxels = |values: Tensor| values.sum_dim_intlist(0, false, None) + 100.0;
        let dice = over_voxels(&found * &shares * 2.0) / over_voxels(found.square() + shares.square());
        (-(&shares * found.log()).sum(Kind::Float) / 500.0 - dice.mean(Kind::Float)).backward();

        let flat = |tensor: &Tensor| Vec::<f32>::try_from(tensor.detach().flatten(0, -1)).unwrap();
        let mut ours = flat(&logits);
        gradient(&mut ours, &Target::Classes(flat(&shares).as_chunks().0.to_vec()));
        assert!(ours.iter().zip(flat(&logits.grad())).all(|(ours, theirs)| (ours - theirs).abs() < 1e-6));
    }
}

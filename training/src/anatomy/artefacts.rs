//! What scanners, patients and anonymisers do to an image. It comes with its usual brightness at 1.

use std::ops::Range;

use nalgebra::Vector3;
use sulcus_volume::Volume;
use sulcus_volume::statistics::ramp;

use super::random::{Grain, Random};

/// What is known of each voxel of the image.
pub struct Anatomy<'a> {
    /// Where it lies in the template.
    pub places: &'a Volume<[f32; 3]>,
    /// The cavity's mask, and the brain's mask blurred.
    pub masks: &'a Volume<[f32; 2]>,
}

/// Another sequence's grey scale, which keeps the order of the tissues.
pub fn remapped(image: &Volume, gammas: Range<f32>, random: &mut Random) -> Volume {
    const KNOTS_PER_UNIT: f32 = 8.0;
    let (gamma, wobble) = (random.ratio(gammas), random.uniform(0.0..0.35));
    // The gamma ends a little above white matter, so that fat does not become absurdly bright.
    let curve = |knot: usize| {
        let value = knot as f32 / KNOTS_PER_UNIT;
        value.min(1.25).powf(gamma) + (value - 1.25).max(0.0)
    };
    let mut knots = [0.0; 33];
    for knot in 1..knots.len() {
        knots[knot] = knots[knot - 1] + (curve(knot) - curve(knot - 1)) * random.normal(wobble).exp();
    }
    image.map(|value| {
        let place = (value * KNOTS_PER_UNIT).clamp(0.0, 31.99);
        let knot = place as usize;
        (knots[knot] + (knots[knot + 1] - knots[knot]) * (place - knot as f32)) / knots[KNOTS_PER_UNIT as usize]
    })
}

/// Blur, sharpening or ghosts.
pub fn resolution(mut image: Volume, random: &mut Random) -> Volume {
    let voxel_mm = image.grid.spacing_mm()[0];
    if random.chance(0.3) {
        image = image.blurred([(); 3].map(|()| f64::from(random.uniform(0.0..0.7)) * voxel_mm));
    } else if random.chance(0.4) {
        let gain = random.uniform(0.3..1.3);
        image = image.zip(&image.blurred([0.7 * voxel_mm; 3]), |value, smooth| value + gain * (value - smooth));
    }
    if random.chance(0.2) {
        // Motion leaves faint copies along a phase-encoding axis: near ones ring, and far ones are ghosts.
        let (axis, sharp) =
            (random.below(3), image.zip(&image.blurred([2.0 * voxel_mm; 3]), |value, smooth| value - smooth));
        for _ in 0..4 {
            let mut shift = [0; 3];
            shift[axis] = (random.ratio(2.0..24.0) * random.one_of(&[-1.0, 1.0])) as isize;
            let weight = random.normal(0.15);
            image = image.zip(&sharp.window(shift, sharp.grid.dims), |value, ghost| value + weight * ghost);
        }
    }
    image
}

/// A brighter or darker scalp, Rician noise of up to `noise_limit`, and sometimes the noisy background of an MP2RAGE.
pub fn noisy(image: &Volume, anatomy: &Anatomy, noise_limit: f32, random: &mut Random) -> Volume {
    let scalp = if random.chance(0.4) { random.ratio(0.4..3.0) } else { 1.0 };
    let deviation = random.mostly_small(noise_limit);
    let [real, imaginary, background] = [(); 3].map(|()| random.texture(Grain::White));
    let (correlated, correlation) = (random.texture(Grain::Fine), random.uniform(0.0..0.5));
    let uniform = random.chance(0.12).then(|| (random.uniform(0.4..0.9), random.uniform(0.05..0.35)));
    Volume::from_fn(image.grid, |voxel| {
        let (value, outside) = (image.at(voxel), 1.0 - anatomy.masks.at(voxel)[0]);
        let signal =
            value * (1.0 + (scalp - 1.0) * outside) + deviation * (real.at(voxel) + correlation * correlated.at(voxel));
        let magnitude = (signal * signal + (deviation * imaginary.at(voxel)).powi(2)).sqrt();
        let Some((level, spread)) = uniform else { return magnitude };
        let air = outside * ramp(value, 0.25, 0.06);
        magnitude + air * ((level + spread * background.at(voxel)).max(0.0) - magnitude)
    })
}

/// Zero outside the cavity, or outside a ragged outline of the brain.
pub fn stripped(image: &Volume, anatomy: &Anatomy, random: &mut Random) -> Volume {
    let (by_cavity, level) = (random.chance(0.3), random.uniform(0.12..0.5));
    let (ragged, raggedness) = (random.texture(Grain::Blotchy), random.uniform(0.0..0.05));
    Volume::from_fn(image.grid, |voxel| {
        let [cavity, brain] = anatomy.masks.at(voxel);
        let kept =
            if by_cavity { cavity } else { ramp(brain + raggedness * ragged.at(voxel), level - 0.08, level + 0.08) };
        image.at(voxel) * kept
    })
}

/// Zero in front of a slanted plane, or in all soft tissue below the eyes and in front of the ears.
pub fn defaced(image: &Volume, anatomy: &Anatomy, random: &mut Random) -> Volume {
    let (slope, start_mm) = (random.uniform(0.4..1.6), random.uniform(15.0..75.0));
    let ears_mm = if random.chance(0.3) { random.uniform(65.0..80.0) } else { f32::MAX };
    Volume::from_fn(image.grid, |voxel| {
        let ([x, y, z], [_, brain]) = (anatomy.places.at(voxel), anatomy.masks.at(voxel));
        let is_face = y - slope * (z + 20.0) > start_mm || (x.abs() > ears_mm && z < -10.0);
        image.at(voxel) * if is_face { ramp(brain, 0.0, 0.03) } else { 1.0 }
    })
}

/// Zero beyond a plane that lies between these distances inside the brain's edge; negative ones are outside it.
/// The labels stay, so the locator learns the pose of the whole from a part.
pub fn cut(image: &Volume, anatomy: &Anatomy, depths_mm: Range<f32>, random: &mut Random) -> Volume {
    const BRAIN_CENTRE_MM: Vector3<f32> = Vector3::new(0.0, -18.0, 6.0);
    const BRAIN_RADII_MM: Vector3<f32> = Vector3::new(72.0, 90.0, 76.0);
    let axis = Vector3::ith(random.below(3), *random.one_of(&[-1.0, 1.0]));
    let slant = random.mostly_small(0.8);
    let normal = (axis + random.vector(slant)).normalize().cast::<f32>();
    let limit = normal.dot(&BRAIN_CENTRE_MM) + normal.component_mul(&BRAIN_RADII_MM).norm() - random.uniform(depths_mm);
    image.zip(anatomy.places, |value, place| value * ramp(normal.dot(&Vector3::from(place)), limit + 1.0, limit - 1.0))
}

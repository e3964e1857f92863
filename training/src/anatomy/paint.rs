//! Draws an image from a FreeSurfer label map, after Billot et al. (SynthSeg, Med. Image Anal. 86, 2023).
//!
//! Unlike theirs, most images have the contrast of T1, which a small network learns far sooner than every contrast.

use sulcus_volume::Volume;

use super::protocol::{DURA, LEFT_LATERAL_THALAMUS, RIGHT_LATERAL_THALAMUS};
use super::random::{Grain, Random};

/// The brightness of CSF and grey matter, with white matter at 1.
#[derive(Clone, Copy)]
pub struct Contrast {
    csf: f32,
    grey: f32,
}

impl Contrast {
    pub fn t1(random: &mut Random) -> Self {
        let grey = random.uniform(0.45..0.86);
        Self { grey, csf: grey * random.uniform(0.08..0.55) }
    }

    /// As in T2, FLAIR or proton density. A network must find such a brain too, so that it is refused for its contrast.
    pub fn other(random: &mut Random) -> Self {
        let grey = random.uniform(1.05..1.7);
        Self { grey, csf: grey * if random.chance(0.7) { random.uniform(1.0..2.2) } else { random.uniform(0.1..0.5) } }
    }
}

/// How one label looks.
#[derive(Clone, Copy, Default)]
struct Look {
    mean: f32,
    /// The deviations of the fine-grained and the blotchy texture.
    fine: f32,
    blotchy: f32,
    /// What is added where the fine texture peaks: vessels in CSF, or perivascular spaces in tissue.
    specks: f32,
}

fn looks(Contrast { csf, grey }: Contrast, random: &mut Random) -> [Look; 256] {
    let mut looks = [Look::default(); 256];
    let step = 1.0 - grey;
    let mut set = |numbers: &[u8], look: Look| numbers.iter().for_each(|&number| looks[usize::from(number)] = look);
    // `whiteness` runs from 0 for cortex to 1 for white matter.
    let tissue = |random: &mut Random, whiteness: f32| Look {
        mean: grey + whiteness * step,
        fine: step * random.uniform(0.0..0.13),
        blotchy: step * random.uniform(0.0..0.13),
        specks: (csf - grey) * random.mostly_small(0.5),
    };
    let thalamus = random.uniform(0.25..0.65);
    let striatum = random.uniform(0.05..0.4);
    let temporal = random.uniform(-0.08..0.2);
    let brain: [(&[u8], f32); 14] = [
        (&[2, 41, 85], 1.0),
        (&[3, 42], 0.0),
        (&[7, 46], random.uniform(0.75..1.15)),
        (&[8, 47], random.uniform(-0.1..0.3)),
        (&[16], random.uniform(0.65..1.1)),
        (&[28, 60], random.uniform(0.6..1.0)),
        (&[10, 49], thalamus),
        (&[LEFT_LATERAL_THALAMUS, RIGHT_LATERAL_THALAMUS], thalamus + (1.0 - thalamus) * random.uniform(0.0..0.7)),
        (&[11, 50], striatum + random.normal(0.06)),
        (&[26, 58], striatum + random.uniform(-0.2..0.05)),
        (&[12, 51], striatum + random.uniform(0.0..0.28)),
        (&[13, 52], random.uniform(0.65..1.0)),
        (&[17, 53], temporal + random.normal(0.04)),
        (&[18, 54], temporal + random.normal(0.05)),
    ];
    for (numbers, whiteness) in brain {
        set(numbers, tissue(random, whiteness));
    }
    let lesion = random.uniform(-0.3..0.7);
    set(&[25, 57, 30, 62], tissue(random, lesion));

    let fluid = |random: &mut Random, greyness: f32, specks: f32| Look {
        mean: csf + greyness * (grey - csf),
        fine: (grey - csf) * random.uniform(0.0..0.06 + 0.3 * greyness),
        blotchy: (grey - csf) * random.uniform(0.0..0.04 + 0.3 * greyness),
        specks: (grey - csf) * random.uniform(0.0..specks),
    };
    let fluids: [(&[u8], f32, f32); 5] = [
        (&[4, 43, 14, 15, 72], 0.03, 0.1),
        (&[5, 44], 0.15, 0.5),
        (&[24], 0.22, 2.0),
        (&[DURA], 0.9, 1.0),
        (&[136, 137, 163, 164], 1.0, 0.5),
    ];
    for (numbers, greyness, specks) in fluids {
        let greyness = random.uniform(0.0..greyness);
        set(numbers, fluid(random, greyness, specks));
    }

    // Arteries, eyes, soft tissue, eye muscles, mucosa, skin, cord, veins, compact bone, marrow and optic nerves.
    let outside = [
        (202, 0.1..1.6, 0.3),
        (206, 0.1..0.4, 0.1),
        (207, 0.45..1.3, 0.45),
        (208, 0.4..0.8, 0.1),
        (209, 0.2..0.9, 0.3),
        (211, 0.3..1.2, 0.3),
        (212, 0.6..1.0, 0.05),
        (214, 0.1..0.8, 0.25),
        (215, 0.02..0.25, 0.4),
        (216, 0.15..1.4, 0.35),
        (230, 0.5..0.9, 0.1),
    ];
    for (number, means, texture) in outside {
        let mean = random.uniform(means);
        let [fine, blotchy] = [(); 2].map(|()| mean * random.uniform(0.2 * texture..texture));
        set(&[number], Look { mean, fine, blotchy, specks: 0.0 });
    }
    looks
}

/// An image on the labels' own grid, without partial volume or noise.
pub fn paint(labels: &Volume<u8>, contrast: Contrast, random: &mut Random) -> Volume {
    /// About one voxel in fourteen of the fine texture lies above this.
    const SPECK_LEVEL: f32 = 1.45;
    let (looks, fine, blotchy) = (looks(contrast, random), random.texture(Grain::Fine), random.texture(Grain::Blotchy));
    Volume::from_fn(labels.grid, |voxel| {
        let (look, grain) = (looks[usize::from(labels.at(voxel))], fine.at(voxel));
        let speck = (grain - SPECK_LEVEL).clamp(0.0, 1.0);
        (look.mean + look.fine * grain + look.blotchy * blotchy.at(voxel) + look.specks * speck).max(0.0)
    })
}

/// An object that is no head, such as a bottle or a vegetable: a rounded box with a shell and a texture.
pub fn phantom(grid: sulcus_volume::Grid, random: &mut Random) -> Volume {
    let radii = [(); 3].map(|()| random.ratio(0.12..0.55));
    let (squareness, shell) = ([(); 3].map(|()| *random.one_of(&[2, 2, 6])), random.uniform(0.5..1.0));
    let (shell_level, gap) = (random.uniform(0.0..2.0), random.uniform(0.0..0.25));
    let textures =
        [Grain::White, Grain::Fine, Grain::Blotchy].map(|grain| (random.texture(grain), random.mostly_small(0.4)));
    Volume::from_fn(grid, |voxel| {
        let along =
            |axis: usize| ((voxel[axis] as f32 / grid.dims[axis] as f32 - 0.5) / radii[axis]).powi(squareness[axis]);
        let level = match along(0) + along(1) + along(2) {
            1.0.. => 0.0,
            distance if distance > shell => shell_level,
            distance if distance > shell - gap => 0.1,
            _ => 1.0,
        };
        level * textures.iter().fold(1.0, |sum, (texture, size)| sum + size * texture.at(voxel)).max(0.0)
    })
}

//! Tissue fractions in each voxel of the scan.
//!
//! A voxel's *tone* is its brightness on a scale where CSF is 0, grey matter 1 and white matter 2. A tone
//! between two tissues is a mixture of them (Tohka et al., NeuroImage 23, 2004). The coarse network's priors
//! shift where CSF gives way to grey matter, and rule out tissue where none can be, such as in the dura.

use multiversion::multiversion;
use rayon::prelude::*;
use sulcus_volume::statistics::ramp;
use sulcus_volume::{Grid, Volume};

use crate::enlarged::Enlarged;
use crate::intensity::{Intensity, Levels};
use crate::prior::{Prior, Priors};
use crate::scan::Working;

/// Stored tones are this many to the unit.
const TONE_STEPS: f32 = 100.0;
// The constants below were set for agreement with SPM12 on three heads.
/// The tone at which grey matter takes over from CSF where their priors are equal, and how far a certain prior moves it.
const CSF_EDGE: f32 = 0.615;
const CSF_SWAY: f32 = 0.2;
/// The tone at which white matter takes over from grey.
const WHITE_EDGE: f32 = 1.675;
/// The span of tones that are mixtures. It is under 1 so that noise leaves pure tissue pure.
const MIXTURE_WIDTH: f32 = 0.8;
/// Anything brighter counts as this.
const BRIGHTEST_TONE: f32 = 2.55;
/// The priors of brain, and of grey matter, between which each goes from impossible to allowed.
const BRAIN_PRIOR: [f32; 2] = [0.02, 0.2];
const GREY_PRIOR: [f32; 2] = [0.01, 0.25];

/// Grey matter, white matter, CSF and the tone of each voxel, a byte each; see [`unpack`].
pub type Tissues = Volume<[u8; 4]>;

/// The three fractions and the tone, which is 0 outside the brain.
#[inline(always)]
pub fn unpack(voxel: [u8; 4]) -> [f32; 4] {
    let [grey, white, csf, tone] = voxel;
    const FRACTION: f32 = 1.0 / 255.0;
    [
        f32::from(grey) * FRACTION,
        f32::from(white) * FRACTION,
        f32::from(csf) * FRACTION,
        f32::from(tone) * (1.0 / TONE_STEPS),
    ]
}

pub fn segment(scan: &Working, priors: &Priors, intensity: &Intensity) -> Tissues {
    let to_scanner = scan.coarse.to_world;
    let (gain, to_gain) = (intensity.gain.sampler(), to_scanner.then(&intensity.gain.grid.to_world.inverse()).fast());
    let (priors, to_priors) =
        (priors.channels.sampler(), to_scanner.then(&priors.channels.grid.to_world.inverse()).fast());
    // The gain takes the place of the ventricles' prior, which is not needed here.
    let fields = Volume::from_fn(scan.coarse, |voxel| {
        let [grey, white, cavity, _] = priors.or_zero(to_priors.of_voxel(voxel));
        [grey, white, cavity, gain.clamped(to_gain.of_voxel(voxel))]
    });

    let (mut tissues, width) = (Volume::filled(scan.smooth.grid, [0; 4]), scan.smooth.grid.dims[0]);
    let rows = tissues.data.par_chunks_mut(width).zip(scan.smooth.data.par_chunks(width));
    Enlarged::new(&fields, scan.smooth.grid)
        .for_each_row(rows, |(tissues, values), fields| classify(values, fields, intensity.levels, tissues));
    tissues
}

/// The fractions of grey and of white matter on a coarser grid.
pub fn grey_and_white(tissues: &Tissues, grid: Grid) -> [Volume; 2] {
    let (sampler, to_voxel) = (tissues.sampler(), grid.to_world.then(&tissues.grid.to_world.inverse()).fast());
    let fractions = Volume::from_fn(grid, |voxel| sampler.unpacked(to_voxel.of_voxel(voxel), unpack));
    [0, 1].map(|tissue| fractions.map(|fractions| fractions[tissue]))
}

#[inline(always)]
fn byte(value: f32) -> u8 {
    let low = if value > 0.0 { value } else { 0.0 };
    // SAFETY: the value is between 0 and 255.5, even from NaN. A checked cast would not vectorise.
    (unsafe { (if low < 255.0 { low } else { 255.0 } + 0.5).to_int_unchecked::<i32>() }) as u8
}

#[multiversion(targets = "simd")]
fn classify(values: &[f32], fields: &[[f32; 4]], levels: Levels, out: &mut [[u8; 4]]) {
    for ((value, fields), out) in values.iter().zip(fields).zip(out) {
        let (prior, gain) = (Prior::from_channels(*fields), fields[3]);
        let possible = ramp(prior.brain(), BRAIN_PRIOR[0], BRAIN_PRIOR[1]);
        let tone = levels.tone(value * gain).clamp(0.0, BRIGHTEST_TONE);
        let fluid = (1.0 - prior.brain()).max(0.0);
        let csf_edge = CSF_EDGE + CSF_SWAY * (fluid - prior.grey) / (fluid + prior.grey + 0.01);
        let tissue = (0.5 + (tone - csf_edge) * (1.0 / MIXTURE_WIDTH)).clamp(0.0, 1.0) * possible;
        let white = (0.5 + (tone - WHITE_EDGE) * (1.0 / MIXTURE_WIDTH)).clamp(0.0, 1.0) * possible;
        // Deep in white matter and along the ventricles, a grey tone is a lesion or a mixture with CSF.
        let mimic = (tissue - white).max(0.0) * ramp(prior.grey, GREY_PRIOR[1], GREY_PRIOR[0]);
        let grey = (tissue - white - mimic).max(0.0);
        let white = white + mimic * prior.white.max(tone / 2.0).min(1.0);
        let csf = prior.cavity - grey - white;
        let tone = tone.min(CSF_EDGE + BRIGHTEST_TONE * possible) * ramp(prior.cavity, 0.0, 0.5);
        *out = [byte(grey * 255.0), byte(white * 255.0), byte(csf * 255.0), byte(tone * TONE_STEPS)];
    }
}

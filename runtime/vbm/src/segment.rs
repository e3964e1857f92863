//! Tissue fractions in each voxel of the scan.
//!
//! A voxel's *tone* is its brightness on a scale where CSF is 0, grey matter 1 and white matter 2. A tone
//! between two tissues is a mixture of them (Tohka et al., NeuroImage 23, 2004). The priors shift where
//! one gives way to the next, and rule out tissue where none can be.

use multiversion::multiversion;
use rayon::prelude::*;
use sulcus_volume::{Grid, Volume};

use crate::enlarged::Enlarged;
use crate::intensity::{Intensity, Levels};
use crate::register::Warp;
use crate::statistics::ramp;
use crate::strip::brain_only;
use crate::template::{Prior, Template};

/// Stored tones are this many to the unit.
const TONE_STEPS: f32 = 100.0;
/// The tones at which grey matter takes over from CSF, and white matter from grey, where their priors are equal.
const CSF_EDGE: f32 = 0.58;
const WHITE_EDGE: f32 = 1.6;
/// How far a certain prior moves each of those.
const CSF_SWAY: f32 = 0.1;
const WHITE_SWAY: f32 = 0.25;
/// The span of tones that are mixtures. It is under 1 so that noise leaves pure tissue pure.
const MIXTURE_WIDTH: f32 = 0.7;

/// Grey matter, white matter, CSF and the tone of each voxel, a byte each; see [`unpack`].
pub type Tissues = Volume<[u8; 4]>;

/// The three fractions and the tone, which is 0 outside the brain.
#[inline(always)]
pub fn unpack(voxel: [u8; 4]) -> [f32; 4] {
    let scale = [1.0 / 255.0, 1.0 / 255.0, 1.0 / 255.0, 1.0 / TONE_STEPS];
    std::array::from_fn(|channel| f32::from(voxel[channel]) * scale[channel])
}

/// Segments `scan`. `coarse` is a grid over the same box, of about 2 mm, on which the priors are looked up.
pub fn segment(scan: &Volume, coarse: Grid, warp: &Warp, intensity: &Intensity, template: &Template) -> Tissues {
    let (priors, to_priors) = (template.priors.sampler(), template.priors.grid.to_world.inverse().fast());
    let (gain, to_gain) = (intensity.gain.sampler(), intensity.gain.grid.to_world.inverse().fast());
    let fields = warp.origins(coarse).map(|point| {
        let [grey, white, depth, _] = priors.or_zero(to_priors.apply(point));
        if depth > 0.002 { [grey, white, depth, gain.clamped(to_gain.apply(point))] } else { [0.0; 4] }
    });
    let fields = Enlarged::new(&fields, scan.grid);

    let mut tones = Volume::filled(scan.grid, 0);
    let mut seeds = Volume::filled(scan.grid, 0);
    let width = scan.grid.dims[0];
    let rows = tones.data.par_chunks_mut(width).zip(seeds.data.par_chunks_mut(width)).zip(scan.data.par_chunks(width));
    fields.for_each_row(rows, |((tones, seeds), values), fields| {
        read_tones(values, fields, intensity.levels, tones, seeds)
    });
    let tones = brain_only(&seeds, &tones, TONE_STEPS);

    let mut tissues = Volume::filled(scan.grid, [0; 4]);
    let rows = tissues.data.par_chunks_mut(width).zip(tones.data.par_chunks(width));
    fields.for_each_row(rows, |(tissues, tones), fields| classify(tones, fields, tissues));
    tissues
}

#[inline(always)]
fn byte(value: f32) -> u8 {
    let low = if value > 0.0 { value } else { 0.0 };
    // SAFETY: the value is between 0 and 255.5, even from NaN. A checked cast would not vectorise.
    (unsafe { (if low < 255.0 { low } else { 255.0 } + 0.5).to_int_unchecked::<i32>() }) as u8
}

/// Each voxel's tone, and the same as a seed where the voxel is surely brain.
#[multiversion(targets = "simd")]
fn read_tones(values: &[f32], fields: &[[f32; 4]], levels: Levels, tones: &mut [u8], seeds: &mut [u8]) {
    for (((value, fields), out), seed) in values.iter().zip(fields).zip(tones).zip(seeds) {
        let (prior, tone) = (Prior::from_channels(*fields), levels.tone(value * fields[3]));
        // Fat, marrow and vessels are far brighter than white matter.
        let foreign = (tone > 3.0) & (prior.white < 0.5);
        *out = if foreign | (prior.depth < 0.02) { 0 } else { byte(tone * TONE_STEPS) };
        let sure = (prior.brain() > 0.8) | (prior.depth > 0.995);
        *seed = if sure { *out } else { 0 };
    }
}

#[multiversion(targets = "simd")]
fn classify(tones: &[u8], fields: &[[f32; 4]], out: &mut [[u8; 4]]) {
    for ((tone, fields), out) in tones.iter().zip(fields).zip(out) {
        let prior = Prior::from_channels(*fields);
        let possible = ramp(prior.depth, 0.05, 0.25);
        let tone = f32::from(*tone) * (1.0 / TONE_STEPS) * possible;
        let lead = |rival: f32| (rival - prior.grey) / (rival + prior.grey + 0.01);
        let csf_edge = CSF_EDGE + CSF_SWAY * lead((1.0 - prior.brain()).max(0.0));
        let white_edge = WHITE_EDGE - WHITE_SWAY * lead(prior.white);
        let tissue = (0.5 + (tone - csf_edge) * (1.0 / MIXTURE_WIDTH)).clamp(0.0, 1.0);
        let white = (0.5 + (tone - white_edge) * (1.0 / MIXTURE_WIDTH)).clamp(0.0, 1.0);
        // Deep in white matter and along the ventricles, a grey tone is a lesion or a mixture with CSF.
        let mimic = (tissue - white).max(0.0)
            * ramp(prior.grey, 0.06, 0.015)
            * ramp(prior.depth, 0.95, 0.99).max(ramp(prior.white, 0.03, 0.1));
        let grey = (tissue - white - mimic).max(0.0);
        let white = white + mimic * ramp(prior.white, 0.0, 1.0).max(tone / 2.0).min(1.0);
        let csf = prior.cavity() - grey - white;
        *out = [byte(grey * 255.0), byte(white * 255.0), byte(csf * 255.0), byte(tone * TONE_STEPS)];
    }
}

//! Tissue fractions in each voxel of the scan.
//!
//! A voxel's *tone* is its brightness on a scale where CSF is 0, grey matter 1 and white matter 2. A tone
//! between two tissues is a mixture of them (Tohka et al., NeuroImage 23, 2004). The priors shift where
//! one gives way to the next, and rule out tissue where none can be.

use multiversion::multiversion;
use rayon::prelude::*;
use sulcus_volume::{Blend, Grid, Volume};

use crate::intensity::{Intensity, Levels};
use crate::register::Warp;
use crate::statistics::ramp;
use crate::template::{Prior, Template};
use crate::tune;

/// Stored tones are this many to the unit.
const TONE_STEPS: f32 = 100.0;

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
        if depth > 0.01 { [grey, white, depth, gain.clamped(to_gain.apply(point))] } else { [0.0; 4] }
    });
    let fields = Enlarged::new(&fields, scan.grid);

    let mut tones = Volume::filled(scan.grid, 0);
    let mut seeds = Volume::filled(scan.grid, 0);
    let width = scan.grid.dims[0];
    let sure = tune("sure", 0.8);
    let rows = tones.data.par_chunks_mut(width).zip(seeds.data.par_chunks_mut(width)).zip(scan.data.par_chunks(width));
    fields.for_each_row(rows, |((tones, seeds), values), fields| {
        read_tones(values, fields, intensity.levels, sure, tones, seeds)
    });
    let tones = reachable(seeds, &tones);

    let rule = Rule {
        csf_edge: tune("csf_edge", 0.56),
        csf_width: tune("csf_width", 0.7),
        csf_sway: tune("csf_sway", 0.1),
        white_edge: tune("white_edge", 1.56),
        white_width: tune("white_width", 0.7),
        white_sway: tune("white_sway", 0.25),
        least: tune("least", 0.1),
    };
    let mut tissues = Volume::filled(scan.grid, [0; 4]);
    let rows = tissues.data.par_chunks_mut(width).zip(tones.data.par_chunks(width));
    fields.for_each_row(rows, |(tissues, tones), fields| classify(tones, fields, rule, tissues));
    tissues
}

#[derive(Clone, Copy)]
struct Rule {
    csf_edge: f32,
    csf_width: f32,
    csf_sway: f32,
    white_edge: f32,
    white_width: f32,
    white_sway: f32,
    least: f32,
}

#[inline(always)]
fn byte(value: f32) -> u8 {
    let low = if value > 0.0 { value } else { 0.0 };
    // SAFETY: the value is between 0 and 255.5, even from NaN. A checked cast would not vectorise.
    (unsafe { (if low < 255.0 { low } else { 255.0 } + 0.5).to_int_unchecked::<i32>() }) as u8
}

/// Each voxel's tone, and the same as a seed where the voxel is surely brain.
#[multiversion(targets = "simd")]
fn read_tones(values: &[f32], fields: &[[f32; 4]], levels: Levels, sure: f32, tones: &mut [u8], seeds: &mut [u8]) {
    for (((value, fields), out), seed) in values.iter().zip(fields).zip(tones).zip(seeds) {
        let (prior, tone) = (Prior::from_channels(*fields), levels.tone(value * fields[3]));
        // Fat, marrow and vessels: brighter than grey matter, where white matter cannot be.
        let foreign = (tone > 1.6 + 8.0 * prior.white) & (prior.depth < 0.95) | (tone > 3.2) & (prior.white < 0.5);
        *out = if foreign | (prior.depth < 0.25) { 0 } else { byte(tone * TONE_STEPS) };
        let sure = (prior.brain() > sure) | (prior.depth > 0.995) | (tone > 1.3) & (prior.white > 0.1);
        *seed = if sure { *out } else { 0 };
    }
}

/// Greyscale reconstruction by dilation (Vincent, IEEE Trans. Image Process. 2, 1993), stopped at the thickness
/// of cortex. Dura and marrow lie beyond a dark gap, so they become as dark as the gap.
fn reachable(seeds: Volume<u8>, tones: &Volume<u8>) -> Volume<u8> {
    let reach_mm = tune("reach", 5.0) as f64;
    let [nx, ny, nz] = tones.grid.dims;
    let steps = (reach_mm / (tones.grid.voxel_ml() * 1000.0).cbrt()).round() as usize;
    let (mut reached, mut next, area) = (seeds.clone(), seeds, nx * ny);
    for _ in 0..steps {
        next.data[area..(nz - 1) * area].par_chunks_mut(area).enumerate().for_each(|(k, out)| {
            spread(&reached.data[k * area..], nx, &tones.data[(k + 1) * area..], out);
        });
        std::mem::swap(&mut reached, &mut next);
    }
    reached
}

/// One step into a slice. `from` starts at the slice before it.
#[multiversion(targets = "simd")]
fn spread(from: &[u8], row: usize, limits: &[u8], out: &mut [u8]) {
    let area = out.len();
    let at = |start: usize| &from[start..][..area];
    let (here, left, right) = (at(area), at(area - 1), at(area + 1));
    let (back, front, below, above, limits) = (at(area - row), at(area + row), at(0), at(2 * area), &limits[..area]);
    for i in 0..area {
        out[i] =
            here[i].max(left[i]).max(right[i]).max(back[i]).max(front[i]).max(below[i]).max(above[i]).min(limits[i]);
    }
}

#[multiversion(targets = "simd")]
fn classify(tones: &[u8], fields: &[[f32; 4]], rule: Rule, out: &mut [[u8; 4]]) {
    for ((tone, fields), out) in tones.iter().zip(fields).zip(out) {
        let prior = Prior::from_channels(*fields);
        let possible = ramp(prior.brain(), 0.2 * rule.least, rule.least).max(ramp(prior.depth, 0.95, 0.99));
        let tone = f32::from(*tone) * (1.0 / TONE_STEPS) * possible;
        let lead = |rival: f32| (rival - prior.grey) / (rival + prior.grey + 0.01);
        let csf_edge = rule.csf_edge + rule.csf_sway * lead((1.0 - prior.brain()).max(0.0));
        let white_edge = rule.white_edge - rule.white_sway * lead(prior.white);
        let tissue = (0.5 + (tone - csf_edge) * rule.csf_width.recip()).clamp(0.0, 1.0);
        let white = (0.5 + (tone - white_edge) * rule.white_width.recip()).clamp(0.0, 1.0);
        // Deep in white matter and along the ventricles, a grey tone is a lesion or a mixture with CSF.
        let mimic = (tissue - white).max(0.0) * ramp(prior.grey, 0.08, 0.02) * ramp(prior.depth, 0.95, 0.99);
        let grey = (tissue - white - mimic).max(0.0);
        let white = white + mimic * ramp(prior.white, 0.0, 1.0).max(tone / 2.0).min(1.0);
        let csf = prior.cavity() - grey - white;
        *out = [byte(grey * 255.0), byte(white * 255.0), byte(csf * 255.0), byte(tone * TONE_STEPS)];
    }
}

/// A coarse volume read row by row on a finer grid with the same axes, so that it is never held at full size.
struct Enlarged<'a> {
    coarse: &'a Volume<[f32; 4]>,
    /// For each fine index along each axis, the coarse index before it and the fraction past that.
    places: [Vec<(usize, f32)>; 3],
}

impl<'a> Enlarged<'a> {
    fn new(coarse: &'a Volume<[f32; 4]>, fine: Grid) -> Self {
        let to_coarse = fine.to_world.then(&coarse.grid.to_world.inverse());
        let place = |axis: usize, index: usize| {
            let position = (to_coarse.linear[(axis, axis)] * index as f64 + to_coarse.offset[axis]).max(0.0);
            let before = (position as usize).min(coarse.grid.dims[axis] - 2);
            (before, (position - before as f64).min(1.0) as f32)
        };
        Self { coarse, places: [0, 1, 2].map(|axis| (0..fine.dims[axis]).map(|index| place(axis, index)).collect()) }
    }

    /// Pairs each of `rows` with its values, leaving out rows that lie wholly outside the skull.
    fn for_each_row<R: Send>(
        &self,
        rows: impl IndexedParallelIterator<Item = R>,
        work: impl Fn(R, &[[f32; 4]]) + Sync,
    ) {
        let ([xs, ys, zs], width) = (&self.places, self.coarse.grid.dims[0]);
        let buffers = || (vec![[0.0; 4]; width], vec![[0.0; 4]; xs.len()]);
        rows.enumerate().with_min_len(ys.len()).for_each_init(buffers, |(line, values), (index, row)| {
            let ((j, fy), (k, fz)) = (ys[index % ys.len()], zs[index / ys.len()]);
            let [a, b, c, d] = [[0, j, k], [0, j + 1, k], [0, j, k + 1], [0, j + 1, k + 1]]
                .map(|first| &self.coarse.data[self.coarse.grid.index(first)..][..width]);
            for (i, out) in line.iter_mut().enumerate() {
                *out = a[i].blend(b[i], fy).blend(c[i].blend(d[i], fy), fz);
            }
            if line.iter().any(|&fields| Prior::from_channels(fields).depth > 0.15) {
                for (out, &(i, fx)) in values.iter_mut().zip(xs) {
                    *out = line[i].blend(line[i + 1], fx);
                }
                work(row, values);
            }
        });
    }
}

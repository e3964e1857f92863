//! Removes what is not brain, by greyscale reconstruction (Vincent, IEEE Trans. Image Process. 2, 1993).
//!
//! Brightness spreads from voxels that are surely brain, and never rises on its way. Dura, marrow and scalp lie
//! beyond a dark gap, so they become as dark as the gap.

use multiversion::multiversion;
use rayon::prelude::*;
use sulcus_volume::Volume;

/// A gyrus's white matter is at least this bright in tone, and runs this far beyond where the priors are sure.
const GYRUS_TONE: f32 = 1.25;
const GYRUS_REACH_MM: f64 = 12.0;
/// Cortex lies within this of white matter. The tone that spreads fades, so that a leak dies out.
const CORTEX_REACH_MM: f64 = 6.0;
const FADE_PER_MM: f32 = 0.1;

/// `tones` where they can be reached from `seeds`. Both hold `steps` to a unit of tone.
pub fn brain_only(seeds: &Volume<u8>, tones: &Volume<u8>, steps: f32) -> Volume<u8> {
    let bright = (GYRUS_TONE * steps) as u8;
    let gyri = reachable(seeds.map(|seed| if seed >= bright { seed } else { 0 }), tones, GYRUS_REACH_MM, 0.0);
    let seeds = gyri.zip(seeds, |gyrus, seed| if gyrus >= bright { gyrus } else { seed });
    reachable(seeds, tones, CORTEX_REACH_MM, FADE_PER_MM * steps)
}

fn reachable(seeds: Volume<u8>, limits: &Volume<u8>, reach_mm: f64, fade_per_mm: f32) -> Volume<u8> {
    let [nx, ny, nz] = limits.grid.dims;
    let step_mm = (limits.grid.voxel_ml() * 1000.0).cbrt();
    let fade = (fade_per_mm * step_mm as f32).round() as u8;
    let (mut reached, mut next, area) = (seeds.clone(), seeds, nx * ny);
    for _ in 0..(reach_mm / step_mm).round() as usize {
        next.data[area..(nz - 1) * area].par_chunks_mut(area).enumerate().for_each(|(k, out)| {
            spread(&reached.data[k * area..], nx, fade, &limits.data[(k + 1) * area..], out);
        });
        std::mem::swap(&mut reached, &mut next);
    }
    reached
}

/// One step into a slice. `from` starts at the slice before it.
#[multiversion(targets = "simd")]
fn spread(from: &[u8], row: usize, fade: u8, limits: &[u8], out: &mut [u8]) {
    let area = out.len();
    let at = |start: usize| &from[start..][..area];
    let (here, left, right) = (at(area), at(area - 1), at(area + 1));
    let (back, front, below, above, limits) = (at(area - row), at(area + row), at(0), at(2 * area), &limits[..area]);
    for i in 0..area {
        let brightest = left[i].max(right[i]).max(back[i]).max(front[i]).max(below[i]).max(above[i]);
        out[i] = here[i].max(brightest.saturating_sub(fade)).min(limits[i]);
    }
}

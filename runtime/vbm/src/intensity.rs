//! The bias field, and the brightness of each pure tissue.
//!
//! The field is the smooth function that puts the most voxels, weighted by their priors, at the
//! brightness of grey or white matter. Tukey's biweight makes partial volume and lesions count for
//! nothing, and working in logarithms makes the fit independent of the scanner's gamma.

use multiversion::multiversion;
use sulcus_volume::statistics::{mode, quantile, select, spread, sum};
use sulcus_volume::{Affine, Scanner, Template, Volume};

use crate::prior::{Prior, Priors};
use crate::register::Warp;
use crate::smooth_field::{SmoothField, Smoothness};
use crate::template::{Image, lattice};

/// Waves no shorter than this cannot follow anatomy, and within that the field is nearly free, as surface coils need.
const SMOOTHNESS: Smoothness =
    Smoothness { wavelength_mm: 70.0, bending: 100.0, stretching: 0.0, size: 0.0, curvature: 0.05 };

/// The brightness of pure tissues, once the bias is removed.
#[derive(Clone, Copy, Debug)]
pub struct Levels {
    pub csf: f32,
    pub grey: f32,
    pub white: f32,
}

impl Levels {
    const TYPICAL: Self = Self { csf: 0.25, grey: 0.65, white: 1.0 };

    /// Whether white matter is brighter than grey, and grey than CSF.
    fn are_ordered(self) -> bool {
        self.white > 1.02 * self.grey && self.grey > 1.02 * self.csf
    }

    /// Brightness on the scale that all scanners share: CSF is 0, grey matter 1 and white matter 2.
    #[inline(always)]
    pub fn tone(self, value: f32) -> f32 {
        let width = if value < self.grey { self.grey - self.csf } else { self.white - self.grey };
        1.0 + (value - self.grey) / width
    }

    /// The brightness that has this tone, with white matter at 1.
    #[inline(always)]
    pub fn brightness(self, tone: f32) -> f32 {
        let width = if tone < 1.0 { self.grey - self.csf } else { self.white - self.grey };
        (self.grey + (tone - 1.0) * width) / self.white
    }

    /// From a scan without bias, and the prior of each of its values.
    fn measure(values: &[f32], priors: &[Prior]) -> Self {
        let mut white = select(values, priors, |prior| prior.white > 0.9);
        let mut grey = select(values, priors, |prior| prior.grey > 0.8);
        let mut ventricles = select(values, priors, |prior| prior.ventricle > 0.6);
        // Some tools that strip the skull also blank the ventricles.
        ventricles.retain(|&value| value > 0.0);
        let rough = Self {
            csf: quantile(&mut ventricles, 0.25),
            grey: quantile(&mut grey, 0.5),
            white: quantile(&mut white, 0.5),
        };
        if !rough.are_ordered() {
            return rough;
        }
        let half_width = 0.6 * (rough.white - rough.grey);
        // Narrow ventricles have no peak of pure CSF, so their level is found from the darkest voxels and the noise.
        let brightest_csf = rough.csf + 1.5 * spread(&white, rough.white);
        let csf = mode(&ventricles, rough.csf, 0.3 * (rough.grey - rough.csf)).min(brightest_csf);
        Self { csf, grey: mode(&grey, rough.grey, half_width), white: mode(&white, rough.white, half_width) }
    }
}

/// How a scan shows its tissues.
pub struct Intensity {
    /// What to multiply the scan by, to remove its bias.
    pub gain: Volume,
    pub levels: Levels,
    /// The scan without its bias at each point of the lattice, and the prior there.
    pub samples: Vec<f32>,
    pub priors: Vec<Prior>,
}

impl Intensity {
    /// Fits the bias field on the lattice, laid over the head by its pose.
    pub fn estimate(scan: &Volume, priors: &Priors, pose: Affine<Template, Scanner>) -> Self {
        let warp = Warp::new(pose);
        let (scan, priors) =
            (warp.pick(scan, lattice()), warp.pull(&priors.channels, lattice()).map(Prior::from_channels));
        let Bias { gain, levels, .. } = Bias::rough(&scan, &priors).sharpened(&scan, &priors);
        let grid = sulcus_volume::Grid { dims: gain.grid.dims, to_world: gain.grid.to_world.then(&pose) };
        let samples = scan.zip(&gain, |value, gain| value * gain).data;
        Self { gain: Volume::new(grid, gain.data), levels, samples, priors: priors.data }
    }
}

/// A bias field while it is being fitted.
struct Bias {
    log_bias: SmoothField<1>,
    /// The scan's arbitrary unit, which is kept out of the field so that the fit starts near its answer.
    unit: f32,
    gain: Image,
    levels: Levels,
}

impl Bias {
    /// By least squares to the brightness that the priors suggest, which holds even under a strong coil bias.
    fn rough(scan: &Image, priors: &Volume<Prior, Template>) -> Self {
        let mut log_bias = SmoothField::new(lattice(), SMOOTHNESS);
        let unit =
            quantile(&mut select(&scan.data, &priors.data, |prior| prior.white > 0.5), 0.5).max(f32::MIN_POSITIVE);
        let residuals = scan.zip(priors, |value, prior| {
            let weight = if value > 0.0 { prior.brain().powi(4) } else { 0.0 };
            let expected =
                prior.grey * Levels::TYPICAL.grey + prior.white + (1.0 - prior.brain()) * Levels::TYPICAL.csf;
            (if weight > 0.0 { (value / unit / expected).ln() } else { 0.0 }, weight * 0.3)
        });
        let area = scan.grid.dims[0] * scan.grid.dims[1];
        log_bias.fit(40, |k, slice| {
            let mut costs = vec![0.0; slice.len()];
            for ((bias, cost), (residual, weight)) in slice.iter_mut().zip(&mut costs).zip(&residuals.data[k * area..])
            {
                let miss = *bias - residual;
                (*bias, *cost) = (weight * miss, weight * miss * miss / 2.0);
            }
            sum(&costs)
        });
        Self::new(log_bias, unit, scan, priors)
    }

    fn new(log_bias: SmoothField<1>, unit: f32, scan: &Image, priors: &Volume<Prior, Template>) -> Self {
        let gain = log_bias.values().map(|[bias]| (-bias).exp() / unit);
        let levels = Levels::measure(&scan.zip(&gain, |value, gain| value * gain).data, &priors.data);
        Self { log_bias, unit, gain, levels }
    }

    /// Fits once for each width of the biweight. A width of 1 reaches from grey to white.
    fn sharpened(mut self, scan: &Image, priors: &Volume<Prior, Template>) -> Self {
        let logs =
            scan.zip(priors, |value, prior| if prior.brain() > 0.0 { (value / self.unit).max(1e-6).ln() } else { 0.0 });
        // Grey matter is seldom pure and varies from place to place, so it counts for less.
        let weights = [priors.map(|prior| 0.5 * prior.grey), priors.map(|prior| prior.white)];
        for width in [1.0, 0.7, 0.7] {
            if !self.levels.are_ordered() {
                break;
            }
            let centres = [self.levels.grey.ln(), self.levels.white.ln()];
            self.log_bias.fit(15, |k, slice| {
                let first = k * slice.len();
                let weights = [&weights[0].data[first..], &weights[1].data[first..]];
                impurity(slice, &logs.data[first..], weights, centres, width * (centres[1] - centres[0]))
            });
            self = Self::new(self.log_bias, self.unit, scan, priors);
        }
        self
    }
}

/// How far a slice's voxels are from pure tissue under `bias`, which is overwritten with the derivative.
#[multiversion(targets = "simd")]
fn impurity(bias: &mut [f32], logs: &[f32], weights: [&[f32]; 2], centres: [f32; 2], width: f32) -> f64 {
    let mut costs = vec![0.0; bias.len()];
    for ((((bias, cost), log), grey), white) in
        bias.iter_mut().zip(&mut costs).zip(logs).zip(weights[0]).zip(weights[1])
    {
        let tissue = |centre: f32, weight: f32| {
            let miss = *bias + centre - log;
            let bell = (1.0 - miss * miss * (width * width).recip()).max(0.0);
            (weight * (1.0 - bell * bell * bell), weight * bell * bell * miss)
        };
        let (grey, white) = (tissue(centres[0], *grey), tissue(centres[1], *white));
        (*cost, *bias) = (grey.0 + white.0, grey.1 + white.1);
    }
    sum(&costs) * f64::from(width * width / 6.0)
}

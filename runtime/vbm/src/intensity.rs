//! The bias field, and the brightness of each pure tissue.
//!
//! The field is the smooth function that puts the most voxels, weighted by their priors, at the
//! brightness of grey or white matter. Tukey's biweight makes partial volume and lesions count for
//! nothing, and working in logarithms makes the fit independent of the scanner's gamma.

use multiversion::multiversion;
use sulcus_volume::{Template, Volume};

use crate::smooth_field::{SmoothField, Smoothness};
use crate::statistics::{mode, quantile, select};
use crate::template::{Image, Prior, lattice};
use crate::tune;

/// The brightness of pure tissues, once the bias is removed.
#[derive(Clone, Copy, Debug)]
pub struct Levels {
    pub csf: f32,
    pub grey: f32,
    pub white: f32,
}

impl Levels {
    const TYPICAL: Self = Self { csf: 0.25, grey: 0.65, white: 1.0 };

    /// Whether white matter is clearly brighter than grey, and grey than CSF.
    pub fn are_t1(self) -> bool {
        self.white > 1.04 * self.grey && self.grey > 1.1 * self.csf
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
    pub fn measure(values: &[f32], priors: &[Prior]) -> Self {
        let mut white = select(values, priors, |prior| prior.white > 0.9);
        let mut grey = select(values, priors, |prior| prior.grey > tune_g());
        let mut ventricles = select(values, priors, |prior| prior.depth > 0.999 && prior.brain() < 0.4);
        let rough = Self {
            csf: quantile(&mut ventricles, tune("c_q", 0.15)),
            grey: quantile(&mut grey, 0.5),
            white: quantile(&mut white, 0.5),
        };
        if !rough.are_t1() {
            return rough;
        }
        let half_width = tune("mode_w", 0.6) * (rough.white - rough.grey);
        Self { grey: mode(&grey, rough.grey, half_width), white: mode(&white, rough.white, half_width), ..rough }
    }
}

fn tune_g() -> f32 {
    static V: std::sync::LazyLock<f32> = std::sync::LazyLock::new(|| tune("g_prior", 0.7));
    *V
}

/// How a scan shows its tissues.
pub struct Intensity {
    log_bias: SmoothField<1>,
    /// The scan's arbitrary unit, which is kept out of the field so that the fit starts near its answer.
    unit: f32,
    /// What to multiply the scan by, on the lattice.
    pub gain: Image,
    pub levels: Levels,
}

impl Intensity {
    /// A first estimate from a scan on the lattice, which holds even under a strong coil bias.
    pub fn estimate(scan: &Image, priors: &Volume<Prior, Template>) -> Self {
        let smoothness = Smoothness {
            wavelength_mm: tune("bias_wave", 45.0) as f64,
            bending: tune("bias_bend", 1000.0) as f64,
            stretching: 0.0,
            size: 0.0,
            curvature: tune("bias_curv", 0.05) as f64,
        };
        let mut log_bias = SmoothField::new(lattice(), smoothness);
        let unit =
            quantile(&mut select(&scan.data, &priors.data, |prior| prior.white > 0.5), 0.5).max(f32::MIN_POSITIVE);
        let residuals = scan.zip(priors, |value, prior| {
            let weight = if value > 0.0 && prior.depth > 0.7 { prior.brain().powi(4) } else { 0.0 };
            let expected =
                prior.grey * Levels::TYPICAL.grey + prior.white + (1.0 - prior.brain()) * Levels::TYPICAL.csf;
            (if weight > 0.0 { (value / unit / expected).ln() } else { 0.0 }, weight * 0.3)
        });
        log_bias.fit(tune("bias_n0", 20.0) as usize, |k, slice| {
            let residuals = &residuals.data[k * slice.len()..];
            let costs = slice.iter_mut().zip(residuals).map(|(bias, (residual, weight))| {
                let miss = *bias - residual;
                *bias = weight * miss;
                weight * miss * miss / 2.0
            });
            costs.sum::<f32>().into()
        });
        Self::with_bias(log_bias, unit, scan, priors).refined(scan, priors, &[1.0, 0.7])
    }

    fn with_bias(log_bias: SmoothField<1>, unit: f32, scan: &Image, priors: &Volume<Prior, Template>) -> Self {
        let gain = log_bias.values().map(|[bias]| (-bias).exp() / unit);
        let levels = Levels::measure(&scan.zip(&gain, |value, gain| value * gain).data, &priors.data);
        Self { log_bias, unit, gain, levels }
    }

    /// Improves the estimate, once for each width of the biweight. A width of 1 reaches from grey to white.
    pub fn refined(mut self, scan: &Image, priors: &Volume<Prior, Template>, widths: &[f32]) -> Self {
        let logs = scan.map(|value| (value / self.unit).max(1e-6).ln());
        let grey_weight = tune("bias_g", 0.5);
        let weights = [priors.map(|prior| prior.grey * grey_weight), priors.map(|prior| prior.white)];
        for width in widths {
            if self.levels.white <= 1.02 * self.levels.grey {
                break;
            }
            let centres = [self.levels.grey.ln(), self.levels.white.ln()];
            let width = width * (centres[1] - centres[0]);
            self.log_bias.fit(tune("bias_n", 10.0) as usize, |k, slice| {
                let first = k * slice.len();
                impurity(
                    slice,
                    &logs.data[first..],
                    [&weights[0].data[first..], &weights[1].data[first..]],
                    centres,
                    width,
                )
            });
            self = Self::with_bias(self.log_bias, self.unit, scan, priors);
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
    crate::statistics::sum(&costs) * f64::from(width * width / 6.0)
}

//! The AD model: a weighted mean of regional z-scores, on a scale that healthy people set.

use anyhow::Result;
use sulcus_cohort::{Healthy, Norms, Person, Shapes, stats};

use super::logistic::Logistic;
use super::oasis::{self, Visit, is_elderly};
use crate::metrics::sigmoid;

/// A tenth of a normal distribution lies above this many SD.
const Z_90: f64 = 1.2816;
/// Strong enough to keep the weights of such correlated regions close, as FreeSurfer's errors are not ours.
const RIDGE: f64 = 30.0;

/// Between these ages the scale moves from that of the young to that of the elderly.
/// Without an age it is that of the elderly, or most of them would look ill.
pub const BLEND_YEARS: [f64; 2] = [50.0, 65.0];

/// Which of age and sex the model is told.
#[derive(Clone, Copy, Debug)]
pub struct Known {
    pub age: bool,
    pub sex: bool,
}

impl Known {
    pub const BOTH: Self = Self { age: true, sex: true };
    pub const NEITHER: Self = Self { age: false, sex: false };
}

/// What patients teach: each region's weight, and how steeply the score rises.
#[derive(Clone, Debug)]
pub struct Weights {
    /// Their sizes sum to 1. Those of grey matter are negative.
    pub regions: Vec<(&'static str, f64)>,
    /// The log odds of dementia for each SD of atrophy.
    pub slope: f64,
}

/// What healthy people teach: the atrophy that 90% of them stay under, and its SD.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    pub cut: f64,
    pub sd: f64,
}

/// The mean z of a region's two sides.
fn z(norms: &Norms, scan: &Healthy, region: &str, known: Known) -> f64 {
    let Person { tiv_ml, age_years, sex } = scan.person;
    let person = Person { tiv_ml, age_years: age_years.filter(|_| known.age), sex: sex.filter(|_| known.sex) };
    let side = |name: String| scan.regions_ml.get(&name).and_then(|&ml| norms.z(&name, ml, &person));
    stats::mean(&["left", "right"].map(|s| side(format!("{region}_{s}")).expect("an adult with every region")))
}

/// Norms for the model's regions alone.
pub fn norms(healthy: &[&Healthy], shapes: &Shapes) -> Result<Norms> {
    let narrowed = |scan: &&Healthy| {
        let mut scan = (*scan).clone();
        scan.regions_ml.retain(|name, _| oasis::regions().any(|region| name.starts_with(region)));
        scan
    };
    Ok(Norms::fit(&healthy.iter().map(narrowed).collect::<Vec<_>>(), shapes, 0, "")?)
}

pub fn unimpaired<'a>(visits: &[&'a Visit]) -> Vec<&'a Healthy> {
    visits.iter().filter(|visit| !visit.is_impaired()).map(|visit| &visit.scan).collect()
}

impl Weights {
    /// Fits CDR above 0 against CDR 0 in the elderly, with these people's own norms.
    pub fn fit(visits: &[&Visit], norms: &Norms) -> Self {
        let elderly: Vec<_> = visits.iter().filter(|visit| is_elderly(&visit.scan)).collect();
        let fit = |features: &dyn Fn(&Healthy) -> Vec<f64>, ridge| {
            let features: Vec<_> = elderly.iter().map(|visit| features(&visit.scan)).collect();
            let rows: Vec<_> = features.iter().zip(&elderly).map(|(x, visit)| (&x[..], visit.is_impaired())).collect();
            Logistic::fit(&rows, &vec![ridge; features[0].len()]).weights
        };
        let raw = fit(&|scan| oasis::regions().map(|region| z(norms, scan, region, Known::BOTH)).collect(), RIDGE);
        let size: f64 = raw.iter().map(|weight| weight.abs()).sum();
        let mut weights = Self { regions: oasis::regions().zip(raw.iter().map(|w| w / size)).collect(), slope: 0.0 };
        let [_, scale] = weights.scales(norms, &unimpaired(visits), Known::BOTH);
        weights.slope = fit(&|scan| vec![weights.atrophy(norms, scan, Known::BOTH) / scale.sd], 1e-3)[0];
        weights
    }

    pub fn atrophy(&self, norms: &Norms, scan: &Healthy, known: Known) -> f64 {
        self.regions.iter().map(|(region, weight)| weight * z(norms, scan, region, known)).sum()
    }

    /// The scales of the young and of the elderly, whose regions shrink together and so spread further.
    pub fn scales(&self, norms: &Norms, healthy: &[&Healthy], known: Known) -> [Scale; 2] {
        [false, true].map(|elderly| {
            let elderly = elderly || healthy.iter().all(|scan| is_elderly(scan));
            let group = healthy.iter().filter(|scan| is_elderly(scan) == elderly);
            let values: Vec<f64> = group.map(|scan| self.atrophy(norms, scan, known)).collect();
            let sd = stats::sd(&values);
            Scale { cut: stats::mean(&values) + Z_90 * sd, sd }
        })
    }

    /// Scores scans against these healthy people, as the plugin does.
    pub fn scorer<'a>(
        &'a self,
        norms: &'a Norms,
        healthy: &[&Healthy],
        known: Known,
    ) -> impl Fn(&Healthy) -> f64 + use<'a> {
        let ([young, old], [from, to]) = (self.scales(norms, healthy, known), BLEND_YEARS);
        move |scan| {
            let age = scan.person.age_years.filter(|_| known.age).unwrap_or(to);
            let blend = |young: f64, old: f64| young + (old - young) * ((age - from) / (to - from)).clamp(0.0, 1.0);
            sigmoid(
                self.slope * (self.atrophy(norms, scan, known) - blend(young.cut, old.cut)) / blend(young.sd, old.sd),
            )
        }
    }
}

//! Fits norms to healthy scans: Huber regression with weak priors and a random offset for each site.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use nalgebra::{DMatrix, DVector};

use super::{
    Curve, FORMAT, Norms, NormsError, Shape, Shapes, TERMS, curve_index, decades, is_adult, log_ml, shape_of, terms,
};
use crate::{Person, Sex, stats};

const MIN_PEOPLE: usize = 20;
const MIN_PEOPLE_FOR_CURVES: usize = 100;
const CURVES_NEED: &str = " with age and sex, a tenth of them or more of each sex";
/// To correct the shapes, a tenth of the people must be at or beyond each of these ages.
const CORRECTION_SPAN_YEARS: [f64; 2] = [35.0, 75.0];
/// The places of age among the terms.
const AGE_TERMS: std::ops::Range<usize> = 3..5;

/// Residuals past this many SD count as if they lay there (Huber 1964).
const HUBER_SD: f64 = 2.0;
/// The variance of a standard normal variable that is clipped at [`HUBER_SD`].
const CLIPPED_VARIANCE: f64 = 0.9205;
const ITERATIONS: usize = 12;
/// Each term's prior weight and its precision, in people. Volumes follow head size unless the data say otherwise.
const PRIORS: [(f64, f64); TERMS] = [(0.0, 1e-9), (0.8, 0.02), (0.0, 2.0), (0.0, 1.0), (0.0, 10.0)];
/// A site's offset is believed by half once it has this many people.
const SITE_PRIOR_PEOPLE: f64 = 10.0;
/// The precision of a prior of no change in spread, in people times decades squared.
const GROWTH_PRIOR: f64 = 200.0;
/// Adjusted norms weigh the old spread as this many people.
const SPREAD_PRIOR_PEOPLE: f64 = 20.0;
const MIN_LOG_SD: f64 = 0.01;

/// One scan of a healthy person.
#[derive(Clone, Debug)]
pub struct Healthy {
    /// The same for every scan of one person. Together they weigh as one.
    pub id: String,
    /// The scanner or site, where there are several.
    pub site: Option<String>,
    /// Head size, age and sex.
    pub person: Person,
    /// Each region's volume.
    pub regions_ml: BTreeMap<String, f64>,
}

impl Norms {
    /// Fits new curves where the scans can carry them, and otherwise adjusts those of `base`.
    pub fn refit(scans: &[Healthy], base: &Self, method_version: u32, source: &str) -> Result<Self, NormsError> {
        base.check_method(method_version)?;
        Self::fit(scans, &base.shapes, method_version, source).or_else(|_| base.adjust(scans, source))
    }

    /// Fits new curves to 100 or more people of both sexes. Age acts only through `shapes`, unless enough of the
    /// people are young and enough are old to correct them.
    pub fn fit(scans: &[Healthy], shapes: &Shapes, method_version: u32, source: &str) -> Result<Self, NormsError> {
        let sample = Sample::new(scans, |person| person.age_years.is_some() && person.sex.is_some());
        let share = |has: &dyn Fn(&Person) -> bool| sample.mean(sample.scans.iter().map(|s| f64::from(has(&s.person))));
        let has_both_sexes =
            [Sex::Female, Sex::Male].iter().all(|&sex| share(&|person| person.sex == Some(sex)) >= 0.1);
        let [young, old] = CORRECTION_SPAN_YEARS.map(Some);
        let corrects = share(&|person| person.age_years <= young).min(share(&|person| person.age_years >= old)) >= 0.1;
        if sample.people < MIN_PEOPLE_FOR_CURVES || !has_both_sexes {
            return Err(NormsError::TooFew { found: sample.people, needed: MIN_PEOPLE_FOR_CURVES, with: CURVES_NEED });
        }
        let ages: Vec<f64> = sample.scans.iter().filter_map(|scan| scan.person.age_years).collect();
        let ages_years = [0.0, 1.0].map(|share| stats::quantile(&ages, share));
        let curves = |region: &str| {
            std::array::from_fn(|known| sample.curve(region, &shape_of(shapes, region), known, corrects, ages_years[1]))
        };
        let regions = sample.regions().map(|region| (region.clone(), curves(region))).collect();
        let (source, people) = (source.into(), sample.people);
        Ok(Self {
            format: FORMAT,
            method_version,
            source,
            people,
            ages_years,
            adjusted: false,
            unsteady: BTreeSet::new(),
            shapes: shapes.clone(),
            regions,
        })
    }

    /// Keeps each curve's shape, and moves its level and spread to those of 20 or more people.
    pub fn adjust(&self, scans: &[Healthy], source: &str) -> Result<Self, NormsError> {
        // Without ages, a scanner's offset cannot be told from its patients being old.
        let sample = Sample::new(scans, |person| person.age_years.is_some());
        if sample.people < MIN_PEOPLE {
            return Err(NormsError::TooFew { found: sample.people, needed: MIN_PEOPLE, with: " of known age" });
        }
        let mut regions = BTreeMap::new();
        for region in sample.regions() {
            let Some(curves) = self.regions.get(region) else { continue };
            let shape = shape_of(&self.shapes, region);
            let (residuals, sds): (Vec<f64>, Vec<f64>) = (sample.scans.iter())
                .map(|scan| {
                    let expected = curves[curve_index(&scan.person)].expected(&shape, &scan.person, self.ages_years);
                    (expected.z(scan.regions_ml[region]) * expected.log_sd, expected.log_sd)
                })
                .unzip();
            let shift = sample.centre(&residuals);
            let z: Vec<f64> = residuals.iter().zip(sds).map(|(residual, sd)| (residual - shift) / sd).collect();
            let people = sample.people as f64;
            let variance =
                (people * sample.spread(&z).powi(2) + SPREAD_PRIOR_PEOPLE) / (people - 1.0 + SPREAD_PRIOR_PEOPLE);
            let moved = curves.map(|mut curve| {
                curve.weights[0] += shift;
                // The shift is itself uncertain, by one part in `people` of the variance.
                curve.log_sd *= (variance * (1.0 + 1.0 / people)).sqrt();
                curve.rounded()
            });
            regions.insert(region.clone(), moved);
        }
        let source = format!("{source} Curves from: {}", self.source);
        Ok(Self {
            format: FORMAT,
            source,
            people: sample.people,
            adjusted: true,
            unsteady: BTreeSet::new(),
            shapes: self.shapes.clone(),
            regions,
            ..*self
        })
    }
}

impl Curve {
    fn rounded(self) -> Self {
        let round = |value: f64| (value * 1e5).round() / 1e5 + 0.0;
        Self { weights: self.weights.map(round), log_sd: round(self.log_sd), sd_growth: round(self.sd_growth) }
    }
}

/// Usable scans, weighted so that each person counts once.
struct Sample<'a> {
    scans: Vec<&'a Healthy>,
    weights: Vec<f64>,
    people: usize,
}

impl<'a> Sample<'a> {
    fn new(scans: &'a [Healthy], usable: impl Fn(&Person) -> bool) -> Self {
        let usable = |person: &Person| usable(person) && is_adult(person) && person.tiv_ml > 0.0;
        let scans: Vec<_> = scans.iter().filter(|scan| usable(&scan.person)).collect();
        let mut counts = HashMap::<&str, f64>::new();
        scans.iter().for_each(|scan| *counts.entry(&scan.id).or_default() += 1.0);
        let weights = scans.iter().map(|scan| 1.0 / counts[scan.id.as_str()]).collect();
        Self { weights, people: counts.len(), scans }
    }

    /// The regions that every scan has.
    fn regions(&self) -> impl Iterator<Item = &String> {
        let everywhere = |region: &&String| self.scans.iter().all(|scan| scan.regions_ml.contains_key(*region));
        self.scans[0].regions_ml.keys().filter(everywhere)
    }

    fn mean(&self, values: impl Iterator<Item = f64>) -> f64 {
        values.zip(&self.weights).map(|(value, weight)| value * weight).sum::<f64>() / self.people as f64
    }

    /// Huber's estimate of the SD about 0.
    fn spread(&self, residuals: &[f64]) -> f64 {
        (0..ITERATIONS).fold(stats::robust_sd(residuals), |sd, _| {
            let clipped = residuals.iter().map(|residual| residual.abs().min(HUBER_SD * sd).powi(2));
            (self.mean(clipped) / CLIPPED_VARIANCE).sqrt().max(MIN_LOG_SD)
        })
    }

    /// Huber's estimate of the mean.
    fn centre(&self, values: &[f64]) -> f64 {
        (0..ITERATIONS).fold(stats::quantile(values, 0.5), |centre, _| {
            let residuals: Vec<f64> = values.iter().map(|value| value - centre).collect();
            let limit = HUBER_SD * self.spread(&residuals);
            centre + self.mean(residuals.iter().map(|residual| residual.clamp(-limit, limit)))
        })
    }

    /// Slopes come from within sites, so that a site of young people does not bend the age curve.
    /// The curve is that of an average site, and its spread includes the spread between sites.
    fn curve(&self, region: &str, shape: &Shape, known: usize, corrects: bool, oldest: f64) -> Curve {
        let hide = |person: Person| Person {
            age_years: person.age_years.filter(|_| known & 2 != 0),
            sex: person.sex.filter(|_| known & 1 != 0),
            ..person
        };
        let people: Vec<Person> = self.scans.iter().map(|scan| hide(scan.person)).collect();
        // Without age, a site's offset would take up the age of its people.
        let sites: BTreeSet<_> = self.scans.iter().map(|scan| &scan.site).filter(|_| known & 2 != 0).collect();
        let sites = Vec::from_iter(sites);
        let design =
            DMatrix::from_fn(people.len(), TERMS + sites.len(), |row, column| match column.checked_sub(TERMS) {
                None if !corrects && AGE_TERMS.contains(&column) => 0.0,
                None => terms(&people[row], oldest)[column],
                Some(site) => f64::from(sites[site] == &self.scans[row].site),
            });
        let (ageing, widening): (Vec<f64>, Vec<f64>) =
            people.iter().map(|person| shape.at(person.age_years).into()).unzip();
        let observed = DVector::from_fn(people.len(), |n, _| {
            log_ml(self.scans[n].regions_ml[region] + shape.offset_ml) - ageing[n]
        });
        let (weights, residuals) = self.huber(&design, &observed);
        let residuals = DVector::from_fn(people.len(), |n, _| residuals[n] / widening[n].exp());

        let within = self.spread(residuals.as_slice());
        let between = weights.iter().skip(TERMS).map(|offset| offset * offset).sum::<f64>() / sites.len().max(1) as f64;
        let decades: Vec<f64> = people.iter().map(|person| person.age_years.map_or(0.0, decades)).collect();
        let middle = self.mean(decades.iter().copied());
        // Half the excess of a squared z-score is the score function of the logarithm of its SD.
        let excess =
            residuals.iter().map(|r| ((r / within).abs().min(HUBER_SD).powi(2) / CLIPPED_VARIANCE - 1.0) / 2.0);
        let sd_growth = self.mean(excess.zip(&decades).map(|(excess, decade)| excess * (decade - middle)))
            / (self.mean(decades.iter().map(|decade| (decade - middle).powi(2))) + GROWTH_PRIOR / self.people as f64);
        let sd_growth = if corrects { sd_growth } else { 0.0 };
        let unbiased = (self.people + TERMS) as f64 / (self.people - TERMS) as f64;
        let log_sd = (within * within * unbiased + between).sqrt() * (-sd_growth * middle).exp();
        Curve { weights: std::array::from_fn(|term| weights[term]), log_sd, sd_growth }.rounded()
    }

    /// Iteratively reweighted least squares. Gives the weights and the residuals.
    fn huber(&self, design: &DMatrix<f64>, observed: &DVector<f64>) -> (DVector<f64>, DVector<f64>) {
        let prior = |term: usize| PRIORS.get(term).copied().unwrap_or((0.0, SITE_PRIOR_PEOPLE));
        let precision = DVector::from_fn(design.ncols(), |term, _| prior(term).1);
        let pull = DVector::from_fn(design.ncols(), |term, _| prior(term).0 * prior(term).1);
        let median = stats::quantile(observed.as_slice(), 0.5);
        (0..ITERATIONS).fold((pull.clone(), observed.add_scalar(-median)), |(_, residuals), _| {
            let limit = HUBER_SD * self.spread(residuals.as_slice());
            let mut weighted = design.transpose();
            for (n, mut scan) in weighted.column_iter_mut().enumerate() {
                scan *= self.weights[n] * (limit / residuals[n].abs()).min(1.0);
            }
            let normal = &weighted * design + DMatrix::from_diagonal(&precision);
            let weights = normal.cholesky().expect("the priors make it positive").solve(&(weighted * observed + &pull));
            let residuals = observed - design * &weights;
            (weights, residuals)
        })
    }
}

//! How well scores separate two classes, with 95% intervals.

use std::collections::BTreeMap;
use std::fmt;

use rand::prelude::*;
use rayon::prelude::*;
use serde::Serialize;
use sulcus_cohort::stats;

const RESAMPLES: u64 = 1000;
const Z_95: f64 = 1.96;

pub fn sigmoid(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

/// Binary cross-entropy.
pub fn log_loss(logit: f64, positive: bool) -> f64 {
    let wrongness = if positive { -logit } else { logit };
    wrongness.max(0.0) + (-wrongness.abs()).exp().ln_1p()
}

/// One scored scan of a known class.
#[derive(Clone, Copy, Debug)]
pub struct Case<'a> {
    pub person: &'a str,
    pub positive: bool,
    pub score: f64,
}

/// A figure and its 95% interval. It is NaN where the cases cannot give it.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (Self { value, low, high }, digits) = (self, f.precision().unwrap_or(2));
        if value.is_nan() {
            write!(f, "n/a")
        } else {
            write!(f, "{value:.digits$} ({low:.digits$} to {high:.digits$})")
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Summary {
    pub scans: usize,
    pub people: usize,
    pub positives: usize,
    pub accuracy: Estimate,
    pub balanced_accuracy: Estimate,
    pub auc: Estimate,
    pub sensitivity: Estimate,
    pub specificity: Estimate,
}

impl Summary {
    /// A score at or above the threshold counts as positive.
    pub fn new(cases: &[Case], threshold: f64) -> Self {
        let right = |case: &Case| (case.score >= threshold) == case.positive;
        let of_class = |positive| share(cases.iter().filter(|c| c.positive == positive).map(|c| (c.person, right(c))));
        let (sensitivity, specificity) = (of_class(true), of_class(false));
        // The interval of a mean of two shares, from theirs (Zou and Donner 2008).
        let value = (sensitivity.value + specificity.value) / 2.0;
        let reach = |end: fn(&Estimate) -> f64| {
            (end(&sensitivity) - sensitivity.value).hypot(end(&specificity) - specificity.value) / 2.0
        };
        Self {
            scans: cases.len(),
            people: people(cases.iter().map(|case| case.person)).1,
            positives: cases.iter().filter(|case| case.positive).count(),
            accuracy: share(cases.iter().map(|case| (case.person, right(case)))),
            balanced_accuracy: Estimate { value, low: value - reach(|e| e.low), high: value + reach(|e| e.high) },
            auc: auc_with_interval(cases),
            sensitivity,
            specificity,
        }
    }
}

/// Each item's person as a number from 0, and how many people there are.
fn people<'a>(names: impl Iterator<Item = &'a str>) -> (Vec<usize>, usize) {
    let mut numbers = BTreeMap::new();
    let number = |name| {
        let next = numbers.len();
        *numbers.entry(name).or_insert(next)
    };
    (names.map(number).collect(), numbers.len())
}

/// The share of true items, with Wilson's interval for the number of people behind them.
pub fn share<'a>(items: impl Iterator<Item = (&'a str, bool)>) -> Estimate {
    let (names, hits): (Vec<_>, Vec<_>) = items.map(|(person, hit)| (person, f64::from(hit))).unzip();
    let (value, n) = (stats::mean(&hits), people(names.into_iter()).1 as f64);
    let middle = (n * value + Z_95 * Z_95 / 2.0) / (n + Z_95 * Z_95);
    let reach = Z_95 * (n * value * (1.0 - value) + Z_95 * Z_95 / 4.0).sqrt() / (n + Z_95 * Z_95);
    Estimate { value, low: (middle - reach).max(0.0), high: middle + reach }
}

/// The area under the ROC curve.
pub fn auc(cases: &[Case]) -> f64 {
    let sorted = by_score(cases);
    weighted_auc(&sorted, &vec![1.0; sorted.len()])
}

/// The interval is from resampling people.
pub fn auc_with_interval(cases: &[Case]) -> Estimate {
    let sorted = by_score(cases);
    let (person, count) = people(sorted.iter().map(|case| case.person));
    let resample = |seed| {
        let (rng, mut drawn) = (&mut StdRng::seed_from_u64(seed), vec![0.0; count]);
        (0..count).for_each(|_| drawn[rng.random_range(0..count)] += 1.0);
        weighted_auc(&sorted, &person.iter().map(|&person| drawn[person]).collect::<Vec<_>>())
    };
    let values: Vec<f64> = (0..RESAMPLES).into_par_iter().map(resample).filter(|auc| auc.is_finite()).collect();
    Estimate { value: auc(cases), low: stats::quantile(&values, 0.025), high: stats::quantile(&values, 0.975) }
}

pub fn by_score<'a>(cases: &[Case<'a>]) -> Vec<Case<'a>> {
    let mut sorted = cases.to_vec();
    sorted.sort_by(|a, b| a.score.total_cmp(&b.score));
    sorted
}

fn weighted_auc(sorted: &[Case], weights: &[f64]) -> f64 {
    let (mut negatives, mut positives, mut pairs, mut weights) = (0.0, 0.0, 0.0, weights.iter());
    for tied in sorted.chunk_by(|a, b| a.score == b.score) {
        let mut here = [0.0; 2];
        tied.iter().zip(weights.by_ref()).for_each(|(case, weight)| here[usize::from(case.positive)] += weight);
        pairs += here[1] * (negatives + here[0] / 2.0);
        (negatives, positives) = (negatives + here[0], positives + here[1]);
    }
    pairs / (negatives * positives)
}

/// Spearman's rank correlation, with Fisher's interval for this many people (Fieller et al. 1957).
pub fn spearman(pairs: &[(f64, f64)], people: usize) -> Estimate {
    let centred_ranks = |values: Vec<f64>| {
        let mut sorted = values.clone();
        sorted.sort_by(f64::total_cmp);
        let rank = |v: &f64| sorted.partition_point(|s| s < v) + sorted.partition_point(|s| s <= v);
        values.iter().map(|value| rank(value) as f64 - values.len() as f64).collect::<Vec<_>>()
    };
    let (x, y) = pairs.iter().copied().unzip();
    let (x, y) = (centred_ranks(x), centred_ranks(y));
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let value = dot(&x, &y) / (dot(&x, &x) * dot(&y, &y)).sqrt();
    let reach = Z_95 * (1.06 / (people as f64 - 3.0).max(1e-3)).sqrt();
    Estimate { value, low: (value.atanh() - reach).tanh(), high: (value.atanh() + reach).tanh() }
}

/// Cohen's d of the positives' scores over the negatives'.
pub fn cohens_d(cases: &[Case]) -> f64 {
    let [low, high] = [false, true]
        .map(|class| cases.iter().filter(|case| case.positive == class).map(|case| case.score).collect::<Vec<_>>());
    let squares = |values: &[f64]| stats::sd(values).powi(2) * (values.len() as f64 - 1.0);
    (stats::mean(&high) - stats::mean(&low)) / ((squares(&low) + squares(&high)) / (cases.len() as f64 - 2.0)).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cases(copies: usize) -> Vec<Case<'static>> {
        let scores = [0.1, 0.2, 0.4, 0.6, 0.4, 0.7, 0.8, 0.9];
        let case = |n: usize| Case { person: &"abcdefgh"[n..=n], positive: n >= 4, score: scores[n] };
        (0..8 * copies).map(|n| case(n % 8)).collect()
    }

    #[test]
    fn figures_match_those_worked_by_hand() {
        let summary = Summary::new(&cases(1), 0.4);
        assert_eq!((summary.auc.value, summary.balanced_accuracy.value), (14.5 / 16.0, 0.75));
        assert_eq!(
            format!("{} {}", summary.sensitivity, summary.specificity),
            "1.00 (0.51 to 1.00) 0.50 (0.15 to 0.85)"
        );
        assert!((cohens_d(&cases(1)) - 1.7131).abs() < 1e-3);
        let rho = spearman(&[(1.0, 30.0), (2.0, 28.0), (3.0, 28.0), (9.0, 20.0)], 4).value;
        assert!((rho + 0.9_f64.sqrt()).abs() < 1e-12);
        assert_eq!(Summary::new(&cases(1)[..4], 0.5).auc.to_string(), "n/a");
    }

    #[test]
    fn repeat_scans_do_not_narrow_an_interval() {
        let [once, thrice] = [1, 3].map(|copies| Summary::new(&cases(copies), 0.5));
        assert_eq!((once.auc.low, once.accuracy.low), (thrice.auc.low, thrice.accuracy.low));
    }
}

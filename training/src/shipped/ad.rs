//! Fits and measures the `ad` and `mci-risk` plugins.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use rand::prelude::*;
use sulcus_cohort::{Healthy, Norms, SHAPE_YEARS, Shapes, stats};

use super::atrophy::{self, Known, Weights, unimpaired};
use super::oasis::{ELDERLY_YEARS, Visit, is_elderly};
use super::{FOLDS, age_range, weight_list, write_card, write_constants};
use crate::data::folds::deal;
use crate::metrics::{self, Case, Estimate, Summary};
use crate::report::{SCREENING_THRESHOLD, THRESHOLD};

const REPEATS: u64 = 20;
const AGE_BANDS: [(&str, std::ops::Range<f64>); 4] =
    [("Under 40", 0.0..40.0), ("40 to 59", 40.0..60.0), ("60 to 69", 60.0..70.0), ("70 or more", 70.0..120.0)];

pub fn make(cohort: &[Healthy], shapes: &Shapes, [first, second]: &[Vec<Visit>; 2], plugins: &Path) -> Result<()> {
    let (first, second, cohort) = (Vec::from_iter(first), Vec::from_iter(second), Vec::from_iter(cohort));
    let weights = Weights::fit(&first, &oasis_norms(&first)?);

    let norms = atrophy::norms(&cohort, shapes)?;
    let scale = |age, sex| weights.scales(&norms, &cohort, Known { age, sex });
    let scales = [false, true].map(|age| [false, true].map(|sex| scale(age, sex)));
    let [youngest, oldest] = age_range(cohort.iter().copied());
    let [.., covered] = SHAPE_YEARS;
    let constants = [
        format!("WEIGHTS: {}", weight_list(weights.regions.iter().copied())),
        format!("SLOPE: f64 = {:.5}", weights.slope),
        format!("SCALES: [[[Scale; 2]; 2]; 2] = [\n    {:.5?},\n    {:.5?},\n]", scales[0], scales[1]),
        format!("BLEND_YEARS: [f64; 2] = {:?}", atrophy::BLEND_YEARS),
        format!("COVERED_YEARS: [f64; 2] = {:?}", [ELDERLY_YEARS, covered]),
    ];
    write_constants(&plugins.join("ad"), &constants)?;

    let [with_both, with_neither] = [Known::BOTH, Known::NEITHER].map(|known| oasis_1_row(&first, known));
    let second_scores = oasis_2_scores(&first, &second, weights.slope)?;
    let weight = |(region, weight): &(&str, f64)| format!("{} {weight:.2}", region.replace('_', " "));
    let card = format!(
        include_str!("cards/ad.md"),
        weights = weights.regions.iter().map(weight).collect::<Vec<_>>().join(", "),
        people = norms.people,
        elderly = cohort.iter().filter(|scan| is_elderly(scan)).map(|scan| &scan.id).collect::<BTreeSet<_>>().len(),
        youngest = youngest,
        oldest = oldest,
        covered = covered,
        patients = first.iter().filter(|visit| visit.is_impaired()).count(),
        controls = first.iter().filter(|visit| !visit.is_impaired() && is_elderly(&visit.scan)).count(),
        repeats = REPEATS,
        with_both = with_both?,
        with_neither = with_neither?,
        visits = second.len(),
        oasis_2 = figures_row(&[cases(&second, &second_scores)]),
        healthy = healthy_rows(&cohort, shapes, &weights)?,
        oasis_credit = include_str!("cards/oasis.md"),
    );
    write_card(&plugins.join("ad"), &card)?;
    write_card(&plugins.join("mci-risk"), &progression_card(&second, &second_scores, covered))
}

/// OASIS has the ages for curves of its own.
fn oasis_norms(visits: &[&Visit]) -> Result<Norms> {
    atrophy::norms(&unimpaired(visits), &Shapes::new())
}

/// Each item's score from `fit`, which is given the other folds' items and then the held-out ones.
fn cross_validate<T>(
    items: &[&T],
    person: impl Fn(&T) -> (&str, bool),
    seed: u64,
    fit: impl Fn(&[&T], &[&T]) -> Result<Vec<f64>>,
) -> Result<Vec<f64>> {
    let people: Vec<_> = items.iter().map(|item| person(item)).collect();
    let (fold_of, mut scores) = (deal(&people, FOLDS, &mut StdRng::seed_from_u64(seed)), vec![0.0; items.len()]);
    for fold in 0..FOLDS {
        let (test, train): (Vec<usize>, Vec<usize>) = (0..items.len()).partition(|&n| fold_of[n] == fold);
        let pick = |chosen: &[usize]| chosen.iter().map(|&n| items[n]).collect::<Vec<_>>();
        test.iter().zip(fit(&pick(&train), &pick(&test))?).for_each(|(&n, score)| scores[n] = score);
    }
    Ok(scores)
}

fn by_person(visit: &Visit) -> (&str, bool) {
    (&visit.scan.id, visit.is_impaired())
}

/// The elderly visits.
fn cases<'a>(visits: &[&'a Visit], scores: &[f64]) -> Vec<Case<'a>> {
    let elderly = visits.iter().zip(scores).filter(|(visit, _)| is_elderly(&visit.scan));
    elderly.map(|(visit, &score)| Case { person: &visit.scan.id, positive: visit.is_impaired(), score }).collect()
}

/// Norms, weights and scale are all fitted again in each fold.
fn oasis_1_row(visits: &[&Visit], known: Known) -> Result<String> {
    let fit = |train: &[&Visit], test: &[&Visit]| {
        let norms = oasis_norms(train)?;
        let weights = Weights::fit(train, &norms);
        let score = weights.scorer(&norms, &unimpaired(train), known);
        Ok(test.iter().map(|visit| score(&visit.scan)).collect())
    };
    let repeat = |seed| Ok(cases(visits, &cross_validate(visits, by_person, seed, fit)?));
    Ok(figures_row(&(0..REPEATS).map(repeat).collect::<Result<Vec<_>>>()?))
}

/// OASIS-2 has only the hippocampus. The norms are those of OASIS-1, adjusted to the other folds' healthy visits.
fn oasis_2_scores(first: &[&Visit], second: &[&Visit], slope: f64) -> Result<Vec<f64>> {
    let (base, weights) = (oasis_norms(first)?, Weights { regions: vec![("hippocampus", -1.0)], slope });
    cross_validate(second, by_person, 0, |train, test| {
        let healthy = unimpaired(train);
        let norms = base.adjust(&healthy.iter().copied().cloned().collect::<Vec<_>>(), "")?;
        let score = weights.scorer(&norms, &healthy, Known::BOTH);
        Ok(test.iter().map(|visit| score(&visit.scan)).collect())
    })
}

/// AUC, then sensitivity and specificity at both thresholds, each the mean over the repeats.
fn figures_row(repeats: &[Vec<Case>]) -> String {
    let row = |cases: &Vec<Case>| {
        let [at, screening] = [THRESHOLD, SCREENING_THRESHOLD].map(|threshold| Summary::new(cases, threshold));
        [at.auc, at.sensitivity, at.specificity, screening.sensitivity, screening.specificity]
    };
    assert!(repeats.iter().flatten().all(|case| case.score.is_finite()), "every scan has a score");
    let rows: Vec<_> = repeats.iter().map(row).collect();
    let cell = |n: usize| {
        let mean = |part: fn(&Estimate) -> f64| stats::mean(&rows.iter().map(|row| part(&row[n])).collect::<Vec<_>>());
        Estimate { value: mean(|e| e.value), low: mean(|e| e.low), high: mean(|e| e.high) }.to_string()
    };
    (0..rows[0].len()).map(cell).collect::<Vec<_>>().join(" | ")
}

/// The share of held-out healthy people under the threshold, by site and by age.
fn healthy_rows(cohort: &[&Healthy], shapes: &Shapes, weights: &Weights) -> Result<String> {
    let fit = |known, train: &[&Healthy], test: &[&Healthy]| -> Result<Vec<f64>> {
        let norms = atrophy::norms(train, shapes)?;
        Ok(test.iter().copied().map(weights.scorer(&norms, train, known)).collect())
    };
    let held_out = |known| cross_validate(cohort, |scan| (&scan.id, is_elderly(scan)), 0, |a, b| fit(known, a, b));
    let scores = [held_out(Known::BOTH)?, held_out(Known::NEITHER)?];
    let row = |name: &str, members: &[&Healthy], scores: [&[f64]; 2]| {
        let under =
            |scores: &[f64]| metrics::share(members.iter().zip(scores).map(|(m, &s)| (&m.id[..], s < THRESHOLD)));
        format!("| {name} | {} | {} | {} |\n", members.len(), under(scores[0]), under(scores[1]))
    };
    let part = |name: &str, belongs: &dyn Fn(&Healthy) -> bool| {
        let chosen: Vec<usize> = (0..cohort.len()).filter(|&n| belongs(cohort[n])).collect();
        let [both, neither] = scores.each_ref().map(|scores| chosen.iter().map(|&n| scores[n]).collect::<Vec<_>>());
        row(name, &chosen.iter().map(|&n| cohort[n]).collect::<Vec<_>>(), [&both, &neither])
    };

    let mut rows = part("All", &|_| true);
    for (name, years) in AGE_BANDS {
        rows += &part(name, &|scan| scan.person.age_years.is_some_and(|age| years.contains(&age)));
    }
    for site in cohort.iter().filter_map(|scan| scan.site.as_ref()).collect::<BTreeSet<_>>() {
        rows += &part(site, &|scan| scan.site.as_ref() == Some(site));
        let (own, others): (Vec<&Healthy>, Vec<_>) = cohort.iter().partition(|scan| scan.site.as_ref() == Some(site));
        // The largest site leaves too few people for norms.
        if let (Ok(both), Ok(neither)) = (fit(Known::BOTH, &others, &own), fit(Known::NEITHER, &others, &own)) {
            rows += &row(&format!("{site}, with the site left out"), &own, [&both, &neither]);
        }
    }
    Ok(rows)
}

/// People rated 0.5 at their first visit, against whether they later reached 1.
fn progression_card(visits: &[&Visit], scores: &[f64], oldest: f64) -> String {
    let own = |id: &str| visits.iter().filter(|visit| visit.scan.id == id).collect::<Vec<_>>();
    let starts = visits.iter().zip(scores).filter(|(visit, _)| visit.days == 0.0 && visit.cdr == 0.5);
    let case = |(visit, &score): (&&Visit, &f64)| (own(&visit.scan.id)[0].scan.id.as_str(), score);
    let cases: Vec<_> = (starts.map(case))
        .map(|(person, score)| Case { person, score, positive: own(person).iter().any(|visit| visit.cdr >= 1.0) })
        .collect();
    let years = |case: &Case| own(case.person).iter().map(|visit| visit.days / 365.25).fold(0.0, f64::max);

    let bands =
        [("Low", 0.0..SCREENING_THRESHOLD), ("Intermediate", SCREENING_THRESHOLD..THRESHOLD), ("High", THRESHOLD..2.0)];
    let row = |(name, range): (&str, std::ops::Range<f64>)| {
        let inside: Vec<_> = cases.iter().filter(|case| range.contains(&case.score)).collect();
        let share = metrics::share(inside.iter().map(|case| (case.person, case.positive)));
        format!("| {name} | {} | {} | {share} |\n", inside.len(), inside.iter().filter(|case| case.positive).count())
    };
    format!(
        include_str!("cards/mci-risk.md"),
        people = cases.len(),
        progressed = cases.iter().filter(|case| case.positive).count(),
        years = stats::quantile(&cases.iter().map(years).collect::<Vec<_>>(), 0.5),
        auc = metrics::auc_with_interval(&cases),
        bands = bands.map(row).concat(),
        oldest = oldest,
        oasis_credit = include_str!("cards/oasis.md"),
    )
}

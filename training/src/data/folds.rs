//! Divides scans into training, validation and test sets, with each person in one of them.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use rand::prelude::*;

use super::Sample;

const ALLOCATIONS: usize = 10_000;
const VALIDATION_SCANS: usize = 600;
/// Takes the place of [`VALIDATION_SCANS`] in a small cohort.
const VALIDATION_SHARE: f64 = 0.15;

pub struct Fold<'a> {
    pub train: Vec<&'a Sample>,
    /// Chooses the epoch to keep.
    pub validation: Vec<&'a Sample>,
    pub test: Vec<&'a Sample>,
}

/// For each item, its fold: people are shuffled and dealt out class by class.
pub fn deal(people: &[(&str, bool)], folds: usize, rng: &mut StdRng) -> Vec<usize> {
    let mut distinct: Vec<_> = people.iter().copied().collect::<BTreeMap<_, _>>().into_iter().collect();
    distinct.shuffle(rng);
    distinct.sort_by_key(|&(_, positive)| positive);
    let fold: HashMap<_, _> = distinct.iter().enumerate().map(|(n, &(person, _))| (person, n % folds)).collect();
    people.iter().map(|(person, _)| fold[person]).collect()
}

/// Random folds by person.
pub fn by_person<'a>(samples: &[&'a Sample], folds: usize, seed: u64) -> Result<Vec<Fold<'a>>> {
    let rng = &mut StdRng::seed_from_u64(seed);
    let people: Vec<_> = samples.iter().map(|sample| (sample.person.as_str(), sample.is_positive())).collect();
    let tested_in: Vec<_> = deal(&people, folds, rng).into_iter().map(Some).collect();
    divide(samples, &tested_in, folds, rng)
}

/// Folds of whole groups: the best balanced, in each class, of many random allocations.
/// The `always_train` largest groups are never tested on.
pub fn by_group<'a>(samples: &[&'a Sample], folds: usize, always_train: usize, seed: u64) -> Result<Vec<Fold<'a>>> {
    let rng = &mut StdRng::seed_from_u64(seed);
    let mut counts = BTreeMap::<&str, [f64; 2]>::new();
    for sample in samples {
        let group = sample.group.as_deref().with_context(|| format!("{} has a blank --group cell", sample.person))?;
        counts.entry(group).or_default()[usize::from(sample.is_positive())] += 1.0;
    }
    let mut groups = Vec::from_iter(counts);
    groups.sort_by_key(|(_, [negative, positive])| (negative + positive) as usize);
    groups.truncate(groups.len().saturating_sub(always_train));
    ensure!(
        groups.len() >= folds,
        "{folds} folds need {folds} groups to test on, and there are {}; lower --folds, or give --group person",
        groups.len()
    );

    let totals = [0, 1].map(|class| groups.iter().map(|(_, counts)| counts[class]).sum::<f64>().max(1.0));
    let allocate = |_| {
        let mut allocation: Vec<_> =
            (0..groups.len()).map(|n| if n < folds { n } else { rng.random_range(0..folds) }).collect();
        allocation.shuffle(rng);
        let mut shares = vec![[0.0; 2]; folds];
        for ((_, counts), &fold) in groups.iter().zip(&allocation) {
            (0..2).for_each(|class| shares[fold][class] += counts[class] / totals[class]);
        }
        (shares.as_flattened().iter().map(|share| share * share).sum::<f64>(), allocation)
    };
    let (_, best) = (0..ALLOCATIONS).map(allocate).min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are some");
    let fold_of: HashMap<_, _> = groups.iter().map(|(group, _)| Some(*group)).zip(best).collect();
    let tested_in: Vec<_> = samples.iter().map(|sample| fold_of.get(&sample.group.as_deref()).copied()).collect();
    divide(samples, &tested_in, folds, rng)
}

fn divide<'a>(
    samples: &[&'a Sample],
    tested_in: &[Option<usize>],
    folds: usize,
    rng: &mut StdRng,
) -> Result<Vec<Fold<'a>>> {
    let mut seen = HashMap::new();
    for (sample, fold) in samples.iter().zip(tested_in) {
        let (first, first_fold) = seen.entry(&sample.person).or_insert((sample, fold));
        if *first_fold != fold {
            let [a, b] = [first, sample].map(|sample| sample.group.as_deref().unwrap_or_default());
            bail!(
                "participant {} has scans in both {a} and {b}, and would be on both sides of a fold; \
                 give their rows one value, or give --group person",
                sample.person
            );
        }
    }
    let fold = |n| {
        let side = |tested| samples.iter().zip(tested_in).filter(move |(_, fold)| (**fold == Some(n)) == tested);
        let [rest, test] = [false, true].map(|tested| side(tested).map(|(sample, _)| *sample).collect::<Vec<_>>());
        ensure!(!test.is_empty(), "there are fewer people than folds");
        Ok(Fold { test, ..without_test(&rest, rng).with_context(|| format!("fold {}", n + 1))? })
    };
    (0..folds).map(fold).collect()
}

/// Sets some people aside for validation, and trains on the rest.
pub fn without_test<'a>(samples: &[&'a Sample], rng: &mut StdRng) -> Result<Fold<'a>> {
    let people: Vec<_> = samples.iter().map(|sample| (sample.person.as_str(), sample.is_positive())).collect();
    let parts = (samples.len() as f64 / VALIDATION_SCANS as f64).max(1.0 / VALIDATION_SHARE).round() as usize;
    let mut part = deal(&people, parts, rng).into_iter();
    let (validation, train): (Vec<&Sample>, Vec<_>) = samples.iter().partition(|_| part.next() == Some(0));
    let classes: HashSet<_> = train.iter().map(|sample| sample.is_positive()).collect();
    ensure!(classes.len() == 2, "the training set lacks a class; it needs more people of each");
    Ok(Fold { train, validation, test: Vec::new() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Class;

    /// Two scans of each person. Site `n` has `10 * (n + 1)` people.
    fn cohort(sites: usize) -> Vec<Sample> {
        let people = (0..sites).flat_map(|site| (0..10 * (site + 1)).map(move |n| (site, n)));
        let sample = |(site, n): (usize, usize)| Sample {
            person: format!("{site}-{n}"),
            class: if n % 10 < 3 { Class::Positive } else { Class::Negative },
            group: Some(format!("site{site}")),
            ..Sample::default()
        };
        people.flat_map(|person| [sample(person), sample(person)]).collect()
    }

    fn assert_apart(fold: &Fold) {
        let [a, b, c] = [&fold.train, &fold.validation, &fold.test]
            .map(|side| side.iter().map(|sample| &sample.person).collect::<HashSet<_>>());
        assert!(a.is_disjoint(&b) && a.is_disjoint(&c) && b.is_disjoint(&c));
    }

    #[test]
    fn random_folds_test_everyone_once_and_keep_the_classes_even() {
        let cohort = cohort(4);
        for fold in by_person(&cohort.iter().collect::<Vec<_>>(), 5, 1).unwrap() {
            assert_apart(&fold);
            assert_eq!((fold.test.len(), fold.test.iter().filter(|s| s.is_positive()).count()), (40, 12));
        }
    }

    #[test]
    fn group_folds_are_balanced_and_keep_the_largest_sets_in_training() {
        let cohort = cohort(28);
        for fold in by_group(&cohort.iter().collect::<Vec<_>>(), 5, 3, 1).unwrap() {
            assert_apart(&fold);
            assert!(fold.test.len().abs_diff(1300) <= 120 && fold.validation.len().abs_diff(600) < 40);
            let tested: HashSet<_> = fold.test.iter().filter_map(|sample| sample.group.as_deref()).collect();
            assert!(["site25", "site26", "site27"].iter().all(|large| !tested.contains(large)));
            assert!(fold.train.iter().all(|sample| !tested.contains(sample.group.as_deref().unwrap())));
        }
    }

    #[test]
    fn a_person_at_two_sites_is_an_error() {
        let mut cohort = cohort(3);
        cohort[1].group = Some("site2".into());
        let error = by_group(&cohort.iter().collect::<Vec<_>>(), 3, 0, 1).err().unwrap();
        assert!(error.to_string().contains("participant 0-0 has scans in both site0 and site2"));
    }
}

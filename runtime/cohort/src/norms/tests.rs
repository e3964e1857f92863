use super::*;
use crate::stats;

/// Evenly spread numbers in 0 to 1, a different sequence for each `root`.
fn uniform(n: usize, root: f64) -> f64 {
    ((n + 1) as f64 * root.sqrt()).fract()
}

fn true_ml(person: &Person) -> f64 {
    let late = ((person.age_years.unwrap() - 50.0) / 10.0).max(0.0);
    4.0 * (person.tiv_ml / 1450.0).powf(0.7) * (-0.015 * late * late).exp()
}

/// People whose volumes scatter by 8% about [`true_ml`] times `scale`.
fn people(count: usize, [youngest, oldest]: [f64; 2], scale: f64, site: &str) -> Vec<Healthy> {
    let scan = |n: usize| {
        let sex = Some([Sex::Female, Sex::Male][n % 2]);
        let age_years = Some(youngest + (oldest - youngest) * uniform(n, 2.0));
        let person = Person { tiv_ml: 1200.0 + 500.0 * uniform(n, 3.0), age_years, sex };
        let normal = (-2.0 * uniform(n, 5.0).ln()).sqrt() * (std::f64::consts::TAU * uniform(n, 7.0)).cos();
        let regions_ml = [("region".into(), scale * true_ml(&person) * (0.08 * normal).exp())].into();
        Healthy { id: format!("{site}{n}"), site: Some(site.into()), person, regions_ml }
    };
    (0..count).map(scan).collect()
}

/// The course of [`true_ml`], with a spread that has doubled by 93.
fn true_shape() -> Shapes {
    let log_ml = SHAPE_YEARS.map(|years| (true_ml(&at(years)) / true_ml(&at(50.0))).ln());
    let log_spread = SHAPE_YEARS.map(|years| if years > 90.0 { 2_f64.ln() } else { 0.0 });
    [("region".into(), Shape { log_ml, log_spread, offset_ml: 0.0 })].into()
}

fn at(age: f64) -> Person {
    Person { tiv_ml: 1500.0, age_years: Some(age), sex: Some(Sex::Female) }
}

fn z(norms: &Norms, scans: &[Healthy]) -> Vec<f64> {
    scans.iter().map(|scan| norms.z("region", scan.regions_ml["region"], &scan.person).unwrap()).collect()
}

fn fitted(scans: &[Healthy]) -> Norms {
    Norms::fit(scans, &Shapes::new(), 1, "test").unwrap()
}

#[test]
fn curves_recover_the_truth_despite_outliers() {
    let mut scans = people(400, [20.0, 82.0], 1.0, "a");
    let clean = scans.clone();
    scans.iter_mut().step_by(41).for_each(|scan| *scan.regions_ml.get_mut("region").unwrap() = 0.0);
    let norms = fitted(&scans);
    for age in [20.0, 50.0, 80.0] {
        let ratio = norms.expected("region", &at(age)).unwrap().ml / true_ml(&at(age));
        assert!((ratio - 1.0).abs() < 0.025, "{age}: {ratio}");
    }
    assert!((stats::sd(&z(&norms, &clean)) - 1.0).abs() < 0.12);
}

#[test]
fn curves_go_on_straight_to_100_and_answer_only_for_adults() {
    let norms = fitted(&people(200, [20.0, 82.0], 1.0, "a"));
    let [a, b, c] = [84.0, 92.0, 100.0].map(|age| norms.expected("region", &at(age)).unwrap());
    assert!(c.ml < b.ml && (b.ml / a.ml - c.ml / b.ml).abs() < 1e-9 && a.log_sd == c.log_sd);
    assert_eq!([17.0, 102.0].map(|age| norms.expected("region", &at(age))), [None; 2]);
    let unknown = norms.expected("region", &Person { age_years: None, sex: None, ..at(0.0) }).unwrap();
    assert!(unknown.log_sd > norms.expected("region", &at(50.0)).unwrap().log_sd);
}

#[test]
fn a_person_counts_once_and_a_young_site_does_not_bend_the_curve() {
    // Old enough that the curve is fitted to these people, even once the young site has joined them.
    let mut scans = people(200, [20.0, 90.0], 1.0, "a");
    let ml = |scans: &[Healthy], age| fitted(scans).expected("region", &at(age)).unwrap().ml;
    let (young, slope) = (ml(&scans, 25.0), ml(&scans, 25.0) / ml(&scans, 70.0));
    scans.extend(vec![scans[3].clone(); 50]);
    assert_eq!(fitted(&scans).people, 200);
    assert!((ml(&scans, 25.0) / young - 1.0).abs() < 1e-3);
    scans.extend(people(80, [20.0, 35.0], 1.15, "b"));
    assert!((ml(&scans, 25.0) / ml(&scans, 70.0) / slope - 1.0).abs() < 0.02);
}

#[test]
fn a_few_old_people_move_the_curves_and_keep_their_shape() {
    let base = fitted(&people(200, [20.0, 82.0], 1.0, "a"));
    let norms = Norms::refit(&people(20, [65.0, 75.0], 1.2, "b"), &base, 1, "b").unwrap();
    let others = z(&norms, &people(300, [20.0, 82.0], 1.2, "c"));
    assert!(norms.adjusted && stats::mean(&others).abs() < 0.4 && (stats::sd(&others) - 1.0).abs() < 0.25);

    let same_person: Vec<_> =
        people(30, [65.0, 75.0], 1.2, "b").into_iter().map(|s| Healthy { id: "x".into(), ..s }).collect();
    assert!(matches!(Norms::refit(&same_person, &base, 1, ""), Err(NormsError::TooFew { found: 1, .. })));
    assert_eq!(Norms::refit(&people(20, [65.0, 75.0], 1.2, "b"), &base, 2, "").unwrap_err().code(), "stale_norms");
}

#[test]
fn files_round_trip_and_other_formats_are_refused() {
    let norms = Norms::fit(&people(200, [20.0, 82.0], 1.0, "a"), &true_shape(), 1, "\"shapes\":{ }],").unwrap();
    assert_eq!(Norms::parse(norms.to_json().as_bytes()).unwrap(), norms);
    assert!(matches!(Norms::parse(br#"{"format": 3}"#), Err(NormsError::Format(3))));
}

#[test]
fn a_sample_without_old_people_ages_as_its_shape_does() {
    let norms = Norms::fit(&people(200, [20.0, 55.0], 1.0, "a"), &true_shape(), 1, "").unwrap();
    let refitted = Norms::refit(&people(150, [30.0, 70.0], 1.1, "b"), &norms, 1, "").unwrap();
    for (norms, scale) in [(norms, 1.0), (refitted, 1.1)] {
        let [young, old] = [25.0, 93.0].map(|age| norms.expected("region", &at(age)).unwrap());
        assert!((old.ml / (scale * true_ml(&at(93.0))) - 1.0).abs() < 0.02);
        assert!((old.log_sd / young.log_sd - 2.0).abs() < 1e-9);
    }
}

#[test]
fn a_sample_with_old_people_corrects_a_wrong_shape() {
    let mut too_steep = true_shape();
    too_steep.values_mut().for_each(|shape| shape.log_ml = shape.log_ml.map(|change| 2.0 * change));
    let norms = Norms::fit(&people(400, [20.0, 85.0], 1.0, "a"), &too_steep, 1, "").unwrap();
    assert!((norms.expected("region", &at(80.0)).unwrap().ml / true_ml(&at(80.0)) - 1.0).abs() < 0.03);
}

#[test]
fn the_built_in_hippocampus_ages_as_published_and_the_thalamus_and_putamen_shrink() {
    let expected = |region, age| Norms::shipped().expected(region, &at(age)).unwrap();
    // NiChart's curves give 1.7 SD from 62 to 89.
    let gain = expected("hippocampus_left", 89.0).z(expected("hippocampus_left", 62.0).ml);
    assert!((1.3..2.5).contains(&gain), "{gain}");
    for region in ["thalamus_left", "putamen_right"] {
        assert!([30.0, 50.0, 70.0, 90.0].map(|age| expected(region, age).ml).is_sorted_by(|a, b| a > b), "{region}");
    }
}

#[test]
fn an_unsteady_region_has_no_z_until_a_site_fits_its_own_level() {
    let mut base = fitted(&people(200, [20.0, 82.0], 1.0, "a"));
    base.unsteady.insert("region".into());
    assert_eq!(base.z("region", 4.0, &at(50.0)), None);
    let site = people(30, [40.0, 70.0], 1.2, "b");
    assert!(stats::mean(&z(&Norms::refit(&site, &base, 1, "b").unwrap(), &site)).abs() < 0.1);
}

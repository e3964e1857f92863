//! Scores medial temporal atrophy from regional z-scores.

use sulcus_sdk::{Error, Output, Plugin, Scan};

/// The atrophy that 90% of healthy people stay under, and its SD among them.
struct Scale {
    cut: f64,
    sd: f64,
}

// SCALES is by whether the age is known, then whether the sex is, and then for the young and the elderly.
include!("fitted.rs");

struct Alzheimers;

impl Plugin for Alzheimers {
    fn score(scan: &Scan) -> Result<Output, Error> {
        let z = |name: String| scan.region(&name)?.z.ok_or(Error::not_applicable("These maps have no z-scores."));
        let (mut output, mut atrophy) = (Output::default(), 0.0);
        for (region, weight) in WEIGHTS {
            let z = (z(format!("{region}_left"))? + z(format!("{region}_right"))?) / 2.0;
            atrophy += weight * z;
            output = output.finding(format!("{region}_z"), format!("Mean z, {}", region.replace('_', " ")), z, "");
        }
        let Scale { cut, sd } = scale(scan);
        output.value = 1.0 / (1.0 + (-SLOPE * (atrophy - cut) / sd).exp());
        if scan.screening_threshold.is_some_and(|level| output.value >= level) && Some(output.value) < scan.threshold {
            output = output.note("screening", "The score reaches the screening threshold.");
        }
        Ok(flagged(output, scan))
    }
}

/// An unknown age gets the scale of the elderly.
fn scale(scan: &Scan) -> Scale {
    let [young, old] = &SCALES[usize::from(scan.age.is_some())][usize::from(scan.sex.is_some())];
    let [from, to] = BLEND_YEARS;
    let share = scan.age.map_or(1.0, |age| ((age - from) / (to - from)).clamp(0.0, 1.0));
    Scale { cut: young.cut + (old.cut - young.cut) * share, sd: young.sd + (old.sd - young.sd) * share }
}

fn flagged(mut output: Output, scan: &Scan) -> Output {
    if scan.sex.is_none() {
        output = output.flag("no_sex", "The sex is unknown, so the score is from a model for adults of either sex.");
    }
    let [youngest, oldest] = COVERED_YEARS;
    match scan.age.map(f64::floor) {
        None => output.flag(
            "no_age",
            "The age is unknown, so the score is from a model that does not need it. It assumes an adult, \
             and compares with healthy people of 60 or more.",
        ),
        Some(age) if age < youngest => {
            output.flag("age_outside_data", format!("The model has seen no patient under {youngest} years."))
        }
        Some(age) if age > oldest => {
            output.flag("age_outside_data", format!("The norms are extrapolated beyond {oldest} years."))
        }
        Some(_) => output,
    }
}

sulcus_sdk::export!(Alzheimers);

#[cfg(test)]
mod tests {
    use sulcus_sdk::Sex;

    use super::*;

    /// Every region lies `loss` SD on the side of disease.
    fn score(loss: Option<f64>, age: Option<f64>, sex: Option<Sex>) -> Result<Output, Error> {
        let mut scan = Scan::default();
        (scan.age, scan.sex) = (age, sex);
        for ((region, weight), side) in WEIGHTS.iter().flat_map(|region| [(region, "left"), (region, "right")]) {
            scan = scan.with_region(&format!("{region}_{side}"), 1.0, loss.map(|loss| loss * weight.signum()));
        }
        Alzheimers::score(&scan)
    }

    #[test]
    fn an_average_brain_scores_low_and_a_shrunken_one_high() {
        for (age, sex) in [(Some(70.0), Some(Sex::Female)), (Some(70.0), None), (None, None)] {
            assert!(score(Some(0.0), age, sex).unwrap().value < 0.3);
            assert!(score(Some(2.5), age, sex).unwrap().value > 0.5);
        }
        assert!(matches!(score(None, None, None), Err(Error::NotApplicable(_))));
    }

    #[test]
    fn what_is_unknown_or_outside_the_data_is_flagged() {
        let flags =
            |age, sex| score(Some(0.0), age, sex).unwrap().flags.into_iter().map(|f| f.code).collect::<Vec<_>>();
        assert!(flags(Some(70.0), Some(Sex::Male)).is_empty());
        assert_eq!(flags(None, None), ["no_sex", "no_age"]);
        assert_eq!([25.0, 95.0].map(|age| flags(Some(age), Some(Sex::Male))), [["age_outside_data"]; 2]);
    }
}

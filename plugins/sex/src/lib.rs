//! Predicts sex from the brain, and flags a record that it confidently contradicts.

use sulcus_sdk::{Error, Output, Plugin, Scan, Sex};

include!("fitted.rs");

/// Keeps the logarithm of an empty region finite.
const MIN_ML: f64 = 0.01;

struct SexFromBrain;

impl Plugin for SexFromBrain {
    fn score(scan: &Scan) -> Result<Output, Error> {
        let tiv_ml = scan.volumes.and_then(|volumes| volumes.tiv);
        let tiv_ml = tiv_ml.ok_or(Error::not_applicable("These maps tell nothing of head size."))?;
        let mut logit = INTERCEPT + HEAD_SIZE_WEIGHT * tiv_ml.ln();
        for (region, weight) in REGION_WEIGHTS {
            let ml = scan.region(&format!("{region}_left"))?.ml + scan.region(&format!("{region}_right"))?.ml;
            logit += weight * (ml.max(MIN_ML) / tiv_ml).ln();
        }
        for (model, weight) in MODEL_WEIGHTS {
            logit += weight * f64::from(scan.infer_on_maps(model)?[0]);
        }
        Ok(flagged(Output::new(1.0 / (1.0 + (-logit).exp())), scan))
    }
}

fn flagged(mut output: Output, scan: &Scan) -> Output {
    let against_record = scan.sex.map(|sex| if sex == Sex::Male { 1.0 - output.value } else { output.value });
    if against_record >= Some(CONFIDENT) {
        let message =
            "The brain strongly suggests the other sex than the record. Check that the scan is this patient's.";
        output = output.flag("possible_mix_up", message);
    }
    let [youngest, oldest] = COVERED_YEARS;
    match scan.age.map(f64::round) {
        None => output.flag("no_age", "The age is unknown. The model does not need it, but assumes an adult."),
        Some(age) if age < youngest || age > oldest => {
            output.flag("age_outside_data", format!("The model was trained on people of {youngest} to {oldest} years."))
        }
        Some(_) => output,
    }
}

sulcus_sdk::export!(SexFromBrain);

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(score: f64, sex: Option<Sex>, age: Option<f64>) -> Vec<String> {
        let mut scan = Scan::default();
        (scan.sex, scan.age) = (sex, age);
        flagged(Output::new(score), &scan).flags.into_iter().map(|flag| flag.code).collect()
    }

    #[test]
    fn only_a_confident_contradiction_is_a_mix_up() {
        assert_eq!(flags(0.999, Some(Sex::Female), Some(40.0)), ["possible_mix_up"]);
        assert_eq!(flags(0.001, Some(Sex::Male), Some(95.0)), ["possible_mix_up", "age_outside_data"]);
        assert!(flags(0.8, Some(Sex::Female), Some(40.0)).is_empty());
        assert!(flags(0.999, Some(Sex::Male), Some(40.0)).is_empty());
        assert_eq!(flags(0.999, None, None), ["no_age"]);
    }
}

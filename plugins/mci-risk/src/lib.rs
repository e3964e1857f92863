//! Reads the AD score as a band of risk for a person with mild cognitive impairment.

use sulcus_sdk::{Error, Output, Plugin, Scan};

/// Mild cognitive impairment from Alzheimer's disease is so rare under this age that a band would only alarm.
const YOUNGEST_BANDED_YEARS: f64 = 50.0;

struct MciRisk;

impl Plugin for MciRisk {
    fn score(scan: &Scan) -> Result<Output, Error> {
        let ad = scan.result("ad")?;
        let reaches = |level: Option<f64>| level.is_some_and(|level| ad.value >= level);
        let band = match (reaches(scan.threshold), reaches(scan.screening_threshold)) {
            (true, _) => "high",
            (false, true) => "intermediate",
            (false, false) => "low",
        };
        let label = match scan.age {
            Some(age) if age < YOUNGEST_BANDED_YEARS => format!("no band is given under {YOUNGEST_BANDED_YEARS} years"),
            _ => format!("{band} risk if this person has mild cognitive impairment"),
        };
        Ok(Output { flags: ad.flags.clone(), ..Output::new(ad.value).label(label) })
    }
}

sulcus_sdk::export!(MciRisk);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_young_adult_gets_the_score_and_no_band() {
        let mut scan = Scan::default().with_result("ad", Output::new(0.6));
        (scan.age, scan.threshold) = (Some(49.0), Some(0.5));
        assert_eq!(MciRisk::score(&scan).unwrap(), Output::new(0.6).label("no band is given under 50 years"));
    }

    #[test]
    fn bands_follow_the_thresholds_and_carry_the_ad_flags() {
        for (score, band) in [(0.29, "low"), (0.3, "intermediate"), (0.5, "high")] {
            let mut scan = Scan::default().with_result("ad", Output::new(score).flag("no_age", "Unknown."));
            (scan.threshold, scan.screening_threshold) = (Some(0.5), Some(0.3));
            let output = MciRisk::score(&scan).unwrap();
            assert_eq!(output.label.unwrap(), format!("{band} risk if this person has mild cognitive impairment"));
            assert_eq!(output.flags[0].code, "no_age");
        }
    }
}

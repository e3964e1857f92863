//! Brain age from regional volumes. `train.py` makes the model and the two text files.

use sulcus_sdk::{Error, Output, Plugin, Scan};

struct BrainAge;

impl Plugin for BrainAge {
    fn score(scan: &Scan) -> Result<Output, Error> {
        let Some(tiv_ml) = scan.volumes.and_then(|volumes| volumes.tiv) else {
            return Err(Error::not_applicable("The size of the head is not known."));
        };
        let mut shares = Vec::new();
        for name in String::from_utf8(scan.file("regions.txt")?)?.lines() {
            shares.push((scan.region(name)?.ml / tiv_ml) as f32);
        }
        let brain_years = f64::from(scan.infer("ridge", &shares)?[0]);

        let output = Output::new(brain_years);
        let Some(age_years) = scan.age else {
            return Ok(output.flag("assumes_adult", "The age is not known. The estimate assumes an adult."));
        };
        // Any regression makes the young too old and the old too young, so the gap is taken from what is usual.
        let expected = String::from_utf8(scan.file("expected.txt")?)?;
        let numbers = expected.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
        let [intercept_years, slope, spread_years] = numbers[..] else {
            return Err(Error::failed("expected.txt must hold three numbers."));
        };
        let gap_years = brain_years - (intercept_years + slope * age_years);
        let label = match gap_years / spread_years {
            ..-2.0 => "younger than is usual at this age",
            2.0.. => "older than is usual at this age",
            _ => "usual at this age",
        };
        Ok(output.label(label).finding("gap", "Above the usual estimate at this age", gap_years, "years"))
    }
}

sulcus_sdk::export!(BrainAge);

#[cfg(test)]
mod tests {
    use sulcus_sdk::Volumes;

    use super::*;

    #[test]
    fn the_gap_is_from_the_usual_estimate_and_not_from_the_age() {
        let mut scan = Scan::default()
            .with_region("insula_left", 6.0, None)
            .with_file("regions.txt", "insula_left\n")
            .with_file("expected.txt", "10 0.75 4")
            .with_model("ridge", |shares| vec![shares[0] * 20_480.0]);
        scan.volumes = Some(Volumes { tiv: Some(1536.0), ..Volumes::default() });
        scan.age = Some(80.0);
        let output = BrainAge::score(&scan).unwrap();
        assert_eq!((output.value, output.value_of("gap")), (80.0, Some(10.0)));
        assert_eq!(output.label.unwrap(), "older than is usual at this age");
    }
}

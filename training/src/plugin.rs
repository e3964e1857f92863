//! Bundles the folds' networks as one plugin without code.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use anyhow::Result;
use sha2::{Digest, Sha256};
use sulcus_cohort::stats;
use sulcus_sdk::bundle::{self, Activation, Manifest, Sensitive};

use crate::data::{Cohort, maps};
use crate::metrics::Summary;
use crate::network::Model;
use crate::report::{Evaluation, SCREENING_THRESHOLD, THRESHOLD};
use crate::run::{Run, replace};

/// A plugin answers this far beyond the ages that it was trained on.
const AGE_MARGIN_YEARS: f64 = 5.0;
const ADULT_YEARS: f64 = 18.0;

/// Checks `--name` before any training.
pub fn name(text: &str) -> Result<String, &'static str> {
    bundle::is_code(text).then(|| text.into()).ok_or("use up to 64 lower-case letters, digits, - and _")
}

pub fn write(
    path: &Path,
    evaluation: &Evaluation,
    run: &Run,
    cohort: &Cohort,
    models: &[Model],
    credit: Option<&str>,
) -> Result<()> {
    let cropped = maps::read(&cohort.samples[0].folder)?;
    let (mut files, mut digest, mut error) = (BTreeMap::new(), Sha256::new(), 0.0_f64);
    for (n, model) in models.iter().enumerate() {
        let (onnx, [found, expected]) = model.to_checked_onnx(&cropped)?;
        digest.update(&onnx);
        error = error.max((found - expected).abs());
        files.insert(format!("fold-{}.onnx", n + 1), onnx);
    }
    eprintln!("The exported networks' logits are within {error:.1e} of libtorch's.");

    let (ages, [negative, positive]) = (ages(cohort), run.label.names().map(|name| one_line(&name)));
    let manifest = Manifest {
        name: evaluation.name.into(),
        version: format!("1.0.0+{}", hex::encode(&digest.finalize()[..4])),
        description: Some(format!("A higher score means {positive}; a lower one, {negative}.")),
        ages,
        finished_maps: cohort.finished_maps,
        labels: Some([negative, positive]),
        threshold: Some(THRESHOLD),
        screening_threshold: (!run.label.is_sex()).then_some(SCREENING_THRESHOLD),
        sensitive: Sensitive::All(run.label.is_sex()),
        models: [("folds".into(), maps::manifest_entry(files.keys().cloned().collect(), Activation::Sigmoid))].into(),
        ..Default::default()
    };
    let card = card(evaluation, &manifest, credit);
    replace(path, |unfinished| Ok(bundle::write(File::create(unfinished)?, &manifest, &card, &files)?))
}

fn one_line(text: &str) -> String {
    text.chars().filter(|c| !c.is_control()).take(100).collect()
}

/// The margin never takes a model of adults down to children.
fn ages(cohort: &Cohort) -> Option<[f64; 2]> {
    let labelled = cohort.labelled();
    let ages: Vec<f64> = labelled.iter().filter_map(|sample| sample.age_years).collect();
    let [youngest, oldest] = [0.0, 1.0].map(|share| stats::quantile(&ages, share));
    let from = (youngest - AGE_MARGIN_YEARS).max(youngest.min(ADULT_YEARS));
    (2 * ages.len() > labelled.len()).then(|| [from.floor(), (oldest + AGE_MARGIN_YEARS).ceil()])
}

fn card(evaluation: &Evaluation, manifest: &Manifest, credit: Option<&str>) -> String {
    let Summary { accuracy, balanced_accuracy, auc, sensitivity, specificity, .. } = evaluation.overall();
    let method: String = evaluation.method.iter().map(|line| format!("- {line}\n")).collect();
    let ages = manifest.ages.map_or("The ages in its training data are unknown.".into(), |[youngest, oldest]| {
        format!("It answers from {youngest} to {oldest} years, and takes a scan without an age to be in that range.")
    });
    format!(
        "{description} The score is the mean of the folds' networks. For research use; not a medical device.

## Data and method
{method}
{credit}

## Measured by cross-validation
At a threshold of {THRESHOLD}, with 95% intervals.

| Accuracy | Balanced accuracy | AUC | Sensitivity | Specificity |
|---|---|---|---|---|
| {accuracy} | {balanced_accuracy} | {auc} | {sensitivity} | {specificity} |

## Limits
- {ages}
- These figures hold for scanners and people like those in its training data. Test it on your own before you rely on it.
- The score reflects how common each class was in training, and is no probability for another population.
",
        description = manifest.description.as_deref().unwrap_or_default(),
        credit = credit.unwrap_or("No credits or terms were given for the data."),
    )
}

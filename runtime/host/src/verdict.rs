//! Whether a plugin applies to a scan, whether its answer is acceptable, and how it is recorded.

use std::collections::BTreeMap;

use sulcus_sdk::VOXELS;
use sulcus_sdk::bundle::{Input, Manifest, Sensitive, is_code};

use crate::protocol::wit;
use crate::{Finding, Flag, Origin, Package, PluginResult, Reason, Scan, Scored, Status, Thresholds};

const MAX_FINDINGS: usize = 256;
const MAX_FLAGS: usize = 16;
const MAX_LABEL_CHARS: usize = 200;
const MAX_TEXT_CHARS: usize = 1000;
const MAX_UNIT_CHARS: usize = 32;

pub enum Verdict {
    Done(wit::Output),
    NotApplicable(Reason),
    Failed(Reason),
}

impl From<wit::Answer> for Verdict {
    fn from(answer: wit::Answer) -> Self {
        match answer {
            wit::Answer::Done(output) => Self::Done(output),
            wit::Answer::NotApplicable(why) => Self::NotApplicable(Reason::new("not_applicable", tidy(&why))),
            wit::Answer::Failed(why) => Self::Failed(Reason::new("plugin_error", tidy(&why))),
        }
    }
}

/// The verdict, where it is known without running the plugin.
pub fn obstacle(
    manifest: &Manifest,
    scan: &Scan,
    thresholds: Thresholds,
    earlier: &BTreeMap<String, Scored>,
) -> Option<Verdict> {
    let not_applicable = |code, message: String| Some(Verdict::NotApplicable(Reason::new(code, message)));
    let failed = |code, message: String| Some(Verdict::Failed(Reason::new(code, message)));

    if let Err(reason) = thresholds.check(manifest) {
        return Some(Verdict::Failed(reason));
    }
    if scan.origin == Origin::FinishedMaps && !manifest.finished_maps {
        let message = "The plugin is not made for maps from another tool. Supply the T1 scan itself.";
        return not_applicable("finished_maps", message.into());
    }
    if let Some(method) = manifest.bound_method().filter(|&method| method != scan.method) {
        let message = format!(
            "The plugin was fitted to the regional volumes of method {method}, and these are of method {}. \
             Use a version of it whose plugin.toml says `method = {0}`.",
            scan.method
        );
        return not_applicable("other_method", message);
    }
    if let (Some(age), Some([youngest, oldest])) = (scan.age, manifest.ages)
        && !(youngest..=oldest).contains(&age)
    {
        return not_applicable("age_out_of_range", format!("The plugin applies to ages {youngest} to {oldest}."));
    }
    let mut model_maps = manifest.models.values().flat_map(|model| &model.maps);
    if let Some(map) = model_maps.find(|&&map| scan.maps[map as usize].is_none()) {
        return not_applicable(
            "missing_map",
            format!("The plugin needs the {} map, which this scan lacks.", map.name()),
        );
    }
    manifest.uses.iter().find_map(|name| match earlier.get(name).map(|scored| &scored.result) {
        Some(PluginResult { status: Status::Done, .. }) => None,
        Some(PluginResult { status: Status::NotApplicable, reason: Some(reason), .. }) => {
            not_applicable(&reason.code, format!("It uses the {name} plugin, which does not apply. {reason}"))
        }
        Some(_) => failed("dependency_failed", format!("It uses the {name} plugin, which failed.")),
        None => failed("dependency_missing", format!("It uses the {name} plugin, which is not installed or uses it.")),
    })
}

impl Thresholds {
    /// Refuses a threshold that the plugin's value could never be.
    pub fn check(&self, manifest: &Manifest) -> Result<(), Reason> {
        match self.threshold.iter().chain(&self.screening_threshold).find(|&&value| !manifest.admits(value)) {
            Some(value) => {
                let message = format!("The configured threshold {value} is outside the range of the plugin's values.");
                Err(Reason::new("invalid_threshold", message))
            }
            None => Ok(()),
        }
    }
}

/// Runs in the plugin's process, because JSON cannot carry a NaN, and again in the host, which trusts no such process.
pub fn check(output: &wit::Output, manifest: &Manifest) -> Result<(), Reason> {
    let refuse =
        |fault: String| Err(Reason::new("invalid_output", format!("The plugin's output is refused: {fault}.")));
    let wit::Output { value, label, findings, flags, map } = output;
    if !manifest.admits(*value) {
        let wanted = if manifest.unit.is_some() { "a finite number" } else { "a score from 0 to 1" };
        return refuse(format!("its value is {value:.3e}, not {wanted}"));
    }
    if findings.len() > MAX_FINDINGS || flags.len() > MAX_FLAGS {
        return refuse(format!("it has more than {MAX_FINDINGS} findings or {MAX_FLAGS} flags"));
    }
    if map.as_ref().is_some_and(|map| map.len() != VOXELS || !map.iter().fold(true, |all, v| all & v.is_finite())) {
        return refuse(format!("its map must have {VOXELS} finite values"));
    }
    if !findings
        .iter()
        .map(|finding| &finding.name)
        .chain(flags.iter().map(|flag| &flag.code))
        .all(|name| is_code(name))
    {
        return refuse("the name of a finding or flag must be 1 to 64 lower-case letters, digits, - and _".into());
    }
    if let Some(finding) = findings.iter().find(|finding| finding.value.is_some_and(|value| !value.is_finite())) {
        return refuse(format!("the finding `{}` is not a finite number", finding.name));
    }

    let texts = (label.iter().map(|text| ("label", text, MAX_LABEL_CHARS)))
        .chain(findings.iter().map(|finding| ("finding", &finding.text, MAX_TEXT_CHARS)))
        .chain(findings.iter().flat_map(|finding| &finding.unit).map(|unit| ("unit", unit, MAX_UNIT_CHARS)))
        .chain(flags.iter().map(|flag| ("flag", &flag.message, MAX_TEXT_CHARS)));
    for (what, text, longest) in texts {
        if !(1..=longest).contains(&text.chars().count()) || text.contains(char::is_control) {
            return refuse(format!("a {what} must be one line of 1 to {longest} characters"));
        }
        if has_markup(text) {
            return refuse(format!("a {what} holds markup, and must be plain text"));
        }
    }
    Ok(())
}

/// What HTML takes for the start of a tag. "z < -2" and "<5%" are plain text.
fn has_markup(text: &str) -> bool {
    text.split('<').skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_alphabetic() || "/!?".contains(c)))
}

/// A plugin's text as one line of bounded length.
pub fn tidy(text: &str) -> String {
    text.chars().take(MAX_TEXT_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

impl Reason {
    /// For a reason that came from a plugin's process.
    pub(crate) fn tidied(self) -> Self {
        Self::new(if is_code(&self.code) { &self.code } else { "crashed" }, tidy(&self.message))
    }
}

/// The result, and the plugin's map if it gave one.
pub fn record(
    package: &Package,
    verdict: Verdict,
    thresholds: Thresholds,
    age: Option<f64>,
) -> (PluginResult, Option<Vec<f32>>) {
    let manifest = &package.manifest;
    let blank = PluginResult {
        sensitive: manifest.sensitive == Sensitive::All(true),
        title: manifest.title.clone().unwrap_or_else(|| manifest.name.clone()),
        description: manifest.description.clone(),
        version: manifest.version.clone(),
        bundle_sha256: package.sha256.clone(),
        card: package.card.clone(),
        ..PluginResult::default()
    };
    let mut output = match verdict {
        Verdict::Done(output) => output,
        Verdict::Failed(reason) => {
            return (PluginResult { status: Status::Failed, reason: Some(reason), ..blank }, None);
        }
        Verdict::NotApplicable(reason) => {
            return (PluginResult { status: Status::NotApplicable, reason: Some(reason), ..blank }, None);
        }
    };

    if let (None, Some(labels), Some(threshold)) = (&output.label, &manifest.labels, thresholds.threshold) {
        output.label = Some(labels[usize::from(output.value >= threshold)].clone());
    }
    if let Err(reason) = check(&output, manifest) {
        return (PluginResult { status: Status::Failed, reason: Some(reason), ..blank }, None);
    }
    // A plugin that reads the age says for itself what it did without one.
    if let (None, Some([youngest, oldest]), false) = (age, manifest.ages, manifest.needs(Input::Age)) {
        let message = format!("The age is not known. This result assumes an age of {youngest} to {oldest}.");
        output.flags.push(wit::Flag { code: "age_unknown".into(), message });
    }

    let finding = |wit::Finding { name, text, value, unit }| Finding {
        sensitive: manifest.sensitive.covers(&name),
        name,
        text,
        value,
        unit,
    };
    let flag = |wit::Flag { code, message }| Flag { sensitive: manifest.sensitive.covers(&code), code, message };
    let result = PluginResult {
        status: Status::Done,
        score: manifest.unit.is_none().then_some(output.value),
        measurement: manifest.unit.is_some().then_some(output.value),
        unit: manifest.unit.clone(),
        label: output.label,
        threshold: thresholds.threshold,
        screening_threshold: thresholds.screening_threshold,
        labels: manifest.labels.clone(),
        findings: output.findings.into_iter().map(finding).collect(),
        flags: output.flags.into_iter().map(flag).collect(),
        map: output.map.is_some().then(|| format!("map-{}.nii.gz", manifest.name)),
        ..blank
    };
    (result, output.map)
}

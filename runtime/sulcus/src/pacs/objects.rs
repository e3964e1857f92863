//! A result as DICOM objects. Nothing here knows one plugin from another.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use sulcus_dicom::Scan;
use sulcus_dicom::write::{Code, Content, Earlier, Entry, Group, Objects, Picture, Source};
use sulcus_vbm::Maps;

use super::{Settings, summary};
use crate::config::Config;
use crate::plugins::{PluginResult, Status};
use crate::record::{Record, Region};
use crate::report::{scores, words};

const REPORT: &str = "report.dcm";
const SUMMARY: &str = "summary.dcm";
pub(super) const FILE_NAMES: [&str; 2] = [REPORT, SUMMARY];

/// The structures that SNOMED CT names. Any other has a private code.
const SITES: [(&str, &str, &str); 9] = [
    ("gm", "389081007", "Gray Matter"),
    ("wm", "389080008", "White Matter"),
    ("csf", "65216001", "Cerebrospinal Fluid"),
    ("tiv", "1101003", "Cranial Cavity"),
    ("hippocampus", "5366008", "Hippocampus"),
    ("amygdala", "4958002", "Amygdala"),
    ("entorhinal", "3937002", "Entorhinal Cortex"),
    ("lateral_ventricle", "66720007", "Lateral Ventricle"),
    ("cerebellum_white_matter", "33060004", "Cerebellar White Matter"),
];

/// Writes a scored series' result objects. `scan` is `None` when stored maps are scored again.
/// `earlier` is the folder of the result that this one replaces.
pub fn write_objects(
    config: &Config,
    record: &Record,
    maps: &Maps,
    scan: Option<&Scan>,
    earlier: Option<&Path>,
    folder: &Path,
) -> Result<()> {
    let earlier = earlier.and_then(|folder| Some((Earlier::read(&fs::read(folder.join(REPORT)).ok()?).ok()?, folder)));
    let source = scan.map(Source::from).or_else(|| Some(earlier.as_ref()?.0.source.clone()));
    let source =
        source.context("the earlier report.dcm, which names the patient and the study, is missing or damaged")?;

    let plugins = shareable(record, &config.pacs);
    let objects = Objects::new(&source, &content(record, &plugins), earlier.as_ref().map(|(earlier, _)| earlier));
    if let Some((_, kept)) = earlier.as_ref().filter(|(_, kept)| objects.are_unchanged() && kept.join(SUMMARY).exists())
    {
        return Ok(FILE_NAMES.iter().try_for_each(|name| fs::write(folder.join(name), fs::read(kept.join(name))?))?);
    }
    let drawn = summary::draw(record, &plugins, maps);
    let picture = Picture { width: drawn.width.try_into()?, height: drawn.height.try_into()?, pixels: &drawn.pixels };
    fs::write(folder.join(REPORT), objects.report())?;
    Ok(fs::write(folder.join(SUMMARY), objects.summary(picture))?)
}

/// The plugins' results that may leave this machine.
pub(super) fn shareable(record: &Record, settings: &Settings) -> BTreeMap<String, PluginResult> {
    let share =
        |result: &PluginResult| if settings.send_sensitive { Some(result.clone()) } else { result.without_sensitive() };
    record.plugins.iter().filter_map(|(name, result)| Some((name.clone(), share(result)?))).collect()
}

/// The cautions about the whole result.
pub(super) fn cautions(record: &Record) -> impl Iterator<Item = String> {
    let unknown = crate::report::summary::unknown_subject(record).map(|sentences| sentences.join(" "));
    record.qc.flags.iter().map(|flag| flag.message.clone()).chain(unknown)
}

fn content(record: &Record, plugins: &BTreeMap<String, PluginResult>) -> Content {
    let tissues =
        record.volumes_ml.iter().flat_map(|ml| [("gm", Some(ml.gm)), ("wm", ml.wm), ("csf", ml.csf), ("tiv", ml.tiv)]);
    let tissues = tissues.filter_map(|(name, ml)| Some(volume(name, &Region { ml: ml?, z: None })));
    let regions = record.regions.iter().map(|(name, region)| volume(name, region));
    let norms = record.provenance.norms.iter().map(|name| format!("Z-scores are against these norms: {name}."));
    let notes = record.qc.notes.iter().map(|note| note.message.clone());
    Content {
        groups: plugins.iter().map(|(name, result)| plugin(name, result)).chain(tissues).chain(regions).collect(),
        comments: [record.notice.clone()].into_iter().chain(cautions(record)).chain(notes).chain(norms).collect(),
    }
}

fn volume(name: &str, region: &Region) -> Group {
    let sides = [("_left", "7771000", "Left"), ("_right", "24028007", "Right")];
    let sided =
        sides.iter().find_map(|(end, code, meaning)| Some((name.strip_suffix(end)?, Code::new(code, "SCT", meaning))));
    let (structure, side) = sided.map_or((name, None), |(structure, side)| (structure, Some(side)));
    let site =
        SITES.iter().find(|(known, ..)| *known == structure).map(|(_, code, meaning)| Code::new(code, "SCT", meaning));
    let ml = Entry::Number(Code::new("118565006", "SCT", "Volume"), region.ml, Code::unit(Some("ml")));
    let z = region.z.map(|z| Entry::Number(Code::new("113071", "DCM", "Z-score"), z, Code::unit(None)));
    Group {
        name: name.into(),
        site: site.or_else(|| Some(Code::own(structure, &words(structure)))),
        side,
        algorithm: None,
        entries: [ml].into_iter().chain(z).collect(),
    }
}

fn plugin(name: &str, result: &PluginResult) -> Group {
    let title = scores::title(name, result);
    let unit = result.unit.as_deref();
    let own = |role: &str, meaning: &str| Code::own(&format!("{name}.{role}"), meaning);
    let numbers = [
        (own("score", title), result.score, None),
        (own("value", title), result.measurement, unit),
        (Code::own("threshold", "Threshold"), result.threshold, unit),
        (Code::own("screening", "Screening threshold"), result.screening_threshold, unit),
    ];
    let numbers =
        numbers.into_iter().filter_map(|(name, value, unit)| Some(Entry::Number(name, value?, Code::unit(unit))));
    let findings = result.findings.iter().map(|finding| match finding.value {
        Some(value) => Entry::Number(
            own(&format!("finding.{}", finding.name), &finding.text),
            value,
            Code::unit(finding.unit.as_deref()),
        ),
        None => Entry::Text(Code::new("121071", "DCM", "Finding"), finding.text.clone()),
    });
    let absent = (result.status != Status::Done).then(|| {
        let reason = result.reason.as_ref().filter(|_| result.status == Status::NotApplicable);
        format!("{title}: {}. {}", summary::absence(result), reason.map_or("", |reason| &reason.message))
    });
    let label = result.label.clone().map(|label| Entry::Text(Code::own("label", "Result"), label));
    let status = absent.map(|text| Entry::Text(Code::own("status", "No result"), text));
    let cautions = result.flags.iter().map(|flag| Entry::Text(Code::own("caution", "Caution"), flag.message.clone()));
    let description = result.description.clone().map(|text| Entry::Text(Code::new("121106", "DCM", "Comment"), text));
    Group {
        name: name.into(),
        algorithm: Some((name.into(), result.version.clone())),
        entries: numbers.chain(label).chain(status).chain(findings).chain(cautions).chain(description).collect(),
        ..Group::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_plugin_s_outputs_become_entries_unless_they_are_sensitive() {
        let result: PluginResult = serde_json::from_value(json!({
            "status": "done", "title": "Brain age", "measurement": 63.5, "unit": "years", "label": "older",
            "findings": [
                { "name": "gap", "text": "Gap", "value": 2.5, "unit": "SD units" },
                { "name": "note", "text": "Wide ventricles." },
                { "name": "secret", "text": "Secret", "value": 1.0, "sensitive": true },
            ],
            "flags": [{ "code": "a", "message": "Careful." }, { "code": "b", "message": "Secret", "sensitive": true }],
        }))
        .unwrap();
        let wanted = [
            Entry::Number(Code::own("age.value", "Brain age"), 63.5, Code::new("a", "UCUM", "years")),
            Entry::Text(Code::own("label", "Result"), "older".into()),
            Entry::Number(Code::own("age.finding.gap", "Gap"), 2.5, Code::new("{SD_units}", "UCUM", "SD units")),
            Entry::Text(Code::new("121071", "DCM", "Finding"), "Wide ventricles.".into()),
            Entry::Text(Code::own("caution", "Caution"), "Careful.".into()),
        ];
        assert_eq!(plugin("age", &result.without_sensitive().unwrap()).entries, wanted);
        assert_eq!(plugin("age", &result).entries.len(), wanted.len() + 2);
    }
}

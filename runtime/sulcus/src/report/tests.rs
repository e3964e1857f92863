use serde_json::{Value, json};
use sulcus_vbm::{Origin, TissueVolumes};
use sulcus_volume::nifti::{self, Storage};
use sulcus_volume::{Volume, spm_grid};

use super::*;

const MARKUP: &str = "\"><script>alert(1)</script>";

fn report(subject: Value, plugins: Value) -> String {
    let record = json!({
        "format": 1, "id": "r1", "status": "done", "notice": crate::record::NOTICE, "subject": subject,
        "source": { "path": MARKUP, "kind": "dicom", "files": 1, "series_description": MARKUP },
        "volumes_ml": { "gm": 700.0, "wm": 500.0, "csf": 300.0, "tiv": 1500.0 },
        "regions": { "hippocampus_left": { "ml": 2.5, "z": -2.43 }, "hippocampus_right": { "ml": 3.5, "z": 0.31 } },
        "qc": { "measures": {}, "flags": [{ "code": "noisy", "message": "The scan is noisy." }] },
        "plugins": plugins,
        "provenance": { "sulcus": "0", "method": 1, "revision": 1, "finished": "2027-01-01T00:00:00Z" },
    });
    let map = Volume::filled(spm_grid(), 0.5);
    let folder = tempfile::tempdir().unwrap();
    nifti::write(&folder.path().join("map-a.nii.gz"), &map, Storage::F32).unwrap();
    let maps = Maps {
        origin: Origin::Sulcus,
        method: sulcus_vbm::METHOD_VERSION,
        labels: None,
        wc1: map.clone(),
        mwc1: map.clone(),
        wc2: None,
        wc3: None,
        t1: Some(map),
        native: None,
        volumes_ml: TissueVolumes { gm: 0.0, wm: None, csf: None, tiv: None },
        regions_ml: Default::default(),
        quality: Default::default(),
        seconds: Vec::new(),
    };
    write(&serde_json::from_value(record).unwrap(), &maps, &Config::default(), folder.path()).unwrap();
    std::fs::read_to_string(folder.path().join(FILE_NAME)).unwrap()
}

#[test]
fn every_kind_of_answer_is_shown_and_outside_text_stays_text() {
    let reason = |message| json!({ "code": "x", "message": message });
    let html = report(
        json!({ "age": 70.0, "sex": "F" }),
        json!({
            "a": { "status": "done", "title": "Alpha", "score": 0.934, "threshold": 0.5, "screening_threshold": 0.3,
                   "label": MARKUP, "map": "map-a.nii.gz", "card": format!("Trained on **IXI**. {MARKUP}"),
                   "flags": [reason("Older than the data.")] },
            "b": { "status": "done", "title": MARKUP, "measurement": 71.26, "unit": "years",
                   "findings": [{ "name": "gap", "text": "Gap", "value": -1.26, "unit": MARKUP }] },
            "c": { "status": "not_applicable", "reason": reason("For adults only.") },
            "d": { "status": "failed", "reason": reason("It ran out of time.") },
        }),
    );
    for expected in [
        "<b>0.93</b>",
        "Threshold 0.50, or 0.30 for screening",
        "Map: Alpha",
        "<strong>IXI</strong>",
        "Older than the data.",
        "71.3<small> years",
        "−1.26",
        "Not applicable</p><p>For adults only.",
        "Failed</p><p>It ran out of time.",
        "The scan is noisy.",
        "research use, not a medical device",
        "2.50</td><td class=\"number\"><span class=\"z unusual\">−2.4",
        "3.50</td><td class=\"number\"><span class=\"z\">+0.3",
    ] {
        assert!(html.contains(expected), "{expected}");
    }
    assert!(!html.contains("<script") && !html.contains("assume an adult"));
    assert_eq!(html.matches(" src=").count(), html.matches(" src=\"data:image/").count());
}

#[test]
fn a_missing_age_or_sex_is_said() {
    let html = report(json!({ "age": null, "sex": "M" }), json!({}));
    assert!(html.contains("Age unknown.") && html.contains("assume an adult"));
}

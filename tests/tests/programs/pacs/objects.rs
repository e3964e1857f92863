//! The structured report and the summary picture, as other programs read them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::json;
use sulcus_tests::{results, sulcus};

use super::*;

/// Scores one file into `out`, and gives the newest result.
fn score(work: &Path, input: &Path, configuration: &str) -> (PathBuf, Value) {
    fs::write(work.join("sulcus.toml"), configuration).unwrap();
    exits(0, sulcus(work).args(["run", "--config", "sulcus.toml", "--out", "out"]).arg(input));
    results(&work.join("out")).into_iter().find(|(_, result)| result["superseded_by"].is_null()).unwrap()
}

#[track_caller]
fn assert_valid(result: &Path) {
    let objects = ["report.dcm", "summary.dcm"].map(|name| result.join(name));
    for (object, kind) in objects.iter().zip(["EnhancedSR", "SCImage"]) {
        let output = tool("dciodvfy").arg(object).output().unwrap();
        let findings = String::from_utf8_lossy(&output.stderr);
        assert!(findings.contains(kind) && !findings.contains("Error"), "{findings}");
    }
}

fn read_with_highdicom(result: &Path) -> Value {
    serde_json::from_str(&exits(0, python("read_report.py").arg(result.join("report.dcm")))).unwrap()
}

#[test]
fn other_programs_read_the_values_back() {
    let Some((work, head)) = head() else { return };
    let (folder, result) = score(work.path(), &head, "");
    assert_valid(&folder);
    let (report, summary) = (folder.join("report.dcm"), folder.join("summary.dcm"));
    for keyword in ["PatientName", "PatientID", "PatientBirthDate", "StudyInstanceUID", "StudyDate", "AccessionNumber"]
    {
        let [source, report, summary] = [&head, &report, &summary].map(|file| attribute(file, keyword).remove(0));
        assert_eq!([&report, &summary], [&source, &source], "{keyword}");
    }
    assert!(attribute(&summary, "SeriesDescription")[0].contains("research use"));

    let dump = exits(0, tool("dsrdump +Pl").arg(&report));
    assert!(dump.contains("UNVERIFIED") && dump.contains("For research use") && !dump.contains("E: "), "{dump}");
    let gm = result["volumes_ml"]["gm"].as_f64().unwrap();
    assert!(dump.contains(&format!("\"Volume\")=\"{}", gm.trunc())), "{dump}");

    let groups = read_with_highdicom(&folder);
    let number = |group: &str, code: &str| groups[group]["numbers"][code].clone();
    assert_eq!(number("gm", "118565006"), json!([gm, "ml"]));
    for (name, region) in result["regions"].as_object().unwrap() {
        assert_eq!(
            [&number(name, "118565006")[0], &number(name, "113071")[0]],
            [&region["ml"], &region["z"]],
            "{name}"
        );
    }
    assert!(number("hippocampus_left", "113071")[0].is_f64());
    assert_eq!(groups["hippocampus_left"]["site"], json!(["5366008", "7771000"]));
    assert_eq!(number("ad", "ad.score")[0], result["plugins"]["ad"]["score"]);
    assert!(groups["sex"].is_null() && result["plugins"]["sex"]["score"].is_f64());
}

#[test]
fn a_corrected_scan_names_its_predecessor_and_keeps_odd_names_intact() {
    let Some((work, head)) = head() else { return };
    let configuration = "pacs.send_sensitive = true";
    let (first, _) = score(work.path(), &head, configuration);

    let name = b"Yamada^Tarou=\x1b$B;3ED\x1b(B^\x1b$BB@O:\x1b(B";
    let changes =
        ["SpecificCharacterSet=\\ISO 2022 IR 87", "PatientAge=***", "PatientBirthDate=19911340", "PatientSex=F"];
    modify(std::slice::from_ref(&head), &changes);
    exits(0, tool("dcmodify -q -nb -m").arg(OsStr::from_bytes(&[b"PatientName=", &name[..]].concat())).arg(&head));
    let (second, result) = score(work.path(), &head, configuration);
    assert_valid(&second);
    assert!(result["subject"]["age"].is_null() && result["supersedes"].is_string());

    for object in ["report.dcm", "summary.dcm"] {
        let (old, new) = (first.join(object), second.join(object));
        assert!(fs::read(&new).unwrap().windows(name.len()).any(|bytes| bytes == name));
        assert_eq!([attribute(&new, "PatientAge"), attribute(&new, "PatientBirthDate")], [[""], [""]]);
        let replaced = attribute(&old, "SOPInstanceUID").remove(0);
        assert!(
            attribute(&new, "SOPInstanceUID")[0] != replaced
                && attribute(&new, "ReferencedSOPInstanceUID").contains(&replaced)
        );
    }
    let texts = attribute(&second.join("report.dcm"), "TextValue").join("\n");
    assert!(texts.contains("Age unknown") && texts.contains("assume an adult"), "{texts}");
    let groups = read_with_highdicom(&second);
    assert_eq!(groups["sex"]["numbers"]["sex.score"][0], result["plugins"]["sex"]["score"]);
    for (name, plugin) in result["plugins"].as_object().unwrap() {
        let flags = plugin["flags"].as_array().into_iter().flatten().map(|flag| &flag["message"]);
        for text in flags.chain([&plugin["label"]]).filter_map(Value::as_str) {
            assert!(texts.contains(text), "{name}: {text}");
        }
    }
}

#[test]
fn a_flag_and_a_plugin_that_does_not_apply_reach_the_report() {
    let Some((work, head)) = head() else { return };
    modify(std::slice::from_ref(&head), &["PatientAge=012Y"]);
    let (folder, result) = score(work.path(), &head, "");
    assert_valid(&folder);
    let texts = attribute(&folder.join("report.dcm"), "TextValue").join("\n");
    let reason = result["plugins"]["ad"]["reason"]["message"].as_str().unwrap();
    assert!(texts.contains(&format!("Not applicable. {reason}")) && texts.contains("under 18"), "{texts}");
}

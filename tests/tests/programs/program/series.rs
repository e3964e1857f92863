//! DICOM series that arrive slowly, twice or in pieces.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use sulcus_tests::{Daemon, dicom_set, exits, results, sulcus};
use tempfile::tempdir;

use super::{PROMPT, exported, put, record_of};

/// The bytes of a set's files, in order of name.
fn instances(set: &str, parent: &Path) -> Option<Vec<Vec<u8>>> {
    let listed = exits(0, std::process::Command::new("find").arg(dicom_set(set, parent)?).args(["-type", "f"]));
    let mut paths: Vec<_> = listed.lines().map(PathBuf::from).collect();
    paths.sort();
    Some(paths.iter().map(|path| fs::read(path).unwrap()).collect())
}

fn put_all(folder: &Path, instances: &[Vec<u8>], is_wanted: impl Fn(usize) -> bool) {
    for (number, bytes) in instances.iter().enumerate().filter(|&(number, _)| is_wanted(number)) {
        put(folder.join(format!("IM{number}")), bytes);
    }
}

#[test]
fn a_series_waits_for_its_rest_and_a_resend_changes_nothing_unless_corrected() {
    let folder = tempdir().unwrap();
    let Some(mut slices) = instances("t1_philips_classic_mprage", folder.path()) else { return };
    let (inbox, out) = (folder.path().join("inbox"), folder.path().join("results"));
    let mut daemon = Daemon::start(folder.path(), "[intake]\nquiet_seconds = 0.5\nincomplete_seconds = 3600", &[]);
    put_all(&inbox.join("a"), &slices, |number| number < 80);
    daemon.wait_for_log("Waiting for the rest");
    assert_eq!(results(&out), []);
    put_all(&inbox.join("a"), &slices, |number| number >= 80);
    let first = daemon.wait_for_results(1).remove(0).1;
    assert_eq!((first["status"].as_str(), first["source"]["files"].as_u64()), (Some("done"), Some(170)));

    put_all(&inbox.join("b"), &slices, |_| true);
    let settled = |count| {
        (exported(folder.path(), "series_files").len() == count && exported(folder.path(), "jobs").is_empty())
            .then_some(())
    };
    daemon.wait_for("the resend", |_| settled(340));
    assert_eq!(results(&out).len(), 1);

    const AGE: &[u8] = b"041Y";
    for bytes in &mut slices {
        let at = bytes.windows(AGE.len()).position(|window| window == AGE).unwrap();
        bytes[at + 1] = b'7';
    }
    put_all(&inbox.join("c"), &slices, |_| true);
    daemon.wait_for("the correction", |_| settled(510));
    let all = results(&out);
    let corrected = record_of(&all, "inbox/c");
    assert_eq!(
        (all.len(), &corrected["supersedes"], corrected["subject"]["age"].as_f64()),
        (2, &first["id"], Some(71.0))
    );
    assert_eq!(
        (&record_of(&all, "inbox/a")["superseded_by"], corrected.get("superseded_by")),
        (&corrected["id"], None)
    );
}

#[test]
fn a_cut_file_is_refused_by_name_after_the_wait_and_a_late_one_reopens_the_series() {
    let folder = tempdir().unwrap();
    let Some(slices) = instances("phantom_t1_ge_irspgr", folder.path()) else { return };
    let inbox = folder.path().join("inbox");
    put_all(&inbox, &slices, |_| true);
    put(inbox.join("IM50"), &slices[50][..slices[50].len() - 1000]);
    let mut daemon = Daemon::start(folder.path(), &format!("{PROMPT}incomplete_seconds = 0.5"), &[]);
    let first = daemon.wait_for_results(1).remove(0).1;
    assert!(
        first["reason"]["code"] == "truncated" && first["reason"]["message"].as_str().unwrap().contains("IM50"),
        "{first}"
    );
    put(inbox.join("IM50"), &slices[50]);
    let later = daemon.wait_for_results(2).into_iter().find(|(_, record)| record["id"] != first["id"]).unwrap().1;
    assert!(later["supersedes"] == first["id"] && later["seconds"]["preprocess"].is_number(), "{later}");
}

#[test]
fn run_finds_one_series_in_two_folders_or_a_zip() {
    let folder = tempdir().unwrap();
    let Some(slices) = instances("phantom_t1_ge_irspgr", folder.path()) else { return };
    put_all(&folder.path().join("in/a"), &slices, |number| number % 2 == 0);
    put(folder.path().join("in/b/notes.txt"), "between them");
    put_all(&folder.path().join("in/c"), &slices, |number| number % 2 == 1);
    let mut zip = zip::ZipWriter::new(fs::File::create(folder.path().join("study.zip")).unwrap());
    for (number, bytes) in slices.iter().enumerate() {
        let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        zip.start_file(format!("DICOM/{number}"), stored).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap();
    exits(1, sulcus(folder.path()).args(["run", "in", "study.zip", "--out", "out"]));
    let all = results(&folder.path().join("out"));
    assert_eq!(all.len(), 1);
    let source = &record_of(&all, "/in")["source"];
    assert_eq!(source["files"], slices.len());
    assert!(source["other_paths"][0].as_str().unwrap().ends_with("study.zip"));
}

//! `run`, `rescore`, `convert` and `doctor`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};
use sulcus_tests::{dicom_set, exits, results, sulcus};
use tempfile::tempdir;

use super::{demo_result, put, put_maps, record_of, table_rows, tiny_image, zip_of};

fn read(path: impl AsRef<std::path::Path>) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn scores(record: &Value) -> Vec<(&String, &Value)> {
    record["plugins"].as_object().unwrap().iter().map(|(name, result)| (name, &result["score"])).collect()
}

#[test]
fn a_head_gives_a_whole_private_result() {
    let (folder, record) = (demo_result(), read(demo_result().join("result.json")));
    assert_eq!((&record["format"], &record["status"]), (&json!(1), &json!("done")));
    assert_eq!(record["subject"], json!({"age": 70.0, "sex": "M"}));
    for plugin in ["sex", "ad", "mci-risk"] {
        assert!((0.0..=1.0).contains(&record["plugins"][plugin]["score"].as_f64().unwrap()), "{plugin}");
    }
    for name in
        ["report.html", "wc1.nii.gz", "mwc1.nii.gz", "wt1.nii.gz", "c1.nii.gz", "c3.nii.gz", "", "../results.csv"]
    {
        assert_eq!(fs::metadata(folder.join(name)).unwrap().permissions().mode() & 0o077, 0, "{name}");
    }
    assert_eq!(table_rows(folder.parent().unwrap()).len(), 1);
}

#[test]
fn stored_maps_score_as_fresh_ones_did() {
    let folder = tempdir().unwrap();
    exits(0, sulcus(folder.path()).arg("run").arg(demo_result()).args(["--out", "out"]));
    let (again, fresh) = (results(&folder.path().join("out")), read(demo_result().join("result.json")));
    assert_eq!(again.len(), 1);
    assert_eq!(scores(&again[0].1), scores(&fresh));
    assert_eq!(again[0].1["regions"], fresh["regions"]);
}

#[test]
fn a_changed_plugin_is_run_over_stored_maps_and_the_earlier_result_is_kept() {
    let folder = tempdir().unwrap();
    let copy = folder.path().join("out").join(demo_result().file_name().unwrap());
    fs::create_dir(folder.path().join("out")).unwrap();
    exits(0, Command::new("cp").arg("-r").arg(demo_result()).arg(&copy));
    let fresh = read(copy.join("result.json"));
    let mut old = fresh.clone();
    (old["plugins"]["ad"]["bundle_sha256"], old["plugins"]["ad"]["score"]) =
        (json!("an earlier version"), json!(0.999));
    put(copy.join("result.json"), old.to_string());

    for _ in 0..2 {
        exits(0, sulcus(folder.path()).args(["rescore", "--out", "out"]));
        let new = read(copy.join("result.json"));
        assert_eq!((scores(&new), &new["provenance"]["revision"]), (scores(&fresh), &json!(2)));
        assert!(new["seconds"]["preprocess"].is_null());
        assert_eq!(read(copy.join("earlier/1/result.json")), old);
    }
}

#[test]
fn the_exit_code_tells_what_happened() {
    let folder = tempdir().unwrap();
    let run = |code, args: &str| exits(code, sulcus(folder.path()).arg("run").args(args.split(' ')));
    put(folder.path().join("notes/a.txt"), "no image");
    put(folder.path().join("text.nii"), "no image either");
    put(folder.path().join("coded.csv"), "participant_id,sex\na,1\n");
    assert!(run(1, "notes --out out").contains("no image was found"));
    assert!(run(1, "text.nii --out out").contains("corrupt"));
    assert!(run(2, "absent.nii --out out").contains("absent.nii"));
    assert!(run(2, "text.nii --out out --plugin nonesuch").contains("nonesuch"));
    assert!(run(2, "text.nii --out out --participants coded.csv").contains("F or M"));
    for wrong in ["--age 200", "--age NaN", "--sex 1", "--shard 3/2", "--config absent.toml"] {
        run(2, &format!("text.nii --out out {wrong}"));
    }
    run(2, "text.nii --out text.nii");
}

#[test]
fn a_bids_data_set_is_scored_with_its_own_table_and_resumes() {
    let folder = tempdir().unwrap();
    let (bids, out) = (folder.path().join("bids"), folder.path().join("bids/out"));
    put(bids.join("dataset_description.json"), "{}");
    put(bids.join("participants.tsv"), "participant_id\tage\tsex\nsub-01\t61\tF\nsub-02\t72\tM\n");
    put_maps(&bids.join("sub-01/anat"), "sub-01_T1w", 1);
    put(bids.join("sub-01/func/sub-01_task-rest_bold.nii"), tiny_image(1));
    put(bids.join("derivatives/sub-01_T1w.nii"), tiny_image(2));
    std::os::unix::fs::symlink("..", bids.join("sub-01/loop")).unwrap();
    let run = || exits(0, sulcus(folder.path()).args(["run", "bids", "--out", "bids/out"]));
    assert_eq!(run().matches("not followed").count(), 1);
    let first = results(&out);
    assert_eq!(first.len(), 2);
    assert_eq!(record_of(&first, "T1w.nii.gz")["subject"], json!({"age": 61.0, "sex": "F"}));
    assert_eq!(record_of(&first, "bold.nii")["status"], "skipped");

    put_maps(&bids.join("sub-02/anat"), "sub-02_T1w", 2);
    assert!(run().contains("2 of them from an earlier run"));
    assert!(first.iter().all(|result| results(&out).contains(result)));
    assert_eq!(table_rows(&out).len(), 3);
}

#[test]
fn shards_share_the_work_and_one_table() {
    let folder = tempdir().unwrap();
    (0..24).for_each(|n| put(folder.path().join(format!("in/{}/{n}.nii", n % 5)), tiny_image(n)));
    let shard = |index| {
        let mut command = sulcus(folder.path());
        command.args(["run", "in", "--out", "out", "--workers", "1", "--shard", &format!("{index}/3")]);
        std::thread::spawn(move || String::from_utf8(command.output().unwrap().stdout).unwrap())
    };
    let counts = [1, 2, 3].map(shard).map(|shard| shard.join().unwrap().matches(".nii: refused").count());
    assert_eq!(counts.iter().sum::<usize>(), 24, "{counts:?}");
    assert!(counts.iter().all(|&count| count < 24), "{counts:?}");
    assert_eq!((results(&folder.path().join("out")).len(), table_rows(&folder.path().join("out")).len()), (24, 24));
}

#[test]
fn every_form_of_an_image_converts_alike() {
    use std::os::unix::ffi::OsStrExt;
    let (folder, image) = (tempdir().unwrap(), tiny_image(0));
    let mut header = image[..348].to_vec();
    header[108..112].fill(0);
    header[344..].copy_from_slice(b"ni1\0");
    put(folder.path().join("in/single.nii"), &image);
    put(folder.path().join("in/PAIR.HDR"), header);
    put(folder.path().join("in/PAIR.IMG"), &image[352..]);
    put(folder.path().join("in").join(std::ffi::OsStr::from_bytes(b"M\xfcller.nii")), &image);
    exits(0, sulcus(folder.path()).args(["convert", "in", "--out", "nii"]));
    let converted: Vec<_> =
        fs::read_dir(folder.path().join("nii")).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap()).collect();
    assert!(converted.len() == 3 && converted.iter().all(|bytes| *bytes == converted[0]));

    put(folder.path().join("in/study.zip"), zip_of(&[("a/inner.nii", &image)]));
    exits(1, sulcus(folder.path()).args(["run", "in", "--out", "out"]));
    let all = results(&folder.path().join("out"));
    assert_eq!(all.len(), 4);
    assert!(all.iter().all(|(_, record)| record["reason"] == record_of(&all, "study.zip/a/inner.nii")["reason"]));
    assert_eq!(
        fs::read_dir(folder.path().join("out"))
            .unwrap()
            .filter(|entry| entry.as_ref().unwrap().path().is_dir())
            .count(),
        4
    );
}

#[test]
fn convert_writes_a_file_for_each_echo() {
    let folder = tempdir().unwrap();
    let Some(series) = dicom_set("non_t1_pd_t2_siemens", folder.path()) else { return };
    let printed = exits(0, sulcus(folder.path()).arg("convert").arg(series).args(["--out", "nii"]));
    assert_eq!(printed.lines().filter(|line| folder.path().join(line).is_file()).count(), 2, "{printed}");
}

#[test]
fn doctor_names_what_is_wrong() {
    let folder = tempdir().unwrap();
    let doctor = |code, text: &str| {
        put(folder.path().join("sulcus.toml"), text);
        exits(code, sulcus(folder.path()).args(["doctor", "--config", "sulcus.toml"]))
    };
    doctor(0, "[http]\nlisten = '127.0.0.1:0'");
    assert!(doctor(1, "out = 'sulcus.toml/results'").contains("is not a folder"));
    let mistyped = doctor(2, "\nwacth = []");
    assert!(mistyped.contains("line 2") && mistyped.contains("Did you mean `watch`?"), "{mistyped}");
}

#[test]
fn input_past_a_limit_is_refused_under_a_memory_cap() {
    let (folder, mut huge) = (tempdir().unwrap(), tiny_image(0));
    huge[42..48].copy_from_slice([30_000_i16; 3].map(i16::to_le_bytes).as_flattened());
    put(folder.path().join("in/huge.nii"), huge);
    let mut bomb = zip_of(&[("a.nii", &tiny_image(1)), ("b.nii", &tiny_image(2))]);
    for at in (0..bomb.len() - 28).filter(|&at| bomb[at..].starts_with(b"PK\x01\x02")).collect::<Vec<_>>() {
        bomb[at + 24..at + 28].copy_from_slice(&(3_u32 << 30).to_le_bytes()); // the stated size
    }
    put(folder.path().join("in/bomb.zip"), bomb);
    put(folder.path().join("in/escape.zip"), zip_of(&[("../../../escaped.nii", &tiny_image(3))]));
    put(folder.path().join("cap.toml"), "[workers]\nmemory_mb = 512");
    exits(1, sulcus(folder.path()).args(["run", "in", "--out", "out", "--config", "cap.toml"]));
    let all = results(&folder.path().join("out"));
    for (name, code) in [("huge.nii", "too_large"), ("bomb.zip", "too_large"), ("escape.zip", "corrupt")] {
        assert_eq!(record_of(&all, name)["reason"]["code"], code, "{name}");
    }
    assert!(!folder.path().join("escaped.nii").exists());
}

#[test]
fn damaged_images_and_zips_are_refused_and_never_crash_a_worker() {
    use rand::{RngExt, SeedableRng};
    let (folder, mut random) = (tempdir().unwrap(), rand::rngs::StdRng::seed_from_u64(2));
    let zip = zip_of(&[("a/one.nii", &tiny_image(0))]);
    for n in 0..120 {
        let (mut bytes, end) = if n % 2 == 0 { (tiny_image(0), "nii") } else { (zip.clone(), "zip") };
        for _ in 0..random.random_range(1..6) {
            let at = random.random_range(4..if end == "nii" { 352 } else { bytes.len() });
            bytes[at] = random.random();
        }
        put(folder.path().join(format!("in/{n}.{end}")), bytes);
    }
    let printed = exits(1, sulcus(folder.path()).args(["run", "in", "--out", "out"]));
    let all = results(&folder.path().join("out"));
    assert!(all.len() > 100 && all.iter().all(|(_, record)| record["status"] == "refused"), "{printed}");
    assert!(!printed.contains("panicked"), "{printed}");
}

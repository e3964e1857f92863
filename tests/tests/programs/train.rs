//! `sulcus-train` and `sulcus norms`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use sulcus_tests::{exits, program, results, shared, sulcus};

/// Runs `sulcus-train` in `folder`, checks its exit code, and gives what it printed.
#[track_caller]
fn train(code: i32, folder: &Path, args: &str) -> String {
    let mut command = Command::new(program("sulcus-train"));
    // It must find libtorch by itself.
    exits(code, command.current_dir(folder).env_remove("LD_LIBRARY_PATH").args(args.split_whitespace()))
}

fn evaluation(folder: PathBuf) -> Value {
    serde_json::from_slice(&fs::read(folder.join("evaluation.json")).unwrap()).unwrap()
}

/// Each row of the cohort's table: id, file, sex, age and site.
fn cohort_rows(cohort: &Path) -> Vec<Vec<String>> {
    let table = fs::read_to_string(cohort.join("participants.tsv")).unwrap();
    table.lines().skip(1).map(|line| line.split('\t').map(String::from).collect()).collect()
}

#[test]
fn a_short_chain_trains_resumes_transfers_tests_installs_and_scores() {
    let Some(cohort) = shared("cohort") else { return };
    let folder = tempfile::tempdir().unwrap();
    let (here, all) = (folder.path(), cohort_rows(&cohort));
    let is_old = |row: &Vec<String>| row[3].parse::<f64>().unwrap() >= 55.0;
    let kinds = [("F", false), ("F", true), ("M", false), ("M", true)];
    let of_kind = |(sex, old)| all.iter().filter(move |row| row[2] == sex && is_old(row) == old);
    let rows: Vec<_> = kinds.into_iter().flat_map(|kind| of_kind(kind).take(2)).collect();
    let other = of_kind(kinds[3]).nth(2).unwrap();
    let lines: String =
        rows.iter().map(|row| format!("{};{};{}\r\n", row[0], row[2], row[3].replace('.', ","))).collect();
    fs::write(here.join("people.csv"), format!("\u{feff}Participant ID;Sex;Age\r\n{lines}")).unwrap();
    fs::write(here.join("other.csv"), format!("participant_id,age,mmse\n{},{},29\n", other[0], other[3])).unwrap();
    exits(0, sulcus(here).args(["run", "--out", "maps"]).args(rows.iter().map(|row| cohort.join(&row[1]))));

    let fit = "fit --results maps --participants people.csv --folds 2 --keep-outliers";
    train(0, here, &format!("{fit} --label sex --name mine --out whole --epochs 2"));
    train(0, here, &format!("{fit} --label sex --name mine --out resumed --epochs 1"));
    let printed = train(0, here, &format!("{fit} --label sex --name mine --out resumed --epochs 2"));
    assert!(printed.contains("epoch 2 of 2") && !printed.contains("epoch 1 of 2"), "{printed}");
    assert!(fs::read(here.join("whole/mine.sulcus")).unwrap() == fs::read(here.join("resumed/mine.sulcus")).unwrap());
    assert!(
        train(1, here, &format!("{fit} --label sex --name mine --out whole --seed 1"))
            .contains("other scans or options")
    );

    train(0, here, &format!("{fit} --label age --at-least 55 --name older --out older --from whole --epochs 1"));
    assert_eq!(evaluation(here.join("older"))["figures"]["overall"]["positives"], 4);
    let page = fs::read_to_string(here.join("older/evaluation.html")).unwrap();
    assert!(page.contains("age 55 or more") && page.contains("Transferred from") && page.contains("<polyline"));

    exits(0, sulcus(here).args(["plugin", "install", "older/older.sulcus"]));
    exits(0, sulcus(here).args(["run", "--out", "scored"]).arg(cohort.join(&other[1])));
    train(0, here, "test --model older --results scored --participants other.csv --out test");
    let scores = fs::read_to_string(here.join("test/scores.csv")).unwrap();
    let by_libtorch: f64 = scores.trim().rsplit(',').next().unwrap().parse().unwrap();
    let by_plugin = results(&here.join("scored"))[0].1["plugins"]["older"]["score"].as_f64().unwrap();
    // The plugin reads the maps before they are rounded for storage.
    assert!((by_plugin - by_libtorch).abs() < 2e-3, "{by_plugin} and {by_libtorch}");

    let printed = train(1, here, "test --model older --results maps --participants people.csv --out test");
    assert!(printed.contains("would not be independent"), "{printed}");
}

#[test]
#[ignore = "slow suite"]
fn the_whole_cohort_teaches_sex_and_then_age() {
    let Some(cohort) = shared("cohort") else { return };
    let folder = tempfile::tempdir().unwrap();
    let here = folder.path();
    fs::copy(cohort.join("participants.tsv"), here.join("people.tsv")).unwrap();
    sulcus(here).args(["run", "--out", "maps"]).arg(&cohort).output().unwrap();

    let fit = "fit --results maps --participants people.tsv";
    train(0, here, &format!("{fit} --label sex --name mine --out sex --occlusion 2"));
    train(0, here, &format!("{fit} --label age --at-least 55 --name older --out older --from sex"));
    for run in ["sex", "older"] {
        assert!(evaluation(here.join(run))["figures"]["overall"]["auc"]["value"].as_f64().unwrap() > 0.85);
    }
    assert!(here.join("sex/occlusion.nii.gz").exists());
}

#[test]
fn norms_from_a_scanner_that_reads_high_lower_its_z_scores() {
    let Some(cohort) = shared("cohort") else { return };
    let folder = tempfile::tempdir().unwrap();
    let (here, scan) = (folder.path(), cohort.join(&cohort_rows(&cohort)[0][1]));
    let run = |out: &str, more: &[&str]| {
        exits(0, sulcus(here).args(["run", "--age", "40", "--sex", "M", "--out", out]).args(more).arg(&scan));
        results(&here.join(out)).remove(0).1
    };
    let built_in = run("built-in", &[]);

    let fit = |code, people: std::ops::Range<u32>| {
        for n in people {
            let mut result = built_in.clone();
            let ml = &mut result["regions"]["hippocampus_left"]["ml"];
            *ml = json!(ml.as_f64().unwrap() * (1.1 + 0.01 * f64::from(n)));
            fs::create_dir_all(here.join(format!("healthy/{n}"))).unwrap();
            fs::write(here.join(format!("healthy/{n}/result.json")), result.to_string()).unwrap();
        }
        exits(code, sulcus(here).args(["norms", "fit", "--results", "healthy", "--out", "norms.json"]))
    };
    assert!(fit(1, 0..19).contains("20 or more healthy adults"));
    assert!(fit(0, 19..20).contains("Adjusted the built-in curves to 20 people"));

    fs::write(here.join("site.toml"), "[norms]\nfile = \"norms.json\"\n").unwrap();
    let site = run("site", &["--config", "site.toml"]);
    assert!(site["regions"]["hippocampus_left"]["z"].as_f64().unwrap() < -1.5);
    assert!(site["regions"]["amygdala_left"]["z"].as_f64().unwrap().abs() < 0.01);
    assert!(site["plugins"]["ad"]["score"].is_f64());
    assert_ne!(site["provenance"]["norms"], built_in["provenance"]["norms"]);
}

#[test]
fn a_segmenter_that_is_interrupted_ends_as_one_that_is_not() {
    let Some(data) = shared("") else { return };
    let folder = tempfile::tempdir().unwrap();
    let here = folder.path();
    let files = [
        "anatomy/heads/01_labels",
        "anatomy/heads/13_labels",
        "anatomy/ixi-hh/IXI012_labels",
        "anatomy/ixi-hh/IXI448_labels",
        "cohort/ixi-hh/IXI012_T1w",
        "cohort/ixi-hh/IXI448_T1w",
        "cohort/ixi-stripped/IXI497_desc-brain_T1w",
        "cohort/novosibirsk/NSK64_desc-brain_T1w",
    ];
    for file in files.map(|file| format!("{file}.nii.gz")) {
        fs::create_dir_all(here.join("data").join(&file).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(data.join(&file), here.join("data").join(&file)).unwrap();
    }
    // The pause comes after the network has labelled the unlabelled scans.
    let fine = "anatomy fine --data data --steps 4";
    train(0, here, &format!("{fine} --out whole"));
    train(0, here, &format!("{fine} --out resumed --pause-at 3"));
    let paused = fs::read(here.join("resumed/fine.onnx")).unwrap();
    assert!(train(0, here, &format!("{fine} --out resumed")).contains("from step 3"));
    let [whole, resumed] = ["whole", "resumed"].map(|out| fs::read(here.join(out).join("fine.onnx")).unwrap());
    assert!(whole == resumed && whole != paused);
    assert!(train(1, here, &format!("{fine} --out whole --seed 1")).contains("another seed or length"));
}

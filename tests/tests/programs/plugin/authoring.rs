//! Making plugins: from the template, from ONNX alone, and the examples.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use sulcus_tests::{exits, results, root};
use sulcus_volume::nifti::{self, Storage};
use sulcus_volume::{Volume, spm_grid};

use super::fixtures::*;

fn example(name: &str) -> PathBuf {
    root().join("examples/plugins").join(name)
}

fn pack(folder: &Path, dir: &Path, bundle: &str) {
    exits(0, sulcus(folder).args(["plugin", "pack", "--out", bundle]).arg(dir));
}

fn unit_tests_pass(dir: &Path) {
    let mut cargo = Command::new("cargo");
    let said = exits(0, cargo.args(["test", "--release"]).current_dir(dir).env("CARGO_TARGET_DIR", guest_target()));
    assert!(said.contains(" 1 passed") && !said.contains("warning"), "{said}");
}

#[test]
fn a_new_project_builds_and_scores_as_it_stands() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path();
    call(0, folder, "plugin new mine");
    assert!(call(2, folder, "plugin new mine").contains("already there"));
    call(0, folder, "plugin pack mine --out mine.sulcus");
    unit_tests_pass(&folder.join("mine"));

    let said = call(0, folder, "plugin check mine.sulcus");
    assert!((printed(&said, "Score") - 0.5).abs() < 0.03, "{said}");
    assert!(said.contains("mine 0.1.0") && said.contains("sulcus:plugin@1.0.0") && said.contains("seccomp"), "{said}");
    assert!(printed(&said, "Scan time") > 0.0 && printed(&said, "Memory") > 8.0, "{said}");
}

#[test]
fn onnx_plugins_match_keras_and_pytorch() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path();
    let result = demo_result(folder);
    let wc1 = Volume::from_fn(spm_grid(), |[i, j, k]| ((i + 2 * j + 3 * k) % 97) as f32 / 96.0);
    let mwc1 = Volume::from_fn(spm_grid(), |[i, j, k]| ((3 * i + j + 5 * k) % 131) as f32 / 100.0);
    let errors = |wc1, mwc1| {
        nifti::write(&result.join("wc1.nii.gz"), wc1, Storage::F32).unwrap();
        nifti::write(&result.join("mwc1.nii.gz"), mwc1, Storage::F32).unwrap();
        ["keras", "pytorch"].map(|name| {
            pack(folder, &example(name), "model.sulcus");
            let expected: f64 = fs::read_to_string(example(name).join("expected.txt")).unwrap().trim().parse().unwrap();
            (printed(&call(0, folder, "plugin check model.sulcus --on result"), "Score") - expected).abs()
        })
    };
    let (right, swapped) = (errors(&wc1, &mwc1), errors(&mwc1, &wc1));
    assert!(right.iter().all(|&error| error < 1e-4), "{right:?}");
    assert!(swapped.iter().all(|&error| error > 1e-3), "the models must tell their channels apart: {swapped:?}");
}

#[test]
fn the_c_and_brain_age_examples_reach_the_result_and_the_report() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path();
    exits(0, Command::new("cp").arg("-r").arg(example("c")).arg(folder));
    exits(0, Command::new("make").arg("-BC").arg(folder.join("c")));
    pack(folder, &folder.join("c"), "c.sulcus");
    pack(folder, &example("brain-age"), "age.sulcus");
    unit_tests_pass(&example("brain-age"));

    fs::write(folder.join("head.nii.gz"), sulcus_vbm::DEMO_HEAD).unwrap();
    call(0, folder, "run head.nii.gz --out out --age 28 --plugin c.sulcus --plugin age.sulcus");
    let (dir, result) = &results(&folder.join("out"))[0];
    let (asymmetry, age) = (&result["plugins"]["asymmetry"], &result["plugins"]["brain-age"]);

    let [left, right] =
        ["left", "right"].map(|side| result["regions"][format!("hippocampus_{side}")]["ml"].as_f64().unwrap());
    assert!((asymmetry["measurement"].as_f64().unwrap() - 200.0 * (left - right) / (left + right)).abs() < 0.1);
    let [map, mwc1] =
        [asymmetry["map"].as_str().unwrap(), "mwc1.nii.gz"].map(|name| nifti::read(&dir.join(name)).unwrap());
    let expected = Volume::from_fn(mwc1.grid, |[i, j, k]| mwc1.at([i, j, k]) - mwc1.at([120 - i, j, k]));
    assert!(map.data.iter().zip(&expected.data).all(|(a, b)| (a - b).abs() < 1e-6));

    assert!(age["unit"] == "years" && (10.0..60.0).contains(&age["measurement"].as_f64().unwrap()), "{age}");
    let report = fs::read_to_string(dir.join("report.html")).unwrap();
    for text in
        ["Brain age", "Above the usual estimate", "Ridge regression", "Hippocampal asymmetry", "Left hippocampus"]
    {
        assert!(report.contains(text), "{text}");
    }
}

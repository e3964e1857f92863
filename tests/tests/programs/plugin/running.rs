//! What a plugin is given, and installing it in a running daemon.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use sulcus_tests::Daemon;
use sulcus_volume::nifti::{self, Storage};

use super::fixtures::*;

/// Gives as its value one bit for each input that it can see: age, sex, volumes, regions, results, wc1, mwc1, t1, a file.
fn spy() -> String {
    let seen = |at| format!("(i32.ne (i32.const 0) (i32.load8_u offset={at} (local.get $scan)))");
    let map = |kind| format!("(block (result i32) (call $map (i32.const {kind}) (i32.const 128)) {GIVEN})");
    const GIVEN: &str = "(i32.eqz (i32.load8_u (i32.const 128)))";
    let file = format!("(block (result i32) (call $file (i32.const 255) (i32.const 6) (i32.const 128)) {GIVEN})");
    let bits = [8, 24, 64, 132, 140].map(seen).into_iter().chain([0, 1, 2].map(map)).chain([file]);
    let sum = bits.enumerate().fold("(i32.const 0)".to_owned(), |sum, (bit, seen)| {
        format!("(i32.or {sum} (i32.shl {seen} (i32.const {bit})))")
    });
    module(&format!("(call $value (f64.convert_i32_u {sum}))"), ".onnx").replace("\"memory\") 300", "\"memory\") 500")
}

#[test]
fn a_plugin_gets_only_what_its_manifest_lists() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path();
    demo_result(folder);
    packed(folder, "first", "", &constant(0.5), &[]);
    call(0, folder, "plugin install first.sulcus");
    for (manifest, bits) in [
        ("", 0),
        ("inputs = ['age', 'volumes', 'mwc1']", 0b001000101),
        ("inputs = ['sex', 'regions', 'wc1', 't1']\nmethod = 2\nuses = ['first']\nfiles = ['m.onnx']", 0b110111010),
    ] {
        project(folder, "spy", &format!("unit = 'bits'\n{manifest}"), &spy(), &[]);
        assert_eq!(
            printed(&call(0, folder, "plugin check spy --on result"), "Measurement"),
            f64::from(bits),
            "{manifest}"
        );
    }
}

#[test]
fn ages_origin_thresholds_and_dependencies_decide_the_result() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path();
    // The first entry of `results` has its value 8 bytes in.
    let half_of_used = module(
        "(call $value (f64.mul (f64.const 0.5) (f64.load offset=8 (i32.load offset=136 (local.get $scan)))))",
        "",
    );
    let labelled = "threshold = 0.5\nlabels = ['no', 'yes']";
    for (name, manifest, wat) in [
        ("plain", labelled, constant(0.4)),
        ("tuned", &format!("{labelled}\nsensitive = true"), constant(0.4)),
        ("half", "uses = ['plain']", half_of_used.clone()),
        ("child", "ages = [2, 17]", constant(0.4)),
        ("after-child", "uses = ['child']", half_of_used),
    ] {
        packed(folder, name, &format!("finished_maps = true\n{manifest}"), &wat, &[]);
        call(0, folder, &format!("plugin install {name}.sulcus"));
    }
    packed(folder, "ours-only", "", &constant(0.4), &[]);
    assert!(call(1, folder, "plugin remove plain").contains("half uses"));
    assert!(call(1, folder, "plugin install half.sulcus --state other").contains("uses plain"));

    finished_maps(folder);
    fs::write(folder.join("sulcus.toml"), "[plugins.thresholds.tuned]\nthreshold = 0.3").unwrap();
    let chosen = "--plugin half --plugin tuned --plugin after-child --plugin ours-only.sulcus";
    call(0, folder, &format!("run maps --out out --age 70 --config sulcus.toml {chosen}"));
    let results = plugin_results(folder);
    let fields = |name: &str, keys: &[&str]| keys.iter().map(|key| results[name][key].clone()).collect::<Value>();
    assert_eq!(results.as_object().unwrap().len(), 6);
    assert_eq!(fields("plain", &["label", "threshold", "sensitive"]), json!(["no", 0.5, null]));
    assert_eq!(fields("tuned", &["label", "threshold", "sensitive"]), json!(["yes", 0.3, true]));
    assert_eq!(fields("half", &["score", "version"]), json!([0.2, "1.0"]));
    for (name, code) in
        [("child", "age_out_of_range"), ("after-child", "age_out_of_range"), ("ours-only", "finished_maps")]
    {
        assert!(results[name]["status"] == "not_applicable" && results[name]["reason"]["code"] == code, "{results}");
    }
    let hash = sulcus_tests::exits(0, std::process::Command::new("sha256sum").arg(folder.join("half.sulcus")));
    assert_eq!(results["half"]["bundle_sha256"], hash[..64]);
    assert!(call(2, folder, "run maps --out out --plugin nameless").contains("neither a bundle"));
}

#[test]
fn compiled_code_is_cached_and_a_damaged_cache_is_remade() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path();
    demo_result(folder);
    project(folder, "one", "", &constant(0.5), &[]);
    let compiles = || call(0, folder, "plugin check one --on result").contains("with compiling");
    assert!(compiles() && !compiles());
    for entry in fs::read_dir(folder.join("cache/sulcus")).unwrap() {
        fs::write(entry.unwrap().path(), [7; 100]).unwrap();
    }
    assert!(compiles() && !compiles());
}

/// The plugin processes below a process.
fn plugin_processes(pid: &str) -> Vec<String> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let children: String = threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))).collect();
    let is_plugin =
        fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.contains("plugin-process"));
    children.split_whitespace().flat_map(plugin_processes).chain(is_plugin.then(|| pid.to_owned())).collect()
}

/// Drops the maps in the inbox, changed a little so that they are a new scan, and gives the plugins' results.
fn drop_scan(daemon: &mut Daemon, number: usize) -> Value {
    let draft = daemon.folder.join("draft");
    fs::create_dir(&draft).unwrap();
    for map in ["wc1", "mwc1"] {
        let volume = nifti::read(&daemon.folder.join(format!("result/{map}.nii.gz"))).unwrap();
        let volume = volume.map(|value| value * (1.0 - 0.01 * number as f32));
        nifti::write(&draft.join(format!("{map}n{number}.nii.gz")), &volume, Storage::U16 { step: 1e-4 }).unwrap();
    }
    fs::rename(draft, daemon.folder.join(format!("inbox/{number}"))).unwrap();
    let is_new = |result: &Value| result["source"]["path"].as_str().unwrap().contains(&format!("inbox/{number}"));
    let mut results = daemon.wait_for_results(number).into_iter().map(|(_, result)| result);
    results.find(is_new).unwrap()["plugins"].take()
}

#[test]
fn a_running_daemon_follows_installs_keeps_no_state_and_confines_each_plugin() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path();
    demo_result(folder);
    let configuration = "[intake]\nquiet_seconds = 0.1\n[workers]\ncount = 1\n[plugins]\ncache = 'cache'";
    let mut daemon = Daemon::start(folder, configuration, &[]);
    assert!(drop_scan(&mut daemon, 1)["counter"].is_null());

    let count = "(global.set $count (f64.add (global.get $count) (f64.const 0.125)))
                 (call $value (f64.add (global.get $count) (f64.load (i32.const 8))))";
    let manifest = "finished_maps = true\n[models.m]\nfiles = ['m.onnx']";
    packed(folder, "counter", manifest, &module(count, ""), &onnx("Relu", &[1], &[]));
    call(0, folder, "plugin install counter.sulcus");
    assert!(call(0, folder, "plugin list").contains("counter 1.0 (installed"));
    assert_eq!(drop_scan(&mut daemon, 2)["counter"]["score"], 0.125);
    let warm = plugin_processes(&daemon.pid().to_string());
    assert_eq!(drop_scan(&mut daemon, 3)["counter"]["score"], 0.125);
    assert_eq!(plugin_processes(&daemon.pid().to_string()), warm);

    assert!(!warm.is_empty());
    for process in warm.iter().map(|pid| Path::new("/proc").join(pid)) {
        for thread in fs::read_dir(process.join("task")).unwrap() {
            let status = fs::read_to_string(thread.unwrap().path().join("status")).unwrap();
            assert!(status.contains("Seccomp:\t2") && status.contains("NoNewPrivs:\t1"), "{status}");
        }
        for open in fs::read_dir(process.join("fd")).unwrap() {
            let target = fs::read_link(open.unwrap().path()).unwrap().display().to_string();
            assert!(
                ["socket:", "pipe:", "/dev/null", "/memfd:"].iter().any(|kind| target.starts_with(kind)),
                "{target}"
            );
        }
    }

    sulcus_tests::exits(0, std::process::Command::new("sh").arg("-c").arg(format!("kill -9 {}", warm.join(" "))));
    let gone =
        |pid: &String| fs::read_to_string(format!("/proc/{pid}/stat")).ok().is_none_or(|stat| stat.contains(") Z"));
    daemon.wait_for("the plugins to end", |_| warm.iter().all(gone).then_some(()));
    assert_eq!(drop_scan(&mut daemon, 4)["counter"]["score"], 0.125);

    packed(folder, "counter", "finished_maps = true", &constant(0.75), &[]);
    call(0, folder, "plugin install counter.sulcus");
    call(0, folder, "plugin remove sex");
    let results = drop_scan(&mut daemon, 5);
    assert!(results["counter"]["score"] == 0.75 && results["sex"].is_null(), "{results}");

    call(0, folder, "plugin remove counter");
    call(0, folder, "plugin install sex");
    let results = drop_scan(&mut daemon, 6);
    assert!(results["counter"].is_null() && results["sex"].is_object(), "{results}");

    let last = plugin_processes(&daemon.pid().to_string());
    drop(daemon);
    sulcus_tests::wait_for("the plugins to die with the daemon", || last.iter().all(gone).then_some(()));
}

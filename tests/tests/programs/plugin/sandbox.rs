//! Each kind of bad plugin fails alone, with its reason.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use zip::write::SimpleFileOptions;

use super::fixtures::*;

const ANY_MAPS: &str = "finished_maps = true\n";
const MODEL: &str = "finished_maps = true\n[models.m]\nfiles = ['m.onnx']\n";
const ONE_VOXEL: &str = "maps = ['wc1']\ncrop = [[60, 61], [60, 61], [60, 61]]\noutput = 0\n";
const INFER: &str = "(call $infer (i32.const 255) (i32.const 1) (i32.const 512) (i32.const 1) (i32.const 128))";

/// Puts a bundle among the installed ones without the checks of `pack` and `install`.
fn plant(folder: &Path, name: &str, manifest: &str, files: &[(&str, &[u8])]) {
    let manifest = format!("name = '{name}'\nversion = '1.0'\n{manifest}");
    let mut archive = zip::ZipWriter::new(File::create(folder.join(format!("state/plugins/{name}.sulcus"))).unwrap());
    for (path, bytes) in [("plugin.toml", manifest.as_bytes()), ("card.md", b"")].iter().chain(files) {
        archive.start_file(*path, SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap();
}

fn component(version: &str, imports: &str) -> Vec<u8> {
    let export = format!(r#"(instance $none) (export "sulcus:plugin/classifier@{version}" (instance $none))"#);
    wat::parse_str(format!("(component {imports} {export})")).unwrap()
}

#[test]
fn each_bad_plugin_fails_alone_with_its_reason() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path();
    fs::create_dir_all(folder.join("state/plugins")).unwrap();
    let install = |name: &str, manifest: &str, body: &str, text: &str| {
        packed(folder, name, manifest, &module(body, text), &onnx("Relu", &[1], &[]));
        fs::rename(folder.join(format!("{name}.sulcus")), folder.join(format!("state/plugins/{name}.sulcus"))).unwrap();
    };
    let label = |length| format!("(call $some (i32.const 16) (i32.const 256) (i32.const {length}))");
    let map = |length| format!("(call $some (i32.const 44) (i32.const 65536) (i32.const {length}))");

    let mut expected = Vec::new();
    for (name, body, text, code, words) in [
        ("endless", "(loop (br 0))", "", "timeout", "more than 1 s"),
        ("hog", "(loop (drop (memory.grow (i32.const 1000))) (br 0))", "", "out_of_memory", "512 MB"),
        ("deep", "(call $recurse)", "", "stack_overflow", "stack"),
        ("trap", "(call $log (i32.const 256) (i32.const 4)) unreachable", "oops", "trap", "oops"),
        ("wild", "(drop (i32.load (i32.const -8)))", "", "trap", "out of bounds"),
        ("chatty", "(loop (call $log (i32.const 256) (i32.const 2)) (br 0))", "hi", "log_flood", "1000 lines"),
        ("nan", "(call $value (f64.const nan))", "", "invalid_output", "NaN"),
        ("big", "(call $value (f64.const 1e300))", "", "invalid_output", "from 0 to 1"),
        (
            "long-label",
            "(call $some (i32.const 16) (i32.const 65536) (i32.const 15000000))",
            "",
            "invalid_output",
            "200 characters",
        ),
        ("long-map", &map(4_000_000), "", "invalid_output", "2122945 finite values"),
        (
            "nan-map",
            &(map(2_122_945) + "(f32.store (i32.const 70000) (f32.const nan))"),
            "",
            "invalid_output",
            "finite",
        ),
        ("markup", &label(25), "<script>alert(1)</script>", "invalid_output", "markup"),
        ("escape", &label(4), "\\1b[2J", "invalid_output", "one line"),
    ] {
        install(name, ANY_MAPS, body, text);
        expected.push((name, code, words));
    }
    install("restless", MODEL, &format!("(loop {INFER} (br 0))"), "");
    install("follower", &format!("{ANY_MAPS}uses = ['trap']"), "", "");
    install("sound", MODEL, &format!("{INFER} (call $value (f64.const 0.25)) {}", label(6)), "z < -2");

    let (one_voxel, code) = (format!("{MODEL}{ONE_VOXEL}"), component("1.0.0", ""));
    let wasi = r#"(import "wasi:filesystem/preopens@0.2.0" (instance (export "get" (func))))"#;
    plant(folder, "importer", ANY_MAPS, &[("plugin.wasm", &component("1.0.0", wasi))]);
    plant(folder, "future", ANY_MAPS, &[("plugin.wasm", &component("2.0.0", ""))]);
    plant(folder, "hollow", ANY_MAPS, &[("plugin.wasm", &code)]);
    plant(folder, "climber", ANY_MAPS, &[("plugin.wasm", &code), ("../../escaped", b"x")]);
    plant(folder, "bomb", ANY_MAPS, &[("plugin.wasm", &code), ("zeros", &vec![0; 64 << 20])]);
    plant(folder, "outside", &one_voxel, &[("m.onnx", &onnx("Add", &[1; 5], &outside_data()))]);
    plant(folder, "giant", &one_voxel, &[("m.onnx", &onnx("Tile", &[1; 5], &integers(&[1, 1, 3000, 3000, 3000])))]);
    fs::write(folder.join("state/plugins/junk.sulcus"), "not a zip file").unwrap();
    expected.extend([
        ("restless", "infer_flood", "1000 times"),
        ("follower", "dependency_failed", "trap"),
        ("importer", "unknown_import", "wasi:filesystem"),
        ("future", "interface_version", "2.0.0"),
        ("hollow", "component_invalid", "score"),
        ("climber", "bundle_unsafe_path", "../../escaped"),
        ("bomb", "bundle_too_large", "unpacked"),
        ("outside", "model_external_data", "another file"),
        ("giant", "model_too_large", "4096 MB"),
        ("junk", "bundle_invalid", "not a whole plugin bundle"),
    ]);

    finished_maps(folder);
    fs::write(folder.join("sulcus.toml"), "[plugins]\ncode_seconds = 1").unwrap();
    sulcus(folder).args(["run", "maps", "--out", "out", "--config", "sulcus.toml"]).output().unwrap();
    let results = plugin_results(folder);
    for (name, code, words) in expected {
        let (result, reason) = (&results[name], &results[name]["reason"]);
        let told = reason["message"].as_str().is_some_and(|message| message.contains(words));
        assert!(result["status"] == "failed" && reason["code"] == code && told, "{name}: {result}");
        assert!(result["score"].is_null() && result["label"].is_null());
    }
    assert!(results["sound"]["score"] == 0.25 && results["sound"]["label"] == "z < -2", "{}", results["sound"]);
    assert!(!folder.join("escaped").exists());

    for (name, words) in [("importer", "wasi:filesystem"), ("climber", "outside the bundle"), ("giant", "4096 MB")] {
        let said = call(1, folder, &format!("plugin install state/plugins/{name}.sulcus --state other"));
        assert!(said.contains(words) && !folder.join("other").exists(), "{said}");
    }
}

#[test]
fn the_process_is_stopped_where_webassemblys_limits_do_not_reach() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path();
    demo_result(folder);
    let check = |name: &str, settings: &str| {
        fs::write(folder.join("sulcus.toml"), format!("[plugins]\n{settings}")).unwrap();
        call(1, folder, &format!("plugin check {name}.sulcus --on result --config sulcus.toml"))
    };

    packed(folder, "endless", "", &module("(loop (br 0))", ""), &[]);
    let said = check("endless", "timeout_seconds = 1\ncode_seconds = 1000");
    assert!(said.contains("did not finish within 1 s"), "{said}");

    packed(folder, "large", "files = ['m.onnx']", &constant(0.5), &vec![0; 40 << 20]);
    let said = check("large", "memory_mb = 32");
    assert!(said.contains("more than its 32 MB of memory"), "{said}");
}

#[test]
fn pack_names_what_cannot_run() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path();
    let refused = |manifest: &str, wat: &str, model: &[u8], words: &str| {
        project(folder, "bad", manifest, wat, model);
        let said = call(1, folder, "plugin pack bad --out bad.sulcus");
        assert!(said.contains(words) && !folder.join("bad.sulcus").exists(), "{said}");
    };
    let one_voxel = format!("{MODEL}{ONE_VOXEL}");
    refused(&one_voxel, "", &onnx("Teleport", &[1; 5], &[]), "Teleport");
    refused(&one_voxel, "", &onnx("Relu", &[1, 2, 1, 1, 1], &[]), "[1, 2, 1, 1, 1]");
    refused(&one_voxel, "", b"not a model", "m.onnx");
    refused("", "", &[], "without code");
    let import = r#"(module (import "wasi_snapshot_preview1" "fd_write" (func))"#;
    refused("", &constant(0.5).replace("(module", import), &[], "wasi_snapshot_preview1");
}

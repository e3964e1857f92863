//! Test plugins in WebAssembly text, small ONNX models, and one scored scan to try them on.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;
use sulcus_tests::{exits, results, root};

/// `sulcus` with a compile cache of its own, and one build folder for every plugin in Rust.
pub fn sulcus(folder: &Path) -> Command {
    let mut command = sulcus_tests::sulcus(folder);
    command.env("XDG_CACHE_HOME", folder.join("cache")).env("CARGO_TARGET_DIR", guest_target());
    command
}

pub fn guest_target() -> PathBuf {
    root().join("target/guests")
}

/// Runs `sulcus` with arguments that hold no space.
#[track_caller]
pub fn call(code: i32, folder: &Path, arguments: &str) -> String {
    exits(code, sulcus(folder).args(arguments.split(' ')))
}

/// Copies the result folder of the demo head, as a man of 70, to `folder/result`.
pub fn demo_result(folder: &Path) -> PathBuf {
    static FILES: LazyLock<Vec<(PathBuf, Vec<u8>)>> = LazyLock::new(|| {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("head.nii.gz"), sulcus_vbm::DEMO_HEAD).unwrap();
        call(0, folder.path(), "run head.nii.gz --out out --age 70 --sex M");
        let files = fs::read_dir(&results(&folder.path().join("out"))[0].0).unwrap().map(|entry| entry.unwrap());
        files.map(|entry| (entry.file_name().into(), fs::read(entry.path()).unwrap())).collect()
    });
    let result = folder.join("result");
    fs::create_dir(&result).unwrap();
    FILES.iter().for_each(|(name, bytes)| fs::write(result.join(name), bytes).unwrap());
    result
}

/// Makes `folder/maps` hold the demo head's maps as another tool's.
pub fn finished_maps(folder: &Path) {
    let result = demo_result(folder);
    fs::create_dir(folder.join("maps")).unwrap();
    for map in ["wc1", "mwc1"] {
        fs::copy(result.join(format!("{map}.nii.gz")), folder.join(format!("maps/{map}a.nii.gz"))).unwrap();
    }
}

/// The `plugins` of the only result in `folder/out`.
pub fn plugin_results(folder: &Path) -> Value {
    let all = results(&folder.join("out"));
    assert_eq!(all.len(), 1);
    all[0].1["plugins"].clone()
}

/// The number that `sulcus plugin check` printed under a heading.
#[track_caller]
pub fn printed(text: &str, heading: &str) -> f64 {
    let line = text.lines().find_map(|line| line.strip_prefix(heading)).unwrap_or_else(|| panic!("{text}"));
    line.split_whitespace().next().unwrap().parse().unwrap()
}

/// A module whose `score` runs `body`, and then answers with the record at address 0: done, and 0 unless `body` sets it.
///
/// There, the status is at 0, the value at 8, the label at 16, the findings at 28 and the map at 44. Host calls answer
/// at 128. `text` lies at 256, after the model name `m` at 255.
pub fn module(body: &str, text: &str) -> String {
    format!(
        r#"(module
            (import "sulcus:plugin/host@1.0.0" "log" (func $log (param i32 i32)))
            (import "sulcus:plugin/host@1.0.0" "map" (func $map (param i32 i32)))
            (import "sulcus:plugin/host@1.0.0" "file" (func $file (param i32 i32 i32)))
            (import "sulcus:plugin/host@1.0.0" "infer" (func $infer (param i32 i32 i32 i32 i32)))
            (memory (export "memory") 300)
            (data (i32.const 255) "m{text}")
            (global $free (mut i32) (i32.const 4096))
            (global $count (mut f64) (f64.const 0))
            (func $recurse (call $recurse) (call $recurse))
            (func $value (param f64) (f64.store (i32.const 8) (local.get 0)))
            (func $some (param $at i32) (param $start i32) (param $length i32)
                (i32.store8 (local.get $at) (i32.const 1))
                (i32.store offset=4 (local.get $at) (local.get $start))
                (i32.store offset=8 (local.get $at) (local.get $length)))
            (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32)
                (global.get $free)
                (global.set $free (i32.and (i32.const -8) (i32.add (global.get $free) (i32.add (local.get 3) (i32.const 7))))))
            (func (export "sulcus:plugin/classifier@1.0.0#score") (param $scan i32) (result i32)
                {body}
                (i32.const 0)))"#
    )
}

/// A module that always gives this value.
pub fn constant(value: f64) -> String {
    module(&format!("(call $value (f64.const {value}))"), "")
}

/// Writes a plugin's folder, with `model` as `m.onnx` and `wat` as its code unless they are empty.
pub fn project(folder: &Path, name: &str, manifest: &str, wat: &str, model: &[u8]) {
    let dir = folder.join(name);
    fs::create_dir_all(&dir).unwrap();
    let mut text = format!("name = '{name}'\nversion = '1.0'\n");
    if !wat.is_empty() {
        fs::write(dir.join("code.wasm"), wat::parse_str(wat).unwrap()).unwrap();
        text += "wasm = 'code.wasm'\n";
    }
    fs::write(dir.join("m.onnx"), model).unwrap();
    fs::write(dir.join("plugin.toml"), text + manifest).unwrap();
}

/// Writes a project and packs it as `folder/NAME.sulcus`.
#[track_caller]
pub fn packed(folder: &Path, name: &str, manifest: &str, wat: &str, model: &[u8]) {
    project(folder, name, manifest, wat, model);
    call(0, folder, &format!("plugin pack {name} --out {name}.sulcus"));
}

/// An ONNX model of one operator, from a float input `x` of this shape and the initializer, if any, named `w`.
pub fn onnx(operator: &str, shape: &[u64], initializer: &[u8]) -> Vec<u8> {
    let inputs = if initializer.is_empty() { field(1, b"x") } else { [field(1, b"x"), field(1, b"w")].concat() };
    let node = [inputs, field(2, b"y"), field(4, operator.as_bytes())].concat();
    let dimensions: Vec<u8> = shape.iter().flat_map(|&size| field(1, &number(1, size))).collect();
    let input = [field(1, b"x"), field(2, &field(1, &[number(1, 1), field(2, &dimensions)].concat()))].concat();
    let weights = if initializer.is_empty() { Vec::new() } else { field(5, &[initializer, &field(8, b"w")].concat()) };
    let graph = [field(1, &node), weights, field(11, &input), field(12, &field(1, b"y"))].concat();
    [number(1, 8), field(7, &graph), field(8, &number(2, 13))].concat()
}

/// An initializer of one float that is kept in another file.
pub fn outside_data() -> Vec<u8> {
    let location = [field(1, b"location"), field(2, b"../weights.bin")].concat();
    [number(1, 1), number(2, 1), field(13, &location), number(14, 1)].concat()
}

/// An initializer of whole numbers.
pub fn integers(values: &[u64]) -> Vec<u8> {
    let raw: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    [number(1, values.len() as u64), number(2, 7), field(9, &raw)].concat()
}

fn number(tag: u8, mut value: u64) -> Vec<u8> {
    let mut bytes = vec![tag << 3];
    while value >= 128 {
        bytes.push(value as u8 | 128);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

fn field(tag: u8, content: &[u8]) -> Vec<u8> {
    let mut bytes = number(tag, content.len() as u64);
    bytes[0] |= 2;
    [&bytes, content].concat()
}

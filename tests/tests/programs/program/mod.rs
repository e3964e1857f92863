//! `run`, `serve` and the commands around them.

mod batch;
mod durability;
mod folders;
mod scale;
mod series;
mod upgrade;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;
use sulcus_tests::{exits, results, root, sulcus};

/// Short waits, for tests in which the waiting is not the point.
const PROMPT: &str = "[intake]\nquiet_seconds = 0.2\n";

fn demo_head() -> PathBuf {
    root().join("runtime/vbm/assets/colin27.nii.gz")
}

/// The result folder of the demo head, made once.
fn demo_result() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder =
            Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("demo-{}", root().file_name().unwrap().display()));
        _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).unwrap();
        let args = ["--out", "out", "--age", "70", "--sex", "M", "--native-maps"];
        exits(0, sulcus(&folder).arg("run").arg(demo_head()).args(args));
        results(&folder.join("out")).remove(0).0
    });
    &FOLDER
}

/// Writes `wc1NAME` and `mwc1NAME`, which are scored in a fraction of a second. Each `variant` counts as another scan.
fn put_maps(folder: &Path, name: &str, variant: u32) {
    fs::create_dir_all(folder).unwrap();
    for map in ["wc1", "mwc1"] {
        let mut bytes = fs::read(demo_result().join(format!("{map}.nii.gz"))).unwrap();
        bytes[4..8].copy_from_slice(&(variant + 1).to_le_bytes()); // gzip's time field
        fs::write(folder.join(format!("{map}{name}.nii.gz")), bytes).unwrap();
    }
}

/// A valid NIfTI file of 16 x 16 x 16 bytes, which a worker soon refuses as no head.
fn tiny_image(variant: u32) -> Vec<u8> {
    let mut bytes = vec![0; 352];
    let mut put = |offset: usize, field: &[u8]| bytes[offset..][..field.len()].copy_from_slice(field);
    put(0, &348_i32.to_le_bytes());
    put(40, [3_i16, 16, 16, 16, 1, 1, 1, 1].map(i16::to_le_bytes).as_flattened());
    put(70, [2_i16, 8].map(i16::to_le_bytes).as_flattened());
    put(76, [1_f32, 1., 1., 1., 1., 1., 1., 1., 352.].map(f32::to_le_bytes).as_flattened());
    put(148, variant.to_string().as_bytes());
    put(254, &1_i16.to_le_bytes());
    put(280, [1_f32, 0., 0., 0., 0., 1., 0., 0., 0., 0., 1., 0.].map(f32::to_le_bytes).as_flattened());
    put(344, b"n+1\0");
    bytes.extend((0..4096_u32).map(|voxel| (voxel % 251 + 1) as u8));
    bytes
}

fn zip_of(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in entries {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        std::io::Write::write_all(&mut zip, bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn put(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

/// The one record whose source path ends so.
#[track_caller]
fn record_of<'a>(all: &'a [(PathBuf, Value)], end: &str) -> &'a Value {
    let mut found =
        all.iter().map(|(_, record)| record).filter(|record| record["source"]["path"].as_str().unwrap().ends_with(end));
    let record = found.next().unwrap_or_else(|| panic!("no result for {end}"));
    assert!(found.next().is_none(), "two results for {end}");
    record
}

/// The lines of `results.csv` after its heading.
fn table_rows(out: &Path) -> Vec<String> {
    fs::read_to_string(out.join("results.csv")).unwrap_or_default().lines().skip(1).map(Into::into).collect()
}

/// The values of one tree in `sulcus export`.
fn exported(folder: &Path, tree: &str) -> Vec<Value> {
    let text = exits(0, sulcus(folder).arg("export"));
    let lines = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter(|line| line["tree"] == tree).map(|line| line["value"].clone()).collect()
}

/// The children of a process whose command line holds `word`.
fn children(parent: u32, word: &str) -> Vec<u32> {
    let tasks = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let lists: Vec<_> = tasks.filter_map(|task| fs::read_to_string(task.path().join("children")).ok()).collect();
    let pids = lists.iter().flat_map(|list| list.split_whitespace()).map(|pid| pid.parse().unwrap());
    pids.filter(|pid| fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.contains(word)))
        .collect()
}

fn signal(name: &str, pid: u32) {
    Command::new("sh").args(["-c", &format!("kill -s {name} {pid}")]).output().unwrap();
}

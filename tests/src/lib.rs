//! Finds, starts and watches the built programs, for the tests in `tests/programs`.

mod daemon;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

pub use daemon::Daemon;
use serde_json::Value;

const DEADLINE: Duration = Duration::from_secs(300);

/// The repository's root.
pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().to_owned()
}

/// The path of a program of this workspace, as `cargo build --release` leaves it.
pub fn program(name: &str) -> PathBuf {
    let target = std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into());
    let path = root().join(target).join("release").join(name);
    assert!(path.exists(), "{name} is not built: run `cargo build --release --workspace`");
    path
}

/// `sulcus`, to be run in `folder`, where it keeps its state.
pub fn sulcus(folder: &Path) -> Command {
    let mut command = Command::new(program("sulcus"));
    command.current_dir(folder).env_remove("SULCUS_CONFIG").env_remove("SULCUS_STATE");
    command
}

/// Runs a command, checks its exit code, and gives what it printed to both streams.
#[track_caller]
pub fn exits(code: i32, command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let text = String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned();
    assert_eq!(status.code(), Some(code), "{command:?} printed:\n{text}");
    text
}

/// A path under the shared data folder, or `None` and a note that the test is skipped.
pub fn shared(path: &str) -> Option<PathBuf> {
    let found = root().join("../shared/data").join(path).canonicalize().ok();
    if found.is_none() {
        // Written past the test runner's capture, so that a skip is never silent.
        let note = format!("skipped {}: no ../shared/data/{path}\n", std::thread::current().name().unwrap_or_default());
        std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).unwrap();
    }
    found
}

/// Unpacks a shared DICOM set into a new folder `parent/name`.
pub fn dicom_set(name: &str, parent: &Path) -> Option<PathBuf> {
    let (archive, folder) = (shared(&format!("dicom/{name}.tar.xz"))?, parent.join(name));
    std::fs::create_dir_all(&folder).unwrap();
    exits(0, Command::new("tar").arg("-xJf").arg(archive).arg("-C").arg(&folder));
    Some(folder)
}

/// Every finished result under `out`: its folder and its `result.json`.
pub fn results(out: &Path) -> Vec<(PathBuf, Value)> {
    let entries = std::fs::read_dir(out).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut folders: Vec<_> =
        entries.filter(|path| path.is_dir() && !path.file_name().unwrap().to_string_lossy().starts_with('.')).collect();
    folders.sort();
    let read = |folder: &Path| serde_json::from_slice(&std::fs::read(folder.join("result.json")).unwrap()).unwrap();
    folders.into_iter().map(|folder| (folder.clone(), read(&folder))).collect()
}

/// Polls until `probe` gives something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < DEADLINE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// A loopback port that was free a moment ago.
pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

//! DICOM in and out, against DCMTK, GDCM, dcm2niix, dicom3tools, highdicom and Orthanc.

mod conversion;
mod network;
mod objects;
mod orthanc;
mod webhook;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use sulcus_tests::{Daemon, dicom_set, exits, free_port, root, wait_for};
use tempfile::TempDir;

/// A head at 2 mm in one file, the quickest to score.
const HEAD: &str = "t1_siemens_xa30_enhanced_6";
const PATIENT_ID: &str = "12343@hucheng";

/// A tool with the words of `line` as its name and first arguments.
fn tool(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    command.args(words).env("NO_PROXY", "*").env("no_proxy", "*");
    command
}

fn python(script: &str) -> Command {
    let mut command = tool("python3 -W ignore");
    command.arg(root().join("tests/tests/programs/pacs").join(script));
    command
}

/// The files below a folder, in order.
fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut all: Vec<_> = entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect();
    all.sort();
    all
}

/// A new folder, and the file of [`HEAD`] in it.
fn head() -> Option<(TempDir, PathBuf)> {
    let work = TempDir::new().unwrap();
    let file = files(&dicom_set(HEAD, work.path())?).remove(0);
    Some((work, file))
}

fn folder(parent: &Path, name: &str) -> PathBuf {
    let path = parent.join(name);
    fs::create_dir_all(&path).unwrap();
    path
}

/// The text of each occurrence of an attribute, at any depth.
fn attribute(file: &Path, keyword: &str) -> Vec<String> {
    let dump = exits(0, tool("dcmdump -q -Un +L +P").arg(keyword).arg(file));
    dump.lines().map(|line| line.split(['[', ']']).nth(1).unwrap_or_default().to_owned()).collect()
}

fn modify(files: &[PathBuf], changes: &[&str]) {
    exits(0, tool("dcmodify -q -nb").args(changes.iter().flat_map(|change| ["-i", change])).args(files));
}

/// A daemon that takes DICOM on a free loopback port.
fn node(folder: &Path, configuration: &str) -> (Daemon, u16) {
    let port = free_port();
    (Daemon::start(folder, configuration, &["--dicom", &format!("127.0.0.1:{port}")]), port)
}

/// The URL and the token of a daemon's HTTP server.
fn http(daemon: &Daemon) -> (String, String) {
    let read = |name| fs::read_to_string(daemon.folder.join("state").join(name)).unwrap();
    let endpoint: Value = serde_json::from_str(&read("http.json")).unwrap();
    (endpoint["url"].as_str().unwrap().trim_end_matches('/').into(), read("token").trim().into())
}

fn wait_for_deliveries(daemon: &mut Daemon, count: usize) {
    daemon.wait_for("deliveries", |daemon| (daemon.log().matches("Delivered.").count() >= count).then_some(()));
}

/// Another program's server, killed when dropped.
struct Peer(Child);

impl Peer {
    fn start(command: &mut Command, port: u16) -> Self {
        let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let mut peer = Self(child.unwrap_or_else(|error| panic!("{command:?}: {error}")));
        wait_for("the peer to listen", || {
            assert_eq!(peer.0.try_wait().unwrap(), None, "{command:?} ended");
            std::net::TcpStream::connect(("127.0.0.1", port)).ok()
        });
        peer
    }

    /// DCMTK's receiver, which writes into `folder`.
    fn storescp(options: &str, folder: &Path, port: u16) -> Self {
        Self::start(tool(&format!("storescp {options} -od")).arg(folder).arg(port.to_string()), port)
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

//! A running `sulcus serve`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};

use serde_json::Value;

use crate::{results, sulcus, wait_for};

/// A daemon with `inbox`, `results` and `state` in one folder. Dropping it kills it.
pub struct Daemon {
    /// Its working folder.
    pub folder: PathBuf,
    child: Child,
}

impl Daemon {
    /// Starts `sulcus serve ARGS` with this configuration, and waits until it is ready.
    /// HTTP is on a free loopback port unless `args` says otherwise.
    pub fn start(folder: &Path, configuration: &str, args: &[&str]) -> Self {
        let mut daemon = Self::spawn(folder, configuration, args);
        daemon.wait_for_log("Ready.");
        daemon
    }

    /// As [`Self::start`], without waiting.
    pub fn spawn(folder: &Path, configuration: &str, args: &[&str]) -> Self {
        fs::write(folder.join("sulcus.toml"), configuration).unwrap();
        let mut command = sulcus(folder);
        command.args(["serve", "--config", "sulcus.toml"]).args(args);
        if !args.contains(&"--http") {
            command.args(["--http", "127.0.0.1:0"]);
        }
        Self::from_command(folder, command)
    }

    /// Starts any command that becomes a daemon in `folder`.
    pub fn from_command(folder: &Path, mut command: Command) -> Self {
        let log = File::create(folder.join("daemon.log")).unwrap();
        let child = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        Self { folder: folder.to_owned(), child }
    }

    /// The process id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.join("daemon.log")).unwrap()).into_owned()
    }

    /// Polls until `probe` gives something, and fails at once if the daemon exits.
    #[track_caller]
    pub fn wait_for<T>(&mut self, what: &str, mut probe: impl FnMut(&Self) -> Option<T>) -> T {
        wait_for(what, || {
            let exit = self.child.try_wait().unwrap();
            probe(self).or_else(|| exit.map(|status| panic!("the daemon ended ({status}) before {what}")))
        })
    }

    /// Waits until the log holds this text.
    #[track_caller]
    pub fn wait_for_log(&mut self, text: &str) {
        self.wait_for(text, |daemon| daemon.log().contains(text).then_some(()));
    }

    /// Waits for at least `count` results, and gives all that there are.
    #[track_caller]
    pub fn wait_for_results(&mut self, count: usize) -> Vec<(PathBuf, Value)> {
        self.wait_for("results", |daemon| {
            Some(results(&daemon.folder.join("results"))).filter(|all| all.len() >= count)
        })
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn stop(mut self) -> ExitStatus {
        crate::exits(0, Command::new("sh").args(["-c", &format!("kill {}", self.pid())]));
        wait_for("the daemon to stop", || self.child.try_wait().unwrap())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("the daemon's log:\n{}", self.log());
        }
    }
}

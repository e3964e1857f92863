//! Starts the daemon's threads and servers, and stops them in order.

use std::io::{IsTerminal, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};
use tracing::{Level, error, info};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::{Daemon, Query};
use crate::cli::WrongCall;
use crate::config::{Config, ConfigArgs, Log, LogFormat, LogLevel};
use crate::intake::Subjects;
use crate::{disk, http, pacs, run};

/// For open requests and associations, once the scans in hand are done.
const SERVERS_GRACE: Duration = Duration::from_secs(10);
const DEMO_NAME: &str = "colin27.nii.gz";

#[derive(clap::Args)]
pub struct Args {
    /// A folder to watch; may be repeated [default: inbox]
    #[arg(long, value_name = "DIR")]
    watch: Vec<PathBuf>,
    /// Where the results go [default: results]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    config: ConfigArgs,
    /// Drop a bundled head (Colin27) into the first watched folder, and print its scores
    #[arg(long)]
    demo: bool,
    #[command(flatten)]
    http: http::ServeArgs,
    #[command(flatten)]
    pacs: pacs::ServeArgs,
}

pub fn serve(args: Args) -> Result<ExitCode> {
    let mut config = args.config.load()?;
    if !args.watch.is_empty() {
        config.watch = args.watch;
    }
    config.out = args.out.unwrap_or(config.out);
    args.http.apply(&mut config.http);
    args.pacs.apply(&mut config.pacs);
    Subjects::check(config.participants.as_deref())?;
    // Other users drop files there, so it is made before the umask tightens.
    for folder in &config.watch {
        std::fs::create_dir_all(folder).with_context(|| WrongCall(format!("cannot watch {}", folder.display())))?;
    }
    let demo = args.demo.then(|| drop_demo(&config)).transpose()?;
    start_log(&config.log);

    let runtime = tokio::runtime::Runtime::new()?;
    let (daemon, events) = Daemon::open(config)?;
    let served = runtime.block_on(async {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let servers = [http::start(daemon.clone()).await?, pacs::start(daemon.clone()).await?];
        let mut threads = vec![
            daemon.spawn(Daemon::watch),
            daemon.spawn(move |daemon| daemon.take_arrivals(events)),
            daemon.spawn(Daemon::keep_up),
        ];
        threads.extend((0..daemon.workers.count()).map(|_| daemon.spawn(Daemon::work)));
        info!(workers = daemon.workers.count(), watched = daemon.config.watch.len(), "Ready.");
        if let Some(head) = demo {
            tokio::spawn(show_demo(daemon.clone(), head));
        }

        let mut signalled = async || tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () };
        tokio::select! { () = signalled() => daemon.begin_to_stop(), () = daemon.stopping() => () }
        info!("Stopping, once the scans in hand are done. A second signal stops at once.");
        let drained = async {
            let mut are_sound = true;
            for thread in threads {
                are_sound &= thread.await.is_ok();
            }
            _ = tokio::time::timeout(SERVERS_GRACE, async {
                for server in servers {
                    _ = server.await;
                }
            })
            .await;
            are_sound
        };
        anyhow::Ok(tokio::select! { are_sound = drained => are_sound, () = signalled() => false })
    });
    runtime.shutdown_background();
    if daemon.store_has_failed.load(Ordering::Relaxed) {
        return Err(start_again(&daemon));
    }
    if !served? {
        return Ok(ExitCode::FAILURE);
    }
    if daemon.has_room() {
        daemon.write_table();
        daemon.store.flush()?;
    }
    info!("Stopped.");
    Ok(ExitCode::SUCCESS)
}

impl Daemon {
    /// A daemon that has lost a thread would look well and do nothing, so the end of any one stops it.
    fn spawn(&self, body: impl FnOnce(&Self) + Send + 'static) -> tokio::task::JoinHandle<()> {
        struct Stopper(Daemon);
        impl Drop for Stopper {
            fn drop(&mut self) {
                if std::thread::panicking() {
                    error!(code = "panic", "A thread of the daemon failed.");
                }
                self.0.begin_to_stop();
            }
        }
        let stopper = Stopper(self.clone());
        tokio::task::spawn_blocking(move || body(&{ stopper }.0))
    }
}

/// Sled refuses all work after one failed write, and only a new process gets it back.
fn start_again(daemon: &Daemon) -> anyhow::Error {
    std::thread::sleep(Duration::from_secs(1));
    while !daemon.has_room() {
        std::thread::sleep(Duration::from_secs(1));
    }
    // This name still leads to the program after an upgrade has replaced its file.
    let (mut program, mut args) = (std::process::Command::new("/proc/self/exe"), std::env::args_os());
    anyhow::Error::from(program.arg0(args.next().unwrap_or_default()).args(args).exec()).context("cannot start again")
}

/// Libraries log paths and headers, so only our own events are let through.
fn start_log(log: &Log) {
    let level = match log.level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    let lines =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    let lines = match log.format {
        LogFormat::Text => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("sulcus", level)).init();
}

fn drop_demo(config: &Config) -> Result<PathBuf> {
    let inbox = config.watch.first().ok_or_else(|| WrongCall("--demo needs a watched folder".into()))?;
    let head = inbox.canonicalize()?.join(DEMO_NAME);
    if !head.exists() {
        disk::replace(&head, |file| file.write_all(sulcus_vbm::DEMO_HEAD)).context("cannot drop the demo head")?;
    }
    Ok(head)
}

async fn show_demo(daemon: Daemon, head: PathBuf) {
    let (mut changes, query) =
        (daemon.changes(), Query { text: head.to_string_lossy().into(), limit: 1, ..Query::default() });
    let result = || daemon.results.get(&daemon.scans(&query).ok()?.scans.first()?.id);
    loop {
        if let Some(record) = result() {
            let out: &Path = daemon.results.out();
            return println!("{}Drop more scans beside it, or press Ctrl-C to stop.", run::describe(&record, out));
        }
        _ = changes.changed().await;
    }
}

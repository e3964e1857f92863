//! A child process that is started when first needed, and again after it dies.

use std::process::ExitCode;

use anyhow::{Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sulcus_child::{Child, Error, Options, Parent};

use crate::config::Config;
use crate::disk::{self, MB};

/// Has glibc keep one heap, on huge pages, and reuse what is freed. By default it maps each image afresh, and
/// faulting those pages in takes a third of a scan's time.
const MALLOC_TUNING: &str =
    "glibc.malloc.hugetlb=1:glibc.malloc.arena_max=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=200000000";

#[derive(Serialize, Deserialize)]
enum Message<Request> {
    Settings(Box<Config>),
    Request(Request),
}

/// Why a helper could not do what it was asked. It never holds a path.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
pub enum Fault {
    #[error("the disk is full")]
    DiskFull,
    #[error("{message}")]
    Other { code: String, message: String },
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other { code: error.code().into(), message: error.to_string() }
    }
}

impl From<anyhow::Error> for Fault {
    fn from(error: anyhow::Error) -> Self {
        if disk::is_full(&error) {
            Self::DiskFull
        } else {
            Self::Other { code: "error".into(), message: format!("{error:#}") }
        }
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        anyhow::Error::from(error).into()
    }
}

impl Fault {
    /// The same fault as an error that [`disk::is_full`] can tell.
    pub fn into_error(self) -> anyhow::Error {
        match self {
            Self::DiskFull => std::io::Error::from(std::io::ErrorKind::StorageFull).into(),
            other => other.into(),
        }
    }
}

pub struct Helper<Request, Reply> {
    /// The hidden command that leads to [`serve`], and its arguments.
    command: Vec<String>,
    config: Config,
    child: Option<Child<Message<Request>, Result<Reply, Fault>>>,
}

impl<Request: Serialize, Reply: DeserializeOwned> Helper<Request, Reply> {
    pub fn new(command: Vec<String>, config: &Config) -> Self {
        Self { command, config: config.clone(), child: None }
    }

    /// Starts the process now, so that it is ready sooner.
    pub fn start(&mut self) -> Result<(), Fault> {
        if !self.child.as_ref().is_some_and(Child::is_alive) {
            let memory_bytes = Some(u64::from(self.config.workers.memory_mb.get()) * MB);
            let env = vec![("GLIBC_TUNABLES".into(), MALLOC_TUNING.into())];
            let mut child = Child::spawn(&self.command, &Options { memory_bytes, env, ..Options::default() })?;
            child.send(&Message::Settings(Box::new(self.config.clone())))?;
            self.child = Some(child);
        }
        Ok(())
    }

    /// Ends the process, which frees its memory.
    pub fn stop(&mut self) {
        self.child = None;
    }

    pub fn call(&mut self, request: Request) -> Result<Reply, Fault> {
        self.start()?;
        let child = self.child.as_mut().expect("just started");
        child.call(&Message::Request(request), self.config.workers.timeout_seconds.seconds())?
    }
}

/// The child's side: `prepare` takes the settings and gives what answers each request.
pub fn serve<Request, Reply, Answer>(prepare: impl FnOnce(Config) -> Result<Answer>) -> Result<ExitCode>
where
    Request: DeserializeOwned,
    Reply: Serialize,
    Answer: FnMut(Request) -> Result<Reply>,
{
    // A panic's own text may quote a header, and standard error is the daemon's log.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("A child process panicked at {}.", panic.location().map(ToString::to_string).unwrap_or_default());
    }));
    let mut parent = Parent::<Message<Request>, Result<Reply, Fault>>::connect()?;
    let Some(Message::Settings(config)) = parent.receive()? else { bail!("no settings came") };
    let mut answer = prepare(*config)?;
    while let Some(Message::Request(request)) = parent.receive()? {
        parent.send(&answer(request).map_err(Fault::from))?;
    }
    Ok(ExitCode::SUCCESS)
}

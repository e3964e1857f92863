//! The parent's end.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::marker::PhantomData;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{self, ChildStderr, Command, ExitStatus, Stdio};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::channel::Channel;
use crate::{Error, MEMORY_VARIABLE};

/// A child reads its requests at once unless it is stuck.
const SEND_TIMEOUT: Duration = Duration::from_secs(60);

/// How to start a child.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The most that it may allocate. Its own children have limits of their own.
    pub memory_bytes: Option<u64>,
    /// Variables to add to its environment.
    pub env: Vec<(String, String)>,
    /// Give it none of our environment, and keep its standard error out of ours.
    pub untrusted: bool,
}

/// A running child that takes messages of type `Request` and sends messages of type `Reply`.
pub struct Child<Request, Reply> {
    process: Killer,
    channel: Channel,
    memory_bytes: Option<u64>,
    /// Tells, once the process is gone, whether an allocation failed.
    stderr: Option<JoinHandle<bool>>,
    messages: PhantomData<fn(Request) -> Reply>,
}

/// Kills a child from any thread. A call in progress then returns [`Error::Crashed`].
#[derive(Clone)]
pub struct Killer(Arc<Mutex<process::Child>>);

impl Killer {
    /// Kills the process, if it still runs, and waits for it to go.
    pub fn kill(&self) {
        self.end();
    }

    fn end(&self) -> ExitStatus {
        let mut process = self.lock();
        process.kill().ok();
        process.wait().unwrap_or_default()
    }

    fn lock(&self) -> MutexGuard<'_, process::Child> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<Request: Serialize, Reply: DeserializeOwned> Child<Request, Reply> {
    /// Starts the running program again with these arguments, which must lead it to [`crate::serve`] or
    /// [`crate::Parent::connect`]. It does not wait for the child to be ready.
    pub fn spawn(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>, options: &Options) -> Result<Self, Error> {
        let (ours, theirs) = UnixStream::pair().map_err(Error::Spawn)?;
        // This path stays the same program while a package upgrade replaces the file.
        let mut command = Command::new("/proc/self/exe");
        command.arg0(std::env::args_os().next().unwrap_or_default()).args(arguments).process_group(0);
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::piped());
        if options.untrusted {
            command.env_clear();
        }
        command.envs(options.env.iter().cloned());
        command.env(MEMORY_VARIABLE, options.memory_bytes.map(|bytes| bytes.to_string()).unwrap_or_default());

        let mut process = spawn_from_lasting_thread(command).map_err(Error::Spawn)?;
        let forward = !options.untrusted;
        let stderr = process.stderr.take().map(|stderr| thread::spawn(move || watch(stderr, forward)));
        let process = Killer(Arc::new(Mutex::new(process)));
        let memory_bytes = options.memory_bytes;
        Ok(Self { process, channel: Channel::new(ours), memory_bytes, stderr, messages: PhantomData })
    }

    /// Sends a request and waits for the reply.
    pub fn call(&mut self, request: &Request, timeout: Duration) -> Result<Reply, Error> {
        self.send(request)?;
        self.receive(timeout)
    }

    /// Sends a request without waiting for a reply.
    pub fn send(&mut self, request: &Request) -> Result<(), Error> {
        self.within(SEND_TIMEOUT, |channel| channel.send(request))
    }

    /// Shares an open file, which the child takes with [`crate::Parent::receive_file`].
    pub fn send_file(&mut self, file: &File) -> Result<(), Error> {
        self.within(SEND_TIMEOUT, |channel| channel.send_file(file))
    }

    /// Waits for the next reply, and kills the child if it does not come in time.
    pub fn receive(&mut self, timeout: Duration) -> Result<Reply, Error> {
        self.within(timeout, Channel::receive)
    }

    /// Whether the process is still there.
    pub fn is_alive(&self) -> bool {
        matches!(self.process.lock().try_wait(), Ok(None))
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.process.lock().id()
    }

    /// A handle that kills the process from another thread.
    pub fn killer(&self) -> Killer {
        self.process.clone()
    }

    fn within<T>(&mut self, timeout: Duration, step: impl FnOnce(&mut Channel) -> io::Result<T>) -> Result<T, Error> {
        self.channel.deadline = Instant::now().checked_add(timeout);
        step(&mut self.channel).map_err(|error| {
            let status = self.process.end();
            let allocation_failed = self.stderr.take().is_some_and(|watcher| watcher.join().unwrap_or(false));
            match (error.kind(), self.memory_bytes) {
                (_, Some(limit)) if allocation_failed => Error::OutOfMemory(limit),
                (ErrorKind::WouldBlock, _) => Error::Timeout(timeout),
                (ErrorKind::InvalidData, _) => Error::Protocol(error),
                _ => Error::Crashed(status),
            }
        })
    }
}

impl<Request, Reply> Drop for Child<Request, Reply> {
    fn drop(&mut self) {
        self.process.kill();
    }
}

/// Linux sends the parent-death signal when the *thread* that started a child ends, and pool threads do end.
fn spawn_from_lasting_thread(command: Command) -> io::Result<process::Child> {
    type Job = (Command, mpsc::Sender<io::Result<process::Child>>);
    static SPAWNER: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
        let (sender, jobs) = mpsc::channel::<Job>();
        thread::spawn(move || {
            for (mut command, reply) in jobs {
                reply.send(command.spawn()).ok();
            }
        });
        sender
    });
    let (reply, spawned) = mpsc::channel();
    SPAWNER.send((command, reply)).map_err(io::Error::other)?;
    spawned.recv().map_err(io::Error::other)?
}

/// Rust reports a failed allocation only on standard error, and then aborts as for any other fault.
fn watch(stderr: ChildStderr, forward: bool) -> bool {
    const MAX_LINE_BYTES: u64 = 16 << 10;
    let (mut stderr, mut line, mut allocation_failed) = (BufReader::new(stderr), Vec::new(), false);
    while stderr.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|bytes| bytes > 0) {
        allocation_failed |= line.starts_with(b"memory allocation of ");
        if forward {
            io::stderr().write_all(&line).ok();
        }
        line.clear();
    }
    allocation_failed
}

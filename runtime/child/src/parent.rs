//! The child's end.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::os::fd::AsFd;

use rustix::process::{Resource, Rlimit, Signal, getrlimit, set_parent_process_death_signal, setrlimit};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::MEMORY_VARIABLE;
use crate::channel::Channel;

/// The process that started this one, which sends messages of type `Request` and takes messages of type `Reply`.
pub struct Parent<Request, Reply> {
    /// Closed only by the end of the process, so that the parent sees the true exit status.
    channel: ManuallyDrop<Channel>,
    messages: PhantomData<fn(Reply) -> Request>,
}

impl<Request: DeserializeOwned, Reply: Serialize> Parent<Request, Reply> {
    /// Takes on the limits that the parent set, and ties this process's life to the parent's. Call it on the main thread.
    pub fn connect() -> io::Result<Self> {
        let memory = std::env::var(MEMORY_VARIABLE).map_err(|_| io::Error::other("only Sulcus starts this command"))?;
        set_parent_process_death_signal(Some(Signal::KILL))?;
        // The hard limit stays, so that a child's child can have a higher limit than the child.
        let maximum = getrlimit(Resource::Data).maximum;
        let current = memory.parse().ok().into_iter().chain(maximum).min();
        setrlimit(Resource::Data, Rlimit { current, maximum })?;
        // A core dump would put a patient's scan on the disk.
        setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
        rustix::thread::set_name(c"sulcus")?;
        // A service manager signals every process of a unit. Draining is the parent's decision.
        for signal in [libc::SIGINT, libc::SIGTERM] {
            // SAFETY: ignoring a signal installs no handler.
            unsafe { libc::signal(signal, libc::SIG_IGN) };
        }
        let socket = io::stdin().as_fd().try_clone_to_owned()?;
        Ok(Self { channel: ManuallyDrop::new(Channel::new(socket.into())), messages: PhantomData })
    }

    /// Waits for the next request; `None` when the parent has gone.
    pub fn receive(&mut self) -> io::Result<Option<Request>> {
        match self.channel.receive() {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
            received => received.map(Some),
        }
    }

    /// Takes a file that the parent shared with [`crate::Child::send_file`].
    pub fn receive_file(&mut self) -> io::Result<File> {
        self.channel.receive_file()
    }

    /// Sends a reply.
    pub fn send(&mut self, reply: &Reply) -> io::Result<()> {
        self.channel.send(reply)
    }
}

/// Answers each of the parent's requests until the parent goes.
pub fn serve<Request: DeserializeOwned, Reply: Serialize>(mut answer: impl FnMut(Request) -> Reply) -> io::Result<()> {
    let mut parent = Parent::connect()?;
    while let Some(request) = parent.receive()? {
        parent.send(&answer(request))?;
    }
    Ok(())
}

//! A warm child process of the running program: typed messages, limits on memory and time, and death with its parent.
//!
//! - [`Child`] is the parent's end. Dropping it kills the process.
//! - [`Parent`] is the child's end, and [`serve`] is the usual loop around it.
//!
//! Messages are JSON, so their numbers must be finite. Large data goes in a file, passed with [`Child::send_file`].

mod channel;
mod child;
mod parent;

use std::process::ExitStatus;
use std::time::Duration;

pub use child::{Child, Killer, Options};
pub use parent::{Parent, serve};

const MEMORY_VARIABLE: &str = "SULCUS_CHILD_MEMORY_BYTES";

/// Why a child gave no answer. After any of these the process is gone, and the caller starts another.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("the process could not be started ({0})")]
    Spawn(std::io::Error),
    #[error("the process did not finish within {} s", .0.as_secs_f64())]
    Timeout(Duration),
    #[error("the process needed more than its {} MB of memory", .0 >> 20)]
    OutOfMemory(u64),
    #[error("the process ended unexpectedly ({0})")]
    Crashed(ExitStatus),
    #[error("a message to or from the process was not valid ({0})")]
    Protocol(std::io::Error),
}

impl Error {
    /// A stable name for the kind of fault.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Spawn(_) => "not_started",
            Self::Timeout(_) => "timeout",
            Self::OutOfMemory(_) => "out_of_memory",
            Self::Crashed(_) | Self::Protocol(_) => "crashed",
        }
    }
}

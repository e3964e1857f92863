//! DICOM over a network: DIMSE as server and client, and the multipart bodies of DICOMweb.

mod address;
mod client;
mod link;
pub mod multipart;
mod query;
mod server;
mod store;

use std::io;

pub use address::{AeTitle, Caller, Remote};
pub use client::Client;
pub use dicom_core::Tag;
pub use query::{Level, Match, Query};
pub use server::Server;
pub use store::{Received, Refusal, Store, receive};

/// Why an association failed. No message holds a patient's data or a peer's own words.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("the connection failed ({0})")]
    Io(#[from] io::Error),
    #[error("the peer broke the protocol: {0}")]
    Protocol(&'static str),
    #[error("the peer aborted the association")]
    Aborted,
    #[error("the association was rejected: {0}")]
    Rejected(String),
    #[error("the peer does not accept the SOP class {0}")]
    Unsupported(String),
    #[error("the peer answered with status {:04X}{}", .0, meaning(*.0))]
    Status(u16),
    #[error(transparent)]
    File(#[from] crate::Error),
}

impl Error {
    /// Whether the fault is about one object, so that others may still get through.
    pub fn is_about_one_object(&self) -> bool {
        matches!(self, Self::Status(_) | Self::Unsupported(_) | Self::File(_))
    }
}

fn meaning(status: u16) -> &'static str {
    match status {
        0xa801 => " (it does not know the AE title to send to)",
        0xa702 | 0xb000 => " (it could not send every instance to the destination)",
        0xa700..=0xa7ff => " (out of resources)",
        0xc000..=0xcfff => " (unable to process)",
        _ => "",
    }
}

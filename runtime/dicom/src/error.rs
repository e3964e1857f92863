//! Why a file cannot be read, or a scan cannot be scored.

use std::io;

use serde::{Deserialize, Serialize};

/// Why a file or a stack cannot be read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("The file cannot be read ({0}). Check its permissions, or copy it again.")]
    Io(String),
    #[error("The file is cut short. Copy or send it again.")]
    Truncated,
    #[error("The file is damaged: {0}. Export it again.")]
    Corrupt(String),
    #[error("Sulcus cannot read {0}. Export the series as uncompressed grey-scale DICOM.")]
    Unsupported(String),
    #[error("The input has more than {limit} {what}, which is the limit. Supply the T1 series alone.")]
    TooLarge { what: String, limit: u64 },
    #[error("A file changed while its series was being read. Wait until the copy ends, then try again.")]
    Changed,
    #[error("The images have no valid position, orientation or pixel size. Export the original series.")]
    NoGeometry,
    #[error("{0}. Send the whole series again.")]
    Gap(String),
    #[error("The slices do not form one regular volume: {0}. Export the original series alone.")]
    Irregular(String),
    #[error("{name}: {error}")]
    InFile { name: String, error: Box<Error> },
}

impl Error {
    /// A stable name for the kind of fault.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Io(_) => "unreadable",
            Self::Truncated => "truncated",
            Self::Corrupt(_) => "corrupt",
            Self::Unsupported(_) => "unsupported_encoding",
            Self::TooLarge { .. } => "too_large",
            Self::Changed => "changed",
            Self::NoGeometry => "unknown_orientation",
            Self::Gap(_) => "missing_slices",
            Self::Irregular(_) => "irregular_slices",
            Self::InFile { error, .. } => error.code(),
        }
    }

    pub(crate) fn corrupt(what: impl ToString) -> Self {
        Self::Corrupt(what.to_string())
    }

    pub(crate) fn too_large(what: &str, limit: impl TryInto<u64>) -> Self {
        Self::TooLarge { what: what.into(), limit: limit.try_into().unwrap_or(u64::MAX) }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::Truncated,
            io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => Self::corrupt(error),
            _ => Self::Io(error.to_string()),
        }
    }
}

/// Why a scan is skipped, refused or flagged. The message can name a file, so logs take the code alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reason {
    /// A stable name for the kind of finding.
    pub code: String,
    /// What was found, and what to do.
    pub message: String,
}

impl Reason {
    pub(crate) fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into() }
    }
}

impl From<Error> for Reason {
    fn from(error: Error) -> Self {
        Self::new(error.code(), error.to_string())
    }
}

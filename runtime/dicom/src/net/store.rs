//! Takes one instance from the network to the disk, whichever protocol brought it.

use std::io::{self, BufReader, BufWriter, Seek, Write};

use dicom_dictionary_std::tags;
use tempfile::NamedTempFile;

use crate::Error;
use crate::limits::MAX_INSTANCE_BYTES;
use crate::read::instance::Instance;
use crate::read::is_ours;

/// Where received instances go. It chooses every path; nothing that a sender supplies reaches it.
pub trait Store {
    /// An empty file for one instance.
    fn create(&self) -> Result<NamedTempFile, Refusal>;

    /// Keeps a filled file, and returns once it is safely on disk.
    fn keep(&self, file: NamedTempFile) -> Result<(), Refusal>;
}

/// Why an instance was not stored.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Refusal {
    #[error("The disk is full.")]
    OutOfResources,
    #[error("The instance is larger than the limit.")]
    TooLarge,
    #[error("The instance is not whole, valid DICOM.")]
    CannotUnderstand,
    #[error("The instance is not of the study or class that the request names.")]
    Mismatch,
    #[error("The instance could not be stored: {0}")]
    Failed(String),
}

impl Refusal {
    /// The status of C-STORE (PS3.4 table B.2-1), which is also the failure reason of STOW-RS.
    pub fn status(&self) -> u16 {
        match self {
            Self::OutOfResources | Self::TooLarge => 0xa700,
            Self::Mismatch => 0xa900,
            Self::CannotUnderstand => 0xc000,
            Self::Failed(_) => 0x0110,
        }
    }

    /// A stable name for logs.
    pub fn code(&self) -> &'static str {
        match self {
            Self::OutOfResources => "disk_full",
            Self::TooLarge => "too_large",
            Self::CannotUnderstand => "corrupt",
            Self::Mismatch => "mismatch",
            Self::Failed(_) => "not_stored",
        }
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => {
                Self::OutOfResources
            }
            kind => Self::Failed(kind.to_string()),
        }
    }
}

/// What became of one instance. A UID that could not be read is empty.
#[derive(Clone, Debug, Default, PartialEq)]
#[allow(missing_docs)]
pub struct Received {
    pub sop_class_uid: String,
    pub sop_instance_uid: String,
    pub study_uid: String,
    pub refusal: Option<Refusal>,
}

/// Stores the file that `fill` hands over piece by piece, if it is whole and `fits`.
///
/// `fill` always runs to its end, so that the connection stays in step when the disk fails. Objects that Sulcus
/// wrote are acknowledged and dropped.
pub fn receive<E>(
    store: &impl Store,
    fill: impl FnOnce(&mut dyn FnMut(&[u8])) -> Result<(), E>,
    fits: impl FnOnce(&Received) -> bool,
) -> Result<Received, E> {
    let mut file = store.create().map(|file| BufWriter::with_capacity(256 << 10, file));
    let mut size = 0;
    fill(&mut |bytes| {
        size += bytes.len() as u64;
        let written = match &mut file {
            Ok(_) if size > MAX_INSTANCE_BYTES => Err(Refusal::TooLarge),
            Ok(file) => file.write_all(bytes).map_err(Refusal::from),
            Err(_) => Ok(()),
        };
        if let Err(refusal) = written {
            file = Err(refusal);
        }
    })?;

    let mut received = Received::default();
    let stored = file.and_then(|file| {
        let mut file = file.into_inner().map_err(|error| error.into_error())?;
        file.rewind()?;
        let ours = inspect(&mut BufReader::new(file.as_file()), &mut received).map_err(|error| match error {
            Error::TooLarge { .. } => Refusal::TooLarge,
            Error::Io(cause) => Refusal::Failed(cause),
            _ => Refusal::CannotUnderstand,
        })?;
        match (fits(&received), ours) {
            (false, _) => Err(Refusal::Mismatch),
            (true, true) => Ok(()),
            (true, false) => store.keep(file),
        }
    });
    Ok(Received { refusal: stored.err(), ..received })
}

/// Fills in the UIDs, checks that the pixels are whole, and says whether Sulcus wrote the object.
fn inspect(file: &mut dyn io::Read, received: &mut Received) -> Result<bool, Error> {
    let instance = Instance::open(file)?.ok_or(Error::Truncated)?;
    let top = instance.attributes();
    received.sop_class_uid = top.ascii(tags::SOP_CLASS_UID);
    received.sop_instance_uid = top.ascii(tags::SOP_INSTANCE_UID);
    received.study_uid = top.ascii(tags::STUDY_INSTANCE_UID);
    let ours = is_ours(&top);
    if received.sop_instance_uid.is_empty() {
        return Err(Error::Truncated);
    }
    match instance.fault(&top) {
        Some(fault) if crate::read::promises_pixels(&top, &received.sop_class_uid) => Err(fault),
        _ if instance.pixel_prefix().is_some() => instance.copy_pixels(&mut io::sink()).map(|_| ours),
        _ => Ok(ours),
    }
}

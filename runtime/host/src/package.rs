//! A bundle file, held open so that the hash and the content cannot part.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use sha2::{Digest, Sha256};
use sulcus_sdk::bundle::{self, Bundle, Manifest};

use crate::Reason;

/// A plugin bundle that can be started.
#[derive(Clone, Debug)]
pub struct Package {
    /// What the plugin is, needs and gives.
    pub manifest: Manifest,
    /// The model card, in Markdown.
    pub card: String,
    /// The SHA-256 of the file, in hexadecimal.
    pub sha256: String,
    pub(crate) file: Arc<File>,
    pub(crate) bytes: u64,
}

impl Package {
    /// Reads a bundle's manifest and card, and hashes it. The file must be open for reading only, because the
    /// plugin's process shares it.
    pub fn open(file: File) -> Result<Self, Reason> {
        let bytes = file.metadata().map_err(bundle::Error::from)?.len();
        let Bundle { manifest, card, .. } = Bundle::open(SharedReader::new(&file, bytes))?;
        let sha256 = sha256(SharedReader::new(&file, bytes)).map_err(bundle::Error::from)?;
        Ok(Self { manifest, card, sha256, file: Arc::new(file), bytes })
    }

    /// As [`Self::open`], for a bundle in memory.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Reason> {
        let sealed = || {
            let mut file = memory_file()?;
            file.write_all(bytes)?;
            fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK)?;
            io::Result::Ok(file)
        };
        Self::open(sealed().map_err(bundle::Error::from)?)
    }

    /// The content of the file.
    pub fn reader(&self) -> impl Read {
        SharedReader::new(&self.file, self.bytes)
    }
}

impl From<bundle::Error> for Reason {
    fn from(error: bundle::Error) -> Self {
        let code = match error {
            bundle::Error::Format(_) => "bundle_format",
            bundle::Error::UnsafePath(_) => "bundle_unsafe_path",
            bundle::Error::TooLarge(_) => "bundle_too_large",
            _ => "bundle_invalid",
        };
        Self::new(code, error)
    }
}

pub fn memory_file() -> io::Result<File> {
    Ok(memfd_create("sulcus", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?.into())
}

fn sha256(mut reader: impl Read) -> io::Result<String> {
    let (mut hash, mut block) = (Sha256::new(), vec![0; 256 << 10]);
    loop {
        match reader.read(&mut block)? {
            0 => return Ok(hex::encode(hash.finalize())),
            bytes => hash.update(&block[..bytes]),
        }
    }
}

/// Reads a file without moving its offset, which every process that holds the file shares.
pub struct SharedReader<'a> {
    file: &'a File,
    bytes: u64,
    position: u64,
}

impl<'a> SharedReader<'a> {
    pub fn new(file: &'a File, bytes: u64) -> Self {
        Self { file, bytes, position: 0 }
    }
}

impl Read for SharedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.file.read_at(buffer, self.position)?;
        self.position += bytes as u64;
        Ok(bytes)
    }
}

impl Seek for SharedReader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.bytes.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

//! Where an instance's bytes come from: a file, a gzipped file or an entry of a zip file.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::bufread::MultiGzDecoder;
use serde::{Deserialize, Serialize};
use zip::ZipArchive;
use zip::result::ZipError;

use crate::Error;
use crate::limits::{MAX_ZIP_BYTES, MAX_ZIP_ENTRIES};

/// The place of one instance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Location {
    /// The instance's file, or the zip file that holds it.
    #[serde(with = "any_path")]
    pub path: PathBuf,
    /// The index and name of the entry in a zip file.
    pub entry: Option<(usize, String)>,
}

impl Location {
    /// Says which file an error is about.
    pub(crate) fn blame(&self, error: Error) -> Error {
        let path = self.entry.as_ref().map_or(self.path.as_path(), |(_, name)| Path::new(name));
        Error::InFile { name: path.file_name().unwrap_or_default().to_string_lossy().into(), error: error.into() }
    }
}

/// Serde refuses a `Path` that is not UTF-8, and old shares are full of them.
mod any_path {
    use super::{Deserialize, OsString, Path, PathBuf, Serialize};

    pub fn serialize<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}

/// Opens locations from many threads, reading each zip file's directory once.
#[derive(Default)]
pub(crate) struct Opener {
    archives: HashMap<PathBuf, ZipArchive<SharedFile>>,
}

impl Opener {
    /// Prepares a zip file for reading, and lists its entries.
    pub fn add_zip(&mut self, path: &Path) -> Result<Vec<Location>, Error> {
        let archive = ZipArchive::new(SharedFile { file: File::open(path)?.into(), position: 0 })?;
        if archive.len() > MAX_ZIP_ENTRIES {
            return Err(Error::too_large("entries in a zip file", MAX_ZIP_ENTRIES));
        }
        let sizes = (0..archive.len()).map(|index| archive.by_index_data(index).map(|entry| u128::from(entry.size())));
        if sizes.sum::<Result<u128, _>>()? > MAX_ZIP_BYTES.into() {
            return Err(Error::too_large("decompressed bytes in a zip file", MAX_ZIP_BYTES));
        }
        let names = archive.file_names_raw().map(|name| String::from_utf8_lossy(name).into_owned());
        let entries = names.enumerate().map(|entry| Location { path: path.into(), entry: Some(entry) }).collect();
        self.archives.insert(path.into(), archive);
        Ok(entries)
    }

    /// An opener that is ready for these locations.
    pub fn of<'a>(locations: impl IntoIterator<Item = &'a Location>) -> Result<Self, Error> {
        let mut opener = Self::default();
        for location in locations {
            if location.entry.is_some() && !opener.archives.contains_key(&location.path) {
                opener.add_zip(&location.path)?;
            }
        }
        Ok(opener)
    }

    /// Calls `read` with an instance's bytes, gzip undone.
    pub fn with<T>(&self, at: &Location, read: impl FnOnce(&mut dyn Read) -> Result<T, Error>) -> Result<T, Error> {
        match &at.entry {
            None => gunzipped(File::open(&at.path)?, read),
            Some((index, _)) => {
                let mut archive = self.archives[&at.path].clone();
                let entry = archive.by_index(*index)?;
                // One byte past the stated size makes the archive check its CRC, and bounds a false size.
                let bound = entry.size().saturating_add(1);
                gunzipped(entry.take(bound), read)
            }
        }
    }
}

fn gunzipped<T>(bytes: impl Read, read: impl FnOnce(&mut dyn Read) -> Result<T, Error>) -> Result<T, Error> {
    const GZIP_MAGIC: [u8; 3] = [0x1f, 0x8b, 8];
    let mut bytes = BufReader::new(bytes);
    if bytes.fill_buf()?.starts_with(&GZIP_MAGIC) { read(&mut MultiGzDecoder::new(bytes)) } else { read(&mut bytes) }
}

/// Whether a file starts as a zip file does.
pub(crate) fn is_zip(path: &Path) -> io::Result<bool> {
    let mut magic = [0; 4];
    Ok(File::open(path)?.read(&mut magic)? == 4 && &magic == b"PK\x03\x04")
}

impl From<ZipError> for Error {
    fn from(error: ZipError) -> Self {
        match error {
            ZipError::Io(error) => error.into(),
            // The directory comes last, so a zip file that is still being copied has none.
            ZipError::InvalidArchive(_) => Self::Truncated,
            ZipError::FileNotFound => Self::Changed,
            other => Self::Unsupported(format!("this zip file ({other})")),
        }
    }
}

/// An open file whose clones each have a position of their own.
#[derive(Clone)]
struct SharedFile {
    file: Arc<File>,
    position: u64,
}

impl Read for SharedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.position)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for SharedFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
            SeekFrom::End(step) => self.file.metadata()?.len().checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

//! One scan's work, as intake hands it on.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::record::{Reason, Source, Status, Subject};

/// Hexadecimal digits in each half of an id.
const HALF_DIGITS: usize = 12;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub id: String,
    pub source: Source,
    pub subject: Subject,
    pub task: Task,
    pub files: Vec<Entry>,
    /// Whether it looks as if more is to come.
    pub unfinished: bool,
    /// The id of a corrected copy that was found with it.
    pub successor: Option<String>,
    /// Saves the worker from reading the headers again. It is too large for the daemon's queue.
    pub scan: Option<Box<sulcus_dicom::Scan>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    /// Preprocess and score the first file.
    Nifti,
    /// Preprocess and score the volume of the files' series that has the source's fingerprint.
    Series,
    /// Score the first two files, a `wc1` and an `mwc1`.
    Maps,
    /// Score the maps in this id's result folder.
    Rescore,
    /// Nothing to compute: intake knows the outcome.
    End(Status, Reason),
}

impl Task {
    pub fn refuse(code: &str, message: impl Into<String>) -> Self {
        Self::End(Status::Refused, Reason { code: code.into(), message: message.into() })
    }
}

impl Job {
    /// A job whose id is still to be set, once its source and subject are final.
    pub fn new(source: Source, task: Task, files: Vec<Entry>) -> Self {
        let (id, subject) = Default::default();
        Self { id, source, subject, task, files, unfinished: false, successor: None, scan: None }
    }

    /// An id has two halves. The first is the same for every form of one file or series, and the second for every
    /// copy of one content. `lineage` is the path or the series.
    pub fn identify(&mut self, lineage: &str) {
        let subject = serde_json::to_string(&self.subject).expect("plain data");
        self.id = format!("{}-{}", group(lineage), half(&format!("{} {subject}", self.source.fingerprint)));
    }
}

/// The first half of the ids of a series or a path.
pub fn group(name: &str) -> String {
    half(name)
}

fn half(text: &str) -> String {
    digest(text)[..HALF_DIGITS].to_owned()
}

/// The halves of a well-formed id.
pub fn halves(id: &str) -> Option<(u64, u64)> {
    let number = |half: &str| {
        let well_formed = half.len() == HALF_DIGITS && half.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
        u64::from_str_radix(half, 16).ok().filter(|_| well_formed)
    };
    let (group, content) = id.split_once('-')?;
    number(group).zip(number(content))
}

/// The first half of an id.
pub fn group_of(id: &str) -> &str {
    id.split('-').next().unwrap_or_default()
}

pub fn id(group: u64, content: u64) -> String {
    format!("{group:0HALF_DIGITS$x}-{content:0HALF_DIGITS$x}")
}

pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// A digest that is the same in every run and on every machine.
pub fn number(bytes: impl AsRef<[u8]>) -> u64 {
    Sha256::digest(bytes)[..8].iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// A digest of the files' sizes and times, which tells without reading them that they are as they were.
pub fn stamp(files: &[Entry]) -> String {
    half(&serde_json::to_string(&files.iter().map(|file| file.stamp).collect::<Vec<_>>()).expect("plain data"))
}

/// A file as it was when it was found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    #[serde(with = "any_path")]
    pub path: PathBuf,
    pub stamp: Stamp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub bytes: u64,
    pub modified_ns: i64,
    /// Unlike the modification time, no copying tool can set it.
    pub changed_ns: i64,
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        let ns = |seconds: i64, nanoseconds: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(nanoseconds);
        Self {
            bytes: file.len(),
            modified_ns: ns(file.mtime(), file.mtime_nsec()),
            changed_ns: ns(file.ctime(), file.ctime_nsec()),
        }
    }
}

impl Entry {
    /// The regular file at a path, if there is one.
    pub fn at(path: &Path) -> Option<Self> {
        let found = fs::metadata(path).ok().filter(Metadata::is_file)?;
        Some(Self { path: path.to_owned(), stamp: Stamp::from(&found) })
    }

    pub fn is_unchanged(&self) -> bool {
        Self::at(&self.path).as_ref() == Some(self)
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AnyPath(#[serde(with = "any_path")] pub PathBuf);

/// JSON holds only Unicode, and names on old shares are often Latin-1. No path holds NUL, so that marks a raw byte.
mod any_path {
    use std::ffi::OsString;
    use std::os::unix::ffi::OsStringExt;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        let mut text = String::new();
        for chunk in path.as_os_str().as_encoded_bytes().utf8_chunks() {
            text.push_str(chunk.valid());
            text.extend(chunk.invalid().iter().flat_map(|&byte| ['\0', char::from(byte)]));
        }
        to.serialize_str(&text)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        let text = String::deserialize(from)?;
        let mut pieces = text.split('\0').map(str::chars);
        let mut bytes = pieces.next().map(|first| first.as_str().as_bytes().to_vec()).unwrap_or_default();
        for mut piece in pieces {
            bytes.extend(piece.next().map(|raw| raw as u8));
            bytes.extend(piece.as_str().as_bytes());
        }
        Ok(OsString::from_vec(bytes).into())
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn a_path_in_any_encoding_survives_json() {
        let path = OsStr::from_bytes(b"/M\xfc\xdfig/M\xc3\xbcller\xff").into();
        let entry = Entry { path, stamp: Stamp::default() };
        assert_eq!(serde_json::from_str::<Entry>(&serde_json::to_string(&entry).unwrap()).unwrap(), entry);
    }

    #[test]
    fn only_ids_have_halves() {
        assert_eq!(halves(&id(7, 0xabc)), Some((7, 0xabc)));
        for text in ["", "..", "+00000000007-000000000abc", "000000000007-000000000ABC", "000000000007-000000000abc/.."]
        {
            assert_eq!(halves(text), None, "{text}");
        }
    }
}

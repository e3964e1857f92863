//! Which input files have been seen, and what became of each.
//!
//! A file is *noted* in memory when it is found, and *settled* on disk only once its jobs are queued. So whatever a
//! dying daemon had not finished with is simply found again.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::store::{Store, Table};
use crate::job::{Entry, Stamp};

#[derive(Serialize, Deserialize)]
pub struct Settled {
    pub stamp: Stamp,
    /// The scans that it is part of. Empty: it is not an image.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ids: Vec<String>,
    /// The first half of its DICOM series' ids.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub series: Option<String>,
}

pub struct Ledger {
    files: Table<Settled>,
    /// Keys are a series followed by the path of one of its files.
    members: Table<()>,
    noted: Mutex<Noted>,
    hasher: RandomState,
}

/// Digests stand for paths and stamps, so that a million files take 50 MB at most.
#[derive(Default)]
struct Noted {
    /// For each path, its stamp and the last round in which it was seen.
    files: HashMap<u64, (u64, u32)>,
    round: u32,
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn member(series: &str, path: &Path) -> Vec<u8> {
    [series.as_bytes(), bytes(path)].concat()
}

impl Ledger {
    pub fn open(store: &Store) -> Result<Self> {
        let (files, members) = (store.table("files")?, store.table("series_files")?);
        let ledger = Self { files, members, noted: Mutex::default(), hasher: RandomState::new() };
        for entry in ledger.files.scan("") {
            let (key, settled) = entry?;
            ledger.note(path(&key), settled.stamp);
        }
        Ok(ledger)
    }

    fn digest(&self, path: &Path) -> u64 {
        self.hasher.hash_one(bytes(path))
    }

    /// Records that a file is there, and says whether it is new or changed.
    pub fn note(&self, path: &Path, stamp: Stamp) -> bool {
        let (mut noted, stamp) = (self.noted.lock().unwrap(), self.hasher.hash_one(stamp));
        let round = noted.round;
        noted.files.insert(self.digest(path), (stamp, round)).is_none_or(|(old, _)| old != stamp)
    }

    pub fn is_noted(&self, path: &Path) -> bool {
        self.noted.lock().unwrap().files.contains_key(&self.digest(path))
    }

    /// Whether no later form of a file has been noted.
    pub fn is_latest(&self, file: &Entry) -> bool {
        let noted = self.noted.lock().unwrap().files.get(&self.digest(&file.path)).copied();
        noted.is_none_or(|(stamp, _)| stamp == self.hasher.hash_one(file.stamp))
    }

    /// Makes a file count as new again.
    pub fn unnote(&self, path: &Path) {
        self.noted.lock().unwrap().files.remove(&self.digest(path));
    }

    pub fn get(&self, path: &Path) -> Result<Option<Settled>> {
        self.files.get(bytes(path))
    }

    /// What became of a file, if it is as it was then.
    pub fn outcome(&self, file: &Entry) -> Result<Option<Settled>> {
        Ok(self.get(&file.path)?.filter(|settled| settled.stamp == file.stamp))
    }

    pub fn settle(&self, file: &Entry, ids: &[String], series: Option<&str>) -> Result<()> {
        if let Some(old) = self.get(&file.path)?.and_then(|old| old.series).filter(|old| Some(&**old) != series) {
            self.members.remove(member(&old, &file.path))?;
        }
        if let Some(series) = series {
            self.members.put(member(series, &file.path), &())?;
        }
        self.files
            .put(bytes(&file.path), &Settled { stamp: file.stamp, ids: ids.to_vec(), series: series.map(Into::into) })
    }

    pub fn forget(&self, path: &Path) -> Result<()> {
        if let Some(series) = self.get(path)?.and_then(|old| old.series) {
            self.members.remove(member(&series, path))?;
        }
        self.files.remove(bytes(path))?;
        self.unnote(path);
        Ok(())
    }

    /// Makes the files whose scans `chosen` accepts count as changed, and gives their paths. They keep their ids,
    /// so that what they make next displaces any job of theirs that is still queued.
    pub fn outdate(&self, chosen: impl Fn(&[String]) -> bool) -> Result<Vec<PathBuf>> {
        let (mut paths, mut last) = (Vec::new(), (Vec::new(), false));
        for entry in self.files.scan("") {
            let (key, settled) = entry?;
            // The files of a series lie together, and need only one answer.
            if settled.ids != last.0 {
                last = (settled.ids.clone(), chosen(&settled.ids));
            }
            if last.1 {
                self.files.put(&key, &Settled { stamp: Stamp::default(), ..settled })?;
                self.note(path(&key), Stamp::default());
                paths.push(path(&key).to_owned());
            }
        }
        Ok(paths)
    }

    /// The settled files of a series.
    pub fn members(&self, series: &str) -> Result<Vec<PathBuf>> {
        self.members.scan(series).map(|entry| Ok(path(&entry?.0[series.len()..]).to_owned())).collect()
    }

    /// Starts a round in which every file that is still there will be noted.
    pub fn begin_round(&self) {
        self.noted.lock().unwrap().round += 1;
    }

    /// Forgets the files that the round did not see.
    pub fn end_round(&self) -> Result<()> {
        let mut noted = self.noted.lock().unwrap();
        let (round, before) = (noted.round, noted.files.len());
        noted.files.retain(|_, &mut (_, seen)| seen == round);
        if noted.files.len() < before {
            drop(noted);
            for key in self.files.tree.iter().keys() {
                let key = key?;
                if !self.is_noted(path(&key)) {
                    self.forget(path(&key))?;
                }
            }
        }
        Ok(())
    }
}

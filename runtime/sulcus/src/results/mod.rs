//! The `--out` folder: one folder for each scan, and `results.csv`.

pub mod table;

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};

use crate::disk::{self, Scratch};
use crate::job::{self, Job};
use crate::record::{self, Record, Source, Status};

/// Where a result's earlier revisions are kept, each in a folder named by its number.
const EARLIER: &str = "earlier";

pub struct Results {
    out: PathBuf,
    ids: Mutex<Ids>,
    /// Held while a record is read, changed and written back.
    amending: Mutex<()>,
}

/// The halves of every id, in both orders.
#[derive(Default)]
struct Ids {
    by_group: BTreeSet<(u64, u64)>,
    by_content: BTreeSet<(u64, u64)>,
}

impl Ids {
    fn insert(&mut self, id: &str) {
        if let Some((group, content)) = job::halves(id) {
            self.by_group.insert((group, content));
            self.by_content.insert((content, group));
        }
    }
}

impl Results {
    /// Makes the folder if need be, and clears away what a killed process left unfinished.
    pub fn open(out: &Path) -> Result<Self> {
        let open = || -> io::Result<Self> {
            fs::create_dir_all(out)?;
            rustix::fs::access(out, rustix::fs::Access::WRITE_OK)?;
            Scratch::sweep(out)?;
            let mut ids = Ids::default();
            for entry in fs::read_dir(out)? {
                ids.insert(&entry?.file_name().to_string_lossy());
            }
            Ok(Self { out: out.canonicalize()?, ids: ids.into(), amending: Mutex::default() })
        };
        open().with_context(|| format!("cannot write results to {}", out.display()))
    }

    pub fn out(&self) -> &Path {
        &self.out
    }

    pub fn folder(&self, id: &str) -> PathBuf {
        self.out.join(id)
    }

    pub fn ids(&self) -> impl Iterator<Item = String> + use<> {
        let ids: Vec<_> = self.ids.lock().unwrap().by_group.iter().copied().collect();
        ids.into_iter().map(|(group, content)| job::id(group, content))
    }

    pub fn contains(&self, id: &str) -> bool {
        job::halves(id).is_some_and(|halves| self.ids.lock().unwrap().by_group.contains(&halves))
    }

    /// The record of an id, unless it is absent or damaged. Any text is safe as `id`.
    pub fn get(&self, id: &str) -> Option<Record> {
        job::halves(id).and_then(|_| Record::read(&self.folder(id)).ok())
    }

    /// The results of every form of one file or series.
    pub fn group(&self, group: &str) -> Vec<Record> {
        let Ok(group) = u64::from_str_radix(group, 16) else { return Vec::new() };
        let ids: Vec<_> = self.ids.lock().unwrap().by_group.range((group, 0)..(group + 1, 0)).copied().collect();
        ids.into_iter().filter_map(|(group, content)| self.get(&job::id(group, content))).collect()
    }

    /// A result of the same content and subject, wherever it came from.
    pub fn same_content(&self, job: &Job) -> Option<Record> {
        let (_, content) = job::halves(&job.id)?;
        let ids: Vec<_> = self.ids.lock().unwrap().by_content.range((content, 0)..(content + 1, 0)).copied().collect();
        let mut records = ids.into_iter().filter_map(|(content, group)| self.get(&job::id(group, content)));
        records.find(|record| record.source.fingerprint == job.source.fingerprint && record.status != Status::Failed)
    }

    /// The standing results of earlier forms of a job's file or series, oldest first.
    pub fn predecessors(&self, job: &Job) -> Vec<Record> {
        if job.successor.is_some() {
            return Vec::new();
        }
        let mut records = self.group(job::group_of(&job.id));
        records
            .retain(|old| old.id != job.id && old.superseded_by.is_none() && old.source.lineage == job.source.lineage);
        records.sort_by_key(|old| (old.status == Status::Done, old.provenance.finished));
        records
    }

    /// Moves a filled scratch folder into place, with its record.
    pub fn publish(&self, scratch: Scratch, record: &mut Record) -> Result<()> {
        let (new, folder) = (scratch.path(), self.folder(&record.id));
        let _amending = folder.exists().then(|| self.amending.lock().unwrap());
        if let Some(old) = self.get(&record.id) {
            add_paths(&mut record.source, &old.source);
            record.superseded_by = old.superseded_by;
        }
        fs::write(new.join(record::FILE_NAME), json(record))?;
        disk::sync_tree(&new)?;
        if folder.exists() {
            revise(&folder, &new)?;
        } else {
            fs::rename(&new, &folder)?;
            disk::sync(&self.out)?;
        }
        self.ids.lock().unwrap().insert(&record.id);
        Ok(())
    }

    /// Changes a published record, and gives it back if `change` says that it did anything.
    pub fn amend(&self, id: &str, change: impl FnOnce(&mut Record) -> bool) -> Result<Option<Record>> {
        let _amending = self.amending.lock().unwrap();
        let Some(mut record) = self.get(id) else { return Ok(None) };
        if !change(&mut record) {
            return Ok(None);
        }
        disk::replace(&self.folder(id).join(record::FILE_NAME), |file| file.write_all(&json(&record)))?;
        Ok(Some(record))
    }

    /// Makes `current` the standing result of a job's file or series, and gives the records that this changed.
    pub fn link(&self, job: &Job, current: &Record) -> Result<Vec<Record>> {
        let mut changed = Vec::from_iter(self.amend(&current.id, |record| add_paths(&mut record.source, &job.source))?);
        if let Some(successor) =
            job.successor.as_ref().filter(|id| self.get(id).is_some_and(|new| supersedes(&new, current)))
        {
            changed.extend(self.amend(&current.id, |old| old.superseded_by.replace(successor.clone()).is_none())?);
        }
        let older: Vec<_> = self.predecessors(job).into_iter().filter(|old| supersedes(current, old)).collect();
        if !older.is_empty() {
            changed.extend(self.amend(&current.id, |record| record.superseded_by.take().is_some())?);
        }
        for old in older {
            changed.extend(self.amend(&old.id, |old| old.superseded_by.replace(current.id.clone()).is_none())?);
        }
        Ok(changed)
    }
}

/// A resend that breaks off halfway must not withdraw a score.
pub fn supersedes(new: &Record, old: &Record) -> bool {
    new.id != old.id && (new.status == Status::Done || old.status != Status::Done)
}

/// Adds the paths of `other` that `source` lacks, and says whether there were any.
pub fn add_paths(source: &mut Source, other: &Source) -> bool {
    let before = source.other_paths.len();
    for path in std::iter::once(&other.path).chain(&other.other_paths) {
        if *path != source.path && !source.other_paths.contains(path) {
            source.other_paths.push(path.clone());
        }
    }
    source.other_paths.len() > before
}

fn json(record: &Record) -> Vec<u8> {
    let mut bytes = serde_json::to_vec_pretty(record).expect("a record is plain data");
    bytes.push(b'\n');
    bytes
}

/// Replaces a folder's files one by one, `result.json` last, after keeping a scored revision's own.
fn revise(folder: &Path, new: &Path) -> io::Result<()> {
    let names = |folder| fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>();
    let mut new_names = names(new)?;
    new_names.sort_by_key(|name| name == record::FILE_NAME);
    if let Some(old) = Record::read(folder).ok().filter(|old| old.status == Status::Done) {
        let kept = folder.join(EARLIER).join(old.provenance.revision.to_string());
        if !kept.exists() {
            let copy = new.with_file_name(EARLIER);
            fs::create_dir(&copy)?;
            for name in new_names.iter().filter(|name| folder.join(name).is_file()) {
                fs::copy(folder.join(name), copy.join(name))?;
            }
            disk::sync_tree(&copy)?;
            fs::create_dir_all(folder.join(EARLIER))?;
            fs::rename(copy, kept)?;
            disk::sync(&folder.join(EARLIER))?;
        }
    }
    new_names.iter().try_for_each(|name| fs::rename(new.join(name), folder.join(name)))?;
    disk::sync(folder)
}

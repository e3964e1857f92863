//! From files to jobs.
//!
//! [`Intake::sort`] gives each file the [`Key`] of its group, and [`Intake::judge`] turns a group into jobs. `run`
//! does both as it walks ([`Finder`]); the daemon waits in between, until the group has gone quiet.

mod arriving;
mod finder;
mod folders;
mod images;
mod names;
pub mod scout;
mod series;
mod subjects;
mod unzip;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
pub use arriving::may_be_arriving;
pub use finder::{Finder, Finding, Shard};
pub use folders::{FolderId, Item, Lister, Trouble, Walk};
pub use images::fingerprint;
use names::Name;
use scout::{Content, Scout};
pub use series::{reason, reassemble};
pub use subjects::{Subjects, Upload};

use crate::config::Config;
use crate::disk::Scratch;
use crate::helper::Fault;
use crate::job::{self, Entry, Job, Task};
use crate::record::{Reason, Source, SourceKind, Status, Subject};
use crate::results::Results;

/// What the files of one group have in common.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    /// A `.nii` file, or the header of a pair.
    Nifti(PathBuf),
    /// A folder, and what follows `wc1` and `mwc1` in two names there.
    Maps(PathBuf, String),
    /// See [`sulcus_dicom::Header::series_key`].
    Series(String),
    Zip(PathBuf),
    /// A DICOM file that does not say which series it is from.
    Broken(PathBuf),
    /// The files of one folder that cannot be opened.
    Unreadable(PathBuf),
    /// The file that describes an upload.
    Upload(PathBuf),
}

pub struct Sorted {
    pub file: Entry,
    /// `None` for a file that needs no result of its own.
    pub key: Option<Key>,
    /// The UID of its DICOM study.
    pub study: Option<String>,
}

#[derive(Default)]
pub struct Found {
    pub jobs: Vec<Job>,
    /// Where the jobs' files are, if they came out of a zip file.
    pub unpacked: Vec<Arc<Scratch>>,
    /// Files of an upload that are not images.
    pub ignored: usize,
}

pub struct Intake {
    scout: Scout,
    pub subjects: Subjects,
    results: Arc<Results>,
    /// Where zip files are unpacked.
    scratch: PathBuf,
    received: PathBuf,
    /// While a zip file is being judged: where its files lie, and what users call that place.
    alias: Option<(PathBuf, PathBuf)>,
}

impl Intake {
    pub fn new(config: &Config, subjects: Subjects, results: Arc<Results>, scratch: &Path) -> Self {
        let received = config.state.join(crate::daemon::RECEIVED);
        Self { scout: Scout::new(config), subjects, results, scratch: scratch.to_owned(), received, alias: None }
    }

    /// Ends the child process until it is next needed.
    pub fn rest(&mut self) {
        self.scout.stop();
    }

    pub fn sort(&mut self, files: Vec<Entry>) -> Result<Vec<Sorted>> {
        sort(&mut self.scout, files)
    }

    pub fn judge(&mut self, key: &Key, files: &[Entry]) -> Result<Found> {
        let jobs = match key {
            Key::Nifti(header) => Vec::from_iter(self.nifti(header)),
            Key::Maps(folder, scan) => Vec::from_iter(self.maps(folder, scan)),
            Key::Series(_) | Key::Broken(_) => self.series(files)?,
            Key::Unreadable(folder) => Vec::from_iter(self.unreadable(folder, files)),
            Key::Zip(zip) => return self.zip(zip, files),
            Key::Upload(description) => return self.upload(description),
        };
        Ok(Found { jobs, ..Found::default() })
    }

    /// A path as users know it.
    fn shown(&self, path: &Path) -> PathBuf {
        let unpacked = self.alias.as_ref().and_then(|(real, zip)| Some(zip.join(path.strip_prefix(real).ok()?)));
        unpacked.unwrap_or_else(|| if path.starts_with(&self.received) { &self.received } else { path }.to_owned())
    }

    /// A job that is known by its path.
    fn job(&mut self, path: &Path, source: Source, task: Task, files: Vec<Entry>, stated: Subject) -> Job {
        let path = self.shown(path);
        let source = Source { path: path.to_string_lossy().into(), files: files.len(), ..source };
        let mut job = Job::new(source, task, files);
        self.subjects.apply(&mut job, &path, None, stated);
        job.identify(&path.to_string_lossy());
        job
    }

    /// A job that ends at once, and is told from others by its files' names and sizes.
    fn ended(&mut self, path: &Path, kind: SourceKind, status: Status, reason: Reason, files: Vec<Entry>) -> Job {
        let mut text = reason.code.clone();
        text.extend(files.iter().map(|file| format!("\n{} {}", self.shown(&file.path).display(), file.stamp.bytes)));
        let source = Source { kind, fingerprint: job::digest(text), ..Source::default() };
        self.job(path, source, Task::End(status, reason), files, Subject::default())
    }

    fn unreadable(&mut self, folder: &Path, files: &[Entry]) -> Option<Job> {
        let (first, error) = files.iter().find_map(|file| Some((file, std::fs::File::open(&file.path).err()?)))?;
        let (path, which) = match files.len() {
            1 => (&*first.path, "The file".into()),
            count => (folder, format!("{count} files, such as {},", first.path.file_name()?.display())),
        };
        let message = format!("{which} cannot be read ({error}). Let the user that runs Sulcus read it.");
        let reason = Reason { code: "unreadable".into(), message };
        Some(self.ended(path, SourceKind::Unknown, Status::Refused, reason, files.to_vec()))
    }

    fn zip(&mut self, zip: &Path, files: &[Entry]) -> Result<Found> {
        let mut found = Found { jobs: self.series(files)?, ..Found::default() };
        if found.jobs.iter().any(|job| job.source.lineage.is_none()) || self.alias.is_some() {
            return Ok(found);
        }
        let scratch = Scratch::new(&self.scratch)?;
        match self.scout.unzip(zip, &scratch.path()) {
            Ok(Ok(0)) => {}
            Ok(Ok(_)) => {
                self.alias = Some((scratch.path(), zip.to_owned()));
                let inside = self.all_in(&scratch.path());
                self.alias = None;
                found.jobs.extend(inside?.jobs);
                found.unpacked.push(Arc::new(scratch));
            }
            Ok(Err(reason)) => {
                found.jobs.push(self.ended(zip, SourceKind::Unknown, Status::Refused, reason, files.to_vec()))
            }
            Err(fault) => {
                found.jobs.push(self.ended(zip, SourceKind::Unknown, Status::Failed, blame(fault)?, files.to_vec()))
            }
        }
        Ok(found)
    }

    fn upload(&mut self, description: &Path) -> Result<Found> {
        let Some(upload) = Upload::read(description) else { return Ok(Found::default()) };
        let usual = std::mem::replace(&mut self.subjects.given, upload.subject);
        let found = self.all_in(&Upload::folder(description));
        self.subjects.given = usual;
        found
    }

    /// Every scan in a folder to which nothing more will be added.
    fn all_in(&mut self, folder: &Path) -> Result<Found> {
        let (walk, mut all) = (Walk::new(Lister::default(), Vec::from_iter(Lister::named(folder))), Found::default());
        for finding in Finder::new(self, walk, None) {
            match finding? {
                Finding::Scans(found, _) => {
                    all.jobs.extend(found.jobs);
                    all.unpacked.extend(found.unpacked);
                }
                Finding::Ignored(count) => all.ignored += count,
                Finding::OtherShard(_) | Finding::Trouble(..) => {}
            }
        }
        Ok(all)
    }
}

/// Gives each file its key: by name for NIfTI, and by content for all else.
pub fn sort(scout: &mut Scout, files: Vec<Entry>) -> Result<Vec<Sorted>> {
    let (mut sorted, mut unknown) = (Vec::new(), Vec::new());
    for file in files {
        match names::classify(&file.path) {
            Name::Scan(key) => sorted.push(Sorted { file, key: Some(key), study: None }),
            Name::Companion => sorted.push(Sorted { file, key: None, study: None }),
            Name::Unknown => unknown.push(file),
        }
    }
    for (content, file) in scout.identify(&unknown)?.into_iter().zip(unknown) {
        let (key, study) = match content {
            Content::Instance { series, study } => (Some(Key::Series(series)), Some(study)),
            Content::Zip => (Some(Key::Zip(file.path.clone())), None),
            Content::Broken => (Some(Key::Broken(file.path.clone())), None),
            Content::Unreadable => (Some(Key::Unreadable(file.folder().to_owned())), None),
            Content::Other => (None, None),
        };
        sorted.push(Sorted { file, key, study });
    }
    Ok(sorted)
}

/// The reason for a failed result, unless the fault lies with the machine and not with the input.
fn blame(fault: Fault) -> Result<Reason> {
    match fault {
        Fault::Other { code, message } if code != "not_started" => Ok(Reason {
            code,
            message: format!("The input could not be read: {message}. Export it again, or run `sulcus retry`."),
        }),
        fault => Err(fault.into_error()),
    }
}

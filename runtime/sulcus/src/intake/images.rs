//! Jobs from NIfTI files: raw scans and finished maps.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use sha2::{Digest, Sha256};
use sulcus_volume::{MAX_VOXELS, nifti};

use super::Intake;
use super::arriving::ends_in_a_hole;
use super::names::{self, Name};
use crate::job::{self, Entry, Job, Task};
use crate::record::{Reason, Record, Source, SourceKind, Status, Subject};

/// More than the largest image that is accepted, in doubles. The rest of a file that will be refused need not be read.
const MAX_HASHED_BYTES: u64 = 9 * MAX_VOXELS as u64;

/// The SHA-256 of the files' bytes, one after another.
pub fn fingerprint<'a>(files: impl IntoIterator<Item = &'a Path>) -> io::Result<String> {
    let mut hasher = Sha256::new();
    for path in files {
        let mut bytes = BufReader::with_capacity(1 << 18, File::open(path)?.take(MAX_HASHED_BYTES));
        while let chunk @ [_, ..] = bytes.fill_buf()? {
            let length = chunk.len();
            hasher.update(chunk);
            bytes.consume(length);
        }
    }
    Ok(hex::encode(hasher.finalize()))
}

/// The `.img` files of those headers that have one.
fn images_of(headers: &[Entry]) -> Vec<Entry> {
    let pairs = headers.iter().filter(|header| names::is_pair(&header.path));
    pairs.filter_map(|header| Entry::at(&nifti::image_beside(&header.path)?)).collect()
}

/// A short text file would otherwise count as a NIfTI file that is still arriving.
fn starts_as_something_else(header: &Entry) -> bool {
    let mut start = [0; 4];
    File::open(&header.path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && !start.starts_with(&[0x1f, 0x8b])
        && ![u32::from_le_bytes(start), u32::from_be_bytes(start)].iter().any(|size| [0, 348, 540].contains(size))
}

impl Intake {
    pub(super) fn nifti(&mut self, path: &Path) -> Option<Job> {
        // Its neighbours may have come since it was sorted.
        let header = Entry::at(path).filter(|_| matches!(names::classify(path), Name::Scan(_)))?;
        let mut files = vec![header];
        files.extend(images_of(&files));
        if let Some(suffix) = names::other_bids_suffix(path) {
            let message = format!("Its BIDS name says `{suffix}`, not `T1w`. Rename it if it is a T1-weighted scan.");
            return Some(self.ended(
                path,
                SourceKind::Nifti,
                Status::Skipped,
                Reason { code: "not_t1".into(), message },
                files,
            ));
        }
        let task = if starts_as_something_else(&files[0]) {
            Task::refuse("corrupt", "The file does not start as NIfTI does. Export it again.")
        } else {
            Task::Nifti
        };
        Some(self.by_content(path, SourceKind::Nifti, task, files, Subject::default()))
    }

    pub(super) fn maps(&mut self, folder: &Path, scan: &str) -> Option<Job> {
        let maps = ["wc1", "mwc1"].map(|map| Entry::at(&names::find(folder, &format!("{map}{scan}"))?));
        let missing = if maps[0].is_none() { "wc1" } else { "mwc1" };
        let mut files: Vec<_> = maps.into_iter().flatten().collect();
        let path = files.first()?.path.clone();
        if files.len() == 1 {
            let message = format!("Finished maps come in pairs. Put {missing}{scan}.nii beside this one.");
            let reason = Reason { code: "missing_map".into(), message };
            return Some(Job {
                unfinished: true,
                ..self.ended(&path, SourceKind::FinishedMaps, Status::Refused, reason, files)
            });
        }
        files.extend(images_of(&files));
        let stated =
            Record::read(folder).ok().filter(|_| scan.is_empty()).map(|record| record.subject).unwrap_or_default();
        Some(self.by_content(&path, SourceKind::FinishedMaps, Task::Maps, files, stated))
    }

    fn by_content(&mut self, path: &Path, kind: SourceKind, task: Task, files: Vec<Entry>, stated: Subject) -> Job {
        let stamp = Some(job::stamp(&files));
        let earlier = self.results.group(&job::group(&self.shown(path).to_string_lossy()));
        let known =
            earlier.into_iter().find(|record| record.source.stamp == stamp).map(|record| record.source.fingerprint);
        match known.map_or_else(|| fingerprint(files.iter().map(|file| &*file.path)), Ok) {
            Ok(fingerprint) => {
                let unfinished = files.iter().any(ends_in_a_hole);
                Job {
                    unfinished,
                    ..self.job(path, Source { kind, fingerprint, stamp, ..Source::default() }, task, files, stated)
                }
            }
            Err(error) => {
                let error = nifti::Error::Io(error);
                self.ended(
                    path,
                    kind,
                    Status::Refused,
                    Reason { code: error.code().into(), message: error.to_string() },
                    files,
                )
            }
        }
    }
}

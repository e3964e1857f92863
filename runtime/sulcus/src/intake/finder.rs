//! Finds the scans in inputs that are all there, a folder at a time, so that work starts at once and memory stays flat.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::Result;

use super::folders::{Trouble, Walk};
use super::names::{self, Name};
use super::{Found, Intake, Key};
use crate::job::{self, Entry};

/// How many whole series of one folder wait to see whether the next folder adds to them.
const SERIES_KEPT: usize = 32;

/// One of N parts of the inputs, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shard {
    index: u64,
    count: u64,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        let shard =
            numbers.filter(|&(index, count)| count > 0 && index <= count).map(|(index, count)| Self { index, count });
        shard.ok_or("write I/N, such as 3/10, with I from 1 to N")
    }
}

impl Shard {
    /// Part 0 is part N, so that an array counted from 0 covers everything too.
    fn owns(self, name: impl AsRef<[u8]>) -> bool {
        job::number(name) % self.count == self.index % self.count
    }
}

/// Each comes with the number of files that it accounts for.
pub enum Finding {
    Scans(Found, usize),
    Ignored(usize),
    OtherShard(usize),
    Trouble(PathBuf, Trouble),
}

/// A series that the next folder may add to.
struct Piece {
    files: Vec<Entry>,
    found: Found,
}

impl Piece {
    fn files_used(&self) -> usize {
        self.found.jobs.iter().map(|job| job.source.files).max().unwrap_or(0)
    }

    fn into_finding(self) -> Finding {
        Finding::Scans(self.found, self.files.len())
    }
}

pub struct Finder<'a> {
    intake: &'a mut Intake,
    walk: Walk,
    shard: Option<Shard>,
    /// The groups of the current folder that are yet to be judged.
    groups: BTreeMap<Key, Vec<Entry>>,
    pieces: BTreeMap<Key, Piece>,
    ready: VecDeque<Finding>,
}

impl<'a> Finder<'a> {
    pub fn new(intake: &'a mut Intake, walk: Walk, shard: Option<Shard>) -> Self {
        let (groups, pieces, ready) = Default::default();
        Self { intake, walk, shard, groups, pieces, ready }
    }

    /// Takes one step, and says whether there was one to take.
    fn advance(&mut self) -> Result<bool> {
        if let Some((key, files)) = self.groups.pop_first() {
            self.judge(key, files)?;
        } else if let Some(listing) = self.walk.next() {
            self.ready.extend(listing.troubles.into_iter().map(|(path, trouble)| Finding::Trouble(path, trouble)));
            self.sort(listing.files)?;
        } else if let Some((_, piece)) = self.pieces.pop_first() {
            self.ready.push_back(piece.into_finding());
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn sort(&mut self, mut files: Vec<Entry>) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let (mut ignored, all) = (0, files.len());
        let owns_dicom = self.owns_dicom(&files)?;
        files.retain(|file| owns_dicom || !matches!(names::classify(&file.path), Name::Unknown) || is_zip(&file.path));
        for sorted in self.intake.sort(files)? {
            match sorted.key {
                Some(key) if self.owns(&key, owns_dicom) => self.groups.entry(key).or_default().push(sorted.file),
                Some(_) => {}
                None => ignored += 1,
            }
        }
        let own: usize = self.groups.values().map(Vec::len).sum();
        self.ready.extend([Finding::Ignored(ignored), Finding::OtherShard(all - own - ignored)]);
        let is_over = |key: &Key, piece: &mut Piece| {
            !self.groups.contains_key(key) && !piece.found.jobs.iter().any(|job| job.unfinished)
        };
        self.ready.extend(self.pieces.extract_if(.., is_over).map(|(_, piece)| piece.into_finding()));
        Ok(())
    }

    /// A folder's DICOM belongs to the shard of its first instance's study. So a shard reads one header in another's
    /// folder, and a series that is spread over folders stays together.
    fn owns_dicom(&mut self, files: &[Entry]) -> Result<bool> {
        let Some(shard) = self.shard else { return Ok(true) };
        for file in files {
            if let Some(study) = self.intake.sort(vec![file.clone()])?.pop().and_then(|sorted| sorted.study) {
                return Ok(shard.owns(study));
            }
        }
        Ok(shard.owns(bytes(files[0].folder())))
    }

    fn owns(&self, key: &Key, owns_dicom: bool) -> bool {
        self.shard.is_none_or(|shard| match key {
            Key::Nifti(path) => shard.owns(bytes(path)),
            Key::Zip(path) if is_zip(path) => shard.owns(bytes(path)),
            Key::Maps(folder, scan) => shard.owns(bytes(&folder.join(scan))),
            _ => owns_dicom,
        })
    }

    fn judge(&mut self, key: Key, files: Vec<Entry>) -> Result<()> {
        let mut piece = Piece { found: self.intake.judge(&key, &files)?, files };
        if !matches!(key, Key::Series(_)) {
            self.ready.push_back(piece.into_finding());
            return Ok(());
        }
        if let Some(earlier) = self.pieces.remove(&key) {
            let files = [&earlier.files[..], &piece.files].concat();
            let joined = Piece { found: self.intake.judge(&key, &files)?, files };
            // Two parts of a series make more together; two copies of it do not.
            if joined.files_used() > earlier.files_used().max(piece.files_used()) {
                piece = joined;
            } else {
                self.ready.push_back(earlier.into_finding());
            }
        }
        let is_unfinished = piece.found.jobs.iter().any(|job| job.unfinished);
        if is_unfinished || self.groups.len() < SERIES_KEPT {
            piece.found.jobs.iter_mut().filter(|_| is_unfinished).for_each(|job| job.scan = None);
            self.pieces.insert(key, piece);
        } else {
            self.ready.push_back(piece.into_finding());
        }
        Ok(())
    }
}

fn is_zip(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("zip"))
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

impl Iterator for Finder<'_> {
    type Item = Result<Finding>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() {
            match self.advance() {
                Ok(true) => {}
                Ok(false) => return None,
                Err(error) => return Some(Err(error)),
            }
        }
        self.ready.pop_front().map(Ok)
    }
}

//! Lists folders, leaving out what is never input.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::job::{self, Entry, Stamp};

/// Housekeeping of file systems, NAS boxes and macOS, which holds deleted files and thumbnails.
const NEVER_INPUT: [&str; 7] =
    ["lost+found", "__MACOSX", "@eaDir", "#recycle", "#snapshot", "$RECYCLE.BIN", "System Volume Information"];
/// The parts of a BIDS data set that are not its raw scans.
const NOT_RAW_BIDS: [&str; 4] = ["derivatives", "sourcedata", "code", "stimuli"];
pub const BIDS_MARK: &str = "dataset_description.json";

/// The same for every path to one folder: its device and inode.
pub type FolderId = (u64, u64);

fn folder_id(folder: &Metadata) -> FolderId {
    (folder.dev(), folder.ino())
}

#[derive(Clone)]
pub enum Item {
    File(Entry),
    Folder(PathBuf, FolderId),
}

/// Knows our own folders, which may lie inside an input.
#[derive(Clone, Default)]
pub struct Lister {
    out: Option<FolderId>,
    state: Option<FolderId>,
}

impl Lister {
    pub fn new(out: &Path, state: &Path) -> Self {
        let id = |path| fs::metadata(path).ok().map(|found| folder_id(&found));
        // A folder of scans may happen to have the state folder's name.
        Self { out: id(out), state: id(state).filter(|_| state.join(crate::daemon::LOCK_NAME).exists()) }
    }

    /// A file or folder that the user named, whatever it is called.
    pub fn named(path: &Path) -> io::Result<Item> {
        let found = fs::metadata(path)?;
        if found.is_dir() {
            return Ok(Item::Folder(path.canonicalize()?, folder_id(&found)));
        }
        // A link's own name counts: git-annex points it at a digest.
        let path = std::path::absolute(path)?;
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
        let entry = Entry::at(&folder.canonicalize()?.join(name));
        entry.map(Item::File).ok_or_else(|| io::Error::other("it is not a regular file"))
    }

    /// What is at a path inside an input, following links.
    pub fn item(&self, path: PathBuf) -> io::Result<Option<Item>> {
        let Some(name) = path.file_name().filter(|name| !is_hidden(name)) else { return Ok(None) };
        let found = fs::metadata(&path)?;
        if !found.is_dir() {
            return Ok(found.is_file().then(|| Item::File(Entry { stamp: Stamp::from(&found), path })));
        }
        let id = folder_id(&found);
        let is_result = || {
            job::halves(&name.to_string_lossy()).is_some()
                && fs::metadata(path.join("..")).is_ok_and(|parent| Some(folder_id(&parent)) == self.out)
        };
        let left_out = [self.out, self.state].contains(&Some(id))
            || is_result()
            || NEVER_INPUT.iter().any(|never| name == *never)
            || NOT_RAW_BIDS.iter().any(|part| name == *part) && path.with_file_name(BIDS_MARK).exists();
        Ok((!left_out).then_some(Item::Folder(path, id)))
    }
}

/// One folder's files, or those that the user named in one folder.
pub struct Listing {
    pub files: Vec<Entry>,
    /// What could not be entered, and why.
    pub troubles: Vec<(PathBuf, Trouble)>,
}

#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    #[error("it is a link that leads back to itself or to a folder above it, and is not followed")]
    Loop,
    #[error("it cannot be read: {0}")]
    Unreadable(io::Error),
}

impl From<io::Error> for Trouble {
    fn from(error: io::Error) -> Self {
        if error.raw_os_error() == Some(libc::ELOOP) { Self::Loop } else { Self::Unreadable(error) }
    }
}

/// Goes through inputs a folder at a time, in order of name, and enters each folder once.
pub struct Walk {
    lister: Lister,
    /// The next is last.
    items: Vec<Item>,
    entered: HashSet<FolderId>,
}

impl Walk {
    pub fn new(lister: Lister, mut inputs: Vec<Item>) -> Self {
        inputs.reverse();
        Self { lister, items: inputs, entered: HashSet::new() }
    }

    fn list(&mut self, folder: &Path, listing: &mut Listing) -> io::Result<()> {
        let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        paths.sort();
        for path in paths.into_iter().rev() {
            match self.lister.item(path.clone()) {
                Ok(Some(Item::File(file))) => listing.files.push(file),
                Ok(item) => self.items.extend(item),
                // A link to nothing, as git-annex leaves for a file that was not fetched.
                Err(error)
                    if error.kind() == io::ErrorKind::NotFound && sulcus_volume::nifti::stem(&path).is_none() => {}
                Err(error) => listing.troubles.push((path, error.into())),
            }
        }
        listing.files.reverse();
        Ok(())
    }
}

impl Iterator for Walk {
    type Item = Listing;

    fn next(&mut self) -> Option<Listing> {
        let mut listing = Listing { files: Vec::new(), troubles: Vec::new() };
        match self.items.pop()? {
            Item::File(first) => {
                let folder = first.folder().to_owned();
                listing.files.push(first);
                let is_beside = |item: &mut Item| matches!(item, Item::File(file) if file.folder() == folder);
                while let Some(Item::File(file)) = self.items.pop_if(is_beside) {
                    listing.files.push(file);
                }
            }
            Item::Folder(path, id) if self.entered.insert(id) => {
                if let Err(error) = self.list(&path, &mut listing) {
                    listing.troubles.push((path, error.into()));
                }
            }
            Item::Folder(path, id) => {
                if path.ancestors().skip(1).any(|above| fs::metadata(above).is_ok_and(|found| folder_id(&found) == id))
                {
                    listing.troubles.push((path, Trouble::Loop));
                }
            }
        }
        Some(listing)
    }
}

/// rsync and macOS write their temporary and companion files under such names.
fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

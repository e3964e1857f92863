//! Writing so that a crash leaves the old or the new, and never a part.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::Mode;
use tempfile::{Builder, TempDir};

use crate::config::Storage;

const SCRATCH_PREFIX: &str = ".unfinished-";
const LOCK_NAME: &str = "lock";
/// A scratch file or folder is made a moment before it is locked.
const UNLOCKED_GRACE: Duration = Duration::from_secs(10);
pub const MB: u64 = 1 << 20;

/// Makes whatever this process and its children create unreadable to other users.
pub fn keep_private(storage: &Storage) {
    rustix::process::umask(Mode::from_raw_mode(if storage.group_readable { 0o027 } else { 0o077 }));
}

/// Makes a folder that only its owner can enter, whether or not it was there.
pub fn private_folder(path: &Path) -> io::Result<PathBuf> {
    fs::create_dir_all(path)?;
    if fs::metadata(path)?.permissions().mode() & 0o077 != 0 {
        fs::set_permissions(path, Permissions::from_mode(0o700))?;
    }
    path.canonicalize()
}

/// Flushes a file or a folder to the disk.
pub fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Flushes a folder and all below it.
pub fn sync_tree(folder: &Path) -> io::Result<()> {
    // The walker's own errors hold a path, and these reach the log.
    let plain = |error: walkdir::Error| error.into_io_error().unwrap_or(ErrorKind::Other.into());
    walkdir::WalkDir::new(folder)
        .contents_first(true)
        .into_iter()
        .try_for_each(|entry| sync(entry.map_err(plain)?.path()))
}

/// Replaces a file with what `write` puts in a new one, and flushes it to the disk.
pub fn replace(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    replace_unsynced(path, |file| write(file).and_then(|()| file.sync_all()))?;
    path.parent().map_or(Ok(()), sync)
}

/// As [`replace`], where only a power cut could show a part.
pub fn replace_unsynced(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let folder = path.parent().ok_or(ErrorKind::InvalidInput)?;
    let mut file =
        Builder::new().prefix(SCRATCH_PREFIX).permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    _ = file.as_file().lock();
    write(file.as_file_mut())?;
    file.persist(path)?;
    Ok(())
}

/// A folder for work in progress. It goes when dropped, or with [`Scratch::sweep`] after its process has died.
#[derive(Debug)]
pub struct Scratch {
    // Closed first: NFS cannot remove a folder that holds an open file.
    _lock: File,
    folder: TempDir,
}

impl Scratch {
    pub fn new(parent: &Path) -> io::Result<Self> {
        let folder = Builder::new().prefix(SCRATCH_PREFIX).tempdir_in(parent)?;
        let lock = File::create(folder.path().join("new"))?;
        // Where the file system has no locks, sweeping cannot take them either, and so removes nothing.
        _ = lock.lock();
        fs::rename(folder.path().join("new"), folder.path().join(LOCK_NAME))?;
        let scratch = Self { _lock: lock, folder };
        fs::create_dir(scratch.path())?;
        Ok(scratch)
    }

    /// The folder to fill. It may be renamed away.
    pub fn path(&self) -> PathBuf {
        self.folder.path().join("files")
    }

    /// Removes what dead processes left in `parent`.
    pub fn sweep(parent: &Path) -> io::Result<()> {
        for entry in fs::read_dir(parent)? {
            let entry = entry?;
            if !entry.file_name().as_encoded_bytes().starts_with(SCRATCH_PREFIX.as_bytes()) {
                continue;
            }
            let path = entry.path();
            let is_free = |lock: &Path| File::options().write(true).open(lock).map(|lock| lock.try_lock().is_ok());
            let is_old = || age(&path) > UNLOCKED_GRACE;
            if path.is_dir() && is_free(&path.join(LOCK_NAME)).unwrap_or_else(|_| is_old()) {
                _ = fs::remove_dir_all(path);
            } else if is_old() && is_free(&path).unwrap_or(false) {
                _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

/// The time since a file or folder last changed.
pub fn age(path: &Path) -> Duration {
    fs::metadata(path).and_then(|found| found.modified()).ok().and_then(|time| time.elapsed().ok()).unwrap_or_default()
}

/// The room on one disk.
pub struct Space {
    pub free_bytes: u64,
    /// Whether there is less than the configuration wants kept free.
    pub is_low: bool,
}

pub fn space(path: &Path, storage: &Storage) -> io::Result<Space> {
    let disk = rustix::fs::statvfs(path)?;
    let (free_bytes, all_bytes) = (disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize);
    let least_bytes = storage.min_free_mb.map_or((500 * MB).min(all_bytes / 20), |mb| u64::from(mb.max(1)) * MB);
    let out_of_inodes = disk.f_files > 0 && disk.f_favail < 100;
    Ok(Space { free_bytes, is_low: free_bytes < least_bytes || out_of_inodes })
}

/// Whether an error came from a full disk or a spent quota.
pub fn is_full(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
}

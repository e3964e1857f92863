//! The sled database. All of it can be made again from the result files and the inputs.

use std::fs::{self, File, TryLockError};
use std::marker::PhantomData;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use tracing::warn;

pub const LOCK_NAME: &str = "daemon.lock";
const FOLDER_NAME: &str = "sled";
const FORMAT: u32 = 1;
const CACHE_BYTES: u64 = 2 << 20;
/// A killed daemon's children hold its lock for a moment more.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

pub struct Store {
    pub db: sled::Db,
    file: File,
    _lock: File,
}

impl Store {
    /// Opens the database for this process alone, starting it afresh if it is damaged.
    pub fn open(state: &Path) -> Result<Self> {
        let lock = lock(state)?;
        let folder = state.join(FOLDER_NAME);
        let db = match std::panic::catch_unwind(|| open_and_read(&folder)) {
            Ok(Ok(db)) => db,
            Ok(Err(error)) if is_environment(&error) => return Err(error.context("cannot open the database")),
            _ => {
                warn!(code = "state_rebuilt", "The database was damaged. Rebuilding it from the results and inputs.");
                fs::remove_dir_all(&folder).or_else(|_| fs::remove_file(&folder))?;
                open_and_read(&folder)?
            }
        };
        let store = Self { db, file: File::open(folder.join("db"))?, _lock: lock };
        let meta = store.table::<u32>("meta")?;
        match meta.get("format")? {
            Some(FORMAT) => {}
            Some(other) => bail!("{} has format {other}, and this Sulcus reads {FORMAT}", folder.display()),
            None => meta.put("format", &FORMAT)?,
        }
        Ok(store)
    }

    pub fn table<V>(&self, name: &str) -> Result<Table<V>> {
        Ok(Table { tree: self.db.open_tree(name)?, values: PhantomData })
    }

    /// Returns once all that was written is on the disk.
    pub fn flush(&self) -> Result<()> {
        self.db.flush()?;
        // On Linux sled flushes with `sync_file_range`, which leaves the data in the drive's cache.
        Ok(self.file.sync_data()?)
    }
}

fn lock(state: &Path) -> Result<File> {
    let (file, start) =
        (File::create(state.join(LOCK_NAME)).context("cannot write to the state folder")?, Instant::now());
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error).context("cannot lock the state folder"),
            Err(TryLockError::WouldBlock) if start.elapsed() < LOCK_PATIENCE => std::thread::sleep(LOCK_PATIENCE / 40),
            Err(TryLockError::WouldBlock) => bail!(
                "another Sulcus daemon is already running on {}. Stop it, or give this one its own --state",
                state.display()
            ),
        }
    }
}

/// Reading every value finds damage now, and not in the middle of a scan.
fn open_and_read(folder: &Path) -> Result<sled::Db> {
    let db = sled::Config::new().path(folder).cache_capacity(CACHE_BYTES).flush_every_ms(Some(1000)).open()?;
    for name in db.tree_names() {
        for value in db.open_tree(name)?.iter().values() {
            serde_json::from_slice::<IgnoredAny>(&value?)?;
        }
    }
    Ok(db)
}

/// A fault that starting afresh would not cure.
fn is_environment(error: &anyhow::Error) -> bool {
    use std::io::ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    matches!(error.downcast_ref(), Some(sled::Error::Io(error))
        if matches!(error.kind(), PermissionDenied | QuotaExceeded | ReadOnlyFilesystem | StorageFull))
}

/// A tree whose values are JSON.
pub struct Table<V> {
    pub tree: sled::Tree,
    values: PhantomData<fn(V) -> V>,
}

impl<V: Serialize + DeserializeOwned> Table<V> {
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<V>> {
        Ok(self.tree.get(key)?.map(|value| serde_json::from_slice(&value)).transpose()?)
    }

    pub fn put(&self, key: impl AsRef<[u8]>, value: &V) -> Result<()> {
        self.tree.insert(key, serde_json::to_vec(value)?)?;
        Ok(())
    }

    pub fn remove(&self, key: impl AsRef<[u8]>) -> Result<()> {
        self.tree.remove(key)?;
        Ok(())
    }

    /// The entries whose keys start with `prefix`, in order.
    pub fn scan(&self, prefix: &str) -> impl Iterator<Item = Result<(sled::IVec, V)>> + use<V> {
        self.tree.scan_prefix(prefix).map(|entry| {
            let (key, value) = entry?;
            Ok((key, serde_json::from_slice(&value)?))
        })
    }
}

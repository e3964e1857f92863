//! Compiled code on disk, by bundle hash. Wasmtime refuses code made by another version or for another processor,
//! and the entry is then made again.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

const EXTENSION: &str = "cwasm";
const KEPT_ENTRIES: usize = 64;

fn path(folder: &Path, bundle_sha256: &str) -> PathBuf {
    folder.join(bundle_sha256).with_extension(EXTENSION)
}

/// An entry starts with the hash of the rest, because Wasmtime would run damaged code.
pub fn read(folder: &Path, bundle_sha256: &str) -> Option<Vec<u8>> {
    let entry = fs::read(path(folder, bundle_sha256)).ok()?;
    let (hash, code) = entry.split_at_checked(Sha256::output_size())?;
    (Sha256::digest(code)[..] == *hash).then(|| code.to_vec())
}

pub fn write(folder: &Path, bundle_sha256: &str, code: &[u8]) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&Sha256::digest(code))?;
    file.write_all(code)?;
    file.persist(path(folder, bundle_sha256))?;

    let paths = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    let mut entries: Vec<_> = paths.filter(|path| path.extension().is_some_and(|end| end == EXTENSION)).collect();
    entries.sort_by_cached_key(|path| path.metadata().and_then(|metadata| metadata.modified()).ok());
    entries.iter().rev().skip(KEPT_ENTRIES).try_for_each(fs::remove_file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_entry_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        write(folder.path(), "ab", b"code").unwrap();
        assert_eq!(read(folder.path(), "ab").unwrap(), b"code");
        let mut entry = fs::read(path(folder.path(), "ab")).unwrap();
        *entry.last_mut().unwrap() ^= 1;
        fs::write(path(folder.path(), "ab"), entry).unwrap();
        assert_eq!(read(folder.path(), "ab"), None);
    }

    #[test]
    fn old_entries_go_and_other_files_stay() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("notes.txt"), "").unwrap();
        (0..KEPT_ENTRIES + 5).for_each(|key| write(folder.path(), &key.to_string(), b"code").unwrap());
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), KEPT_ENTRIES + 1);
        assert!(folder.path().join("notes.txt").exists());
    }
}

//! The series that earlier pulls have fetched from one archive: `state/pull/ARCHIVE.txt`, a digest on each line.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::disk;
use crate::pacs::settings::Peer;

const FIRST_LINE: &str = "sulcus pull format 1";

pub(super) struct Progress {
    file: File,
    fetched: HashSet<String>,
}

impl Progress {
    pub fn open(state: &Path, archive: &Peer) -> Result<Self> {
        let folder =
            disk::private_folder(state).with_context(|| format!("cannot make {}", state.display()))?.join("pull");
        fs::create_dir_all(&folder)?;
        let path = folder.join(sulcus_dicom::opaque_name([archive.to_string()]) + ".txt");
        let mut file = File::options().read(true).append(true).create(true).open(&path)?;
        let mut text = String::new();
        file.read_to_string(&mut text).with_context(|| format!("cannot read {}", path.display()))?;
        if text.is_empty() {
            file.write_all(FIRST_LINE.as_bytes())?;
        }
        let known = text.lines().next().is_none_or(|line| line == FIRST_LINE);
        ensure!(known, "{} has a format that this Sulcus does not read", path.display());
        Ok(Self { file, fetched: text.lines().map(String::from).collect() })
    }

    pub fn has(&self, key: &str) -> bool {
        self.fetched.contains(key)
    }

    /// The line break comes first, so that a line cut short by a crash spoils no other.
    pub fn add(&mut self, key: String) -> Result<()> {
        self.file.write_all(format!("\n{key}").as_bytes())?;
        self.file.sync_data()?;
        self.fetched.insert(key);
        Ok(())
    }
}

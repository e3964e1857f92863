//! The child process that parses headers and zip files for intake, so that a hostile file cannot stop the daemon.

use std::collections::HashMap;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;

use anyhow::Result;
use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use sulcus_dicom::{Error, Header, Rules, read_headers};

use super::series::{self, Judged};
use super::{blame, unzip};
use crate::config::Config;
use crate::convert::{self, Converted};
use crate::helper::{self, Fault, Helper};
use crate::job::{AnyPath, Entry, Stamp};
use crate::record::Reason;

const FILES_PER_CALL: usize = 512;
/// Headers are kept from sorting until judging, while their files together are no larger than this.
const CACHED_FILE_BYTES: u64 = 1 << 30;
const CACHED_FILES: usize = 4096;

#[derive(Serialize, Deserialize)]
enum Ask {
    Identify(Vec<Entry>),
    Judge(Vec<Entry>, Option<f64>),
    Unzip { zip: AnyPath, into: AnyPath },
    Convert { files: Vec<Entry>, out: AnyPath },
}

#[derive(Serialize, Deserialize)]
pub enum Content {
    Instance { series: String, study: String },
    Zip,
    Broken,
    Unreadable,
    Other,
}

pub struct Scout(Helper<Ask, Box<RawValue>>);

impl Scout {
    pub fn new(config: &Config) -> Self {
        Self(Helper::new(vec!["scout-process".into()], config))
    }

    pub fn stop(&mut self) {
        self.0.stop();
    }

    fn ask<T: DeserializeOwned>(&mut self, ask: Ask) -> Result<T, Fault> {
        Ok(serde_json::from_str(self.0.call(ask)?.get()).map_err(anyhow::Error::from)?)
    }

    /// What each file is. One that kills the process is found by halving.
    pub fn identify(&mut self, files: &[Entry]) -> Result<Vec<Content>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        if files.len() <= FILES_PER_CALL {
            match self.ask(Ask::Identify(files.to_vec())) {
                Ok(contents) => return Ok(contents),
                Err(fault) => _ = blame(fault)?,
            }
            if files.len() == 1 {
                return Ok(vec![Content::Broken]);
            }
        }
        let (first, second) = files.split_at(files.len() / 2);
        Ok(self.identify(first)?.into_iter().chain(self.identify(second)?).collect())
    }

    /// A second try covers a process that was killed for some other reason than these files.
    pub(super) fn judge(
        &mut self,
        files: &[Entry],
        age_years: Option<f64>,
    ) -> Result<Result<Vec<Judged>, Error>, Fault> {
        let mut ask = || self.ask(Ask::Judge(files.to_vec(), age_years));
        ask().or_else(|_| ask())
    }

    /// Unpacks the NIfTI files of a zip file, and says how many there are.
    pub fn unzip(&mut self, zip: &Path, into: &Path) -> Result<Result<usize, Reason>, Fault> {
        self.ask(Ask::Unzip { zip: AnyPath(zip.into()), into: AnyPath(into.into()) })
    }

    pub fn convert(&mut self, files: Vec<Entry>, out: &Path) -> Result<Vec<Converted>, Fault> {
        self.ask(Ask::Convert { files, out: AnyPath(out.into()) })
    }
}

/// The body of the hidden `scout-process` command.
pub fn process() -> Result<ExitCode> {
    helper::serve(|config: Config| {
        let reader = Reader { rules: config.pacs.select, cache: Mutex::default() };
        let mut names = convert::Names::default();
        Ok(move |ask| {
            let series = |files: &[Entry]| series::series_in(files, |file| reader.headers(file));
            Ok(match ask {
                Ask::Identify(files) => {
                    to_raw_value(&files.par_iter().map(|file| reader.identify(file)).collect::<Vec<_>>())?
                }
                Ask::Judge(files, age) => to_raw_value(&series(&files).map(|series| series::judge(series, age)))?,
                Ask::Unzip { zip, into } => to_raw_value(&unzip::images(&zip.0, &into.0)?)?,
                Ask::Convert { files, out } => {
                    to_raw_value(&convert::write(&files, || series(&files), &out.0, &mut names)?)?
                }
            })
        })
    })
}

struct Reader {
    rules: Rules,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    headers: HashMap<PathBuf, (Stamp, Vec<Header>)>,
    file_bytes: u64,
}

impl Reader {
    fn headers(&self, file: &Entry) -> Result<Vec<Header>, Error> {
        if let Some((_, headers)) =
            self.cache.lock().unwrap().headers.get(&file.path).filter(|(stamp, _)| *stamp == file.stamp)
        {
            return Ok(headers.clone());
        }
        let headers = read_headers(&file.path, &self.rules)?;
        if !headers.is_empty() {
            let mut cache = self.cache.lock().unwrap();
            if cache.headers.len() >= CACHED_FILES || cache.file_bytes > CACHED_FILE_BYTES {
                *cache = Cache::default();
            }
            cache.file_bytes += file.stamp.bytes;
            cache.headers.insert(file.path.clone(), (file.stamp, headers.clone()));
        }
        Ok(headers)
    }

    fn identify(&self, file: &Entry) -> Content {
        let mut start = [0; 4];
        match File::open(&file.path).and_then(|mut open| open.read_exact(&mut start)) {
            Ok(()) if &start == b"PK\x03\x04" => return Content::Zip,
            Ok(()) => {}
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::UnexpectedEof) => {
                return Content::Other;
            }
            Err(_) => return Content::Unreadable,
        }
        match self.headers(file).as_deref() {
            Ok([]) => Content::Other,
            Ok([header, ..]) => {
                Content::Instance { series: header.series_key(), study: header.about.study_uid.clone() }
            }
            Err(_) => Content::Broken,
        }
    }
}

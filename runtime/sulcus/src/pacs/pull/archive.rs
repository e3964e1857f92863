//! An archive to search and fetch from, by either protocol.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use sulcus_dicom::net::{self, Client, Level, Match, Query, Refusal, Store};
use tempfile::NamedTempFile;
use ureq::http::StatusCode;

use super::PullArgs;
use crate::cli::WrongCall;
use crate::config::Config;
use crate::disk::{self, Scratch};
use crate::pacs::destination::dimse_client;
use crate::pacs::listener;
use crate::pacs::settings::Peer;
use crate::pacs::web::{Declined, Service};

pub(super) enum Archive {
    /// Without a landing, instances go to the daemon.
    Dimse(Client, Option<Landing>),
    Web(Service, Landing),
}

impl Archive {
    pub fn new(args: &PullArgs, config: &Config) -> Result<Self> {
        let landing = || {
            let into = args.into.as_ref().or(config.watch.first());
            let into = into.ok_or_else(|| WrongCall("no folder is watched, so name one with --into".into()))?;
            anyhow::Ok(Landing { into: into.clone(), current: Arc::default() })
        };
        match (&args.from, args.listen.map(|address| address.0)) {
            (Peer::Web(url), None) => Ok(Self::Web(Service::new(url, &config.pacs)?, landing()?)),
            (Peer::Web(_), Some(_)) => Err(WrongCall("--listen is for C-MOVE, and DICOMweb needs none".into()).into()),
            (Peer::Dimse(remote), None) => {
                ensure!(args.into.is_none(), WrongCall("with C-MOVE, --into needs --listen".into()));
                Ok(Self::Dimse(dimse_client(remote, &config.pacs)?, None))
            }
            (Peer::Dimse(remote), Some(address)) => {
                let (server, landing) = (listener::server(&config.pacs, address)?, landing()?);
                let listener = TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
                let shared = landing.clone();
                std::thread::spawn(move || {
                    for stream in listener.incoming().flatten() {
                        let landing = shared.clone();
                        server.accept(stream, move || landing);
                    }
                });
                Ok(Self::Dimse(dimse_client(remote, &config.pacs)?, Some(landing)))
            }
        }
    }

    pub fn find(&self, level: Level, limit: usize) -> Result<Vec<Match>> {
        match self {
            Self::Dimse(client, _) => Ok(client.find(&Query::new(level), limit)?),
            Self::Web(service, _) => service.find(&Query::new(level), limit),
        }
    }

    /// Returns once the whole series is on disk.
    pub fn fetch(&self, study_uid: &str, series_uid: &str, stated_count: Option<usize>) -> Result<()> {
        let name = sulcus_dicom::opaque_name([study_uid, series_uid]);
        let query = Query::new(Level::OneSeries { study_uid, series_uid });
        match self {
            Self::Dimse(client, None) => client.retrieve(&query).with_context(|| {
                format!("the archive must know {} as the address of a running `sulcus serve --dicom`", client.title)
            }),
            Self::Dimse(client, Some(landing)) => landing.gather(&name, stated_count, || {
                client
                    .retrieve(&query)
                    .with_context(|| format!("the archive must know {} as the address of --listen", client.title))
            }),
            Self::Web(service, landing) => {
                landing.gather(&name, stated_count, || service.retrieve(study_uid, series_uid, landing))
            }
        }
    }
}

/// Whether an archive turned a query away because it has too many matches.
pub(super) fn is_overwhelmed(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(net::Error::Status(0xa700)))
        || matches!(error.downcast_ref(), Some(Declined(StatusCode::PAYLOAD_TOO_LARGE)))
}

/// Gathers one series at a time out of sight, and moves it into the folder whole.
#[derive(Clone)]
pub(super) struct Landing {
    into: PathBuf,
    current: Arc<Mutex<Option<PathBuf>>>,
}

impl Landing {
    fn gather(&self, name: &str, stated_count: Option<usize>, fetch: impl FnOnce() -> Result<()>) -> Result<()> {
        fs::create_dir_all(&self.into).with_context(|| format!("cannot make {}", self.into.display()))?;
        Scratch::sweep(&self.into)?;
        let scratch = Scratch::new(&self.into)?;
        let set = |folder| *self.current.lock().unwrap_or_else(PoisonError::into_inner) = folder;
        set(Some(scratch.path()));
        let fetched = fetch();
        set(None);
        fetched?;

        let count = fs::read_dir(scratch.path())?.count();
        let expected = stated_count.unwrap_or(1).max(1);
        ensure!(count >= expected, "{count} of its {expected} instances arrived here");
        disk::sync_tree(&scratch.path())?;
        fs::rename(scratch.path(), unused(&self.into, name))?;
        Ok(disk::sync(&self.into)?)
    }
}

/// Inputs are never changed, so a series that is fetched again lies beside its earlier copy.
fn unused(folder: &Path, name: &str) -> PathBuf {
    let numbered = (2..).map(|copy| folder.join(format!("{name}.{copy}")));
    std::iter::once(folder.join(name)).chain(numbered).find(|path| !path.exists()).unwrap_or_default()
}

impl Store for Landing {
    fn create(&self) -> Result<NamedTempFile, Refusal> {
        let folder = self.current.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let folder = folder.ok_or_else(|| Refusal::Failed("no series has been asked for".into()))?;
        let mut builder = tempfile::Builder::new();
        builder
            .prefix("")
            .suffix(".dcm")
            .rand_bytes(12)
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        Ok(builder.tempfile_in(folder)?)
    }

    /// The series is flushed as a whole, and counts as fetched only then.
    fn keep(&self, file: NamedTempFile) -> Result<(), Refusal> {
        file.keep().map(drop).map_err(|error| error.error.into())
    }
}

//! DICOMweb as the user agent: STOW-RS, QIDO-RS and WADO-RS (PS3.18 sections 10.4 to 10.6).

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use sulcus_dicom::net::multipart::{self, Parts};
use sulcus_dicom::net::{Level, Match, Query, Store, receive};
use ureq::http::{HeaderValue, Response, StatusCode, header};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body, RequestBuilder};

use super::settings::Url;
use super::{Settings, tls};

const CONNECTING: Duration = Duration::from_secs(10);
const ANSWERING: Duration = Duration::from_secs(60);
/// For a whole series, which an archive may first have to fetch from tape.
const RETRIEVING: Duration = Duration::from_secs(1800);
const PAGE_MATCHES: usize = 100;
const JSON: &str = "application/dicom+json";

/// An answer that is no success.
#[derive(Debug, thiserror::Error)]
#[error("the server answered {0}")]
pub(super) struct Declined(pub StatusCode);

/// An HTTP client that goes only where it is told: through no proxy, and after no redirect.
pub(super) fn agent(settings: &Settings) -> Result<Agent> {
    let roots = match &settings.peer_ca {
        Some(path) => RootCerts::from(tls::certificates(path)?.iter().map(|der| Certificate::from_der(der).to_owned())),
        None => RootCerts::WebPki,
    };
    let tls = TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(tls::provider());
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent(concat!("sulcus/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(CONNECTING))
        .timeout_global(Some(ANSWERING));
    Ok(config.build().into())
}

pub(super) fn succeeded(response: Result<Response<Body>, ureq::Error>) -> Result<Response<Body>> {
    let response = response?;
    ensure!(response.status().is_success(), Declined(response.status()));
    Ok(response)
}

/// The content of a file that holds one secret, without the white space around it.
pub(super) fn secret(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let text = text.trim_start_matches('\u{feff}').trim();
    ensure!(!text.is_empty(), "{} is empty", path.display());
    Ok(text.into())
}

/// One DICOMweb server.
pub(super) struct Service {
    agent: Agent,
    root: String,
    authorization: Option<HeaderValue>,
}

impl Service {
    pub fn new(url: &Url, settings: &Settings) -> Result<Self> {
        let root = url.root();
        let credential = settings.credentials.iter().find(|credential| credential.url.0.root() == root);
        let authorization = credential.map(|credential| {
            let path = &credential.authorization_file;
            let value = HeaderValue::try_from(secret(path)?).ok().filter(|value| value.as_bytes().contains(&b' '));
            value.with_context(|| {
                format!("{} must hold one line such as `Bearer TOKEN` or `Basic BASE64`", path.display())
            })
        });
        Ok(Self { agent: agent(settings)?, root, authorization: authorization.transpose()? })
    }

    fn prepare<B>(&self, request: RequestBuilder<B>, accept: &str) -> RequestBuilder<B> {
        let request = request.header(header::ACCEPT, accept);
        self.authorization.iter().fold(request, |request, value| request.header(header::AUTHORIZATION, value))
    }

    /// Succeeds only if every file was stored.
    pub fn store(&self, files: &[Vec<u8>]) -> Result<()> {
        let (content_type, body) = multipart::encode(files);
        let request = self.prepare(self.agent.post(format!("{}/studies", self.root)), JSON);
        let mut response = succeeded(request.content_type(content_type).send(&body))?;
        if response.status() != StatusCode::OK {
            // 202 stands both for stored with a warning and for partly failed.
            let module: Value = serde_json::from_slice(&response.body_mut().read_to_vec()?).unwrap_or_default();
            let stored = module["00081199"]["Value"].as_array().map_or(0, Vec::len);
            ensure!(stored == files.len(), Declined(response.status()));
        }
        Ok(())
    }

    /// Whether the server is there and lets Sulcus in. One that only stores need not know the search that is tried.
    pub fn probe(&self) -> Result<String> {
        let request = self.prepare(self.agent.get(format!("{}/studies", self.root)), JSON);
        match request.query("StudyInstanceUID", "2.25.0").call()?.status() {
            status if status.is_success() => Ok("it answers a search".into()),
            StatusCode::METHOD_NOT_ALLOWED | StatusCode::NOT_IMPLEMENTED => Ok("it answers, but has no search".into()),
            status => bail!(Declined(status)),
        }
    }

    /// Up to `limit` matches, page by page.
    pub fn find(&self, query: &Query, limit: usize) -> Result<Vec<Match>> {
        let code = |tag: sulcus_dicom::net::Tag| format!("{:04X}{:04X}", tag.0, tag.1);
        let (path, keys) = match query.level {
            Level::Studies { .. } => ("studies".into(), query.keys()),
            Level::Series { study_uid } | Level::OneSeries { study_uid, .. } => {
                (format!("studies/{study_uid}/series"), vec![])
            }
            Level::Instances { study_uid, series_uid } => {
                (format!("studies/{study_uid}/series/{series_uid}/instances"), vec![])
            }
        };
        let (mut matches, mut last_page) = (Vec::new(), Vec::new());
        while matches.len() < limit {
            let page_size = PAGE_MATCHES.min(limit - matches.len());
            let request = (self.prepare(self.agent.get(format!("{}/{path}", self.root)), JSON))
                .query_pairs(keys.iter().filter(|(_, value)| !value.is_empty()).map(|&(tag, value)| (code(tag), value)))
                .query_pairs(query.wanted().iter().map(|&tag| ("includefield", code(tag))))
                .query_pairs([("offset", matches.len().to_string()), ("limit", page_size.to_string())]);
            let mut response = succeeded(request.call())?;
            let body = response.body_mut().read_to_vec()?;
            let page: Vec<Value> = if body.is_empty() {
                Vec::new()
            } else {
                serde_json::from_slice(&body).context("the answer is not DICOM JSON")?
            };
            // A server can cap a page without a warning, and one that ignores the offset repeats itself.
            if page.is_empty() || page == last_page {
                break;
            }
            matches.extend(page.iter().map(Match::from_json));
            last_page = page;
        }
        Ok(matches)
    }

    /// Stores every instance of a series as the archive has it.
    pub fn retrieve(&self, study_uid: &str, series_uid: &str, store: &impl Store) -> Result<()> {
        let get = |accept: &str| {
            let request = self.agent.get(format!("{}/studies/{study_uid}/series/{series_uid}", self.root));
            self.prepare(request, accept).config().timeout_global(Some(RETRIEVING)).build().call()
        };
        const DICOM: &str = "multipart/related; type=\"application/dicom\"";
        let response = match get(&format!("{DICOM}; transfer-syntax=*"))? {
            response if response.status() == StatusCode::NOT_ACCEPTABLE => get(DICOM)?,
            response => response,
        };
        // 206 says that some instances were left out.
        ensure!(response.status() == StatusCode::OK, Declined(response.status()));
        let (head, body) = response.into_parts();
        let content_type = head.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let boundary = content_type.and_then(|value| multipart::parameter(value, "boundary"));
        let mut parts = Parts::new(body.into_reader(), boundary.context("the answer is not multipart")?)?;
        let mut count = 0;
        while parts.advance()? {
            let instance = receive(store, |write| parts.content(write), |found| found.study_uid == study_uid)?;
            instance.refusal.map_or(Ok(()), Err)?;
            count += 1;
            ensure!(count <= sulcus_dicom::limits::MAX_SERIES_FILES, "the series has more instances than the limit");
        }
        Ok(())
    }
}

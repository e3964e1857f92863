//! How commands reach the daemon that holds their state folder.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use ureq::http::Response;

use super::api::{Chosen, Queued};
use super::token::Token;
use crate::config::Config;
use crate::daemon::{Overview, Page};

const FILE_NAME: &str = "http.json";
const FORMAT: u32 = 1;

/// `http.json` in the state folder. It counts only while the daemon holds its lock: after a crash, the
/// port may be another user's, who must not be sent the token.
#[derive(Serialize, Deserialize)]
pub struct Endpoint {
    format: u32,
    /// Where users open the page.
    url: String,
    /// Plain HTTP on loopback.
    local: SocketAddr,
}

impl Endpoint {
    /// Writes the file, which is valid until the returned handle is dropped.
    pub fn publish(state: &Path, url: &str, local: SocketAddr) -> Result<File> {
        let mut file = File::create(state.join(FILE_NAME))?;
        file.write_all(&serde_json::to_vec(&Self { format: FORMAT, url: url.into(), local })?)?;
        file.lock()?;
        Ok(file)
    }

    fn read(path: &Path) -> Result<Option<Self>> {
        let file = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        match file.try_lock_shared() {
            Ok(()) => return Ok(None),
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
        let endpoint: Self = serde_json::from_reader(io::BufReader::new(file))?;
        ensure!(endpoint.format == FORMAT, "the daemon is another version of Sulcus");
        Ok(Some(endpoint))
    }
}

pub struct Client {
    agent: ureq::Agent,
    endpoint: Endpoint,
    token: Token,
}

impl Client {
    /// `None` if no daemon is running on this state folder.
    pub fn connect(config: &Config) -> Result<Option<Self>> {
        let path = config.state.join(FILE_NAME);
        let Some(endpoint) = Endpoint::read(&path).with_context(|| format!("cannot read {}", path.display()))? else {
            return Ok(None);
        };
        let agent = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .timeout_connect(Some(Duration::from_secs(10)))
            .timeout_recv_response(Some(Duration::from_secs(300)));
        Ok(Some(Self { agent: agent.build().into(), endpoint, token: Token::read(&config.state)? }))
    }

    pub fn url(&self) -> &str {
        &self.endpoint.url
    }

    pub(super) fn link(&self) -> String {
        self.token.link(self.url())
    }

    pub fn overview(&self) -> Result<Overview> {
        json(self.get("/api/status", &[])?)
    }

    pub(super) fn scans(&self, query: &[(&str, &str)]) -> Result<Page> {
        json(self.get("/api/scans", query)?)
    }

    /// As [`crate::daemon::Daemon::retry`].
    pub fn retry(&self, ids: &[String]) -> Result<usize> {
        self.queue("/api/retry", ids)
    }

    /// As [`crate::daemon::Daemon::rescore`].
    pub fn rescore(&self, ids: &[String]) -> Result<usize> {
        self.queue("/api/rescore", ids)
    }

    /// As [`crate::daemon::Daemon::export`].
    pub fn export(&self, out: &mut dyn Write) -> Result<()> {
        io::copy(&mut self.get("/api/export", &[])?.into_reader(), out)?;
        Ok(())
    }

    fn get(&self, path: &str, query: &[(&str, &str)]) -> Result<ureq::Body> {
        let request =
            self.agent.get(format!("http://{}{path}", self.endpoint.local)).query_pairs(query.iter().copied());
        body(request.header("Authorization", self.token.authorization()).call())
    }

    fn queue(&self, path: &str, ids: &[String]) -> Result<usize> {
        let request = self.agent.post(format!("http://{}{path}", self.endpoint.local)).content_type("application/json");
        let chosen = serde_json::to_vec(&Chosen { ids: ids.to_vec() })?;
        let answer: Queued = json(body(request.header("Authorization", self.token.authorization()).send(chosen))?)?;
        Ok(answer.queued)
    }
}

fn body(answer: Result<Response<ureq::Body>, ureq::Error>) -> Result<ureq::Body> {
    let (head, body) = answer.context("the daemon does not answer")?.into_parts();
    if !head.status.is_success() {
        let failure: serde_json::Value = json(body).unwrap_or_default();
        bail!("the daemon answered {}. {}", head.status, failure["error"]["message"].as_str().unwrap_or_default());
    }
    Ok(body)
}

fn json<T: DeserializeOwned>(mut body: ureq::Body) -> Result<T> {
    serde_json::from_slice(&body.read_to_vec()?).context("the daemon's answer is not understood")
}

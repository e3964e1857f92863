//! A signed JSON message about each result.

use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;

use super::objects::shareable;
use super::settings::{Url, Webhook};
use super::{Settings, web};
use crate::record::Record;

const FORMAT: u32 = 1;
const SHORTEST_SECRET_BYTES: usize = 16;

pub(super) struct Hook {
    agent: ureq::Agent,
    url: Url,
    secret: String,
}

impl Hook {
    pub fn new(webhook: &Webhook, settings: &Settings) -> Result<Self> {
        let secret = web::secret(&webhook.secret_file)?;
        ensure!(
            secret.len() >= SHORTEST_SECRET_BYTES,
            "the secret in {} is too short: make one with `openssl rand -hex 32`",
            webhook.secret_file.display()
        );
        Ok(Self { agent: web::agent(settings)?, url: webhook.url.0.clone(), secret })
    }

    pub fn post(&self, record: &Record, settings: &Settings) -> Result<()> {
        let (body, timestamp) = (message(record, settings).to_string(), jiff::Timestamp::now().as_second());
        let mac = Hmac::<Sha256>::new_from_slice(self.secret.as_bytes())?.chain_update(format!("{timestamp}.{body}"));
        let request = (self.agent.post(&self.url.0).content_type("application/json"))
            .header("Sulcus-Delivery", format!("{}.{}", record.id, record.provenance.finished.as_millisecond()))
            .header("Sulcus-Timestamp", timestamp)
            .header("Sulcus-Signature", format!("sha256={}", hex::encode(mac.finalize().into_bytes())));
        web::succeeded(request.send(body)).map(drop)
    }

    /// Only connects, since a request could be taken for a result.
    pub fn probe(&self) -> Result<String> {
        let uri = &self.url.0;
        let port = uri.port_u16().unwrap_or(if uri.scheme_str() == Some("https") { 443 } else { 80 });
        let mut addresses = (uri.host().unwrap_or_default().trim_matches(['[', ']']), port).to_socket_addrs()?;
        let open = addresses.find_map(|address| TcpStream::connect_timeout(&address, Duration::from_secs(10)).ok());
        open.context("nothing accepts connections there").map(|_| "it accepts connections".into())
    }
}

/// The record without what can name a patient: its paths, its series description and its reason's sentence.
fn message(record: &Record, settings: &Settings) -> Value {
    let mut plugins = json!(shareable(record, settings));
    for result in plugins.as_object_mut().into_iter().flat_map(|all| all.values_mut()).filter_map(Value::as_object_mut)
    {
        result.shift_remove("card");
    }
    json!({
        "format": FORMAT,
        "id": record.id,
        "status": record.status,
        "reason": record.reason.as_ref().map(|reason| json!({ "code": reason.code })),
        "notice": record.notice,
        "source": { "kind": record.source.kind, "study_uid": record.source.study_uid, "series_uid": record.source.series_uid },
        "supersedes": record.supersedes,
        "superseded_by": record.superseded_by,
        "age_known": record.subject.age.is_some(),
        "sex_known": record.subject.sex.is_some(),
        "volumes_ml": record.volumes_ml,
        "regions": record.regions,
        "qc": record.qc,
        "plugins": plugins,
        "provenance": record.provenance,
    })
}

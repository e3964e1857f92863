//! Where results go, and one attempt to get a result there.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result};
use sulcus_dicom::net::{self, Client, Remote};
use sulcus_dicom::opaque_name;

use super::objects::FILE_NAMES;
use super::settings::{Peer, Webhook};
use super::web::{Declined, Service};
use super::webhook::Hook;
use super::{Settings, tls};
use crate::record::{Record, SourceKind, Status};

/// A destination as it is configured.
pub(super) enum Destination<'a> {
    Pacs(&'a Peer),
    Webhook(&'a Webhook),
}

impl<'a> Destination<'a> {
    pub fn all(settings: &'a Settings) -> Vec<Self> {
        let peers = settings.send_to.iter().map(|peer| Self::Pacs(&peer.0));
        let mut all: Vec<_> = peers.chain(settings.webhooks.iter().map(Self::Webhook)).collect();
        all.sort_by_key(Self::key);
        all.dedup_by_key(|destination| destination.key());
        all
    }

    /// The name of its outbox.
    pub fn key(&self) -> String {
        match self {
            Self::Pacs(peer) => opaque_name(["pacs", &peer.to_string()]),
            Self::Webhook(webhook) => opaque_name(["webhook", &webhook.url.0.to_string()]),
        }
    }

    /// A PACS gets the objects of scored DICOM series; a webhook hears of every outcome.
    pub fn wants(&self, record: &Record) -> bool {
        matches!(self, Self::Webhook(_)) || record.status == Status::Done && record.source.kind == SourceKind::Dicom
    }

    /// Reads the certificates and secrets that it needs.
    pub fn connect(&self, settings: &Settings) -> Result<Courier> {
        let courier = match self {
            Self::Pacs(Peer::Dimse(remote)) => dimse_client(remote, settings).map(Courier::Dimse),
            Self::Pacs(Peer::Web(url)) => Service::new(url, settings).map(Courier::Web),
            Self::Webhook(webhook) => Hook::new(webhook, settings).map(Courier::Hook),
        };
        courier.with_context(|| format!("cannot deliver to {self}"))
    }
}

impl fmt::Display for Destination<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Pacs(peer) => peer.fmt(f),
            Self::Webhook(webhook) => write!(f, "the webhook at {}", webhook.url.0.origin()),
        }
    }
}

pub(super) fn dimse_client(remote: &Remote, settings: &Settings) -> Result<Client> {
    Ok(Client { title: settings.ae_title.0.clone(), remote: remote.clone(), tls: tls::client(settings)? })
}

/// A destination that is ready to be called.
pub(super) enum Courier {
    Dimse(Client),
    Web(Service),
    Hook(Hook),
}

impl Courier {
    pub fn send(&self, record: &Record, folder: &Path, settings: &Settings) -> Result<()> {
        let files = || -> Result<Vec<_>> {
            FILE_NAMES.iter().map(|name| std::fs::read(folder.join(name)).context(Unreadable)).collect()
        };
        match self {
            Self::Dimse(client) => Ok(client.store(&files()?)?),
            Self::Web(service) => service.store(&files()?),
            Self::Hook(hook) => hook.post(record, settings),
        }
    }

    pub fn probe(&self) -> Result<String> {
        match self {
            Self::Dimse(client) => Ok(client.echo().map(|()| "it answers C-ECHO".into())?),
            Self::Web(service) => service.probe(),
            Self::Hook(hook) => hook.probe(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("a file of the result cannot be read")]
pub(super) struct Unreadable;

/// Whether a failure says nothing about the destination's other deliveries.
pub(super) fn is_about_one_result(error: &anyhow::Error) -> bool {
    let declined = error.downcast_ref().map(|Declined(status)| status.as_u16());
    error.is::<Unreadable>()
        || error.downcast_ref().is_some_and(net::Error::is_about_one_object)
        || matches!(declined, Some(202 | 400 | 409 | 413 | 422))
}

//! Sulcus as a DICOM node.
//!
//! - In: [`listener`] takes C-STORE, [`stow`](mod@stow) takes STOW-RS, and [`pull`](mod@pull) fetches from an archive.
//! - Out: [`objects`] writes the structured report and its [`summary`] picture, [`outbox`] remembers what each
//!   [`destination`] is owed, and [`web`] and [`webhook`] speak HTTP to them.
//! - [`select`](mod@select) is the dry run of T1 selection.

mod destination;
mod listener;
mod objects;
mod outbox;
mod pull;
mod select;
mod settings;
mod stow;
mod summary;
mod tls;
mod web;
mod webhook;

use anyhow::Result;
use tokio::task::{JoinHandle, JoinSet};

pub use objects::write_objects;
pub use outbox::{after_result, is_pending, owed, owed_count};
pub use pull::{PullArgs, pull};
pub use select::{SelectArgs, select};
pub use settings::{ServeArgs, Settings};
pub use stow::stow;

use crate::config::{Check, Config};
use crate::daemon::Daemon;
use crate::http::Address;
use destination::Destination;

/// Binds, then returns the task that listens and delivers until the daemon stops.
pub async fn start(daemon: Daemon) -> Result<JoinHandle<()>> {
    let settings = &daemon.config().pacs;
    let mut tasks = JoinSet::new();
    if let Some(Address(address)) = settings.listen {
        tasks.spawn(listener::start(address, daemon.clone()).await?);
    }
    for destination in Destination::all(settings) {
        tasks.spawn(outbox::deliver(
            destination.connect(settings)?,
            outbox::Outbox::of(daemon.config(), &destination),
            daemon.clone(),
        ));
    }
    Ok(tokio::spawn(async { _ = tasks.join_all().await }))
}

/// Checks the listener's settings, and calls each destination.
pub fn doctor(config: &Config) -> Vec<Check> {
    let settings = &config.pacs;
    let listener = settings.listen.map(|Address(address)| Check {
        subject: "DICOM listener".into(),
        outcome: listener::server(settings, address).map(|_| {
            let callers = if settings.allow.is_empty() {
                "this machine".into()
            } else {
                format!("{} on the allow-list", settings.allow.len())
            };
            let protection = if settings.certificate.is_some() { "with" } else { "without" };
            format!("{} on {address}, {protection} TLS, for {callers}", settings.ae_title.0)
        }),
    });
    let destinations = Destination::all(settings).into_iter().map(|destination| Check {
        subject: format!("Destination {destination}"),
        outcome: destination.connect(settings).and_then(|courier| courier.probe()).map(|found| {
            format!("{found}; deliveries owed: {}", outbox::Outbox::of(config, &destination).ids().count())
        }),
    });
    listener.into_iter().chain(destinations).collect()
}

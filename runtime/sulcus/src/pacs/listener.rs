//! The DICOM port of the daemon.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sulcus_dicom::net::{Refusal, Server, Store};
use tempfile::NamedTempFile;
use tokio::net::TcpListener;
use tracing::{info, warn};

use super::{Settings, tls};
use crate::cli::WrongCall;
use crate::daemon::{Daemon, IntakeError, Sender};

/// After `accept` fails, as it does when the process is out of files.
const ACCEPT_PAUSE: Duration = Duration::from_millis(200);

/// The server that these settings describe, if they are safe on this address.
pub(super) fn server(settings: &Settings, address: SocketAddr) -> Result<Arc<Server>> {
    ensure!(
        address.ip().to_canonical().is_loopback() || !settings.allow.is_empty(),
        WrongCall(format!(
            "DICOM on {address} would be open to the whole network. \
             Name the callers that may send, with --allow AET@ADDRESS or pacs.allow."
        ))
    );
    let allow = settings.allow.iter().map(|caller| caller.0.clone()).collect();
    Ok(Server::new(settings.ae_title.0.clone(), allow, tls::server(settings)?, settings.max_associations.get()))
}

/// Binds, and gives the task that accepts connections until the daemon stops.
pub(super) async fn start(address: SocketAddr, daemon: Daemon) -> Result<impl Future<Output = ()>> {
    let settings = &daemon.config().pacs;
    let server = server(settings, address)?;
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen for DICOM on {address}"))?;
    info!(address = %listener.local_addr()?, ae_title = %settings.ae_title.0, "Listening for DICOM.");
    Ok(async move {
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                () = daemon.stopping() => return,
            };
            match accepted.and_then(|(stream, _)| stream.into_std()) {
                Ok(stream) => {
                    let daemon = daemon.clone();
                    server.accept(stream, move || daemon.sender());
                }
                Err(error) => {
                    warn!(code = "accept_failed", "Could not accept a DICOM connection: {error}.");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    })
}

impl Store for Sender {
    fn create(&self) -> Result<NamedTempFile, Refusal> {
        self.new_file().map_err(refusal)
    }

    fn keep(&self, file: NamedTempFile) -> Result<(), Refusal> {
        self.receive(file).map_err(refusal)
    }
}

fn refusal(error: IntakeError) -> Refusal {
    match error {
        IntakeError::DiskFull => Refusal::OutOfResources,
        IntakeError::Other(error) => Refusal::Failed(error.root_cause().to_string()),
    }
}

//! Connections: their limit, their TLS, and their end when the daemon stops.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::serve::Listener;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::Settings;
use crate::daemon::Daemon;

/// For a TLS handshake or a request's headers, and so also for an idle connection.
const GREETING: Duration = Duration::from_secs(15);
/// For requests that are under way when the daemon stops.
const DRAIN: Duration = Duration::from_secs(10);
const LINGER: Duration = Duration::from_secs(5);
const BUSY: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nConnection: close\r\n\
    Content-Type: application/json\r\n\r\n\
    {\"error\":{\"code\":\"busy\",\"message\":\"Too many connections. Try again, or raise http.max_connections.\"}}";

pub fn tls(settings: &Settings) -> Result<Option<TlsAcceptor>> {
    let (Some(certificate), Some(key)) = (&settings.certificate, &settings.key) else { return Ok(None) };
    let chain = CertificateDer::pem_file_iter(certificate)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read http.certificate, {}", certificate.display()))?;
    let key = PrivateKeyDer::from_pem_file(key).with_context(|| format!("cannot read http.key, {}", key.display()))?;
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key);
    Ok(Some(Arc::new(config.context("http.certificate and http.key are not a pair")?).into()))
}

/// Serves until the daemon stops.
pub async fn serve(mut listener: TcpListener, tls: Option<TlsAcceptor>, router: Router, daemon: Daemon) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            biased;
            () = daemon.stopping() => break,
            Some(_) = connections.join_next() => {}
            (mut stream, _) = Listener::accept(&mut listener) => {
                if connections.len() < usize::from(daemon.config().http.max_connections) {
                    connections.spawn(greet(stream, tls.clone(), router.clone(), daemon.clone()));
                } else {
                    daemon.metrics().count_refused_connection();
                    if tls.is_none() {
                        _ = stream.write_all(BUSY).await;
                        _ = stream.shutdown().await;
                    }
                }
            }
        }
    }
    drop(listener);
    _ = timeout(DRAIN, async { while connections.join_next().await.is_some() {} }).await;
}

async fn greet(stream: TcpStream, tls: Option<TlsAcceptor>, router: Router, daemon: Daemon) {
    _ = stream.set_nodelay(true);
    let Some(tls) = tls else { return converse(stream, router, daemon).await };
    if let Ok(Ok(stream)) = timeout(GREETING, tls.accept(stream)).await {
        converse(stream, router, daemon).await;
    }
}

async fn converse(mut stream: impl AsyncRead + AsyncWrite + Unpin, router: Router, daemon: Daemon) {
    {
        let connection = hyper::server::conn::http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(GREETING)
            .serve_connection(TokioIo::new(&mut stream), TowerToHyperService::new(router));
        tokio::pin!(connection);
        tokio::select! {
            _ = connection.as_mut() => {}
            () = daemon.stopping() => {
                connection.as_mut().graceful_shutdown();
                _ = connection.await;
                return;
            }
        }
    }
    // Closing with an upload unread would reset the connection, and its sender would never see why it was refused.
    let linger = async { stream.shutdown().await.and(tokio::io::copy(&mut stream, &mut tokio::io::sink()).await) };
    _ = timeout(LINGER, linger).await;
}

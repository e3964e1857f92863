//! The HTTP server, its page, and the commands that talk to it.
//!
//! A request passes [`listener`] (connection limit, TLS), then [`guard`] (host, token, size), and is
//! answered by [`api`], [`upload`], [`metrics`] or [`page`]. [`Client`] is the other end.

mod api;
mod client;
mod error;
mod guard;
mod listener;
mod metrics;
mod page;
mod settings;
mod status;
mod token;
mod upload;

use std::io::IsTerminal;
use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use axum::Router;
use axum::middleware::{from_fn, from_fn_with_state};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};

pub use client::Client;
pub use metrics::Metrics;
pub use settings::{Address, ServeArgs, Settings};
pub use status::{StatusArgs, status};

use crate::cli::WrongCall;
use crate::config::{Check, Config};
use crate::daemon::Daemon;
use client::Endpoint;
use token::Token;

/// Binds, then returns the task that serves until the daemon stops.
pub async fn start(daemon: Daemon) -> Result<JoinHandle<()>> {
    let Config { http: settings, state, .. } = daemon.config();
    settings.check().map_err(|fault| WrongCall(fault.to_string()))?;
    let tls = listener::tls(settings)?;
    let token = Token::read_or_make(state)?;
    let public = bind(settings).await?;
    let address = public.local_addr()?;
    let scheme = if tls.is_some() { "https" } else { "http" };
    let url = settings.proxy.clone().unwrap_or_else(|| format!("{scheme}://{}", reachable(address)));

    let (router, mut listeners) = (router(&daemon, &token), JoinSet::new());
    let mut local = address;
    if tls.is_some() || !address.ip().is_loopback() {
        // Commands on this machine would not trust the certificate under a loopback name.
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        local = listener.local_addr()?;
        listeners.spawn(listener::serve(listener, None, router.clone(), daemon.clone()));
    }
    listeners.spawn(listener::serve(public, tls, router, daemon.clone()));
    let published = Endpoint::publish(state, &url, local).context("cannot write http.json in the state folder")?;

    if std::io::stdout().is_terminal() {
        println!("Open {}", token.link(&url));
    } else {
        tracing::info!(url, "Serving the page. In a terminal, `sulcus status` prints its link.");
    }
    Ok(tokio::spawn(async move {
        listeners.join_all().await;
        drop(published);
    }))
}

async fn bind(settings: &Settings) -> Result<TcpListener> {
    let address = settings.address();
    match TcpListener::bind(address).await {
        Err(error) if error.kind() == std::io::ErrorKind::AddrInUse && settings.listen.is_none() => {
            tracing::warn!(%address, "The default HTTP port is taken. Using a free one.");
            Ok(TcpListener::bind((address.ip(), 0)).await?)
        }
        bound => bound.with_context(|| format!("cannot listen for HTTP on {address}")),
    }
}

/// A name for a listening address that a browser can open.
fn reachable(address: SocketAddr) -> String {
    if address.ip().is_unspecified() { format!("localhost:{}", address.port()) } else { address.to_string() }
}

fn router(daemon: &Daemon, token: &Token) -> Router {
    let mount = |routes: api::Routes| routes.into_iter().fold(Router::new(), |all, (path, one)| all.route(path, one));
    let guarded = mount(api::guarded())
        .layer(from_fn_with_state(daemon.config().http.max_upload_bytes(), guard::limit_body))
        .route_layer(from_fn_with_state(token.clone(), guard::require_token));
    guarded
        .merge(mount(api::open()))
        .merge(mount(page::routes()))
        .layer(from_fn_with_state(daemon.config().http.has_tls(), guard::require_local_host))
        .layer(from_fn(error::as_json))
        .layer(from_fn(guard::protect_response))
        .layer(from_fn_with_state(daemon.clone(), metrics::count_request))
        .with_state(daemon.clone())
}

pub fn doctor(config: &Config) -> Vec<Check> {
    let settings = &config.http;
    let outcome = settings.check().and_then(|()| {
        let protection = match (listener::tls(settings)?, &settings.proxy) {
            (Some(_), _) => "with TLS".into(),
            (None, Some(proxy)) => format!("behind {proxy}"),
            (None, None) => "for this machine only".into(),
        };
        if let Some(client) = Client::connect(config)? {
            client.overview()?;
            return Ok(format!("a daemon answers at {}, {protection}", client.url()));
        }
        if settings.listen.is_some() {
            let address = settings.address();
            std::net::TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        }
        Ok(format!("will listen on {}, {protection}", settings.address()))
    });
    vec![Check { subject: "HTTP".into(), outcome }]
}

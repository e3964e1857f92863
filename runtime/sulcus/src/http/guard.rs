//! What stands between a request and its handler.
//!
//! The token travels only in a header that a script must set. There is no cookie and no CORS, so
//! another site can neither act in a user's name nor read an answer.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};

use super::error::Failure;
use super::token::Token;

const BODY_STALL: Duration = Duration::from_secs(60);

const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub async fn require_token(State(token): State<Token>, request: Request, next: Next) -> Response {
    let offered = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    if offered.is_some_and(|offered| token.admits(offered)) {
        return next.run(request).await;
    }
    let message = "Send the token from the state folder as `Authorization: Bearer TOKEN`.";
    // A `Basic` challenge would make browsers keep the token and attach it to other sites' requests.
    ([(header::WWW_AUTHENTICATE, "Bearer")], Failure::new(StatusCode::UNAUTHORIZED, "unauthorized", message))
        .into_response()
}

/// Stops DNS rebinding, in which a site's own name is pointed at loopback. Under TLS the certificate does that.
pub async fn require_local_host(State(has_tls): State<bool>, request: Request, next: Next) -> Response {
    if has_tls || request.headers().get(header::HOST).is_none_or(is_local_name) {
        return next.run(request).await;
    }
    let message = "Use the name localhost, or set http.proxy to the address of the proxy in front of Sulcus.";
    Failure::new(StatusCode::MISDIRECTED_REQUEST, "unknown_host", message).into_response()
}

fn is_local_name(host: &HeaderValue) -> bool {
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok()
    })
}

/// Ends a body that grows past the limit or stalls.
pub async fn limit_body(State(max_bytes): State<usize>, request: Request, next: Next) -> Response {
    if request.body().size_hint().lower() <= max_bytes as u64 {
        let seen = Arc::new(AtomicUsize::new(0));
        let response = next.run(request.map(|body| limited(body, seen.clone(), max_bytes))).await;
        if seen.load(Relaxed) <= max_bytes {
            return response;
        }
    }
    let message = format!("The limit is {} MB. Send less at once, or raise http.max_upload_mb.", max_bytes / 1_000_000);
    Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message).into_response()
}

fn limited(body: Body, seen: Arc<AtomicUsize>, max_bytes: usize) -> Body {
    let chunks = stream::try_unfold((body.into_data_stream(), seen), move |(mut chunks, seen)| async move {
        let Some(chunk) = tokio::time::timeout(BODY_STALL, chunks.next()).await?.transpose()? else { return Ok(None) };
        anyhow::ensure!(seen.fetch_add(chunk.len(), Relaxed) + chunk.len() <= max_bytes, "the body is too large");
        Ok(Some((chunk, (chunks, seen))))
    });
    Body::from_stream(chunks.fuse())
}

pub async fn protect_response(request: Request, next: Next) -> Response {
    let mut response = next.run(request).await;
    for (name, value) in [
        ("content-security-policy", CONTENT_POLICY),
        ("cache-control", "no-store"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("referrer-policy", "no-referrer"),
        ("x-content-type-options", "nosniff"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

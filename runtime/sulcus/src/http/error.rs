//! Failures as JSON: `{"error": {"code", "message"}}`.

use axum::Json;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::daemon::IntakeError;

pub type Answer<T> = Result<T, Failure>;

pub struct Failure {
    status: StatusCode,
    code: String,
    message: String,
}

impl Failure {
    pub fn new(status: StatusCode, code: impl Into<String>, message: impl Into<String>) -> Self {
        Self { status, code: code.into(), message: message.into() }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", message)
    }

    pub fn not_found(message: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, Json(json!({ "error": { "code": self.code, "message": self.message } }))).into_response()
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        // The outer messages may hold a path, which the caller may see and the log may not.
        tracing::error!(cause = %error.root_cause(), "A request failed.");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", format!("{error:#}"))
    }
}

impl From<IntakeError> for Failure {
    fn from(error: IntakeError) -> Self {
        match error {
            IntakeError::DiskFull => Self::new(StatusCode::INSUFFICIENT_STORAGE, "disk_full", error.to_string()),
            IntakeError::Other(error) => error.into(),
        }
    }
}

/// Runs work that touches the disk, off the threads that serve connections.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Answer<T> + Send + 'static) -> Answer<T> {
    tokio::task::spawn_blocking(work).await.map_err(anyhow::Error::from)?
}

/// Gives axum's own refusals, which are plain text or empty, the same form as ours.
pub async fn as_json(request: Request, next: Next) -> Response {
    let response = next.run(request).await;
    let is_plain =
        response.headers().get(header::CONTENT_TYPE).is_none_or(|kind| kind.as_bytes().starts_with(b"text/"));
    if !response.status().is_client_error() || !is_plain {
        return response;
    }
    let (status, text) =
        (response.status(), axum::body::to_bytes(response.into_body(), 4096).await.unwrap_or_default());
    let name = status.canonical_reason().unwrap_or_default();
    let message =
        if text.is_empty() { format!("{name}. See /api/openapi.json.") } else { String::from_utf8_lossy(&text).into() };
    Failure::new(status, name.to_lowercase().replace(' ', "_"), message).into_response()
}

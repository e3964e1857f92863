//! Prometheus metrics. Every label is a code, a route's pattern or a plugin's name, never a scan's own text.

use axum::extract::{MatchedPath, Request, State};
use axum::http::header;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

use super::error::{Answer, blocking};
use crate::daemon::{Daemon, Overview};
use crate::record::{Record, Status};

type Labels = Vec<(&'static str, String)>;

/// What has happened since the daemon started.
pub struct Metrics {
    scans: Family<Labels, Counter>,
    flags: Family<Labels, Counter>,
    plugins: Family<Labels, Counter>,
    stages: Family<Labels, Histogram>,
    requests: Family<Labels, Counter>,
    refused_connections: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            scans: Family::default(),
            flags: Family::default(),
            plugins: Family::default(),
            stages: Family::new_with_constructor(|| Histogram::new(exponential_buckets(1.0 / 64.0, 2.0, 14))),
            requests: Family::default(),
            refused_connections: Counter::default(),
        }
    }
}

impl Metrics {
    /// Counts a scan that has ended.
    pub fn observe(&self, record: &Record) {
        let reason = record.reason.as_ref().map_or("none", |reason| &reason.code);
        self.scans.get_or_create(&vec![("status", record.status.name().into()), ("reason", reason.into())]).inc();
        for flag in &record.qc.flags {
            self.flags.get_or_create(&vec![("flag", flag.code.clone())]).inc();
        }
        for (name, result) in &record.plugins {
            let status = serde_json::json!(result.status).as_str().unwrap_or_default().into();
            self.plugins.get_or_create(&vec![("plugin", name.clone()), ("status", status)]).inc();
        }
        for (stage, &seconds) in &record.seconds {
            self.stages.get_or_create(&vec![("stage", stage.clone())]).observe(seconds);
        }
    }

    pub(super) fn count_refused_connection(&self) {
        self.refused_connections.inc();
    }

    fn registry(&self, now: &Overview) -> Registry {
        let mut all = Registry::with_prefix("sulcus");
        all.register("build", "The running version", Info::new(vec![("version", env!("CARGO_PKG_VERSION"))]));
        for (name, help, value) in [
            ("workers", "Scans that can run at once", now.workers),
            ("scans_waiting", "Files and series that are not yet whole", now.waiting),
            ("scans_queued", "Scans that wait for a worker", now.queued),
            ("scans_running", "Scans that a worker has", now.running.len()),
            ("results_undelivered", "Results that a PACS or webhook is still owed", now.undelivered),
            ("intake_paused", "1 while nothing is taken in, as on a full disk", now.paused.is_some().into()),
        ] {
            all.register(name, help, ConstGauge::new(value as i64));
        }
        let stored = Family::<Labels, Gauge>::default();
        for status in Status::ALL {
            let count = now.totals.get(&status).map_or(0, |&count| count as i64);
            stored.get_or_create(&vec![("status", status.name().into())]).set(count);
        }
        all.register("results", "Stored results", stored);
        all.register("scans", "Scans that have ended", self.scans.clone());
        all.register("quality_flags", "Flags on scored scans", self.flags.clone());
        all.register("plugin_runs", "Answers from plugins", self.plugins.clone());
        all.register("stage_duration_seconds", "Time in each stage of a scan", self.stages.clone());
        all.register("http_requests", "Requests answered", self.requests.clone());
        all.register("http_refused_connections", "Connections past the limit", self.refused_connections.clone());
        for (name, &count) in &now.counters {
            all.register(name, format!("Count of {}", name.replace('_', " ")), ConstCounter::new(count));
        }
        all
    }
}

pub async fn scrape(State(daemon): State<Daemon>) -> Answer<impl IntoResponse> {
    let text = blocking(move || {
        let (registry, mut text) = (daemon.metrics().registry(&daemon.overview()), String::new());
        prometheus_client::encoding::text::encode(&mut text, &registry).map_err(anyhow::Error::from)?;
        Ok(text)
    });
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text.await?))
}

pub async fn count_request(State(daemon): State<Daemon>, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    let response = next.run(request).await;
    daemon.metrics().requests.get_or_create(&vec![("route", route), ("code", response.status().as_str().into())]).inc();
    response
}

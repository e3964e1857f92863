//! The JSON API. `openapi.json` describes it, and a test holds the two together.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::LazyLock;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sulcus_cohort::Person;
use sulcus_volume::nifti::{self, Storage};
use tokio::sync::mpsc;

use super::error::{Answer, Failure, blocking};
use super::{metrics, page, upload};
use crate::daemon::{self, Daemon, Overview, Page};
use crate::record::Record;

const OPENAPI: &str = include_str!("openapi.json");
const DEFAULT_PAGE: usize = 50;
const MAX_PAGE: usize = 1000;

pub type Routes = Vec<(&'static str, MethodRouter<Daemon>)>;

/// Routes that tell nothing of any scan, and so need no token.
pub fn open() -> Routes {
    vec![
        ("/healthz", get(async || Json(json!({ "status": "ok" })))),
        ("/readyz", get(ready)),
        ("/api/openapi.json", get(async || ([(header::CONTENT_TYPE, "application/json")], OPENAPI))),
    ]
}

pub fn guarded() -> Routes {
    vec![
        ("/metrics", get(metrics::scrape)),
        ("/api/status", get(status)),
        ("/api/scans", get(scans).post(upload::upload).layer(DefaultBodyLimit::disable())),
        ("/api/scans/{id}", get(scan)),
        ("/api/scans/{id}/files/{name}", get(file)),
        ("/api/scans/{id}/norms", get(norms)),
        ("/api/scans/{id}/html", get(page::scan)),
        ("/api/retry", post(retry)),
        ("/api/rescore", post(rescore)),
        ("/api/export", get(export)),
        ("/api/atlas", get(atlas)),
        ("/api/atlas/labels.nii.gz", get(atlas_labels)),
        ("/dicomweb/studies", post(stow)),
        ("/dicomweb/studies/{study}", post(stow)),
    ]
}

async fn ready(State(daemon): State<Daemon>) -> Answer<Json<Value>> {
    let not_ready = |code, message| Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, code, message));
    blocking(move || match daemon.overview().paused {
        _ if daemon.is_stopping() => not_ready("stopping", "The daemon is stopping."),
        Some(_) => not_ready("paused", "Intake is paused. `sulcus status` says why."),
        None => Ok(Json(json!({ "status": "ok" }))),
    })
    .await
}

#[derive(Serialize)]
struct Status {
    version: &'static str,
    revision: u64,
    max_upload_bytes: usize,
    #[serde(flatten)]
    overview: Overview,
}

async fn status(State(daemon): State<Daemon>) -> Answer<Json<Status>> {
    let (revision, max_upload_bytes) = (*daemon.changes().borrow(), daemon.config().http.max_upload_bytes());
    let overview = blocking(move || Ok(daemon.overview())).await?;
    Ok(Json(Status { version: env!("CARGO_PKG_VERSION"), revision, max_upload_bytes, overview }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Search {
    #[serde(default)]
    q: String,
    status: Option<daemon::State>,
    cursor: Option<String>,
    limit: Option<usize>,
}

async fn scans(State(daemon): State<Daemon>, Query(search): Query<Search>) -> Answer<Json<Page>> {
    let Search { q, status, cursor, limit } = search;
    let limit = limit.unwrap_or(DEFAULT_PAGE);
    if !(1..=MAX_PAGE).contains(&limit) {
        return Err(Failure::bad_request(format!("`limit` runs from 1 to {MAX_PAGE}.")));
    }
    blocking(move || Ok(Json(daemon.scans(&daemon::Query { text: q.trim().into(), status, cursor, limit })?))).await
}

async fn scan(State(daemon): State<Daemon>, Path(id): Path<String>) -> Answer<Json<Value>> {
    blocking(move || {
        let scan = daemon.scan(&id)?.ok_or_else(|| Failure::not_found("No scan has this id."))?;
        let folder = daemon.result_dir(&id);
        let result = folder.as_deref().map(Record::read).transpose()?;
        let entries = folder.into_iter().flat_map(std::fs::read_dir).flatten().flatten();
        let names = entries.filter(|entry| entry.path().is_file()).flat_map(|entry| entry.file_name().into_string());
        let mut files: Vec<_> = names.filter(|name| is_served(name)).collect();
        files.sort();
        Ok(Json(json!({ "scan": scan, "result": result, "files": files })))
    })
    .await
}

pub fn result_dir(daemon: &Daemon, id: &str) -> Answer<PathBuf> {
    daemon.result_dir(id).ok_or_else(|| Failure::not_found("No finished scan has this id."))
}

fn is_served(name: &str) -> bool {
    !name.starts_with('.') && name.bytes().all(|letter| letter.is_ascii_alphanumeric() || b"._-".contains(&letter))
}

async fn file(State(daemon): State<Daemon>, Path((id, name)): Path<(String, String)>) -> Answer<Response> {
    blocking(move || {
        let path = result_dir(&daemon, &id)?.join(&name);
        if !is_served(&name) || !path.is_file() {
            return Err(Failure::not_found("The result has no such file."));
        }
        Ok(download(&name, std::fs::read(path).map_err(anyhow::Error::from)?))
    })
    .await
}

fn download(name: &str, bytes: Vec<u8>) -> Response {
    let kind = match name.rsplit('.').next() {
        Some("json") => "application/json",
        Some("html") => "text/html; charset=utf-8",
        Some("png") => "image/png",
        Some("dcm") => "application/dicom",
        Some("gz") => "application/gzip",
        _ => "application/octet-stream",
    };
    let disposition = format!("attachment; filename=\"{name}\"");
    ([(header::CONTENT_TYPE, kind), (header::CONTENT_DISPOSITION, &disposition)], bytes).into_response()
}

async fn atlas() -> Json<Value> {
    let names = &sulcus_vbm::atlas().names;
    let numbers: Vec<u16> = (1..).map(sulcus_vbm::freesurfer_number).take(names.len()).collect();
    Json(json!({ "regions": names, "numbers": numbers }))
}

async fn atlas_labels() -> Answer<Response> {
    static FILE: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let labels = sulcus_vbm::atlas().labels.map(f32::from);
        nifti::encode(&labels.grid, &[&labels.data], Storage::U8 { step: 1.0 }).expect("SPM's grid fits a header")
    });
    blocking(|| Ok(download("labels.nii.gz", FILE.clone()))).await
}

/// Each region's volume by age, in healthy people of this scan's head size and sex.
async fn norms(State(daemon): State<Daemon>, Path(id): Path<String>) -> Answer<Json<Value>> {
    blocking(move || {
        let record = Record::read(&result_dir(&daemon, &id)?)?;
        let tiv_ml = record.volumes_ml.and_then(|volumes| volumes.tiv);
        let tiv_ml = tiv_ml.ok_or_else(|| Failure::not_found("This result has no head size, so no norms apply."))?;
        let crate::norms::Loaded { norms, name, .. } = crate::norms::load(daemon.config())?;
        let ages_years: Vec<f64> = (18..=100).step_by(2).map(f64::from).collect();
        let curve = |region: &str| -> Option<Vec<[f64; 3]>> {
            let at = |&age| {
                let expected =
                    norms.expected(region, &Person { tiv_ml, age_years: Some(age), sex: record.subject.sex })?;
                Some([-2.0, 0.0, 2.0].map(|z| (expected.ml_at(z) * 1e3).round() / 1e3))
            };
            ages_years.iter().map(at).collect()
        };
        let comparable = norms.regions().filter(|_| norms.method_version == record.provenance.method);
        let regions: BTreeMap<_, _> = comparable.filter_map(|region| Some((region, curve(region)?))).collect();
        Ok(Json(json!({
            "name": name,
            "people": norms.people,
            "measured_years": norms.ages_years,
            "ages_years": ages_years,
            "regions_ml": regions,
        })))
    })
    .await
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Chosen {
    #[serde(default)]
    pub ids: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Queued {
    pub queued: usize,
}

async fn retry(State(daemon): State<Daemon>, Json(chosen): Json<Chosen>) -> Answer<Json<Queued>> {
    queue(daemon, chosen, Daemon::retry).await
}

async fn rescore(State(daemon): State<Daemon>, Json(chosen): Json<Chosen>) -> Answer<Json<Queued>> {
    queue(daemon, chosen, Daemon::rescore).await
}

async fn queue(
    daemon: Daemon,
    chosen: Chosen,
    how: fn(&Daemon, &[String]) -> anyhow::Result<usize>,
) -> Answer<Json<Queued>> {
    blocking(move || {
        for id in &chosen.ids {
            daemon.scan(id)?.ok_or_else(|| Failure::not_found(&format!("No scan has the id {id:?}.")))?;
        }
        Ok(Json(Queued { queued: how(&daemon, &chosen.ids)? }))
    })
    .await
}

/// A failure part way breaks the connection, so that half an export cannot pass for a whole one.
async fn export(State(daemon): State<Daemon>) -> impl IntoResponse {
    let (sender, mut receiver) = mpsc::channel(4);
    tokio::task::spawn_blocking(move || {
        let mut out = BufWriter::with_capacity(1 << 16, Chunks(sender.clone()));
        if let Err(error) = daemon.export(&mut out).and_then(|()| Ok(out.flush()?)) {
            _ = sender.blocking_send(Err(error));
        }
    });
    let chunks = futures_util::stream::poll_fn(move |context| receiver.poll_recv(context));
    ([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(chunks))
}

struct Chunks(mpsc::Sender<anyhow::Result<Bytes>>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes))).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn stow(State(daemon): State<Daemon>, study: Option<Path<String>>, headers: HeaderMap, body: Body) -> Response {
    crate::pacs::stow(daemon, study.map(|study| study.0), &headers, body).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_document_has_exactly_the_routes() {
        let document: Value = serde_json::from_str(OPENAPI).unwrap();
        let documented: Vec<_> = document["paths"].as_object().unwrap().keys().collect();
        let served: Vec<_> = open().into_iter().chain(guarded()).map(|(path, _)| path).collect();
        assert_eq!(documented, served);
    }
}

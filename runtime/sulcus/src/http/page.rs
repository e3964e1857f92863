//! The page: its files, which hold no data, and a result's sections, which need the token.

use axum::extract::{Path, State};
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::Html;
use axum::routing::get;
use maud::html;

use super::api::{Routes, result_dir};
use super::error::{Answer, blocking};
use crate::daemon::Daemon;
use crate::record::{Record, Status};
use crate::report::{self, cards, figures, regions, scores, seen, summary};

/// A stored report carries its style sheet inside it.
const REPORT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; img-src data:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub fn routes() -> Routes {
    let file = |kind: &'static str, text: &'static str| get(async move || ([(CONTENT_TYPE, kind)], text));
    macro_rules! scripts {
        ($($name:literal),+) => {
            [$((concat!("/page/", $name, ".js"), file("text/javascript", include_str!(concat!("page/", $name, ".js"))))),+]
        };
    }
    let mut routes = vec![
        ("/", get(async || Html(include_str!("page/index.html")))),
        ("/report", get(async || ([(CONTENT_SECURITY_POLICY, REPORT_POLICY)], Html(include_str!("page/report.html"))))),
        ("/page/icon.svg", file("image/svg+xml", include_str!("page/icon.svg"))),
        ("/page/report.css", file("text/css", report::STYLE)),
        ("/page/page.css", file("text/css", include_str!("page/page.css"))),
    ];
    routes.extend(scripts!(
        "api",
        "dom",
        "layers",
        "list",
        "main",
        "nifti",
        "norms",
        "queue",
        "report",
        "scan",
        "threshold",
        "upload",
        "viewer"
    ));
    routes
}

/// The report's own sections, with places for the page's viewer and charts.
pub async fn scan(State(daemon): State<Daemon>, Path(id): Path<String>) -> Answer<Html<String>> {
    blocking(move || {
        let folder = result_dir(&daemon, &id)?;
        let record = Record::read(&folder)?;
        let sections = html! {
            (summary::facts(&record))
            (summary::cautions(&record))
            @if record.status == Status::Done {
                (scores::section(&record))
                section #viewer {}
                .columns { (summary::volumes(&record)) (regions::medial_temporal(&record)) }
                section #norms {}
                (figures::explanations(&record, &folder))
                (regions::all(&record))
            }
            @if record.status == Status::Refused { (seen::section(&folder)) }
            (summary::quality(&record))
            (cards::section(&record, false))
            section #files {}
            (summary::provenance(&record, daemon.config()))
        };
        Ok(Html(sections.0))
    })
    .await
}

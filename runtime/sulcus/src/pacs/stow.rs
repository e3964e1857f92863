//! STOW-RS as the origin server (PS3.18 section 10.5).

use std::io::{self, Read};

use axum::body::{Body, BodyDataStream, Bytes};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use maud::{PreEscaped, html};
use serde_json::{Value, json};
use sulcus_dicom::limits::MAX_SERIES_FILES;
use sulcus_dicom::net::multipart::{Parts, parameter};
use sulcus_dicom::net::{Received, Refusal, receive};
use tokio::runtime::Handle;
use tracing::warn;

use crate::daemon::Daemon;

const DICOM: &str = "application/dicom";
const JSON: &str = "application/dicom+json";
const XML: &str = "application/dicom+xml";

/// Stores the instances of a request, and answers once they are on disk.
pub async fn stow(daemon: Daemon, study: Option<String>, headers: &HeaderMap, body: Body) -> Response {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let (content_type, accept) = (text(header::CONTENT_TYPE), text(header::ACCEPT));
    let media_type = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    let holds_dicom = parameter(content_type, "type").is_none_or(|kind| kind.eq_ignore_ascii_case(DICOM));
    let boundary = match (media_type.as_str(), parameter(content_type, "boundary")) {
        (DICOM, _) => None,
        ("multipart/related", Some(boundary)) if holds_dicom => Some(boundary.to_owned()),
        ("multipart/related", None) => {
            return (StatusCode::BAD_REQUEST, "The Content-Type has no boundary.\n").into_response();
        }
        _ => {
            let message = "Send multipart/related; type=\"application/dicom\".\n";
            return (StatusCode::UNSUPPORTED_MEDIA_TYPE, message).into_response();
        }
    };

    let body = Blocking { body: body.into_data_stream(), unread: Bytes::new(), runtime: Handle::current() };
    let outcome =
        tokio::task::spawn_blocking(move || store(&daemon, study.as_deref(), boundary.as_deref(), body)).await;
    match outcome {
        Ok(Ok(instances)) if instances.is_empty() => {
            (StatusCode::BAD_REQUEST, "The body has no parts.\n").into_response()
        }
        Ok(Ok(instances)) => answer(&instances, accept.contains(XML) && !accept.contains(JSON)),
        Ok(Err(error)) => (StatusCode::BAD_REQUEST, format!("The request is not whole: {error}.\n")).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

fn store(
    daemon: &Daemon,
    study: Option<&str>,
    boundary: Option<&str>,
    mut body: Blocking,
) -> io::Result<Vec<Received>> {
    let sender = daemon.sender();
    let fits = |found: &Received| study.is_none_or(|uid| uid == found.study_uid);
    let Some(boundary) = boundary else {
        let whole = |write: &mut dyn FnMut(&[u8])| {
            while let Some(chunk) = body.next_chunk()? {
                write(&chunk);
            }
            Ok(())
        };
        return receive(&sender, whole, fits).map(|instance| vec![instance]);
    };
    let (mut parts, mut instances) = (Parts::new(body, boundary)?, Vec::new());
    while parts.advance()? {
        if instances.len() == MAX_SERIES_FILES {
            return Err(io::Error::other(format!("parts past the limit of {MAX_SERIES_FILES} were not read")));
        }
        instances.push(receive(&sender, |write| parts.content(write), fits)?);
    }
    Ok(instances)
}

/// The Store Instances Response module (PS3.18 annex I).
fn answer(instances: &[Received], as_xml: bool) -> Response {
    let (stored, failed): (Vec<_>, Vec<_>) = instances.iter().partition(|instance| instance.refusal.is_none());
    let refusals = || failed.iter().filter_map(|instance| instance.refusal.as_ref());
    if let Some(first) = refusals().next() {
        warn!(code = first.code(), count = failed.len(), "Refused instances. {first}");
    }
    let status = match (stored.is_empty(), failed.is_empty()) {
        (_, true) => StatusCode::OK,
        (false, false) => StatusCode::ACCEPTED,
        _ if refusals().any(|refusal| *refusal == Refusal::OutOfResources) => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::CONFLICT,
    };

    let item = |instance: &&Received| {
        let mut item = json!({});
        for (tag, uid) in [("00081150", &instance.sop_class_uid), ("00081155", &instance.sop_instance_uid)] {
            if !instance.sop_instance_uid.is_empty() {
                item[tag] = if uid.is_empty() { json!({ "vr": "UI" }) } else { json!({ "vr": "UI", "Value": [uid] }) };
            }
        }
        match &instance.refusal {
            Some(refusal) => item["00081197"] = json!({ "vr": "US", "Value": [refusal.status()] }),
            None => item["00081190"] = json!({ "vr": "UR" }),
        }
        item
    };
    let mut module = json!({ "00081190": { "vr": "UR" } });
    // The Failed SOP Sequence must name each instance, so a part that names none is among the other failures.
    let (nameless, failed): (Vec<_>, Vec<_>) =
        failed.into_iter().partition(|instance| instance.sop_instance_uid.is_empty());
    for (tag, instances) in [("00081198", failed), ("00081199", stored), ("0008119A", nameless)] {
        if !instances.is_empty() {
            module[tag] = json!({ "vr": "SQ", "Value": instances.iter().map(item).collect::<Vec<_>>() });
        }
    }
    let (media_type, body) = if as_xml {
        let model = html! { NativeDicomModel xmlns="http://dicom.nema.org/PS3.19/models/NativeDICOM" xml:space="preserve" { (native_xml(&module)) } };
        (XML, format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>{}", model.0))
    } else {
        (JSON, module.to_string())
    };
    (status, [(header::CONTENT_TYPE, media_type)], body).into_response()
}

fn keyword(tag: &str) -> Option<&'static str> {
    Some(match tag {
        "00081150" => "ReferencedSOPClassUID",
        "00081155" => "ReferencedSOPInstanceUID",
        "00081190" => "RetrieveURL",
        "00081197" => "FailureReason",
        "00081198" => "FailedSOPSequence",
        "00081199" => "ReferencedSOPSequence",
        "0008119A" => "OtherFailuresSequence",
        _ => return None,
    })
}

/// A data set of the JSON model in the Native DICOM Model of PS3.19.
fn native_xml(attributes: &Value) -> PreEscaped<String> {
    html! {
        @for (tag, attribute) in attributes.as_object().into_iter().flatten() {
            DicomAttribute tag=(tag) vr=[attribute["vr"].as_str()] keyword=[keyword(tag)] {
                @for (number, value) in (1..).zip(attribute["Value"].as_array().into_iter().flatten()) {
                    @match value {
                        Value::Object(_) => Item number=(number) { (native_xml(value)) },
                        Value::String(text) => Value number=(number) { (text) },
                        _ => Value number=(number) { (value) },
                    }
                }
            }
        }
    }
}

/// A request's body, for a thread that may block.
struct Blocking {
    body: BodyDataStream,
    unread: Bytes,
    runtime: Handle,
}

impl Blocking {
    fn next_chunk(&mut self) -> io::Result<Option<Bytes>> {
        self.runtime.block_on(self.body.next()).transpose().map_err(io::Error::other)
    }
}

impl Read for Blocking {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            let Some(chunk) = self.next_chunk()? else { return Ok(0) };
            self.unread = chunk;
        }
        let piece = self.unread.split_to(buffer.len().min(self.unread.len()));
        buffer[..piece.len()].copy_from_slice(&piece);
        Ok(piece.len())
    }
}

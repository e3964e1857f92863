//! `POST /api/scans`: files, folders, zips and finished maps in one multipart form.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use axum::Json;
use axum::extract::multipart::{Field, MultipartError};
use axum::extract::{Multipart, State};
use axum::http::StatusCode;
use tokio::io::{AsyncWriteExt, BufWriter};

use super::error::{Answer, Failure, blocking};
use crate::daemon::{Accepted, Daemon, IntakeError};
use crate::record::{Sex, Subject};

const MAX_FILES: usize = 50_000;
const MAX_DEPTH: usize = 12;
const MAX_NAME_BYTES: usize = 200;
const MAX_FIELD_BYTES: usize = 64;

pub async fn upload(State(daemon): State<Daemon>, mut form: Multipart) -> Answer<(StatusCode, Json<Accepted>)> {
    let folder = blocking({
        let daemon = daemon.clone();
        move || Ok(daemon.upload_dir()?)
    })
    .await?;
    let (mut subject, mut files) = (Subject::default(), 0);
    while let Some(field) = form.next_field().await? {
        match (field.file_name().map(safe_path), field.name()) {
            (Some(_), _) if files == MAX_FILES => {
                let message = format!("The limit is {MAX_FILES} files. Send fewer at once.");
                return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message));
            }
            (Some(path), _) => {
                files += 1;
                store(field, folder.path(), path, files).await?;
            }
            (None, Some("age")) => subject.age = short_text(field).await?.as_deref().map(age).transpose()?,
            (None, Some("sex")) => {
                subject.sex = short_text(field)
                    .await?
                    .map(|text| text.parse::<Sex>())
                    .transpose()
                    .map_err(Failure::bad_request)?;
            }
            (None, _) => return Err(Failure::bad_request("The form takes files, `age` and `sex`, and nothing else.")),
        }
    }
    if files == 0 {
        return Err(Failure::bad_request("The form holds no file."));
    }
    let accepted = blocking(move || Ok(daemon.accept_upload(folder, subject)?)).await?;
    if accepted.ids.is_empty() {
        let message = "No file is an image. Send DICOM, NIfTI, a zip of either, or a wc1 and mwc1 pair.";
        return Err(Failure::new(StatusCode::UNPROCESSABLE_ENTITY, "no_image", message));
    }
    Ok((StatusCode::ACCEPTED, Json(accepted)))
}

impl From<MultipartError> for Failure {
    fn from(error: MultipartError) -> Self {
        Self::bad_request(format!("The form is cut short or malformed: {}.", error.body_text()))
    }
}

/// `None` for a field that was left blank.
async fn short_text(mut field: Field<'_>) -> Answer<Option<String>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = field.chunk().await? {
        bytes.extend(chunk);
        if bytes.len() > MAX_FIELD_BYTES {
            return Err(Failure::bad_request("`age` and `sex` are one word each."));
        }
    }
    Ok(Some(String::from_utf8_lossy(&bytes).trim().to_owned()).filter(|text| !text.is_empty()))
}

fn age(text: &str) -> Answer<f64> {
    crate::run::age(text).map_err(|advice| Failure::bad_request(format!("age is {text:?}; {advice}")))
}

/// A relative path that stays inside its folder. Names are kept, because they pair `wc1` with `mwc1`
/// and `.hdr` with `.img`, and because people search by them.
fn safe_path(sent: &str) -> PathBuf {
    let names = sent.rsplit(['/', '\\']).filter(|name| name.chars().any(|letter| letter != '.')).take(MAX_DEPTH);
    let safe = |name: &str| {
        let name = name.replace(char::is_control, "_");
        let (head, tail) = (MAX_NAME_BYTES / 2, name.len().saturating_sub(MAX_NAME_BYTES / 2));
        // The start tells a map's kind and the end a file's type, so a long name loses its middle.
        name.char_indices().filter(|&(at, _)| at < head || at >= tail).map(|(_, letter)| letter).collect::<String>()
    };
    let path: PathBuf = names.map(safe).collect::<Vec<_>>().iter().rev().collect();
    if path.as_os_str().is_empty() { "file".into() } else { path }
}

/// A file whose name is taken goes in a folder of its own.
async fn store(mut field: Field<'_>, folder: &Path, path: PathBuf, number: usize) -> Answer<()> {
    let places = [folder.join(&path), folder.join(format!("repeated-name-{number}")).join(&path)];
    let file = blocking(move || {
        let create = |path: &Path| -> io::Result<_> {
            std::fs::create_dir_all(path.parent().unwrap_or(path))?;
            std::fs::File::create_new(path)
        };
        let file = create(&places[0]).or_else(|error| match error.kind() {
            ErrorKind::AlreadyExists | ErrorKind::NotADirectory => create(&places[1]),
            _ => Err(error),
        });
        Ok(file.map_err(IntakeError::from)?)
    });
    let mut file = BufWriter::with_capacity(1 << 20, tokio::fs::File::from_std(file.await?));
    while let Some(chunk) = field.chunk().await? {
        file.write_all(&chunk).await.map_err(IntakeError::from)?;
    }
    Ok(file.flush().await.map_err(IntakeError::from)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sent_name_stays_inside_the_folder() {
        for (sent, kept) in [
            ("T1ImgNewSegment/s 1/wc1é.nii", "T1ImgNewSegment/s 1/wc1é.nii"),
            ("/a/../../b/./c", "a/b/c"),
            ("C:\\scans\\..\\a.nii", "C:/scans/a.nii"),
            ("a\0\n", "a__"),
            ("..", "file"),
            ("", "file"),
        ] {
            assert_eq!(safe_path(sent), Path::new(kept));
        }
        let long = safe_path(&format!("wc1{}.nii", "é".repeat(400))).into_os_string().into_string().unwrap();
        assert!(long.len() < 255 && long.starts_with("wc1") && long.ends_with(".nii"), "{long}");
        assert_eq!(safe_path(&"a/".repeat(5000)).components().count(), MAX_DEPTH);
    }
}

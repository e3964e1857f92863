//! The `.sulcus` file: a zip archive of a [`Manifest`], a model card, and the component, ONNX models and data
//! files that the manifest names.

mod archive;
mod manifest;
#[cfg(test)]
mod tests;

pub use archive::{Bundle, write};
pub use manifest::{Activation, Axes, Channels, Input, Manifest, Model, Sensitive, is_code};

/// The version of the bundle format.
pub const FORMAT: u32 = 1;
/// The manifest's name, in a project and in a bundle.
pub const MANIFEST: &str = "plugin.toml";
/// The model card's name, in a project and in a bundle. It is Markdown.
pub const CARD: &str = "card.md";
/// The WebAssembly component's name in a bundle. A bundle without one is its single model.
pub const COMPONENT: &str = "plugin.wasm";

/// The interface between a plugin and the host.
pub const WIT: &str = include_str!("../../wit/plugin.wit");

/// The files of this crate that a plugin needs in order to build, by path.
pub const SDK_SOURCES: [(&str, &str); 5] = [
    ("wit/plugin.wit", WIT),
    ("src/lib.rs", include_str!("../lib.rs")),
    ("src/guest.rs", include_str!("../guest.rs")),
    ("src/output.rs", include_str!("../output.rs")),
    ("src/scan.rs", include_str!("../scan.rs")),
];

/// Why a bundle cannot be read or written.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("{MANIFEST} is not valid: {0}")]
    Manifest(String),
    #[error("The bundle has format {0}, and this version of Sulcus reads format {FORMAT}.")]
    Format(i64),
    #[error("The file is not a whole plugin bundle ({0}). Copy it or pack it again.")]
    Archive(String),
    #[error("The path {0:?} leads outside the bundle. Use a relative path without `..`.")]
    UnsafePath(String),
    #[error("The bundle has no {0:?}.")]
    Missing(String),
    #[error("The bundle is too large: {0}.")]
    TooLarge(String),
}

impl From<zip::result::ZipError> for Error {
    fn from(error: zip::result::ZipError) -> Self {
        Self::Archive(error.to_string())
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Archive(error.to_string())
    }
}

fn check_path(path: &str) -> Result<(), Error> {
    let plain = |part: &str| !matches!(part, "" | "." | "..") && !part.contains(|c: char| c.is_control() || c == '\\');
    if path.split('/').all(plain) { Ok(()) } else { Err(Error::UnsafePath(path.to_owned())) }
}

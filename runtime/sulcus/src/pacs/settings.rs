//! The `[pacs]` table, and the arguments that override it.

use std::fmt::{self, Display};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sulcus_dicom::Rules;
use sulcus_dicom::net::{AeTitle, Caller, Remote};
use ureq::http::Uri;

use crate::config::{optional_path, path};
use crate::http::Address;

/// The `[pacs]` table. `sulcus.example.toml` explains each key.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub ae_title: Text<AeTitle>,
    pub listen: Option<Address>,
    pub allow: Vec<Text<Caller>>,
    pub max_associations: NonZeroUsize,
    #[serde(deserialize_with = "optional_path")]
    pub certificate: Option<PathBuf>,
    #[serde(deserialize_with = "optional_path")]
    pub key: Option<PathBuf>,
    #[serde(deserialize_with = "optional_path")]
    pub caller_ca: Option<PathBuf>,
    #[serde(deserialize_with = "optional_path")]
    pub peer_ca: Option<PathBuf>,
    pub send_to: Vec<Text<Peer>>,
    pub send_sensitive: bool,
    pub credentials: Vec<Credential>,
    pub webhooks: Vec<Webhook>,
    pub select: Rules,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            ae_title: Text("SULCUS".parse().unwrap()),
            listen: None,
            allow: Vec::new(),
            max_associations: NonZeroUsize::new(32).unwrap(),
            certificate: None,
            key: None,
            caller_ca: None,
            peer_ca: None,
            send_to: Vec::new(),
            send_sensitive: false,
            credentials: Vec::new(),
            webhooks: Vec::new(),
            select: Rules::default(),
        }
    }
}

/// The Authorization header for one DICOMweb server.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Credential {
    pub url: Text<Url>,
    #[serde(deserialize_with = "path")]
    pub authorization_file: PathBuf,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub url: Text<Url>,
    #[serde(deserialize_with = "path")]
    pub secret_file: PathBuf,
}

/// The DICOM arguments of `serve`.
#[derive(clap::Args)]
#[group(id = "pacs")]
pub struct ServeArgs {
    /// Take C-STORE and C-ECHO on this address, such as 127.0.0.1:11112
    #[arg(long, value_name = "ADDR", value_parser = address)]
    dicom: Option<Address>,
    /// Let this caller send; needed off loopback. The title can be * and the address a network
    #[arg(long, value_name = "AET@ADDRESS")]
    allow: Vec<Caller>,
    /// Send each result to this PACS, or to a DICOMweb URL
    #[arg(long, value_name = "AET@HOST:PORT")]
    send_to: Vec<Peer>,
}

pub(super) fn address(text: &str) -> Result<Address, &'static str> {
    text.to_owned().try_into()
}

impl ServeArgs {
    pub fn apply(self, settings: &mut Settings) {
        settings.listen = self.dicom.or(settings.listen);
        if !self.allow.is_empty() {
            settings.allow = self.allow.into_iter().map(Text).collect();
        }
        if !self.send_to.is_empty() {
            settings.send_to = self.send_to.into_iter().map(Text).collect();
        }
    }
}

/// A PACS, by DIMSE or by the root of its DICOMweb service.
#[derive(Clone, Debug)]
pub enum Peer {
    Dimse(Remote),
    Web(Url),
}

impl FromStr for Peer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_web = text.contains("://") && !text.starts_with("tls://");
        if is_web { text.trim_end_matches('/').parse().map(Self::Web) } else { text.parse().map(Self::Dimse) }
    }
}

impl Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Dimse(remote) => remote.fmt(f),
            Self::Web(url) => url.fmt(f),
        }
    }
}

/// An HTTP or HTTPS URL that holds no password, since logs and process lists show it.
#[derive(Clone, Debug)]
pub struct Url(pub Uri);

impl Url {
    /// The scheme, host and port, without a path that may be a secret.
    pub fn origin(&self) -> String {
        format!("{}://{}", self.0.scheme_str().unwrap_or_default(), self.0.authority().map_or("", |host| host.as_str()))
    }

    /// The URL with no slash at its end.
    pub fn root(&self) -> String {
        self.to_string().trim_end_matches('/').into()
    }
}

impl FromStr for Url {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let uri = text.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let uri = uri.ok_or("expected a URL that starts with http:// or https://")?;
        if uri.authority().is_some_and(|authority| authority.as_str().contains('@')) {
            return Err("a URL cannot hold a user or password: name an authorization_file in pacs.credentials".into());
        }
        Ok(Self(uri))
    }
}

impl Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A value that the configuration writes as its text.
#[derive(Clone, Debug)]
pub struct Text<T>(pub T);

impl<T: Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&self.0)
    }
}

impl<'de, T: FromStr<Err = String>> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?.parse().map(Self).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn peers_read_back_as_they_were_written() {
        for text in ["PACS@pacs.example:104", "tls://A B@[::1]:2762", "https://pacs.example/dicom-web"] {
            assert_eq!(text.parse::<Peer>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_wrong_setting_says_what_is_expected() {
        let cases = [
            ("send_to = ['pacs:104']", "AET@HOST:PORT"),
            ("send_to = ['SEVENTEEN_LETTERS@pacs:104']", "1 to 16"),
            ("send_to = ['ftp://pacs']", "http://"),
            ("send_to = ['https://me:secret@pacs/dicom-web']", "authorization_file"),
            ("allow = ['PACS@pacs.example']", "10.0.0.5"),
            ("select.include = [{ SeriesDescripton = 'x' }]", "DICOM keyword"),
            ("select.exclude = [{ SeriesDescription = '(' }]", "pattern"),
            ("select.exclude = [{}]", "needs an attribute"),
        ];
        for (line, expected) in cases {
            let error = toml::from_str::<Settings>(line).unwrap_err();
            assert!(error.message().contains(expected) && !error.message().contains("secret"), "{line}: {error}");
        }
    }
}

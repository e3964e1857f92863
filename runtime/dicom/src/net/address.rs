//! The names of application entities, as a configuration or a command line writes them.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;

/// One to 16 printable ASCII characters, without a backslash.
#[derive(Clone, Debug, PartialEq)]
pub struct AeTitle(String);

impl FromStr for AeTitle {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let valid =
            (1..=16).contains(&text.len()) && text.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'\\');
        valid.then(|| Self(text.into())).ok_or_else(|| format!("`{text}` is no AE title: use 1 to 16 ASCII characters"))
    }
}

impl fmt::Display for AeTitle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A peer to call: `AET@HOST:PORT`, with `tls://` before it for TLS.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Remote {
    pub title: AeTitle,
    pub host: String,
    pub port: u16,
    pub tls: bool,
}

impl FromStr for Remote {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || format!("`{text}` is not of the form AET@HOST:PORT");
        let plain = text.strip_prefix("tls://");
        let (title, address) = plain.unwrap_or(text).rsplit_once('@').ok_or_else(wrong)?;
        let (host, port) = address.rsplit_once(':').filter(|(host, _)| !host.is_empty()).ok_or_else(wrong)?;
        let (host, port) = (host.trim_matches(['[', ']']).into(), port.parse().map_err(|_| wrong())?);
        Ok(Self { title: title.parse()?, host, port, tls: plain.is_some() })
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { title, host, port, tls } = self;
        let (open, close) = if host.contains(':') { ("[", "]") } else { ("", "") };
        write!(f, "{}{title}@{open}{host}{close}:{port}", if *tls { "tls://" } else { "" })
    }
}

/// An entry of the allow-list: `AET@ADDRESS` or `AET@NETWORK/BITS`, where the title can be `*`.
#[derive(Clone, Debug, PartialEq)]
pub struct Caller {
    title: AeTitle,
    network: IpNet,
}

impl Caller {
    pub(super) fn is_at(&self, address: IpAddr) -> bool {
        self.network.contains(&address.to_canonical())
    }

    pub(super) fn is_called(&self, title: &str) -> bool {
        self.title.0 == "*" || self.title.0 == title
    }
}

impl FromStr for Caller {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || format!("`{text}` is not of the form AET@ADDRESS, such as PACS@10.0.0.5 or *@10.0.0.0/24");
        let (title, network) = text.rsplit_once('@').ok_or_else(wrong)?;
        let network = network.parse().or_else(|_| network.parse::<IpAddr>().map(IpNet::from)).map_err(|_| wrong())?;
        Ok(Self { title: title.parse()?, network })
    }
}

impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}@{}", self.title, self.network)
    }
}

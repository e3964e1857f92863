//! The `[http]` table of the configuration.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

pub const DEFAULT_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 7852);

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Unset: [`DEFAULT_ADDRESS`], or a free loopback port if that one is taken.
    pub listen: Option<Address>,
    /// A PEM certificate chain. With `key`, it turns TLS on.
    #[serde(deserialize_with = "crate::config::optional_path")]
    pub certificate: Option<PathBuf>,
    #[serde(deserialize_with = "crate::config::optional_path")]
    pub key: Option<PathBuf>,
    /// The `https://` address of the proxy that provides TLS in front of this server.
    pub proxy: Option<String>,
    pub max_upload_mb: u32,
    pub max_connections: u16,
}

impl Default for Settings {
    fn default() -> Self {
        Self { listen: None, certificate: None, key: None, proxy: None, max_upload_mb: 2048, max_connections: 128 }
    }
}

impl Settings {
    /// Refuses settings that would send the token or a scan over a network in the clear.
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.certificate.is_some() == self.key.is_some(),
            "Set both http.certificate and http.key, or neither."
        );
        ensure!(
            self.proxy.as_ref().is_none_or(|proxy| proxy.strip_prefix("https://").is_some_and(|host| !host.is_empty())),
            "http.proxy must be the proxy's https:// address, such as \"https://sulcus.example.org\"."
        );
        let address = self.address();
        ensure!(
            address.ip().is_loopback() || self.has_tls(),
            "HTTP on {address} would be open to the network without TLS. \
             Set http.certificate and http.key, or name the proxy that provides TLS in http.proxy."
        );
        ensure!(
            self.max_upload_mb > 0 && self.max_connections > 0,
            "http.max_upload_mb and http.max_connections must be 1 or more."
        );
        Ok(())
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.listen.map_or(DEFAULT_ADDRESS, |address| address.0)
    }

    /// Whether users reach the server by TLS, its own or a proxy's.
    pub(super) fn has_tls(&self) -> bool {
        self.certificate.is_some() || self.proxy.is_some()
    }

    pub(super) fn max_upload_bytes(&self) -> usize {
        self.max_upload_mb as usize * 1_000_000
    }
}

/// `HOST:PORT`, or a port alone for loopback.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct Address(pub SocketAddr);

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let port_alone = text.trim_start_matches(':').parse().map(|port| SocketAddr::new(DEFAULT_ADDRESS.ip(), port));
        let address = port_alone.ok().or_else(|| text.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6));
        address.map(Self).ok_or("expected HOST:PORT, such as 127.0.0.1:7852")
    }
}

/// The HTTP arguments of `serve`.
#[derive(clap::Args)]
#[group(id = "http-arguments")]
pub struct ServeArgs {
    /// Where the page and the API listen [default: 127.0.0.1:7852]
    #[arg(long, value_name = "ADDR", value_parser = |text: &str| Address::try_from(text.to_owned()))]
    http: Option<Address>,
}

impl ServeArgs {
    pub fn apply(self, settings: &mut Settings) {
        settings.listen = self.http.or(settings.listen);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn off_loopback_needs_tls_or_a_named_proxy() {
        let check = |table: &str| toml::from_str::<Settings>(table).unwrap().check().map_err(|error| error.to_string());
        assert_eq!(check(""), Ok(()));
        assert_eq!(check("listen = '[::1]:80'"), Ok(()));
        assert_eq!(check("listen = 'localhost:80'"), Ok(()));
        assert_eq!(check("listen = '80'"), Ok(()));
        assert!(check("listen = '0.0.0.0:80'").unwrap_err().contains("without TLS"));
        assert!(check("listen = '[::]:80'\nproxy = 'http://a.example'").unwrap_err().contains("https://"));
        assert!(check("listen = '0.0.0.0:80'\ncertificate = 'c'").unwrap_err().contains("both"));
        assert_eq!(check("listen = '0.0.0.0:80'\ncertificate = 'c'\nkey = 'k'"), Ok(()));
        assert_eq!(check("listen = '0.0.0.0:80'\nproxy = 'https://a.example'"), Ok(()));
    }
}

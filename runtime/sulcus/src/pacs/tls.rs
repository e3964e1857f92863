//! TLS for the DICOM listener and for calls to peers.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use super::Settings;

const NOT_A_PAIR: &str = "pacs.certificate and pacs.key are not a pair";

pub(super) fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}

/// Sulcus's own chain and key, if it has them.
fn identity(settings: &Settings) -> Result<Option<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)>> {
    match (&settings.certificate, &settings.key) {
        (None, None) => Ok(None),
        (Some(chain), Some(key)) => {
            let key = PrivateKeyDer::from_pem_file(key)
                .with_context(|| format!("cannot read pacs.key, {}", key.display()))?;
            Ok(Some((certificates(chain)?, key)))
        }
        _ => bail!("pacs.certificate and pacs.key go together: set both, or neither"),
    }
}

pub(super) fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read certificates from {}", path.display()))?;
    ensure!(!all.is_empty(), "{} holds no PEM certificate", path.display());
    Ok(all)
}

fn roots(path: &Path) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(path)? {
        roots.add(certificate).with_context(|| format!("{} holds a certificate that is not valid", path.display()))?;
    }
    Ok(roots)
}

pub(super) fn server(settings: &Settings) -> Result<Option<Arc<ServerConfig>>> {
    let Some((chain, key)) = identity(settings)? else {
        ensure!(settings.caller_ca.is_none(), "pacs.caller_ca needs pacs.certificate and pacs.key");
        return Ok(None);
    };
    let callers = match &settings.caller_ca {
        Some(path) => WebPkiClientVerifier::builder_with_provider(roots(path)?.into(), provider()).build()?,
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(callers)
        .with_single_cert(chain, key);
    Ok(Some(config.context(NOT_A_PAIR)?.into()))
}

pub(super) fn client(settings: &Settings) -> Result<Arc<ClientConfig>> {
    let public = || Ok(RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.into() });
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(settings.peer_ca.as_deref().map_or_else(public, roots)?);
    Ok(Arc::new(match identity(settings)? {
        Some((chain, key)) => builder.with_client_auth_cert(chain, key).context(NOT_A_PAIR)?,
        None => builder.with_no_client_auth(),
    }))
}

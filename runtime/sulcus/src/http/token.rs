//! The secret that every request for data must carry.

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;

const FILE_NAME: &str = "token";
const MIN_LETTERS: usize = 24;

/// It has no `Debug` or `Display`, so that it cannot slip into a log.
#[derive(Clone)]
pub struct Token(Arc<str>);

impl Token {
    pub fn read(state: &Path) -> Result<Self> {
        let path = state.join(FILE_NAME);
        let text = std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let text = text.trim();
        ensure!(
            text.len() >= MIN_LETTERS && text.bytes().all(|letter| letter.is_ascii_graphic()),
            "{} must hold {MIN_LETTERS} or more ASCII characters and no spaces. Delete it to have a new one made.",
            path.display()
        );
        Ok(Self(text.into()))
    }

    pub fn read_or_make(state: &Path) -> Result<Self> {
        let path = state.join(FILE_NAME);
        if std::fs::metadata(&path).is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            let mut secret = [0; 24];
            getrandom::fill(&mut secret)?;
            let mut file = tempfile::NamedTempFile::new_in(state)?;
            writeln!(file, "{}", hex::encode(secret))?;
            file.as_file().sync_all()?;
            file.persist(&path).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Self::read(state)
    }

    /// Whether an `Authorization` header holds the token: as a bearer token, or as anyone's password.
    pub fn admits(&self, authorization: &str) -> bool {
        let is_token = |offered: &[u8]| bool::from(offered.ct_eq(self.0.as_bytes()));
        let (scheme, value) = authorization.split_once(' ').unwrap_or_default();
        match scheme.to_ascii_lowercase().as_str() {
            "bearer" => is_token(value.trim().as_bytes()),
            "basic" => BASE64_STANDARD
                .decode(value.trim())
                .is_ok_and(|pair| pair.splitn(2, |&byte| byte == b':').nth(1).is_some_and(is_token)),
            _ => false,
        }
    }

    pub fn authorization(&self) -> String {
        format!("Bearer {}", self.0)
    }

    /// Browsers never send a fragment, so this link reaches no proxy's log.
    pub fn link(&self, url: &str) -> String {
        format!("{}/#token={}", url.trim_end_matches('/'), self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_lasts_and_only_the_whole_of_it_is_admitted() {
        let state = tempfile::tempdir().unwrap();
        let secret = Token::read_or_make(state.path()).unwrap().0;
        let token = Token::read_or_make(state.path()).unwrap();
        let basic = |pair: String| format!("Basic {}", BASE64_STANDARD.encode(pair));
        assert!(token.admits(&format!("bearer {secret}")) && token.admits(&basic(format!("orthanc:{secret}"))));
        for wrong in [String::new(), "Bearer ".into(), format!("Bearer {}", &secret[1..]), basic(format!("{secret}:"))]
        {
            assert!(!token.admits(&wrong), "{wrong}");
        }

        std::fs::write(state.path().join(FILE_NAME), "\n").unwrap();
        assert!(Token::read_or_make(state.path()).is_err());
    }
}

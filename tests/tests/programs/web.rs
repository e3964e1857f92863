//! The HTTP server, its API and its page.

mod api;
mod guards;

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use sulcus_tests::{Daemon, exits, root, sulcus};

/// A daemon's address and token, used through curl.
struct Http {
    url: String,
    token: String,
}

struct Reply {
    code: u16,
    headers: String,
    body: String,
}

impl Reply {
    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("{} {}", self.code, self.body))
    }

    #[track_caller]
    fn failure(&self) -> (u16, String) {
        (self.code, self.json()["error"]["code"].as_str().unwrap_or("none").to_owned())
    }
}

impl Http {
    fn of(folder: &Path) -> Self {
        let read = |name| std::fs::read_to_string(folder.join("state").join(name)).unwrap();
        let endpoint: Value = serde_json::from_str(&read("http.json")).unwrap();
        Self { url: endpoint["url"].as_str().unwrap().into(), token: read("token").trim().into() }
    }

    fn without_token(&self, path: &str, args: &[&str]) -> Reply {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--noproxy", "*", "--path-as-is", "--include"]).args(args);
        let output = curl.arg(format!("{}{path}", self.url)).output().expect("curl is installed");
        let text = String::from_utf8_lossy(&output.stdout);
        let text = text.trim_start_matches("HTTP/1.1 100 Continue\r\n\r\n");
        let (headers, body) = text.split_once("\r\n\r\n").unwrap_or_default();
        let code = headers.split(' ').nth(1).map_or(0, |code| code.parse().unwrap());
        Reply { code, headers: headers.to_lowercase(), body: body.into() }
    }

    fn call(&self, path: &str, args: &[&str]) -> Reply {
        self.without_token(path, &[&["--oauth2-bearer", &self.token], args].concat())
    }
}

#[test]
fn the_page_works_in_chromium() {
    let has_chromium =
        std::env::var_os("CHROMIUM").is_some() || Command::new("chromium").arg("--version").output().is_ok();
    if !has_chromium || !root().join("node_modules/playwright-core").exists() {
        let note = b"skipped the page's test: it needs chromium and `npm ci`\n";
        return std::io::Write::write_all(&mut std::io::stderr(), note).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let mut daemon = Daemon::start(folder.path(), "", &["--demo"]);
    let (result, _) = daemon.wait_for_results(1).remove(0);
    exits(0, sulcus(folder.path()).arg("explain").arg(result).args(["--plugin", "ad"]));
    let mut node = Command::new("node");
    node.arg(root().join("tests/browser/page.js")).arg(folder.path()).args(std::env::var_os("SULCUS_SCREENSHOTS"));
    exits(0, &mut node);
}

//! The token, TLS and the limits.

use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use sulcus_tests::{Daemon, exits, program, sulcus};

use super::Http;

#[test]
fn all_but_the_open_routes_need_the_token_which_only_a_terminal_is_shown() {
    let folder = tempfile::tempdir().unwrap();
    let daemon = Daemon::start(folder.path(), "[log]\nlevel = 'debug'", &[]);
    let http = Http::of(folder.path());

    let document = http.without_token("/api/openapi.json", &[]).json();
    for (path, operations) in document["paths"].as_object().unwrap() {
        for method in ["get", "post", "put", "delete"] {
            let (path, verb) = (path.replace(['{', '}'], ""), method.to_uppercase());
            let (without, with) = (http.without_token(&path, &["-X", &verb]), http.call(&path, &["-X", &verb]));
            match operations.get(method) {
                None => assert_eq!(with.failure(), (405, "method_not_allowed".into()), "{verb} {path}"),
                Some(operation) if operation.get("security").is_some() => assert_eq!(without.code, 200, "{path}"),
                Some(_) => {
                    assert_eq!(without.failure(), (401, "unauthorized".into()), "{verb} {path}");
                    assert!(![401, 405, 500].contains(&with.code), "{verb} {path}: {}", with.body);
                }
            }
            assert!(!["set-cookie", "access-control-", "basic"].iter().any(|header| without.headers.contains(header)));
        }
    }
    assert_eq!(http.without_token("/api/status", &["--oauth2-bearer", &http.token[1..]]).code, 401);
    assert_eq!(http.without_token("/api/status", &["--user", &format!("pacs:{}", http.token)]).code, 200);
    assert_eq!(http.call("/api/status", &["-H", "Host: other.example"]).failure(), (421, "unknown_host".into()));
    let page = http.without_token("/", &[]);
    assert!(page.headers.contains("default-src 'none'") && !page.headers.contains("unsafe"), "{}", page.headers);

    let mode = std::fs::metadata(folder.path().join("state/token")).unwrap().permissions().mode();
    assert_eq!(mode & 0o077, 0);
    assert!(!daemon.log().contains(&http.token));
    assert!(!exits(0, sulcus(folder.path()).arg("status")).contains(&http.token));
    let mut terminal = Command::new("script");
    terminal.current_dir(folder.path()).env("SULCUS", program("sulcus"));
    let shown = exits(0, terminal.args(["-qec", "\"$SULCUS\" status", "/dev/null"]));
    assert!(shown.contains(&format!("{}/#token={}", http.url, http.token)), "{shown}");

    drop(daemon);
    assert!(exits(1, sulcus(folder.path()).arg("status")).contains("no daemon is running"));
    let _again = Daemon::start(folder.path(), "", &[]);
    assert_eq!(Http::of(folder.path()).token, http.token);
}

#[test]
fn off_loopback_needs_tls_and_commands_still_work_under_it() {
    let folder = tempfile::tempdir().unwrap();
    assert!(exits(2, sulcus(folder.path()).args(["serve", "--http", "0.0.0.0:0"])).contains("without TLS"));

    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out chain.pem \
                   -subj /CN=sulcus -addext subjectAltName=IP:127.0.0.1";
    exits(0, Command::new("openssl").current_dir(folder.path()).args(request.split_whitespace()));
    let _daemon = Daemon::start(folder.path(), "[http]\ncertificate = 'chain.pem'\nkey = 'key.pem'", &[]);
    let http = Http::of(folder.path());
    assert_eq!(http.call("/api/status", &["--cacert", folder.path().join("chain.pem").to_str().unwrap()]).code, 200);
    assert_eq!(Http { url: http.url.replace("https", "http"), ..http }.without_token("/healthz", &[]).code, 0);
    assert!(exits(0, sulcus(folder.path()).arg("status")).contains("https://127.0.0.1:"));
}

#[test]
fn uploads_and_connections_past_their_limits_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let mut daemon = Daemon::start(folder.path(), "[http]\nmax_upload_mb = 1\nmax_connections = 4", &[]);
    let http = Http::of(folder.path());

    let large = folder.path().join("large.nii");
    std::fs::write(&large, vec![0; 1_100_000]).unwrap();
    let form = format!("file=@{}", large.display());
    assert_eq!(http.call("/api/scans", &["-F", &form]).failure(), (413, "too_large".into()));
    assert_eq!(
        http.call("/api/scans", &["-F", &form, "-H", "Transfer-Encoding: chunked"]).failure(),
        (413, "too_large".into())
    );
    assert_eq!(http.call("/api/scans", &[]).json()["scans"], serde_json::json!([]));

    let held = [(); 8].map(|()| TcpStream::connect(http.url.trim_start_matches("http://")).unwrap());
    assert_eq!(http.without_token("/healthz", &[]).failure(), (503, "busy".into()));
    drop(held);
    daemon.wait_for("a free connection", |_| (http.without_token("/healthz", &[]).code == 200).then_some(()));
}

//! The signed message, at a receiver that fails at first.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use super::*;

const SECRET: &str = "0123456789abcdef0123456789abcdef";

/// Answers one request with `status`, and gives its header lines and its body.
fn receive(daemon: &mut Daemon, listener: &TcpListener, status: &str) -> (Vec<String>, String) {
    let (stream, _) = daemon.wait_for("the webhook", |_| listener.accept().ok());
    let mut reader = BufReader::new(stream);
    let headers: Vec<_> = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let mut body = String::new();
    reader.by_ref().take(header(&headers, "content-length").parse().unwrap()).read_to_string(&mut body).unwrap();
    write!(reader.get_mut(), "HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").unwrap();
    (headers, body)
}

fn header<'a>(headers: &'a [String], name: &str) -> &'a str {
    headers.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap()
}

#[test]
fn the_message_is_signed_retried_and_names_no_patient() {
    let Some((work, head)) = head() else { return };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    fs::write(work.path().join("secret"), format!("{SECRET}\r\n")).unwrap();
    let url = format!("http://{}/private-path", listener.local_addr().unwrap());
    let mut daemon =
        Daemon::start(work.path(), &format!("pacs.webhooks = [{{ url = '{url}', secret_file = 'secret' }}]"), &[]);
    fs::rename(head, work.path().join("inbox").join(PATIENT_ID)).unwrap();

    let (first, _) = receive(&mut daemon, &listener, "503 Service Unavailable");
    let (headers, body) = receive(&mut daemon, &listener, "204 No Content");
    assert_eq!(header(&first, "sulcus-delivery"), header(&headers, "sulcus-delivery"));
    let signed = work.path().join("signed");
    fs::write(&signed, format!("{}.{body}", header(&headers, "sulcus-timestamp"))).unwrap();
    let digest = exits(0, tool(&format!("openssl dgst -r -sha256 -hmac {SECRET}")).arg(signed));
    assert_eq!(header(&headers, "sulcus-signature"), format!("sha256={}", &digest[..64]));

    let (message, result): (Value, _) = (serde_json::from_str(&body).unwrap(), daemon.wait_for_results(1).remove(0).1);
    for pointer in ["/id", "/status", "/source/study_uid", "/volumes_ml", "/plugins/ad/score"] {
        assert_eq!(message.pointer(pointer).unwrap(), result.pointer(pointer).unwrap(), "{pointer}");
    }
    assert!(message["plugins"]["sex"].is_null() && !body.contains(PATIENT_ID) && !body.contains("XAtest"));
    wait_for_deliveries(&mut daemon, 1);
    assert!(!daemon.log().contains("private-path") && !daemon.log().contains(SECRET));
}

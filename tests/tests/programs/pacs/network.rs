//! The daemon between DCMTK's programs, and STOW-RS by curl.

use sulcus_tests::{results, sulcus};

use super::*;

fn succeeds(command: &mut Command) -> bool {
    command.output().unwrap().status.success()
}

fn storescu(options: &str, port: u16, files: &[PathBuf]) -> Command {
    let mut command = tool(&format!("storescu -R -aec SULCUS {options} 127.0.0.1 {port}"));
    command.args(files);
    command
}

#[test]
fn a_series_from_a_pausing_sender_is_scored_once_and_sent_back() {
    let work = TempDir::new().unwrap();
    let Some(series) = dicom_set("t1_philips_classic_mprage", work.path()) else { return };
    let (slices, returned, out) = (files(&series), folder(work.path(), "returned"), work.path().join("results"));
    let pacs = free_port();
    let _pacs = Peer::storescp("+xi -pdu 4096", &returned, pacs);
    let (mut daemon, port) = node(work.path(), &format!("pacs.send_to = ['PACS@127.0.0.1:{pacs}']"));
    exits(0, &mut tool(&format!("echoscu 127.0.0.1 {port}")));

    // Wide enough for a brain, but not all that the header plans. The scout after it shows that intake has seen it.
    exits(0, &mut storescu("", port, &slices[..140]));
    exits(0, &mut storescu("", port, &files(&dicom_set("non_t1_localizer_ge", work.path()).unwrap())));
    assert_eq!(daemon.wait_for_results(1).iter().map(|(_, result)| &result["status"]).collect::<Vec<_>>(), ["skipped"]);

    let at_once =
        [&slices[140..], &slices[100..], &slices[130..]].map(|part| storescu("", port, part).spawn().unwrap());
    assert!(at_once.into_iter().all(|mut sender| sender.wait().unwrap().success()));
    wait_for_deliveries(&mut daemon, 1);
    let scored: Vec<_> = results(&out).into_iter().filter(|(_, result)| result["status"] != "skipped").collect();
    assert_eq!((scored.len(), &scored[0].1["source"]["files"]), (1, &170.into()));
    let uids = |files: &[PathBuf]| files.iter().map(|file| attribute(file, "SOPInstanceUID")).collect::<Vec<_>>();
    assert_eq!(uids(&files(&returned)), uids(&["summary.dcm", "report.dcm"].map(|name| scored[0].0.join(name))));
    assert!(exits(0, tool("dsrdump").arg(&files(&returned)[1])).contains("Hippocampus"));

    let stored = files(&work.path().join("state/received")).len();
    exits(0, &mut storescu("", port, &files(&returned)));
    assert_eq!(files(&work.path().join("state/received")).len(), stored, "our own objects were taken in");
    assert!(!daemon.log().contains("d2n_Philips") && !daemon.log().contains("1.3.46.670589"), "{}", daemon.log());
}

#[test]
fn compressed_instances_are_taken_and_no_uid_becomes_a_path() {
    let Some((work, head)) = head() else { return };
    let (mut daemon, port) = node(work.path(), "");
    modify(std::slice::from_ref(&head), &["SOPInstanceUID=../../escape", "SeriesInstanceUID=../../escape"]);
    let packed = work.path().join("packed");
    exits(0, tool("dcmcjpls").arg(&head).arg(&packed));
    exits(0, &mut storescu("-xt", port, &[packed]));
    assert_eq!(daemon.wait_for_results(1)[0].1["status"], "done");
    let stored = files(&work.path().join("state/received"));
    assert_eq!(attribute(&stored[0], "TransferSyntaxUID"), ["1.2.840.10008.1.2.4.80"]);
    assert!(files(work.path()).iter().all(|path| !path.to_string_lossy().contains("escape")));
}

#[test]
fn a_full_disk_answers_out_of_resources() {
    let Some((work, head)) = head() else { return };
    let (daemon, port) = node(work.path(), "storage.min_free_mb = 4000000000");
    let output = storescu("-v", port, std::slice::from_ref(&head)).output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(text.contains("OutOfResources"), "{text}");
    assert_eq!(stow(&daemon, "", &[&fs::read(head).unwrap()], "").0, 503);
}

#[test]
fn off_loopback_needs_an_allow_list() {
    let work = TempDir::new().unwrap();
    let refusal = exits(2, sulcus(work.path()).args(["serve", "--http", "127.0.0.1:0", "--dicom", "0.0.0.0:0"]));
    assert!(refusal.contains("--allow"), "{refusal}");
}

#[test]
fn tls_checks_both_ends() {
    let Some((work, head)) = head() else { return };
    let at = |line: &str| {
        let mut command = tool(line);
        command.current_dir(work.path());
        command
    };
    let request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    let leaf = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    for (name, issuer) in
        [("ca", ""), ("sulcus", "-CA ca.pem -CAkey ca.key"), ("pacs", "-CA ca.pem -CAkey ca.key"), ("rogue", "")]
    {
        let extensions = if name == "ca" { "" } else { leaf };
        exits(
            0,
            &mut at(&format!("{request} -subj /CN={name} -keyout {name}.key -out {name}.pem {issuer} {extensions}")),
        );
    }
    let (returned, pacs, rogue) = (folder(work.path(), "returned"), free_port(), free_port());
    let _pacs = Peer::start(&mut at(&format!("storescp +tls pacs.key pacs.pem +cf ca.pem -od returned {pacs}")), pacs);
    let _rogue = Peer::start(&mut at(&format!("storescp +tls rogue.key rogue.pem -ic -od returned {rogue}")), rogue);
    let configuration = format!(
        "[pacs]\ncertificate = 'sulcus.pem'\nkey = 'sulcus.key'\ncaller_ca = 'ca.pem'\npeer_ca = 'ca.pem'\n\
         allow = ['PACS@127.0.0.1']\nsend_to = ['tls://PACS@127.0.0.1:{pacs}', 'tls://ROGUE@127.0.0.1:{rogue}']"
    );
    let (mut daemon, port) = node(work.path(), &configuration);

    let trusted = "+tls pacs.key pacs.pem +cf ca.pem";
    let echo = |options: &str| succeeds(&mut at(&format!("echoscu {options} 127.0.0.1 {port}")));
    assert!(echo(&format!("-aet PACS {trusted}")));
    for options in
        [&format!("-aet OTHER {trusted}"), "-aet PACS", "-aet PACS +tla -ic", "-aet PACS +tls rogue.key rogue.pem -ic"]
    {
        assert!(!echo(options), "{options}");
    }
    exits(0, storescu(&format!("-aet PACS {trusted}"), port, &[head]).current_dir(work.path()));
    wait_for_deliveries(&mut daemon, 1);
    daemon.wait_for_log("UnknownIssuer");
    assert_eq!(files(&returned).len(), 2);

    let findings = exits(1, sulcus(work.path()).args(["doctor", "--config", "sulcus.toml"]));
    assert!(
        findings.contains("it answers C-ECHO; deliveries owed: 0") && findings.contains("UnknownIssuer"),
        "{findings}"
    );
    assert!(exits(0, sulcus(work.path()).arg("export").args(["--config", "sulcus.toml"])).contains("tls://ROGUE@"));
}

/// The status and the body of the answer to a STOW-RS request with these parts.
fn stow(daemon: &Daemon, path: &str, parts: &[&[u8]], header: &str) -> (u16, String) {
    let ((url, token), body) = (http(daemon), daemon.folder.join("body"));
    let framed = parts.iter().flat_map(|part| [b"--B\r\nContent-Type: application/dicom\r\n\r\n", *part, b"\r\n"]);
    fs::write(&body, framed.chain([&b"--B--\r\n"[..]]).collect::<Vec<_>>().concat()).unwrap();
    let usual = [
        format!("Authorization: Bearer {token}"),
        "Content-Type: multipart/related; type=\"application/dicom\"; boundary=B".into(),
    ];
    let replaced = |line: &&str| !line.starts_with(header.split_inclusive(':').next().unwrap_or("-"));
    let headers = usual.iter().map(String::as_str).filter(replaced).chain([header]).flat_map(|line| ["-H", line]);
    let mut curl = tool("curl -s -w %{http_code} --data-binary");
    let answer =
        exits(0, curl.arg(format!("@{}", body.display())).args(headers).arg(format!("{url}/dicomweb/studies{path}")));
    let (text, status) = answer.split_at(answer.len() - 3);
    (status.parse().unwrap(), text.into())
}

#[test]
fn stow_answers_for_each_instance() {
    let Some((work, head)) = head() else { return };
    let mut daemon = Daemon::start(work.path(), "", &[]);
    let (whole, uid) = (fs::read(&head).unwrap(), attribute(&head, "SOPInstanceUID").remove(0));
    let small = &whole[..200_000];

    assert_eq!(stow(&daemon, "", &[small], "Authorization: Bearer wrong").0, 401);
    assert_eq!(stow(&daemon, "", &[small], "Content-Type: application/json").0, 415);
    assert_eq!(stow(&daemon, "", &[small], "Content-Type: multipart/related; boundary=other").0, 400);
    assert_eq!(stow(&daemon, "/1.2.3", &[&whole], "").0, 409);
    let (status, xml) = stow(&daemon, "", &[small], "Accept: application/dicom+xml");
    assert!(
        status == 409
            && xml.contains(
                "<DicomAttribute tag=\"00081197\" vr=\"US\" keyword=\"FailureReason\"><Value number=\"1\">49152<"
            ),
        "{xml}"
    );
    assert!(files(&work.path().join("state/received")).is_empty());

    let (status, json) =
        stow(&daemon, &format!("/{}", attribute(&head, "StudyInstanceUID").pop().unwrap()), &[b"text", &whole], "");
    let module: Value = serde_json::from_str(&json).unwrap();
    assert_eq!((status, &module["00081199"]["Value"][0]["00081155"]["Value"][0]), (202, &uid.into()));
    assert_eq!(module["0008119A"]["Value"][0]["00081197"]["Value"][0], 0xc000);
    assert_eq!(daemon.wait_for_results(1)[0].1["status"], "done");
}

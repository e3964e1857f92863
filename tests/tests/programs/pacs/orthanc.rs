//! A study goes from Orthanc to Sulcus and back, with the set-up of `examples/orthanc`.

use serde_json::json;
use sulcus_tests::{results, sulcus};

use super::*;

struct Orthanc {
    folder: PathBuf,
    /// The ports that stand for the example's.
    http: u16,
    dicom: u16,
    sulcus: u16,
    process: Option<Peer>,
}

impl Orthanc {
    /// Starts an Orthanc that holds a study of a T1, a report and, if there is no routing, a localizer.
    fn with_study(work: &Path, routes: bool) -> Option<Self> {
        let [http, dicom, sulcus] = [(); 3].map(|()| free_port());
        let mut orthanc = Self { folder: folder(work, "orthanc"), http, dicom, sulcus, process: None };
        let mut study = files(&dicom_set(HEAD, work)?);
        let uid = format!("StudyInstanceUID={}", attribute(&study[0], "StudyInstanceUID").pop()?);
        study.extend(files(&dicom_set("non_image_siemens_phoenix", work)?).pop());
        study.extend(files(&dicom_set("non_t1_pd_t2_siemens", work)?).into_iter().take(3));
        modify(&study[2..], &["SeriesDescription=Series 3"]);
        modify(&study, &[&uid, &format!("PatientID={PATIENT_ID}"), "AccessionNumber=A1", "StudyDate=20220711"]);

        fs::write(orthanc.folder.join("orthanc.json"), orthanc.example("orthanc.json")).unwrap();
        fs::write(orthanc.folder.join("route.lua"), if routes { orthanc.example("route.lua") } else { "\n".into() })
            .unwrap();
        orthanc.start();
        orthanc.upload(&study);
        Some(orthanc)
    }

    fn example(&self, name: &str) -> String {
        let text = fs::read_to_string(root().join("examples/orthanc").join(name)).unwrap();
        let ports = [("8042", self.http), ("4242", self.dicom), ("11112", self.sulcus)];
        let swap = |number: &str| {
            ports.iter().find(|(old, _)| *old == number).map_or(number.into(), |(_, new)| new.to_string())
        };
        let pieces = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        pieces.map(|piece| swap(str::from_utf8(piece).unwrap())).collect()
    }

    fn start(&mut self) {
        self.process = Some(Peer::start(tool("/usr/sbin/Orthanc orthanc.json").current_dir(&self.folder), self.http));
    }

    fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.http)
    }

    #[track_caller]
    fn call(&self, method: &str, path: &str, body: &str) -> Value {
        let answer = exits(
            0,
            tool("curl -sS --fail-with-body -H Expect: -X").args([method, "--data-binary", body, &(self.url() + path)]),
        );
        serde_json::from_str(&answer).unwrap_or_default()
    }

    fn upload(&self, files: &[PathBuf]) {
        files.iter().for_each(|file| _ = self.call("POST", "/instances", &format!("@{}", file.display())));
    }

    fn studies(&self) -> Value {
        json!({ "Resources": self.call("GET", "/studies", "") })
    }

    /// Checks that the one study holds the two objects of the daemon's one scored result, and no others of ours.
    #[track_caller]
    fn assert_filed(&self, daemon: &Daemon) {
        let all = results(&daemon.folder.join("results"));
        let scored: Vec<_> = all.iter().filter(|(_, result)| result["status"] == "done").collect();
        assert_eq!((scored.len(), self.studies()["Resources"].as_array().unwrap().len()), (1, 1));
        let query = json!({ "Level": "Instance", "Expand": true, "Query": { "Manufacturer": "Sulcus" } });
        let found = self.call("POST", "/tools/find", &query.to_string());
        let mut filed: Vec<_> = found
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["MainDicomTags"]["SOPInstanceUID"].as_str().unwrap())
            .collect();
        let mut written =
            ["report.dcm", "summary.dcm"].map(|name| attribute(&scored[0].0.join(name), "SOPInstanceUID").remove(0));
        filed.sort();
        written.sort();
        assert_eq!(filed, written);
    }
}

#[test]
fn by_dimse_with_no_loop() {
    let work = TempDir::new().unwrap();
    let Some(orthanc) = Orthanc::with_study(work.path(), true) else { return };
    let mut daemon = Daemon::start(work.path(), &orthanc.example("sulcus.toml"), &[]);
    // Orthanc may have routed the study before Sulcus was up. Any new instance makes it route the series again.
    let head = files(&work.path().join(HEAD));
    let series = orthanc.call("POST", "/instances", &format!("@{}", head[0].display()))["ParentSeries"].take();
    orthanc.call("DELETE", &format!("/series/{}", series.as_str().unwrap()), "");
    orthanc.upload(&head);
    wait_for_deliveries(&mut daemon, 1);
    orthanc.assert_filed(&daemon);

    orthanc.call("POST", "/modalities/sulcus/store", &orthanc.studies().to_string());
    daemon.wait_for_results(3);
    let folder = daemon.folder.clone();
    let statuses =
        || results(&folder.join("results")).iter().map(|(_, it)| it["status"].to_string()).collect::<Vec<_>>();
    orthanc.assert_filed(&daemon);
    assert_eq!(daemon.log().matches("Delivered.").count(), 1);
    assert!(daemon.stop().success());
    assert_eq!(statuses().len(), 3, "{:?}", statuses());
}

#[test]
fn by_dicomweb() {
    let work = TempDir::new().unwrap();
    let Some(orthanc) = Orthanc::with_study(work.path(), false) else { return };
    let mut daemon = Daemon::start(work.path(), "", &["--send-to", &(orthanc.url() + "/dicom-web/")]);
    let (url, token) = http(&daemon);
    let server = json!({ "Url": url + "/dicomweb/", "HttpHeaders": { "Authorization": format!("Bearer {token}") } });
    orthanc.call("PUT", "/dicom-web/servers/sulcus", &server.to_string());
    orthanc.call("POST", "/dicom-web/servers/sulcus/stow", &orthanc.studies().to_string());
    wait_for_deliveries(&mut daemon, 1);
    orthanc.assert_filed(&daemon);
}

fn pull(work: &Path, code: i32, arguments: &str) -> String {
    exits(code, sulcus(work).args(["pull", "--per-minute", "6000"]).args(arguments.split(' ')))
}

#[test]
fn by_pull_with_c_move() {
    let work = TempDir::new().unwrap();
    let Some(orthanc) = Orthanc::with_study(work.path(), false) else { return };
    let from = format!("--from ORTHANC@127.0.0.1:{}", orthanc.dicom);
    assert!(pull(work.path(), 1, &format!("{from} --accession A1")).contains("must know SULCUS"));
    assert!(pull(work.path(), 1, &format!("{from} --accession A2")).contains("no study with the accession number A2"));
    assert!(pull(work.path(), 0, &format!("{from} --since 2022-07-12")).contains("Studies: 0."));
    let alone = format!("{from} --accession A1 --listen 127.0.0.1:{} --into fetched", orthanc.sulcus);
    assert!(pull(work.path(), 0, &alone).contains("Series fetched: 1; fetched before: 0; not T1: 2; failed: 0."));
    assert_eq!(files(&work.path().join("fetched")).len(), 1);

    let mut daemon = Daemon::start(work.path(), &orthanc.example("sulcus.toml"), &[]);
    assert!(pull(work.path(), 0, &format!("{from} --since 2022-01-01")).contains("fetched: 0; fetched before: 1"));
    assert!(pull(work.path(), 0, &format!("{from} --since 2022-01-01 --again")).contains("fetched: 1;"));
    wait_for_deliveries(&mut daemon, 1);
    orthanc.assert_filed(&daemon);
}

#[test]
fn by_pull_with_wado_and_with_orthanc_down_for_a_while() {
    let work = TempDir::new().unwrap();
    let Some(mut orthanc) = Orthanc::with_study(work.path(), false) else { return };
    let arguments = format!("--from {}/dicom-web --since 2022-07-11 --until 2022-07-11", orthanc.url());
    assert!(pull(work.path(), 0, &format!("{arguments} --dry-run")).contains("Series to fetch: 1;"));
    assert!(pull(work.path(), 0, &arguments).contains("Series fetched: 1; fetched before: 0; not T1: 2; failed: 0."));
    assert_eq!(files(&work.path().join("inbox")).len(), 1);

    orthanc.process = None;
    assert!(pull(work.path(), 1, &arguments).contains("resumes"));
    let configuration = orthanc.example("sulcus.toml");
    let mut daemon = Daemon::start(work.path(), &configuration, &[]);
    daemon.wait_for_log("retry_seconds=2");
    drop(daemon);
    fs::remove_dir_all(work.path().join("state/sled")).unwrap();
    let mut daemon = Daemon::start(work.path(), &configuration, &[]);
    daemon.wait_for_log("delivery_failed");
    orthanc.start();
    wait_for_deliveries(&mut daemon, 1);
    orthanc.assert_filed(&daemon);
}

#[test]
fn pull_finds_every_study_of_an_archive_that_cuts_its_answers_short() {
    const STUDIES: usize = 70;
    let work = TempDir::new().unwrap();
    let Some(mut orthanc) = Orthanc::with_study(work.path(), false) else { return };
    let create = |number: usize| {
        let tags = json!({ "PatientID": "P", "Modality": "CT", "StudyDate": format!("2021{:02}{:02}", 1 + number % 12, 1 + number / 12) });
        let url = orthanc.url() + "/tools/create-dicom";
        ["--next".into(), "-sSf".into(), "-d".into(), json!({ "Tags": tags }).to_string(), url]
    };
    exits(0, tool("curl").args((0..STUDIES).flat_map(create).skip(1)));
    orthanc.process = None;
    let limited = orthanc.example("orthanc.json").replacen('{', "{ \"LimitFindResults\": 60,", 1);
    fs::write(orthanc.folder.join("orthanc.json"), limited).unwrap();
    orthanc.start();
    for from in [format!("ORTHANC@127.0.0.1:{}", orthanc.dicom), orthanc.url() + "/dicom-web"] {
        let printed = pull(work.path(), 0, &format!("--from {from} --since 2021-01-01 --until 2021-12-31 --dry-run"));
        assert!(printed.contains(&format!("Studies: {STUDIES}.")), "{printed}");
    }
}

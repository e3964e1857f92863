//! What release 0.1.0 stored, whose volumes were measured by method 1.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use sulcus_tests::{Daemon, exits, results, root, shared, sulcus};

use super::{PROMPT, demo_head, demo_result, put, table_rows};

fn scored(all: &[(std::path::PathBuf, Value)]) -> Vec<Value> {
    all.iter().map(|(_, record)| record.clone()).filter(|record| record["status"] == "done").collect()
}

#[test]
fn old_results_keep_their_scores_and_get_only_the_plugins_that_fit_them() {
    let Some(archive) = shared("home-0.1.0.tar.xz") else { return };
    let folder = tempfile::tempdir().unwrap();
    exits(0, Command::new("tar").arg("-xJf").arg(archive).arg("-C").arg(folder.path()));
    let (home, out) = (folder.path().join("sulcus"), folder.path().join("sulcus/results"));
    let before = results(&out);

    let printed = exits(0, sulcus(&home).args(["rescore", "--out", "results", "--state", "state"]));
    assert!(printed.contains("2 were measured by an older method"), "{printed}");
    assert_eq!(results(&out), before);

    // A plugin that reads only maps still reaches them.
    let keras = root().join("examples/plugins/keras");
    exits(0, sulcus(&home).args(["plugin", "pack"]).arg(keras).args(["--out", "keras.sulcus"]));
    exits(0, sulcus(&home).args(["plugin", "install", "keras.sulcus", "--state", "state"]));
    exits(0, sulcus(&home).args(["rescore", "--out", "results", "--state", "state"]));
    for (old, new) in scored(&before).iter().zip(scored(&results(&out))) {
        assert_eq!(new["plugins"].as_object().unwrap().len(), old["plugins"].as_object().unwrap().len() + 1);
        for key in
            ["/regions", "/plugins/ad", "/plugins/mci-risk", "/plugins/sex", "/provenance/norms", "/provenance/method"]
        {
            assert_eq!(new.pointer(key), old.pointer(key), "{key}");
        }
        assert_eq!(new["plugins"]["asymmetry"]["score"], old["plugins"]["asymmetry"]["score"]);
        let report = fs::read_to_string(out.join(new["id"].as_str().unwrap()).join("report.html")).unwrap();
        assert!(report.contains("Measured by method 1."));
    }

    // The daemon's table joins rows that 0.1.0 stored with a new one. The old bundle that reads regions says why it
    // has no value for the new scan.
    put(home.join("inbox/new.nii.gz"), fs::read(demo_head()).unwrap());
    let mut daemon = Daemon::start(&home, PROMPT, &["--state", "state"]);
    let is_new = |record: &&Value| record["source"]["path"].as_str().unwrap().ends_with("new.nii.gz");
    let new = daemon.wait_for("the new scan", |_| scored(&results(&out)).iter().find(is_new).cloned());
    assert_eq!(new["plugins"]["asymmetry"]["reason"]["code"], "other_method");
    assert_eq!(new["plugins"]["pytorch-example"]["status"], "done");
    let row = |id: &Value| table_rows(&out).into_iter().find(|row| row.starts_with(id.as_str().unwrap()));
    assert!(daemon.wait_for("the table", |_| row(&new["id"])).ends_with(",2,"));
    assert!(before.iter().all(|(_, record)| row(&record["id"]).unwrap().ends_with(",1,")));
}

#[test]
fn a_sites_norms_of_method_1_are_set_aside_in_plain_sight() {
    let folder = tempfile::tempdir().unwrap();
    let curve = json!({ "weights": [1.0, 0.8, 0.0, 0.0, 0.0], "log_sd": 0.1, "sd_growth": 0.0 });
    let norms = json!({
        "format": 1, "method_version": 1, "source": "A site.", "people": 20, "ages_years": [20.0, 82.0],
        "adjusted": true, "regions": { "hippocampus_left": [curve, curve, curve, curve] },
    });
    put(folder.path().join("norms.json"), norms.to_string());
    put(folder.path().join("site.toml"), "[norms]\nfile = 'norms.json'\n");
    let maps = ["wc1.nii.gz", "mwc1.nii.gz"].map(|name| demo_result().join(name));
    let printed = exits(0, sulcus(folder.path()).args(["run", "--config", "site.toml", "--out", "out"]).args(maps));
    assert!(printed.contains("belong to method 1"), "{printed}");
    let (_, record) = results(&folder.path().join("out")).remove(0);
    assert_eq!(record["qc"]["notes"][0]["code"], "site_norms_unused");
    assert!(record["provenance"]["norms"].as_str().unwrap().starts_with("built-in"));
    assert!(exits(1, sulcus(folder.path()).args(["doctor", "--config", "site.toml"])).contains("FAULT  norms"));
}

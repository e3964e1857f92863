//! What happens in watched folders.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};

use serde_json::json;
use sulcus_tests::{Daemon, exits, results, sulcus};
use tempfile::tempdir;

use super::{PROMPT, exported, put, put_maps, record_of, table_rows, tiny_image};

#[test]
fn the_demo_prints_three_scores_and_the_report() {
    let folder = tempdir().unwrap();
    let mut daemon = Daemon::start(folder.path(), "", &["--demo"]);
    daemon.wait_for_log("report.html");
    let log = daemon.log();
    for plugin in ["sex", "ad", "mci-risk"] {
        let line = log.lines().find(|line| line.starts_with(&format!("  {plugin} "))).unwrap();
        assert!(line.split_whitespace().nth(1).unwrap().parse::<f64>().is_ok(), "{line}");
    }
    assert!(daemon.stop().success());
}

#[test]
fn a_corrected_participants_table_reaches_scans_that_are_already_scored() {
    let folder = tempdir().unwrap();
    let table = |age: u32| put(folder.path().join("people.csv"), format!("participant_id,age\nanna,{age}\nbert,60\n"));
    table(50);
    put_maps(&folder.path().join("inbox"), "anna", 1);
    put_maps(&folder.path().join("inbox"), "bert", 2);
    let mut daemon = Daemon::start(folder.path(), &format!("participants = 'people.csv'\n{PROMPT}"), &[]);
    daemon.wait_for_results(2);

    table(70);
    let standing = daemon.wait_for("the old result to be superseded", |_| {
        let all = results(&folder.path().join("results"));
        let standing = all.iter().filter(|(_, record)| record["superseded_by"].is_null());
        let mut ages: Vec<_> = standing.map(|(_, record)| record["subject"]["age"].as_f64().unwrap()).collect();
        ages.sort_by(f64::total_cmp);
        (all.len() > ages.len()).then_some((all.len(), ages))
    });
    assert_eq!(standing, (3, vec![60.0, 70.0]));
}

#[test]
fn files_are_found_with_events_and_without() {
    for events in [true, false] {
        let folder = tempdir().unwrap();
        let inbox = folder.path().join("inbox");
        put(inbox.join("old.nii"), tiny_image(0));
        let mut daemon = Daemon::start(folder.path(), &format!("{PROMPT}events = {events}"), &[]);
        put(inbox.join("just/made/new.nii"), tiny_image(1));
        put(folder.path().join("tree/a/b/moved.nii"), tiny_image(2));
        fs::rename(folder.path().join("tree"), inbox.join("tree")).unwrap();
        daemon.wait_for_results(3);

        put(inbox.join("tree/a/b/later.nii"), tiny_image(3));
        put(inbox.join("old.nii"), tiny_image(4));
        fs::remove_dir_all(inbox.join("just")).unwrap();
        put(inbox.join("just/made/again.nii"), tiny_image(5));
        assert_eq!(daemon.wait_for_results(6).len(), 6);
    }
}

#[test]
fn a_copy_is_processed_once_and_a_change_again() {
    let folder = tempdir().unwrap();
    let (inbox, out) = (folder.path().join("inbox"), folder.path().join("results"));
    let mut daemon = Daemon::start(folder.path(), PROMPT, &[]);
    put_maps(&inbox.join("Jane Roe"), "a", 1);
    put_maps(&inbox.join("Jane Roe again"), "b", 1);
    let first = daemon
        .wait_for("both paths", |_| {
            results(&out).pop().filter(|(_, record)| record["source"]["other_paths"].is_array())
        })
        .1;
    assert_eq!((results(&out).len(), &first["status"]), (1, &json!("done")));
    daemon.wait_for("both in the table", |_| {
        table_rows(&out).pop().filter(|row| row.contains("wc1a") && row.contains("wc1b"))
    });

    let wc1 = first["source"]["path"].as_str().unwrap();
    File::options().write(true).open(wc1).unwrap().write_all_at(b"2", 5).unwrap();
    let is_linked =
        |all: &Vec<(_, serde_json::Value)>| all.iter().any(|(_, record)| record["superseded_by"].is_string());
    let both = daemon.wait_for("the change", |_| Some(results(&out)).filter(is_linked));
    let (old, new) = if both[0].1["id"] == first["id"] { (&both[0].1, &both[1].1) } else { (&both[1].1, &both[0].1) };
    assert_eq!((&old["superseded_by"], &new["supersedes"]), (&new["id"], &old["id"]));

    assert!(!daemon.log().contains("Roe") && daemon.log().contains(new["id"].as_str().unwrap()));
    let open = exits(
        0,
        std::process::Command::new("find").current_dir(folder.path()).args(["state", "results", "-perm", "/077"]),
    );
    assert_eq!(open, "");
}

#[test]
fn a_file_is_not_judged_until_it_is_whole() {
    let folder = tempdir().unwrap();
    let (inbox, out) = (folder.path().join("inbox"), folder.path().join("results"));
    put_maps(&folder.path().join("whole"), "", 1);
    let [wc1, mwc1] = ["wc1", "mwc1"].map(|map| fs::read(folder.path().join(format!("whole/{map}.nii.gz"))).unwrap());
    let mut daemon = Daemon::start(folder.path(), &format!("{PROMPT}incomplete_seconds = 3600"), &[]);
    let waits = |daemon: &mut Daemon, count| {
        daemon
            .wait_for("a wait", |daemon| (daemon.log().matches("Waiting for the rest").count() >= count).then_some(()));
        assert_eq!(results(&out), []);
    };
    put(inbox.join("wc1.nii.gz"), &wc1);
    waits(&mut daemon, 1);
    put(inbox.join("mwc1.nii.gz"), &mwc1[..mwc1.len() / 2]);
    waits(&mut daemon, 2);
    // As Explorer does: the full length first.
    File::options().write(true).open(inbox.join("mwc1.nii.gz")).unwrap().set_len(mwc1.len() as u64).unwrap();
    waits(&mut daemon, 3);
    put(inbox.join("mwc1.nii.gz"), &mwc1);
    assert_eq!(daemon.wait_for_results(1)[0].1["status"], "done");
    daemon.wait_for("an empty queue", |_| exported(folder.path(), "jobs").is_empty().then_some(()));
    assert_eq!(results(&out).len(), 1);
}

#[test]
fn a_messy_share_gives_one_answer_for_each_image() {
    let folder = tempdir().unwrap();
    let share = folder.path();
    put(share.join("cut.nii"), &tiny_image(0)[..2000]);
    put(share.join("text.nii.gz"), "not an image");
    put(share.join("Thumbs.db"), "not an image");
    put(share.join("._cut.nii"), "macOS");
    put(share.join("closed.nii"), tiny_image(1));
    fs::set_permissions(share.join("closed.nii"), fs::Permissions::from_mode(0o000)).unwrap();
    symlink(".", share.join("loop")).unwrap();
    put_maps(share, "good", 1);
    // The results, the state and the log are all inside the watched folder.
    let mut daemon = Daemon::start(share, &format!("{PROMPT}incomplete_seconds = 1"), &["--watch", "."]);
    daemon.wait_for_results(4);
    put(share.join("last.nii"), tiny_image(2));
    let all = daemon.wait_for_results(5);
    assert_eq!(all.len(), 5);
    assert_eq!(record_of(&all, "cut.nii")["reason"]["code"], "truncated");
    assert_eq!(record_of(&all, "text.nii.gz")["reason"]["code"], "corrupt");
    assert_eq!(record_of(&all, "wc1good.nii.gz")["status"], "done");
    if File::open(share.join("closed.nii")).is_err() {
        assert_eq!(record_of(&all, "closed.nii")["reason"]["code"], "unreadable");
    }
    assert_eq!(daemon.log().matches("link_loop").count(), 1);
    let second = exits(1, sulcus(share).args(["serve", "--http", "127.0.0.1:0"]));
    assert!(second.contains("already running"), "{second}");
}

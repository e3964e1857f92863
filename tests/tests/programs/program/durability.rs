//! Nothing is lost, whatever dies.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use sulcus_tests::{Daemon, exits, results, sulcus};
use tempfile::{tempdir, tempdir_in};

use super::{PROMPT, children, demo_head, exported, put, put_maps, signal, table_rows, tiny_image};

fn wait_until_idle(daemon: &mut Daemon) {
    daemon.wait_for("an empty queue", |daemon| exported(&daemon.folder, "jobs").is_empty().then_some(()));
}

/// Each round drops scans and kills the daemon at a random moment: in its start-up, or after a random amount of work.
fn kill_at_random(rounds: u32) {
    let (folder, mut random) = (tempdir().unwrap(), StdRng::seed_from_u64(6));
    let (inbox, out) = (folder.path().join("inbox"), folder.path().join("results"));
    let configuration = "[intake]\nquiet_seconds = 0.02";
    for round in 0..rounds {
        put_maps(&inbox, &round.to_string(), round);
        (0..3).for_each(|n| put(inbox.join(format!("{round}/{n}.nii")), tiny_image(3 * round + n)));
        let mut daemon = Daemon::spawn(folder.path(), configuration, &[]);
        let lines = random.random_range(0..12);
        daemon.wait_for("progress", |daemon| {
            (daemon.log().lines().count() >= lines || results(&out).len() == 4 * (round as usize + 1)).then_some(())
        });
        std::thread::sleep(Duration::from_micros(random.random_range(0..60_000)));
    }
    let mut daemon = Daemon::start(folder.path(), configuration, &[]);
    daemon.wait_for_results(4 * rounds as usize);
    wait_until_idle(&mut daemon);
    assert!(daemon.stop().success());

    let all = results(&out);
    let sources: BTreeSet<_> = all.iter().map(|(_, record)| record["source"]["path"].to_string()).collect();
    assert_eq!([all.len(), sources.len(), table_rows(&out).len()], [4 * rounds as usize; 3]);
    for (folder, record) in &all {
        let is_maps = record["source"]["kind"] == "finished_maps";
        assert_eq!(record["status"], if is_maps { "done" } else { "refused" });
        assert!(!is_maps || ["report.html", "wc1.nii.gz", "mwc1.nii.gz"].iter().all(|name| folder.join(name).exists()));
    }
}

#[test]
fn kills_lose_nothing() {
    kill_at_random(8);
}

#[test]
#[ignore = "slow suite"]
fn two_hundred_kills_lose_nothing() {
    kill_at_random(200);
}

#[test]
fn a_dead_worker_costs_an_attempt_a_dead_daemon_none_and_sigterm_drains() {
    let folder = tempdir().unwrap();
    put(folder.path().join("inbox/head.nii.gz"), fs::read(demo_head()).unwrap());
    let busy_worker = |daemon: &mut Daemon| {
        daemon.wait_for("a busy worker", |daemon| {
            let names = fs::read_dir(folder.path().join("results")).ok()?.flatten();
            names.filter(|entry| entry.path().join("files").exists()).last()?;
            children(daemon.pid(), "worker-process").pop()
        })
    };
    let mut daemon = Daemon::start(folder.path(), PROMPT, &[]);
    signal("KILL", busy_worker(&mut daemon));
    daemon.wait_for_log("An attempt failed");
    daemon.wait_for("the count", |_| (exported(folder.path(), "jobs")[0]["failures"] == 1).then_some(()));
    for _ in 0..3 {
        let worker = busy_worker(&mut daemon);
        signal("STOP", worker);
        drop(daemon);
        sulcus_tests::wait_for("the orphan to die", || {
            fs::read(format!("/proc/{worker}/cmdline")).unwrap_or_default().is_empty().then_some(())
        });
        daemon = Daemon::start(folder.path(), PROMPT, &[]);
    }
    assert_eq!(exported(folder.path(), "jobs")[0]["failures"], 1);
    busy_worker(&mut daemon);
    assert!(daemon.stop().success());
    assert_eq!(results(&folder.path().join("results"))[0].1["status"], "done");
}

#[test]
fn three_hangs_or_exhaustions_fail_a_scan_and_retry_queues_it_again() {
    let folder = tempdir().unwrap();
    put_maps(&folder.path().join("inbox"), "a", 1);
    let status = |daemon: &mut Daemon, wanted: &str| {
        daemon.wait_for_log(wanted);
        wait_until_idle(daemon);
        let mut all = results(&folder.path().join("results"));
        assert_eq!(all.len(), 1);
        (all.remove(0).1, daemon.log().matches("An attempt failed").count())
    };
    let retry = || assert!(exits(0, sulcus(folder.path()).arg("retry")).contains("Queued 1"));

    let mut daemon = Daemon::start(folder.path(), &format!("{PROMPT}[workers]\ntimeout_seconds = 0.005"), &[]);
    let (record, attempts) = status(&mut daemon, "Failed.");
    assert_eq!(
        (record["status"].as_str(), record["reason"]["code"].as_str(), attempts),
        (Some("failed"), Some("timeout"), 3)
    );
    retry();
    daemon.wait_for("three more", |daemon| (daemon.log().matches("Failed.").count() == 2).then_some(()));
    daemon.stop();

    retry();
    let mut daemon = Daemon::start(folder.path(), &format!("{PROMPT}[workers]\nmemory_mb = 32"), &[]);
    let (record, attempts) = status(&mut daemon, "Failed.");
    assert_eq!((record["status"].as_str(), attempts), (Some("failed"), 3));
    daemon.stop();

    retry();
    let mut daemon = Daemon::start(folder.path(), PROMPT, &[]);
    assert_eq!(status(&mut daemon, "Scored.").0["status"], "done");
}

#[test]
fn a_deleted_or_damaged_database_is_rebuilt() {
    let folder = tempdir().unwrap();
    let (sled, out) = (folder.path().join("state/sled"), folder.path().join("results"));
    let scribble = |name: &str| put(sled.join(name), vec![0xa5; 100_000]);
    let damages: [&dyn Fn(); 4] =
        [&|| (), &|| fs::remove_dir_all(&sled).unwrap(), &|| scribble("db"), &|| scribble("conf")];
    let mut before = Vec::new();
    for (round, damage) in (1..).zip(damages) {
        damage();
        put(folder.path().join(format!("inbox/{round}.nii")), tiny_image(round as u32));
        let mut daemon = Daemon::start(folder.path(), PROMPT, &[]);
        daemon.wait_for("all files", |_| (exported(folder.path(), "files").len() == round).then_some(()));
        wait_until_idle(&mut daemon);
        assert!(daemon.stop().success());
        let now = results(&out);
        assert!(before.iter().all(|result| now.contains(result)));
        assert_eq!([now.len(), exported(folder.path(), "scans").len(), table_rows(&out).len()], [round; 3]);
        before = now;
    }
}

#[test]
fn a_full_disk_pauses_intake_until_there_is_room() {
    // Little else changes the free space of a memory file system.
    let folder = tempdir_in("/dev/shm").unwrap();
    let free = exits(0, std::process::Command::new("df").args(["-m", "--output=avail"]).arg(folder.path()));
    let free_mb: u64 = free.split_whitespace().last().unwrap().parse().unwrap();
    let mut daemon = Daemon::start(folder.path(), &format!("{PROMPT}[storage]\nmin_free_mb = {}", free_mb - 20), &[]);
    put(folder.path().join("filler"), vec![1; 40 << 20]);
    put(folder.path().join("inbox/a.nii"), tiny_image(0));
    daemon.wait_for_log("disk_full");
    assert_eq!(results(&folder.path().join("results")), []);
    fs::remove_file(folder.path().join("filler")).unwrap();
    daemon.wait_for_results(1);
}

fn files_in(folder: &Path) -> usize {
    exits(0, std::process::Command::new("find").arg(folder).args(["-type", "f"])).lines().count()
}

#[test]
fn received_files_outlive_the_database_and_go_only_when_done_with() {
    let folder = tempdir().unwrap();
    let received = folder.path().join("state/received");
    put(received.join("association/whole.nii"), tiny_image(0));
    put(received.join("association/cut.nii"), &tiny_image(1)[..2000]);
    let configuration = format!("{PROMPT}incomplete_seconds = 3600\n[storage]\nretention_days = 0");
    let mut daemon = Daemon::start(folder.path(), &configuration, &[]);
    daemon.wait_for_log("Waiting for the rest");
    daemon.wait_for_log("past their retention");
    assert_eq!(results(&folder.path().join("results")).len(), 1);
    assert!(files_in(&received) == 1 && received.join("association/cut.nii").exists());
}

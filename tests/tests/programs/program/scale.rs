//! Backlogs, bursts and large folders.

use std::fs;
use std::time::{Duration, Instant};

use sulcus_tests::{Daemon, results};
use tempfile::tempdir;

use super::{PROMPT, exported, put, put_maps, record_of, tiny_image};

fn resident_mb(pid: u32) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmRSS")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

fn cpu_seconds(pid: u32) -> f64 {
    let tasks = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let stats = tasks.filter_map(|task| fs::read_to_string(task.path().join("schedstat")).ok());
    stats.map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9).sum()
}

#[test]
fn a_new_scan_goes_ahead_of_a_backlog() {
    let folder = tempdir().unwrap();
    let inbox = folder.path().join("inbox");
    (0..12).for_each(|n| put_maps(&inbox, &n.to_string(), n));
    let mut daemon = Daemon::start(folder.path(), &format!("{PROMPT}[workers]\ncount = 1"), &[]);
    let worker = daemon.wait_for("a worker", |daemon| super::children(daemon.pid(), "worker-process").pop());
    super::signal("STOP", worker);
    put(inbox.join("urgent.nii"), tiny_image(0));
    daemon.wait_for("all to be queued", |daemon| (daemon.log().matches("Queued.").count() == 13).then_some(()));
    let before = results(&folder.path().join("results")).len();
    super::signal("CONT", worker);
    let all = daemon.wait_for_results((before + 3).min(13));
    assert_eq!(record_of(&all, "urgent.nii")["status"], "refused");
}

#[test]
#[ignore = "slow suite"]
fn a_hundred_thousand_old_files_cost_little() {
    let folder = tempdir().unwrap();
    let inbox = folder.path().join("inbox");
    // Half lie in one folder, and half in a thousand.
    (0..100_000).for_each(|n| put(inbox.join(format!("{}/report-{n}.txt", n % 2 * (n % 2000))), "old"));
    let mut daemon = Daemon::start(folder.path(), "", &[]);
    let is_settled = |daemon: &Daemon| {
        std::thread::sleep(Duration::from_secs(2));
        let status = sulcus_tests::exits(0, sulcus_tests::sulcus(&daemon.folder).args(["status", "--json"]));
        status.contains("100000").then_some(())
    };
    daemon.wait_for("the backlog", is_settled);
    let (start, cpu) = (Instant::now(), cpu_seconds(daemon.pid()));
    std::thread::sleep(Duration::from_secs(20));
    let (share, mb) = ((cpu_seconds(daemon.pid()) - cpu) / start.elapsed().as_secs_f64(), resident_mb(daemon.pid()));
    let start = Instant::now();
    put(inbox.join("0/new.nii"), tiny_image(0));
    daemon.wait_for_log("Queued.");
    println!("idle: {:.2}% of a core, {mb:.0} MB; a new scan queued in {:.2?}", 100.0 * share, start.elapsed());
    assert!(share < 0.01 && mb < 150.0 && start.elapsed() < Duration::from_secs(2));
}

#[test]
#[ignore = "slow suite"]
fn a_burst_leaves_memory_flat() {
    let folder = tempdir().unwrap();
    let mut daemon = Daemon::start(folder.path(), "", &[]);
    let mut after = |scans: std::ops::Range<u32>| {
        let count = scans.end as usize;
        scans.for_each(|n| put_maps(&folder.path().join("inbox"), &n.to_string(), n));
        daemon.wait_for("the burst", |daemon| {
            std::thread::sleep(Duration::from_secs(1));
            (daemon.log().matches("Scored.").count() == count).then_some(())
        });
        let workers = super::children(daemon.pid(), "worker-process");
        (resident_mb(daemon.pid()), workers.into_iter().map(resident_mb).fold(0.0, f64::max))
    };
    let (few, many) = (after(0..20), after(20..520));
    println!("daemon and largest worker: {few:.0?} MB after 20 scans, {many:.0?} MB after 500 more");
    assert!(many.0 < few.0 + 20.0 && many.1 < few.1 + 50.0);
    assert!(exported(folder.path(), "jobs").is_empty());
}

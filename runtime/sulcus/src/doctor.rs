//! `sulcus doctor`: would the daemon work with this configuration?

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::Access;

use crate::config::{Check, Config, ConfigArgs};
use crate::disk::{self, MB};
use crate::intake::{Item, Lister, Subjects, Trouble, Walk};
use crate::{http, job, norms, pacs, plugins};

const TROUBLES_SHOWN: usize = 20;

pub fn run(args: &ConfigArgs) -> Result<ExitCode> {
    let config = args.load()?;
    let check = |subject: &str, outcome| Check { subject: subject.into(), outcome };
    let file = args.config.as_ref().map_or("none given, so the defaults".into(), |path| path.display().to_string());
    let mut checks = vec![check("configuration", Ok(file))];
    for folder in &config.watch {
        watched(folder, &config, &mut checks);
    }
    checks.push(check(&format!("out {}", config.out.display()), writable(&config.out, &config)));
    checks.push(check(&format!("state {}", config.state.display()), writable(&config.state, &config)));
    if let Some(table) = config.participants.as_deref() {
        checks.push(check("participants", Subjects::check(Some(table)).map(|()| table.display().to_string())));
    }
    let in_use = |loaded: norms::Loaded| loaded.set_aside.map_or(Ok(loaded.name), |why| Err(why.into()));
    checks.push(check("norms", norms::load(&config).and_then(in_use)));
    checks.extend([plugins::doctor, http::doctor, pacs::doctor].iter().flat_map(|doctor| doctor(&config)));

    for Check { subject, outcome } in &checks {
        match outcome {
            Ok(found) => println!("ok     {subject}: {found}"),
            Err(fault) => println!("FAULT  {subject}: {fault:#}"),
        }
    }
    Ok(if checks.iter().all(|check| check.outcome.is_ok()) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn watched(folder: &Path, config: &Config, checks: &mut Vec<Check>) {
    let subject = format!("watch {}", folder.display());
    let root = match Lister::named(folder) {
        Ok(root @ Item::Folder(..)) => root,
        _ => return checks.push(Check { subject, outcome: writable(folder, config) }),
    };
    let (mut files, mut troubles) = (0, Vec::new());
    for listing in Walk::new(Lister::new(&config.out, &config.state), vec![root]) {
        files += listing.files.len();
        troubles.extend(listing.troubles);
        let closed = listing
            .files
            .into_iter()
            .find_map(|file| Some((rustix::fs::access(&file.path, Access::READ_OK).err()?, file)));
        troubles.extend(closed.map(|(error, file)| (file.path, Trouble::Unreadable(error.into()))));
    }
    checks.push(Check { subject, outcome: Ok(format!("{files} files")) });
    checks.extend(troubles.into_iter().take(TROUBLES_SHOWN).map(|(path, trouble)| Check {
        subject: format!("{:?} ({} in the log)", path, job::group(&path.to_string_lossy())),
        outcome: if let Trouble::Loop = trouble { Ok(trouble.to_string()) } else { Err(trouble.into()) },
    }));
}

/// Checks a folder, or the nearest one above it where it is yet to be made.
fn writable(folder: &Path, config: &Config) -> Result<String> {
    let folder = std::path::absolute(folder)?;
    let nearest = folder.ancestors().find(|path| path.exists()).context("no folder above it exists")?;
    ensure!(nearest.is_dir(), "{} is not a folder", nearest.display());
    if let Err(error) = rustix::fs::access(nearest, Access::WRITE_OK | Access::EXEC_OK) {
        bail!("this user cannot write to {} ({error})", nearest.display());
    }
    let space = disk::space(nearest, &config.storage)?;
    let free = format!("{} MB free", space.free_bytes / MB);
    ensure!(!space.is_low, "only {free}, so intake would pause. Make room, or lower storage.min_free_mb");
    Ok(if nearest == folder { free } else { format!("will be made; {free}") })
}

//! `sulcus plugin install`, `list` and `remove`, and the plugins' part of `sulcus doctor`.

use std::fmt::Write as _;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::json;
use sulcus_host::{Loaded, Package, Sandbox};
use sulcus_sdk::bundle::{Input, Manifest};

use super::catalog::{self, EXTENSION, Entries, REMOVED};
use crate::cli::WrongCall;
use crate::config::{Check, Config};
use crate::disk;

pub fn install(choice: &str, config: &Config) -> Result<()> {
    let mut entries = catalog::entries(config, &[])?;
    let shipped = catalog::shipped(choice).filter(|_| !Path::new(choice).is_file());
    let package = shipped.map_or_else(|| catalog::bundle(choice, &entries), |package| Ok(package.clone()))?;
    let Manifest { name, version, .. } = &package.manifest;
    let replaced = entries.insert(name.clone(), Ok(package.clone())).and_then(Result::ok);
    vet(&package, &entries, config).with_context(|| format!("{name} was not installed"))?;

    let folder = make_folder(config)?;
    let path = |extension| folder.join(name).with_extension(extension);
    let write = || {
        if shipped.is_some() {
            remove_if_there(&path(REMOVED))?;
            return remove_if_there(&path(EXTENSION)).map(drop);
        }
        disk::replace(&path(EXTENSION), |file| {
            io::copy(&mut package.reader(), file)?;
            // The daemon may run as another user than the one who installs.
            file.set_permissions(Permissions::from_mode(0o644))
        })
    };
    write().with_context(|| format!("cannot write to {}", folder.display()))?;
    let replaced = replaced.map(|old| format!(", in place of {}", old.manifest.version)).unwrap_or_default();
    println!(
        "Installed {name} {version}{replaced}, for the state folder {}.",
        std::path::absolute(&config.state)?.display()
    );
    Ok(())
}

pub fn remove(name: &str, config: &Config) -> Result<()> {
    let entries = catalog::entries(config, &[])?;
    ensure!(entries.contains_key(name), WrongCall(format!("no plugin is named {name}. See `sulcus plugin list`.")));
    let bundle = catalog::folder(config).join(format!("{name}.{EXTENSION}"));
    let shipped_returns =
        bundle.exists() && catalog::shipped(name).is_some() && !bundle.with_extension(REMOVED).exists();
    let mut users = entries.values().flatten().filter(|package| package.manifest.uses.iter().any(|used| used == name));
    if let Some(user) = users.next().filter(|_| !shipped_returns) {
        bail!("{} uses the result of {name}. Remove it first.", user.manifest.name);
    }

    if !remove_if_there(&bundle).with_context(|| format!("cannot remove {}", bundle.display()))? {
        make_folder(config)?;
        File::create(bundle.with_extension(REMOVED)).context("cannot write to the state folder")?;
        println!("Removed {name}. `sulcus plugin install {name}` brings it back.");
    } else if shipped_returns {
        println!("Removed your {name}. The shipped one is in use again.");
    } else {
        println!("Removed {name}.");
    }
    Ok(())
}

pub fn list(names: &[String], short: bool, json: bool, config: &Config) -> Result<()> {
    let mut entries = catalog::entries(config, names)?;
    if names.iter().all(|name| entries.contains_key(name)) && !names.is_empty() {
        entries.retain(|name, _| names.contains(name));
    }
    let is_shipped =
        |package: &Package| catalog::shipped(&package.manifest.name).is_some_and(|p| p.sha256 == package.sha256);
    let mut text = String::new();
    if json {
        let items = entries.iter().map(|(name, entry)| match entry {
            Ok(package) => json!({
                "name": name,
                "version": package.manifest.version,
                "shipped": is_shipped(package),
                "bundle_sha256": package.sha256,
                "manifest": package.manifest,
                "card": (!short).then_some(&package.card),
            }),
            Err(reason) => json!({ "name": name, "reason": reason }),
        });
        writeln!(text, "{:#}", items.collect::<serde_json::Value>())?;
    }
    for (name, entry) in entries.iter().filter(|_| !json) {
        let package = match entry {
            Ok(package) => package,
            Err(reason) => {
                writeln!(text, "{name}: {reason}")?;
                continue;
            }
        };
        let Manifest { version, title, .. } = &package.manifest;
        let origin = if is_shipped(package) { "shipped" } else { "installed" };
        writeln!(text, "{name} {version} ({origin}, {}): {}", &package.sha256[..12], title.as_ref().unwrap_or(name))?;
        if !short {
            writeln!(text, "    Reads: {}\n", reads(&package.manifest))?;
            package
                .card
                .trim()
                .lines()
                .chain([""])
                .try_for_each(|line| writeln!(text, "{}", format!("    {line}").trim_end()))?;
        }
    }
    // A pager that quits early is no error.
    io::stdout().write_all(text.as_bytes()).ok();
    Ok(())
}

/// What a plugin is given, in words.
pub fn reads(manifest: &Manifest) -> String {
    let inputs = Input::ALL.into_iter().filter(|&input| manifest.needs(input)).map(|input| input.name().to_owned());
    let all: Vec<_> = inputs.chain(manifest.uses.iter().map(|name| format!("the result of {name}"))).collect();
    if all.is_empty() { "nothing".into() } else { all.join(", ") }
}

pub fn confinement(loaded: &Loaded) -> &'static str {
    if loaded.landlock { "seccomp and Landlock" } else { "seccomp (this kernel has no Landlock)" }
}

pub fn doctor(config: &Config) -> Vec<Check> {
    let entries = match catalog::entries(config, &[]) {
        Ok(entries) => entries,
        Err(error) => return vec![Check { subject: "plugins".into(), outcome: Err(error) }],
    };
    let mut checks = Vec::new();
    for (name, entry) in &entries {
        let outcome = entry.clone().map_err(Into::into).and_then(|package| {
            let loaded = vet(&package, &entries, config)?;
            Ok(format!("{} loads, confined by {}", package.manifest.version, confinement(&loaded)))
        });
        checks.push(Check { subject: format!("plugin {name}"), outcome });
    }
    for name in config.plugins.thresholds.keys().filter(|name| !entries.contains_key(*name)) {
        let outcome = Err(anyhow!("the configuration sets thresholds for it, but there is no such plugin"));
        checks.push(Check { subject: format!("plugin {name}"), outcome });
    }
    checks
}

/// Loads a plugin as a worker would, and checks what it needs from the others.
fn vet(package: &Package, entries: &Entries, config: &Config) -> Result<Loaded> {
    let Manifest { name, uses, .. } = &package.manifest;
    let (mut needed, mut seen) = (uses.clone(), Vec::new());
    while let Some(used) = needed.pop() {
        ensure!(used != *name, "the plugins that it uses lead back to it");
        let Some(Ok(other)) = entries.get(&used) else { bail!("it uses {used}, which is not installed") };
        if !seen.contains(&used) {
            needed.extend(other.manifest.uses.clone());
            seen.push(used);
        }
    }
    config.plugins.thresholds.get(name).map(|thresholds| thresholds.check(&package.manifest)).transpose()?;
    Ok(Sandbox::start(package.clone(), &super::setup(config)).loaded()?)
}

fn make_folder(config: &Config) -> Result<PathBuf> {
    let folder = catalog::folder(config);
    let make = || {
        disk::private_folder(&config.state)?;
        if !folder.exists() {
            fs::create_dir(&folder)?;
            fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
        }
        io::Result::Ok(())
    };
    make().with_context(|| format!("cannot make {}", folder.display()))?;
    Ok(folder)
}

fn remove_if_there(path: &Path) -> io::Result<bool> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        removed => removed.map(|()| true),
    }
}

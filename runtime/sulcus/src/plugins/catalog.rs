//! Which plugins there are: the shipped ones, changed by what is in the state folder's `plugins`.
//!
//! There, `NAME.sulcus` adds or replaces a plugin, and `NAME.removed` hides a shipped one. Workers look before every
//! scan, so a change needs no message to the daemon.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};

use anyhow::{Context, Result, bail};
use sulcus_host::{Package, Reason};
use sulcus_vbm::METHOD_VERSION;

use crate::cli::WrongCall;
use crate::config::Config;

const SHIPPED_BUNDLES: &[&[u8]] = &[
    include_bytes!("../../../../plugins/bundles/sex.sulcus"),
    include_bytes!("../../../../plugins/bundles/ad.sulcus"),
    include_bytes!("../../../../plugins/bundles/mci-risk.sulcus"),
];

pub const EXTENSION: &str = "sulcus";
pub const REMOVED: &str = "removed";

/// Plugins by name. A bundle that cannot be read is still an entry, so that every result says so.
pub type Entries = BTreeMap<String, Result<Package, Reason>>;

pub fn folder(config: &Config) -> PathBuf {
    config.state.join("plugins")
}

pub fn shipped(name: &str) -> Option<&'static Package> {
    all_shipped().iter().find(|package| package.manifest.name == name)
}

fn all_shipped() -> &'static [Package] {
    static SHIPPED: LazyLock<Vec<Package>> = LazyLock::new(|| {
        SHIPPED_BUNDLES.iter().map(|bytes| Package::from_bytes(bytes).expect("a shipped bundle is valid")).collect()
    });
    &SHIPPED
}

/// The readable plugins among [`entries`]. It starts no process, and reads a bundle again only when it has changed.
pub fn catalog(config: &Config, chosen: &[String]) -> Result<Vec<Package>> {
    Ok(entries(config, chosen)?.into_values().flatten().collect())
}

/// The plugins that should have a result for maps of this method. For today's method that is all of them. For an
/// older one it is those that can run on it, and the others' stored results stay.
pub fn due_on(method: u32, mut entries: Entries) -> Entries {
    let mut unfit = Vec::new();
    let is_unfit = |Package { manifest, .. }: &Package, unfit: &[String]| {
        manifest.bound_method().is_some_and(|bound| bound != method)
            || manifest.uses.iter().any(|name| unfit.contains(name))
    };
    while method != METHOD_VERSION
        && let Some(package) = entries.values().flatten().find(|package| is_unfit(package, &unfit))
    {
        let name = package.manifest.name.clone();
        entries.remove(&name);
        unfit.push(name);
    }
    entries
}

/// Every plugin; or, where any are `chosen` by name or by a bundle's path, those and the ones that they use.
pub fn entries(config: &Config, chosen: &[String]) -> Result<Entries> {
    let mut all = installed(&folder(config)).with_context(|| format!("cannot list {}", folder(config).display()))?;
    if chosen.is_empty() {
        return Ok(all);
    }
    let mut wanted = Vec::new();
    for choice in chosen {
        let package = if all.contains_key(choice) { None } else { Some(bundle(choice, &all)?) };
        wanted.push(package.as_ref().map_or(choice, |package| &package.manifest.name).clone());
        all.extend(package.map(|package| (package.manifest.name.clone(), Ok(package))));
    }
    let mut entries = Entries::new();
    while let Some(name) = wanted.pop() {
        if let Some(entry) = all.remove(&name) {
            wanted.extend(entry.iter().flat_map(|package| package.manifest.uses.clone()));
            entries.insert(name, entry);
        }
    }
    Ok(entries)
}

/// The plugin that one argument names, by name or by path.
pub fn chosen(config: &Config, choice: &str) -> Result<Package> {
    let mut all = entries(config, &[])?;
    all.remove(choice).map_or_else(|| bundle(choice, &all), |entry| Ok(entry?))
}

/// The bundle at a path that the user gave.
pub fn bundle(path: &str, known: &Entries) -> Result<Package> {
    if Path::new(path).is_dir() {
        bail!(WrongCall(format!("{path} is a folder. Make a bundle of it with `sulcus plugin pack`.")));
    }
    if !Path::new(path).is_file() {
        let names = known.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        bail!(WrongCall(format!("{path} is neither a bundle file nor a plugin's name. The plugins are: {names}.")));
    }
    open(Path::new(path)).with_context(|| path.to_owned())
}

fn installed(folder: &Path) -> std::io::Result<Entries> {
    let listing = match std::fs::read_dir(folder) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Vec::new(),
        listing => listing?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<_>>()?,
    };
    let named = |extension: &'static str| {
        let paths = listing.iter().filter(move |path| path.extension().is_some_and(|end| end == extension));
        paths.filter_map(|path| Some((path.file_stem()?.to_str().filter(|stem| !stem.starts_with('.'))?, path)))
    };

    let mut entries: Entries = all_shipped().iter().map(|p| (p.manifest.name.clone(), Ok(p.clone()))).collect();
    for (name, _) in named(REMOVED) {
        entries.remove(name);
    }
    for (name, path) in named(EXTENSION) {
        let misnamed =
            Reason::new("bundle_misnamed", "The file is not named after its plugin. Use `sulcus plugin install`.");
        let entry =
            open(path).and_then(|package| if package.manifest.name == name { Ok(package) } else { Err(misnamed) });
        entries.insert(name.to_owned(), entry);
    }
    Ok(entries)
}

/// Hashing a bundle of large models takes a second, so it is done once for each state of the file.
fn open(path: &Path) -> Result<Package, Reason> {
    type Stamp = (u64, u64, i64, i64);
    static OPENED: Mutex<BTreeMap<PathBuf, (Stamp, Package)>> = Mutex::new(BTreeMap::new());

    let unreadable = |error| Reason::new("bundle_unreadable", format!("The bundle cannot be read: {error}."));
    let file = File::open(path).map_err(unreadable)?;
    let stamp = file.metadata().map(|m| (m.ino(), m.size(), m.ctime(), m.ctime_nsec())).map_err(unreadable)?;
    let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, package)) = opened.get(path).filter(|(known, _)| *known == stamp) {
        return Ok(package.clone());
    }
    let package = Package::open(file)?;
    opened.retain(|path, _| path.exists());
    opened.insert(path.to_owned(), (stamp, package.clone()));
    Ok(package)
}

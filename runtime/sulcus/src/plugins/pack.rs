//! `sulcus plugin pack`.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::BufWriter;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use sulcus_host::{Package, Sandbox, component};
use sulcus_sdk::bundle::{self, CARD, COMPONENT, MANIFEST, Manifest};

use super::catalog::EXTENSION;
use crate::cli::WrongCall;
use crate::config::Config;

const TARGET: &str = "wasm32-unknown-unknown";

pub fn command(dir: &Path, out: Option<PathBuf>, config: &Config) -> Result<()> {
    let parent = out.as_deref().and_then(Path::parent).filter(|parent| !parent.as_os_str().is_empty());
    let parent = parent.unwrap_or(Path::new("."));
    let draft = fs::create_dir_all(parent).and_then(|()| tempfile::NamedTempFile::new_in(parent));
    let draft = draft.with_context(|| format!("cannot write in {}", parent.display()))?;
    let package = pack(dir, draft.path())?;
    Sandbox::start(package.clone(), &super::setup(config)).loaded()?;

    let Manifest { name, version, .. } = &package.manifest;
    let out = out.unwrap_or_else(|| format!("{name}.{EXTENSION}").into());
    draft.as_file().set_permissions(Permissions::from_mode(0o644))?;
    let file =
        draft.persist(&out).map_err(|error| error.error).with_context(|| format!("cannot write {}", out.display()))?;
    println!("Packed {name} {version} into {} ({} kB).", out.display(), file.metadata()?.len().div_ceil(1000));
    Ok(())
}

/// Builds the plugin in `dir`, and writes its bundle to `out`.
pub fn pack(dir: &Path, out: &Path) -> Result<Package> {
    ensure!(dir.join(MANIFEST).exists(), WrongCall(format!("there is no {MANIFEST} in {}", dir.display())));
    let read = |path: &Path| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    let text = |name| String::from_utf8(read(&dir.join(name))?).with_context(|| format!("save {name} as UTF-8"));
    let mut manifest = Manifest::parse(&text(MANIFEST)?)?;
    let card = if dir.join(CARD).exists() { text(CARD)? } else { "The plugin's author supplied no model card.".into() };

    let mut files = BTreeMap::new();
    for path in manifest.paths() {
        files.insert(path.to_owned(), read(&dir.join(path))?);
    }
    let wasm = match manifest.wasm.take() {
        Some(path) => Some(dir.join(path)),
        None => dir.join("Cargo.toml").exists().then(|| cargo_build(dir)).transpose()?,
    };
    if let Some(path) = wasm {
        files.insert(COMPONENT.to_owned(), component::wrap(read(&path)?).with_context(|| path.display().to_string())?);
    }
    bundle::write(BufWriter::new(File::create(out)?), &manifest, &card, &files)?;
    Ok(Package::open(File::open(out)?)?)
}

/// Gives the path of the module that Cargo made.
fn cargo_build(dir: &Path) -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Artifact {
        manifest_path: PathBuf,
        filenames: Vec<PathBuf>,
    }

    let mut cargo = Command::new("cargo");
    cargo.args(["build", "--release", "--lib", "--target", TARGET, "--message-format=json-render-diagnostics"]);
    let output =
        cargo.current_dir(dir).stderr(Stdio::inherit()).output().context("cannot run cargo. Is Rust installed?")?;
    ensure!(output.status.success(), "the plugin did not build. It needs the target: `rustup target add {TARGET}`");

    let ours = dir.canonicalize()?.join("Cargo.toml");
    let artifacts = output.stdout.split(|&byte| byte == b'\n').flat_map(serde_json::from_slice::<Artifact>);
    let mut files = artifacts.filter(|artifact| artifact.manifest_path == ours).flat_map(|artifact| artifact.filenames);
    files
        .find(|path| path.extension().is_some_and(|extension| extension == "wasm"))
        .context("Cargo made no .wasm file. Cargo.toml needs `crate-type = [\"cdylib\"]` under [lib]")
}

//! `sulcus plugin new`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use sulcus_sdk::bundle::{SDK_SOURCES, is_code};

use crate::cli::WrongCall;

/// Cargo takes any folder with a `Cargo.toml` for a package, so the templates have other names.
const TEMPLATES: [(&str, &str); 6] = [
    ("Cargo.toml", include_str!("template/project.toml")),
    ("plugin.toml", include_str!("template/plugin.toml")),
    ("card.md", include_str!("template/card.md")),
    ("src/lib.rs", include_str!("template/lib.rs")),
    ("sdk/Cargo.toml", include_str!("template/sdk.toml")),
    (".gitignore", "/target\n/*.sulcus\n"),
];

pub fn new(dir: &Path) -> Result<()> {
    let folder = dir.canonicalize().or_else(|_| std::path::absolute(dir))?;
    let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase().replace([' ', '.'], "-");
    let rule = "a plugin is named after its folder, so name that with the letters a to z, digits, - and _";
    ensure!(is_code(&name), WrongCall(rule.into()));

    let fill = |text: &str| text.replace("PLUGIN_NAME", &name).replace("SDK_VERSION", env!("CARGO_PKG_VERSION"));
    let project = TEMPLATES.map(|(path, text)| (dir.join(path), fill(text)));
    let sdk = SDK_SOURCES.map(|(path, text)| (dir.join("sdk").join(path), text.to_owned()));
    for (path, _) in project.iter().chain(&sdk) {
        ensure!(!path.exists(), WrongCall(format!("{} is already there", path.display())));
    }
    for (path, text) in project.iter().chain(&sdk) {
        let written = fs::create_dir_all(path.parent().unwrap_or(dir)).and_then(|()| fs::write(path, text));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    let dir = dir.display();
    println!("Made the plugin {name}. Its code is {dir}/src/lib.rs. Next:\n");
    println!("    rustup target add wasm32-unknown-unknown");
    println!("    sulcus plugin pack {dir} --out {name}.sulcus");
    println!("    sulcus plugin check {name}.sulcus");
    println!("    sulcus plugin install {name}.sulcus");
    Ok(())
}

//! Making a component from a compiler's output, and reading a component's interface without compiling it.

use anyhow::Context;
use sulcus_sdk::bundle::WIT;
use wasmparser::{Parser, Payload};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};

use crate::Reason;

/// The interface that this host provides. It runs plugins built for the same major and no later minor version.
pub const INTERFACE: [u32; 2] = [1, 0];

const EXPORT: &str = "sulcus:plugin/classifier@";
const IMPORTS: [&str; 2] = ["sulcus:plugin/host@", "sulcus:plugin/types@"];

/// Wraps a core module as a component. A component is given back as it is.
pub fn wrap(mut wasm: Vec<u8>) -> anyhow::Result<Vec<u8>> {
    if Parser::is_component(&wasm) {
        return Ok(wasm);
    }
    anyhow::ensure!(Parser::is_core_wasm(&wasm), "the file is not WebAssembly");
    // Bindings from wit-bindgen carry the interface that they were made for. Other modules are taken to mean ours.
    let stamp =
        |payload| matches!(payload, Payload::CustomSection(section) if section.name().starts_with("component-type"));
    if !Parser::new(0).parse_all(&wasm).map_while(Result::ok).any(stamp) {
        let mut resolve = wit_parser::Resolve::default();
        let package = resolve.push_str("plugin.wit", WIT)?;
        let world = resolve.select_world(&[package], None)?;
        embed_component_metadata(&mut wasm, &resolve, world, StringEncoding::UTF8)?;
    }
    let wrapped = ComponentEncoder::default().validate(true).module(&wasm).and_then(|mut encoder| encoder.encode());
    wrapped.context("the module does not fit the plugin interface, which has no WASI and no other imports")
}

/// Gives the version of the interface that a component exports, if this host provides that and all that it imports.
pub(crate) fn check_interface(component: &[u8]) -> Result<String, Reason> {
    let invalid = |error: &dyn std::fmt::Display| {
        Reason::new("component_invalid", format!("The plugin's code is not a plugin component: {error}."))
    };
    let (imports, exports) = outer_names(component).map_err(|error| invalid(&error))?;
    let version = exports.iter().find_map(|name| name.strip_prefix(EXPORT));
    let version = version.ok_or_else(|| invalid(&"it does not export sulcus:plugin/classifier"))?;

    let mut numbers = version.split('.').map(|number| number.parse::<u32>().ok());
    let [major, minor] = INTERFACE;
    if numbers.next() != Some(Some(major)) || numbers.next().flatten().is_none_or(|theirs| theirs > minor) {
        let message = format!(
            "The plugin was built for interface {version}, and this version of Sulcus provides {major}.{minor}. \
             Rebuild the plugin, or change the version of Sulcus."
        );
        return Err(Reason::new("interface_version", message));
    }
    if let Some(name) = imports.iter().find(|name| !IMPORTS.iter().any(|known| name.starts_with(known))) {
        let message = format!("The plugin imports `{name}`. Plugins have no files, clock, network or other imports.");
        return Err(Reason::new("unknown_import", message));
    }
    Ok(version.to_owned())
}

fn outer_names(component: &[u8]) -> wasmparser::Result<(Vec<&str>, Vec<&str>)> {
    let (mut imports, mut exports, mut depth) = (Vec::new(), Vec::new(), 0);
    for payload in Parser::new(0).parse_all(component) {
        match payload? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentImportSection(section) if depth == 1 => {
                for import in section {
                    imports.push(import?.name.name);
                }
            }
            Payload::ComponentExportSection(section) if depth == 1 => {
                for export in section {
                    exports.push(export?.name.name);
                }
            }
            _ => {}
        }
    }
    Ok((imports, exports))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_the_wit_packages() {
        let [major, minor] = INTERFACE;
        assert!(WIT.starts_with(&format!("package sulcus:plugin@{major}.{minor}.")));
    }
}

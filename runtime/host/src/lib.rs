//! Loads, sandboxes and runs Sulcus plugins. Each plugin has a confined process of its own.
//!
//! - [`Package`] is a bundle file with its manifest and hash.
//! - [`Pool`] keeps a [`Sandbox`] warm for each package, and scores a [`Scan`] with all of them.
//! - `verdict` decides whether a plugin applies, and turns its answer into a [`PluginResult`].
//! - `inside` is the confined process, entered through [`serve`]; `protocol` is what passes between the two.
//! - [`component`] makes and inspects WebAssembly components, and `cache` keeps their compiled code.

mod cache;
pub mod component;
mod inside;
mod package;
mod pool;
mod protocol;
mod record;
mod sandbox;
mod verdict;

pub use inside::serve;
pub use package::Package;
pub use pool::{Pool, Scan, Scored, Thresholds};
pub use protocol::wit::{Origin, Region, Sex, Volumes};
pub use protocol::{Limits, Loaded};
pub use record::{Finding, Flag, PluginResult, Reason, Status};
pub use sandbox::{Sandbox, Setup};

//! Loads, sandboxes and runs Sulcus plugins.

mod record;

pub use record::{Finding, Flag, PluginResult, Reason, Status};

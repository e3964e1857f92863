//! What passes between the host and a plugin's process.
//!
//! The host sends [`Request::Load`] and then three files: the bundle, the compiled code, and the maps. The last two are
//! in shared memory. After the reply it sends one [`Request::Score`] for each scan.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sulcus_sdk::VOXELS;

use crate::Reason;

#[allow(missing_docs)]
pub mod bindings {
    wasmtime::component::bindgen!({
        path: "../../sdk/wit",
        additional_derives: [serde::Serialize, serde::Deserialize],
    });
}

pub use bindings::sulcus::plugin::types as wit;

/// The maps file has room for four maps: `wc1`, `mwc1`, `t1`, and the plugin's own.
pub const MAP_BYTES: usize = VOXELS * size_of::<f32>();
pub const OUTPUT_MAP_OFFSET: usize = 3 * MAP_BYTES;
pub const MAX_CODE_BYTES: u64 = 256 << 20;

/// What one plugin may use.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    /// The time to load, and the time for one scan, models included.
    pub timeout: Duration,
    /// The memory of its process, models included.
    pub memory_bytes: u64,
    /// The processor time of its WebAssembly code for one scan.
    pub code_time: Duration,
    /// The memory of its WebAssembly code.
    pub code_memory_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    Load { limits: Limits, bundle_bytes: u64, code_bytes: u64, has_models: bool },
    Score { scan: wit::Scan, maps: [bool; 3] },
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Loaded(Result<Loaded, Reason>),
    Scored(Run),
}

/// How a plugin was loaded.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Loaded {
    /// The version of the interface that its component was built for; `None` for a plugin without code.
    pub interface: Option<String>,
    /// Whether its code had to be compiled, because the cache did not have it.
    pub compiled: bool,
    /// Whether the kernel enforces Landlock. Seccomp is always enforced.
    pub landlock: bool,
    /// The time to read, compile and prepare it.
    pub seconds: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Run {
    /// An output's map is left empty here, and its values are in the maps file.
    pub answer: Result<wit::Answer, Reason>,
    pub log: Vec<String>,
    pub inference_seconds: f64,
}

//! Runs ONNX models on the CPU with tract, on the threads of rayon's current pool. Opens no file.
//!
//! - [`Model`] loads a model from bytes and runs it.
//! - `vet` refuses what cannot or must not be loaded.
//! - [`bench`] times a model by layer.

mod bench;
mod error;
mod model;
mod vet;

pub use bench::{Bench, LayerTime, bench};
pub use error::Error;
pub use model::{Model, Port};

//! Runs ONNX models on the CPU with tract, on the threads of rayon's current pool. Opens no file.
//!
//! - [`Model`] loads a model from bytes and runs it.
//! - `vet` refuses what cannot or must not be loaded.
//! - `rewrite` finds the stretches of tract's graph that `layers` run faster, in the arenas of `memory`.
//! - [`bench`] times a model by layer.

mod bench;
mod error;
mod layers;
mod memory;
mod model;
mod rewrite;
mod vet;

pub use bench::{Bench, LayerTime, bench};
pub use error::Error;
pub use model::{Model, Port};

#[cfg(test)]
mod tests;

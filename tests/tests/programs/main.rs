//! Tests of the built programs. Build them first: `cargo build --release --workspace`.

mod infer;
mod pacs;
mod plugin;
mod program;
mod train;
mod vbm;
mod web;

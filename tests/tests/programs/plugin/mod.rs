//! Plugins and their sandbox.

mod authoring;
mod explain;
mod fixtures;
mod running;
mod sandbox;

//! Registration: an affine fit, then smooth deformations composed onto it.

pub mod affine;
pub mod deform;
mod warp;

pub use warp::{Locator, Warp};

#[cfg(test)]
mod tests;

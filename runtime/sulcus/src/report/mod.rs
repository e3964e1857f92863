//! `report.html`, and the pictures that other outputs share.

pub mod picture;
pub mod slices;

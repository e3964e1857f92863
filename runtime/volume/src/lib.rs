//! Voxel grids, geometry, resampling, filters and NIfTI files.
//!
//! - [`Point`], [`Affine`] and [`Grid`] carry their coordinate space in their type: [`Voxel`],
//!   [`Scanner`] or [`Template`].
//! - [`Volume`] is a grid with a value in each voxel. It can be cropped, smoothed, shrunk and
//!   resampled, and a [`Sampler`] reads between its voxels.
//! - [`nifti`] reads and writes files, and [`statistics`] summarises voxel values.

mod filter;
mod geometry;
pub mod nifti;
mod sample;
pub mod statistics;
mod volume;

pub use geometry::{Affine, Grid, Point, Scanner, Template, Voxel, spm_grid};
pub use sample::{Blend, FastAffine, Sampler};
pub use volume::{MAX_VOXELS, Volume};

#[cfg(test)]
mod tests;

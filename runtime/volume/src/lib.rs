//! Voxel grids, geometry, resampling, filters and NIfTI files.
//!
//! - [`Point`], [`Affine`] and [`Grid`] carry their coordinate space in their type: [`Voxel`],
//!   [`Scanner`] or [`Template`].
//! - [`Volume`] is a grid with a value in each voxel.
//! - [`nifti`] reads and writes files.

mod geometry;
pub mod nifti;
mod volume;

pub use geometry::{Affine, Grid, Point, Scanner, Template, Voxel, spm_grid};
pub use volume::{MAX_VOXELS, Volume};

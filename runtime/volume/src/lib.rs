//! Voxel grids, geometry, resampling, filters and NIfTI files.

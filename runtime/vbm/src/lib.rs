//! Voxel-based morphometry of T1 brain scans.

//! Training and norms.

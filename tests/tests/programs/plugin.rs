//! Plugins and their sandbox.

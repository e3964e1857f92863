//! Loads, sandboxes and runs Sulcus plugins.

//! Write and bundle Sulcus plugins.

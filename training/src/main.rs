//! Trains classifiers and exports them as Sulcus plugins.

fn main() {}

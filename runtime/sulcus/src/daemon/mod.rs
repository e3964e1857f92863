//! `sulcus serve`.

mod handle;

pub use handle::*;

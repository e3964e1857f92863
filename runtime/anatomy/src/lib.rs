//! Finds a head's pose and structures with three trained networks. `docs/anatomy.md` describes them.
//!
//! - [`Networks::locate`] finds the pose, in `locate`.
//! - [`Networks::cranium`] segments all that the skull holds, at 2 mm, in `cranium`.
//! - [`Networks::deep`] segments the deep grey matter and medial temporal lobes, at 1 mm, in `deep`.
//!
//! [`field`] says what each network sees, `structure` what it tells apart, and `network` runs it.
//! `sulcus-train anatomy` makes the weights in `assets/`.

mod cranium;
mod deep;
pub mod field;
mod locate;
mod network;
mod softmax;
mod structure;

pub use cranium::Cranium;
pub use deep::Deep;
pub use locate::Location;
pub use network::{Networks, Shares, unpack};
pub use softmax::softmax;
pub use structure::{CLASSES, COARSE_CLASSES, FINE_CLASSES, Side, Structure};

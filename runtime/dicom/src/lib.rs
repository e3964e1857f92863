//! DICOM series, T1 selection, result objects and DIMSE.
//!
//! The way in:
//!
//! 1. [`read_headers`] recognises a file by its content and gives a [`Header`] for each instance in it.
//! 2. [`assemble`] groups headers into [`Series`], each split into [`Stack`]s of parallel slices.
//! 3. [`Series::scans`] chooses the 3D T1 volumes and gives each [`Scan`] a [`Verdict`].
//! 4. [`Scan::load`] and [`Stack::load`] decode the pixels.
//!
//! Only the first and last step touch files, and what passes between the steps is serialisable.
//!
//! [`write`](mod@write) makes the result objects, [`net`] receives, sends and queries, and [`limits`] bounds it all.

mod error;
pub mod limits;
pub mod net;
mod pixels;
mod read;
mod select;
mod series;
mod stack;
#[cfg(test)]
mod tests;
pub mod write;

pub use error::{Error, Reason};
pub use pixels::Image;
pub use read::{About, Header, Location, Sex, read_headers};
pub use select::{Arrival, Rules, Scan, Verdict};
pub use series::{Series, assemble};
pub use stack::Stack;

/// The Manufacturer of every object that Sulcus writes, by which it knows them again.
const MANUFACTURER: &str = "Sulcus";

/// The SHA-256 of several values, each taken with its length.
fn digest<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> [u8; 32] {
    use sha2::Digest;
    let mut hasher = sha2::Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize().into()
}

/// A name of 32 hexadecimal digits for these values, which gives none of them away.
pub fn opaque_name<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    hex::encode(&digest(parts)[..16])
}

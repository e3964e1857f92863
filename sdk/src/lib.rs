//! Write Sulcus plugins: implement [`Plugin`], call [`export!`], and describe the plugin in `plugin.toml`.
//!
//! ```
//! use sulcus_sdk::{Error, Output, Plugin, Scan};
//!
//! struct SmallHippocampus;
//!
//! impl Plugin for SmallHippocampus {
//!     fn score(scan: &Scan) -> Result<Output, Error> {
//!         let z = scan.region("hippocampus_left")?.z.ok_or(Error::not_applicable("The maps have no z-scores."))?;
//!         Ok(Output::new(1.0 / (1.0 + (z + 2.0).exp())))
//!     }
//! }
//!
//! sulcus_sdk::export!(SmallHippocampus);
//!
//! let scan = Scan::default().with_region("hippocampus_left", 2.9, Some(-2.0));
//! assert_eq!(SmallHippocampus::score(&scan).unwrap().value, 0.5);
//! ```
//!
//! - [`Scan`] is what a plugin is given, and [`Output`] what it gives back.
//! - `bundle`, behind the feature of that name, is the `.sulcus` file format, for programs that read or write it.

#[cfg(feature = "bundle")]
pub mod bundle;
#[doc(hidden)]
pub mod guest;
mod output;
mod scan;

pub use output::{Error, Finding, Flag, Output};
pub use scan::{GRID, MapKind, Origin, Region, Scan, Sex, VOXELS, Volumes};

/// A classifier or a measurement. Each scan gets a fresh instance, so statics do not last.
pub trait Plugin {
    /// Scores one scan.
    fn score(scan: &Scan) -> Result<Output, Error>;
}

/// Writes a line that `sulcus plugin check` shows. In native tests it goes to standard error.
pub fn log(message: &str) {
    if cfg!(target_arch = "wasm32") { guest::host::log(message) } else { eprintln!("{message}") }
}

/// Makes a [`Plugin`] the one that the component exports.
#[macro_export]
macro_rules! export {
    ($plugin:ty) => {
        #[doc(hidden)]
        pub struct SulcusExport;

        impl $crate::guest::Guest for SulcusExport {
            fn score(scan: $crate::guest::wit::Scan) -> $crate::guest::wit::Answer {
                $crate::guest::score::<$plugin>(scan)
            }
        }

        #[cfg(target_arch = "wasm32")]
        $crate::guest::bindings::export_component!(SulcusExport with_types_in $crate::guest::bindings);
    };
}

//! Voxel-based morphometry of T1 brain scans. `docs/method.md` explains the method and gives its figures.
//!
//! [`preprocess`] runs `pipeline`, which calls, in order:
//! - `scan` and `register::pose`: a standard voxel order and size, and where the head lies;
//! - `intensity`: the bias field and each tissue's brightness;
//! - `segment`, with `enlarged` and `strip`: tissue fractions, without skull or dura;
//! - `normalise`: the warp to the `template`, and the maps on SPM's grid;
//! - `regions` and `temporal`: regional volumes;
//! - `inspect` and `quality`, between the others: measures, and the limits on them.
//!
//! `smooth_field` and `lbfgs` fit both the bias and the warps. `finished` measures another tool's maps.
//! `maps` holds what is returned, and `statistics` the summaries that several steps use.

#[doc(hidden)]
pub mod build_template;
mod enlarged;
mod finished;
mod inspect;
mod intensity;
mod lbfgs;
mod maps;
mod normalise;
mod pipeline;
mod quality;
mod regions;
mod register;
mod scan;
mod segment;
mod smooth_field;
mod statistics;
mod strip;
mod template;
mod temporal;

use sulcus_volume::Volume;

pub use maps::{Maps, Native, Origin, TissueVolumes};
pub use quality::{Concern, Quality};
pub use regions::Atlas;
pub use temporal::MEDIAL_TEMPORAL;

/// Changes whenever the same scan would give other maps. Norms belong to one version.
pub const METHOD_VERSION: u32 = 1;

/// What to make besides the template-space maps.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Also give the tissue maps on the scan's own grid.
    pub native_maps: bool,
}

/// Turns a T1 scan into maps, or says why it cannot be scored.
pub fn preprocess(t1: Volume, options: Options) -> Result<Maps, Concern> {
    pipeline::run(t1, options, &template::SHIPPED)
}

/// Measures a `wc1` and `mwc1` pair that another tool made in SPM's space.
pub fn from_finished_maps(wc1: Volume, mwc1: Volume) -> Result<Maps, Concern> {
    finished::measure(wc1, mwc1, &template::SHIPPED)
}

/// The CerebrA atlas on SPM's grid.
pub fn atlas() -> &'static Atlas {
    &template::SHIPPED.atlas
}

/// Unpacks the template now, so that the first scan need not wait for it.
pub fn warm_up() {
    std::sync::LazyLock::force(&template::SHIPPED);
}

/// Colin27, a real head at 1 mm, as a `.nii.gz` file.
pub static DEMO_HEAD: &[u8] = include_bytes!("../assets/colin27.nii.gz");

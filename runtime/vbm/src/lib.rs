//! Voxel-based morphometry of T1 brain scans.

#[doc(hidden)]
pub mod build_template;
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
mod template;
mod temporal;

use sulcus_volume::Volume;

pub use maps::{Maps, Native, Origin, TissueVolumes};
pub use quality::{Concern, Quality};
pub use regions::Atlas;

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

pub(crate) fn tune(name: &str, default: f32) -> f32 {
    std::env::var(name).ok().map_or(default, |v| v.parse().unwrap())
}

pub(crate) fn dump<S>(name: &str, volume: &Volume<f32, S>) {
    if let Ok(dir) = std::env::var("DUMP") {
        let bytes: Vec<u8> = volume.data.iter().flat_map(|v| ((v * 1000.0).round() as i16).to_le_bytes()).collect();
        std::fs::write(format!("{dir}/{name}.i16"), bytes).unwrap();
    }
}

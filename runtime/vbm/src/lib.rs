//! Voxel-based morphometry of T1 brain scans.

mod maps;
mod quality;

use sulcus_volume::{Template, Volume};

pub use maps::{Atlas, Maps, Native, Origin, TissueVolumes};
pub use quality::{Concern, Quality};

/// Changes whenever the same scan would give other maps. Norms belong to one version.
pub const METHOD_VERSION: u32 = 1;

/// What to make besides the template-space maps.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Also give the tissue maps on the scan's own grid.
    pub native_maps: bool,
}

/// Turns a T1 scan into maps, or says why it cannot be scored.
pub fn preprocess(_t1: Volume, _options: Options) -> Result<Maps, Concern> {
    Err(Concern { code: "not_built".into(), message: "Preprocessing is not built yet.".into() })
}

/// Measures a `wc1` and `mwc1` pair that another tool made in SPM's space.
pub fn from_finished_maps(wc1: Volume, mwc1: Volume) -> Result<Maps, Concern> {
    let (wc1, mwc1): (Volume<f32, Template>, _) = (wc1.assume_space(), mwc1.assume_space());
    let gm = mwc1.data.iter().map(|&v| f64::from(v)).sum::<f64>() * mwc1.grid.voxel_ml();
    Ok(Maps {
        origin: Origin::FinishedMaps,
        wc1,
        mwc1,
        t1: None,
        wc2: None,
        wc3: None,
        native: None,
        volumes_ml: TissueVolumes { gm, wm: None, csf: None, tiv: None },
        regions_ml: Default::default(),
        quality: Quality::default(),
        seconds: Vec::new(),
    })
}

/// The CerebrA atlas on SPM's grid.
pub fn atlas() -> &'static Atlas {
    static ATLAS: std::sync::LazyLock<Atlas> =
        std::sync::LazyLock::new(|| Atlas { labels: Volume::filled(sulcus_volume::spm_grid(), 0), names: Vec::new() });
    &ATLAS
}

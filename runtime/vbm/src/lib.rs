//! Voxel-based morphometry of T1 brain scans. `docs/method.md` explains the method and gives its figures.
//!
//! [`preprocess`] runs `pipeline`, which calls, in order:
//! - `scan`: a standard voxel order and size;
//! - the networks of [`sulcus_anatomy`]: the pose and the structures, and from them each tissue's `prior`;
//! - `intensity`: the bias field and each tissue's brightness;
//! - `segment`, with `enlarged`: tissue fractions;
//! - `normalise`, with `register`: the warp to the `template`, and the maps on SPM's grid;
//! - `labels`, with `regions`: each voxel's label and each region's volume;
//! - `inspect` and `quality`, between the others: measures, and the limits on them.
//!
//! `smooth_field` and `lbfgs` fit both the bias and the warp. `finished` measures another tool's maps.
//! `maps` holds what is returned, and `seen` what a refusal shows.

#[doc(hidden)]
pub mod build_template;
mod enlarged;
mod finished;
mod inspect;
mod intensity;
mod labels;
mod lbfgs;
mod maps;
mod normalise;
mod pipeline;
mod prior;
mod quality;
mod regions;
mod register;
mod scan;
mod seen;
mod segment;
mod smooth_field;
mod template;

use std::sync::LazyLock;

use sulcus_anatomy::Networks;
use sulcus_volume::{Affine, Scanner, Volume};

pub use maps::{Maps, Native, Origin, Refusal, TissueVolumes};
pub use quality::{Concern, Quality};
pub use regions::{Atlas, Label, MEDIAL_TEMPORAL, freesurfer_number};
pub use seen::Seen;
use template::{Assets, Template};

/// Changes whenever the same scan would give other maps. Norms belong to one version.
pub const METHOD_VERSION: u32 = 2;

static NETWORKS: LazyLock<Networks> = LazyLock::new(|| on_own_threads(Networks::shipped));
static TEMPLATE: LazyLock<Template> = LazyLock::new(|| on_own_threads(|| Template::new(Assets::embedded())));

/// Makes a lazy value outside the shared pool, whose threads could steal a job that waits for this very value.
fn on_own_threads<T: Send>(make: fn() -> T) -> T {
    let pool = rayon::ThreadPoolBuilder::new().build().expect("threads can be started");
    std::thread::scope(|scope| scope.spawn(|| pool.install(make)).join().expect("what is embedded is valid"))
}

/// What to make besides the template-space maps.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Also give the tissue maps on the scan's own grid.
    pub native_maps: bool,
}

/// Turns a T1 scan into maps, or says why it cannot be scored.
pub fn preprocess(t1: Volume, options: Options) -> Result<Maps, Box<Refusal>> {
    pipeline::run(t1, options, &NETWORKS, &TEMPLATE)
}

/// Measures a `wc1` and `mwc1` pair that another tool made in SPM's space.
pub fn from_finished_maps(wc1: Volume, mwc1: Volume) -> Result<Maps, Concern> {
    finished::measure(wc1, mwc1, &TEMPLATE)
}

/// The affine map from the template to a brain that is roughly upright, and has nothing around it.
/// Its white matter must be brighter than its grey. The networks learn their poses from this.
pub fn pose_of_brain(brain: &Volume) -> Affine<sulcus_volume::Template, Scanner> {
    normalise::pose_of_brain(brain, &TEMPLATE)
}

/// The CerebrA atlas on SPM's grid.
pub fn atlas() -> &'static Atlas {
    &TEMPLATE.atlas
}

/// Loads the networks and the template now, so that the first scan need not wait for them.
pub fn warm_up() {
    LazyLock::force(&NETWORKS);
    LazyLock::force(&TEMPLATE);
}

/// Colin27, a real head, brought from the size of a template to that of an ordinary man, as a `.nii.gz` file.
pub static DEMO_HEAD: &[u8] = include_bytes!("../assets/colin27.nii.gz");

//! What a plugin is given.

use crate::guest::{host, wit};
use crate::{Error, Output};

/// Voxels of 1.5 mm along each axis of a map. Voxel `[i, j, k]` is at `i + 121 * (j + 145 * k)` in memory,
/// and at `(90 - 1.5 i, 1.5 j - 126, 1.5 k - 72)` mm in SPM's space.
pub const GRID: [usize; 3] = [121, 145, 121];

/// The number of values in a map.
pub const VOXELS: usize = GRID[0] * GRID[1] * GRID[2];

/// An image on [`GRID`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MapKind {
    /// Grey-matter density, 0 to 1.
    Wc1,
    /// Grey-matter volume: density times the Jacobian.
    Mwc1,
    /// The bias-corrected scan, with white matter at 1 and everything outside the brain at 0.
    T1,
}

/// The sex on record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Sex {
    Female,
    Male,
}

/// Who made the maps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    /// Sulcus, from a T1 scan.
    #[default]
    Sulcus,
    /// Another tool. There is then no T1, no head size and no z-score.
    FinishedMaps,
}

/// Whole-brain volumes in ml. Finished maps tell only of grey matter.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Volumes {
    /// Grey matter.
    pub gm: f64,
    /// White matter.
    pub wm: Option<f64>,
    /// Cerebrospinal fluid.
    pub csf: Option<f64>,
    /// Total intracranial volume.
    pub tiv: Option<f64>,
}

/// One region of the atlas.
#[derive(Clone, Debug, PartialEq)]
pub struct Region {
    /// Such as `hippocampus_left`.
    pub name: String,
    /// Its volume; for a part of the cortex, that of its grey matter.
    pub ml: f64,
    /// Standard deviations above the norm for this head size, and for this age and sex where known.
    pub z: Option<f64>,
}

type StandIn = Box<dyn Fn(&[f32]) -> Vec<f32>>;

/// One scan. What the manifest does not list is absent or empty.
///
/// A native test starts from `Scan::default()`, sets fields, and supplies the rest with the `with_` methods.
#[derive(Default)]
pub struct Scan {
    /// Who made the maps.
    pub origin: Origin,
    /// Years.
    pub age: Option<f64>,
    /// The sex on record.
    pub sex: Option<Sex>,
    /// The manifest's threshold, unless the site's configuration sets another.
    pub threshold: Option<f64>,
    /// The same for the screening threshold.
    pub screening_threshold: Option<f64>,
    /// Whole-brain volumes.
    pub volumes: Option<Volumes>,
    /// Every region of the atlas.
    pub regions: Vec<Region>,
    /// The outputs, without maps, of the plugins that the manifest `uses`.
    pub results: Vec<(String, Output)>,
    maps: Vec<(MapKind, Vec<f32>)>,
    files: Vec<(String, Vec<u8>)>,
    models: Vec<(String, StandIn)>,
}

const HOSTED: bool = cfg!(target_arch = "wasm32");

impl Scan {
    /// The region with this name.
    pub fn region(&self, name: &str) -> Result<&Region, Error> {
        let region = self.regions.iter().find(|region| region.name == name);
        region.ok_or_else(|| Error::Failed(format!("There is no region `{name}`. Does `inputs` list \"regions\"?")))
    }

    /// Another plugin's output.
    pub fn result(&self, plugin: &str) -> Result<&Output, Error> {
        find(&self.results, plugin).ok_or_else(|| Error::Failed(format!("`uses` does not list \"{plugin}\".")))
    }

    /// A copy of a map that the manifest lists.
    pub fn map(&self, kind: MapKind) -> Result<Vec<f32>, Error> {
        if HOSTED {
            let kind = match kind {
                MapKind::Wc1 => wit::MapKind::Wc1,
                MapKind::Mwc1 => wit::MapKind::Mwc1,
                MapKind::T1 => wit::MapKind::T1,
            };
            return host::map(kind).map_err(Error::Failed);
        }
        find(&self.maps, &kind).cloned().ok_or_else(|| not_supplied("with_map"))
    }

    /// A data file that the manifest lists.
    pub fn file(&self, name: &str) -> Result<Vec<u8>, Error> {
        if HOSTED {
            return host::file(name).map_err(Error::Failed);
        }
        find(&self.files, name).cloned().ok_or_else(|| not_supplied("with_file"))
    }

    /// Runs a model of the bundle on values in row-major order. An ensemble gives its mean.
    pub fn infer(&self, model: &str, input: &[f32]) -> Result<Vec<f32>, Error> {
        if HOSTED {
            return host::infer(model, input).map_err(Error::Failed);
        }
        find(&self.models, model).map(|run| run(input)).ok_or_else(|| not_supplied("with_model"))
    }

    /// Runs a model on the maps, crop and channel order that its manifest entry names.
    /// The maps are not copied through the plugin.
    pub fn infer_on_maps(&self, model: &str) -> Result<Vec<f32>, Error> {
        if HOSTED { host::infer_on_maps(model).map_err(Error::Failed) } else { self.infer(model, &[]) }
    }

    /// Adds a region, for a native test.
    pub fn with_region(mut self, name: &str, ml: f64, z: Option<f64>) -> Self {
        self.regions.push(Region { name: name.to_owned(), ml, z });
        self
    }

    /// Adds another plugin's output, for a native test.
    pub fn with_result(mut self, plugin: &str, output: Output) -> Self {
        self.results.push((plugin.to_owned(), output));
        self
    }

    /// Adds a map, for a native test.
    pub fn with_map(mut self, kind: MapKind, values: Vec<f32>) -> Self {
        self.maps.push((kind, values));
        self
    }

    /// Adds a data file, for a native test.
    pub fn with_file(mut self, name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        self.files.push((name.to_owned(), bytes.into()));
        self
    }

    /// Stands a function in for a model, for a native test. [`Self::infer_on_maps`] calls it with no input.
    pub fn with_model(mut self, name: &str, run: impl Fn(&[f32]) -> Vec<f32> + 'static) -> Self {
        self.models.push((name.to_owned(), Box::new(run)));
        self
    }
}

fn find<'a, K: PartialEq<Q>, Q: ?Sized, V>(pairs: &'a [(K, V)], key: &Q) -> Option<&'a V> {
    pairs.iter().find(|(candidate, _)| candidate == key).map(|(_, value)| value)
}

fn not_supplied(method: &str) -> Error {
    Error::Failed(format!("Outside Sulcus, the test must supply this with `Scan::{method}`."))
}

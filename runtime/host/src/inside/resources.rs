//! The maps, models and data files that a plugin may use. Nothing in here changes with a scan but the maps.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::sync::Arc;

use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap};
use sulcus_inference::Model;
use sulcus_sdk::VOXELS;
use sulcus_sdk::bundle::{self, Bundle, Input, Manifest};

use super::tensor;
use crate::Reason;
use crate::protocol::{MAP_BYTES, OUTPUT_MAP_OFFSET};

/// The address of the three input maps in shared memory. They stay mapped until the process ends.
pub struct SharedMaps(usize);

impl SharedMaps {
    pub fn new(file: &File) -> io::Result<Self> {
        // SAFETY: a new mapping, at an address that the kernel chooses.
        let address =
            unsafe { mmap(std::ptr::null_mut(), OUTPUT_MAP_OFFSET, ProtFlags::READ, MapFlags::SHARED, file, 0) };
        Ok(Self(address?.expose_provenance()))
    }

    fn get(&self, map: Input) -> &'static [f32] {
        let first = std::ptr::with_exposed_provenance(self.0 + map as usize * MAP_BYTES);
        // SAFETY: the file is sealed at its size, and the host writes to it only between requests, when no slice is alive.
        unsafe { std::slice::from_raw_parts(first, VOXELS) }
    }

    /// Takes the page faults now, while the scan is still being preprocessed.
    fn populate(&self, map: Input) {
        let skew = map as usize * MAP_BYTES % rustix::param::page_size();
        let page = std::ptr::with_exposed_provenance_mut(self.0 + map as usize * MAP_BYTES - skew);
        // SAFETY: the range lies in the mapping, and this advice changes no content.
        unsafe { madvise(page, MAP_BYTES + skew, Advice::LinuxPopulateRead) }.ok();
    }
}

pub struct Resources {
    pub manifest: Manifest,
    maps: SharedMaps,
    ensembles: BTreeMap<String, Vec<Model>>,
    files: BTreeMap<String, Arc<[u8]>>,
}

impl Resources {
    pub fn load(bundle: &mut Bundle<impl Read + Seek>, maps: SharedMaps, memory_bytes: u64) -> Result<Self, Reason> {
        let manifest = bundle.manifest.clone();
        let (mut ensembles, mut files) = (BTreeMap::new(), BTreeMap::new());
        for (name, entry) in &manifest.models {
            let mut ensemble: Vec<Model> = Vec::new();
            for path in &entry.files {
                let refused =
                    |code: &str, fault: &dyn std::fmt::Display| Reason::new(code, format!("{path}: {fault}."));
                let model = Model::load_with_shape(bundle.read(path)?, memory_bytes, entry.shape().as_deref())
                    .map_err(|error| refused(error.code(), &error))?;
                check_fit(&model, ensemble.first(), entry, bundle.has_code())
                    .map_err(|fault| refused("model_mismatch", &fault))?;
                ensemble.push(model);
            }
            ensembles.insert(name.clone(), ensemble);
        }
        for path in &manifest.files {
            files.insert(path.clone(), bundle.read(path)?.into());
        }
        Input::MAPS.into_iter().filter(|&map| manifest.needs(map)).for_each(|map| maps.populate(map));
        Ok(Self { manifest, maps, ensembles, files })
    }

    /// `present` tells which maps the host has shared for this scan. The slice must not be kept past the scan.
    pub fn map(&self, map: Input, present: [bool; 3]) -> Result<&'static [f32], String> {
        match (self.manifest.needs(map), present[map as usize]) {
            (false, _) => Err(format!("The manifest's `inputs` does not list \"{}\".", map.name())),
            (true, false) => Err(format!("This scan has no {} map.", map.name())),
            (true, true) => Ok(self.maps.get(map)),
        }
    }

    pub fn file(&self, path: &str) -> Result<Arc<[u8]>, String> {
        self.files.get(path).cloned().ok_or_else(|| format!("The manifest's `files` does not list {path:?}."))
    }

    pub fn infer_on_maps(&self, name: &str, present: [bool; 3]) -> Result<Vec<f32>, String> {
        let entry = self.entry(name)?;
        if entry.maps.is_empty() {
            return Err(format!("The manifest's `models.{name}` has no `maps`."));
        }
        let maps: Vec<_> = entry.maps.iter().map(|&map| self.map(map, present)).collect::<Result<_, _>>()?;
        self.infer(name, &tensor::assemble(entry, &maps))
    }

    /// The mean, over the ensemble, of all outputs one after another.
    pub fn infer(&self, name: &str, input: &[f32]) -> Result<Vec<f32>, String> {
        let (entry, ensemble) = (self.entry(name)?, &self.ensembles[name]);
        let mut sums = vec![0.0; output_count(&ensemble[0])];
        for model in ensemble {
            let outputs = model.run(&[input]).map_err(|error| format!("Model `{name}`: {error}."))?;
            let activated = outputs.into_iter().flat_map(|mut output| {
                tensor::activate(entry.activation, &mut output);
                output
            });
            sums.iter_mut().zip(activated).for_each(|(sum, value)| *sum += value);
        }
        Ok(sums.into_iter().map(|sum: f32| sum / ensemble.len() as f32).collect())
    }

    fn entry(&self, name: &str) -> Result<&bundle::Model, String> {
        self.manifest.models.get(name).ok_or_else(|| format!("The manifest has no model {name:?}."))
    }
}

fn output_count(model: &Model) -> usize {
    model.outputs().iter().map(|port| port.volume()).sum()
}

fn check_fit(model: &Model, first: Option<&Model>, entry: &bundle::Model, has_code: bool) -> Result<(), String> {
    let [input] = model.inputs() else {
        return Err(format!("the model has {} inputs, and must have one", model.inputs().len()));
    };
    if let Some(shape) = entry.shape().filter(|shape| *shape != input.shape) {
        return Err(format!(
            "the model takes shape {:?}, but `maps`, `crop`, `channels` and `axes` make {shape:?}",
            input.shape
        ));
    }
    let outputs = output_count(model);
    if first.is_some_and(|first| first.inputs()[0].shape != input.shape || output_count(first) != outputs) {
        return Err("its input or output has another size than the first of its ensemble".into());
    }
    if entry.activation == bundle::Activation::Softmax && model.outputs().iter().any(|port| port.volume() < 2) {
        return Err("the softmax of a single value is always 1; use `activation = \"sigmoid\"`".into());
    }
    match entry.output {
        Some(index) if index >= outputs => Err(format!("`output` counts from 0, and the model gives {outputs} values")),
        None if outputs != 1 && !has_code => Err(format!("the model gives {outputs} values; choose one with `output`")),
        _ => Ok(()),
    }
}

//! Scores scans with the plugins in use.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use sulcus_host::{Origin, PluginResult, Pool, Reason, Scan, Volumes};
use sulcus_vbm::Maps;
use sulcus_volume::nifti::{self, Storage};
use sulcus_volume::{Volume, spm_grid};

use super::catalog::{self, Entries};
use crate::config::Config;
use crate::record::{Region, Sex, Subject};

/// One worker's plugins, each warm in a process of its own.
pub struct Runner {
    config: Config,
    chosen: Vec<String>,
    pub(super) pool: Pool,
    unreadable: BTreeMap<String, Reason>,
}

/// What the plugins made of one scan.
pub struct Scores {
    pub results: BTreeMap<String, PluginResult>,
    /// By file name.
    maps: Vec<(String, Vec<f32>)>,
}

impl Runner {
    /// Starts the `chosen` plugins, or all where none is. They load in the background.
    pub fn start(config: &Config, chosen: &[String]) -> Result<Self> {
        let pool = Pool::new(super::setup(config), config.plugins.thresholds.clone());
        let mut runner = Self { config: config.clone(), chosen: chosen.to_vec(), pool, unreadable: BTreeMap::new() };
        runner.keep(catalog::entries(config, chosen)?);
        Ok(runner)
    }

    /// Follows installs and removals, and restarts what has died. Call it before a scan's preprocessing, which hides
    /// the loading. `method` is that of the maps to come.
    pub fn prepare(&mut self, method: u32) {
        // While the list cannot be read, the plugins stay as they were.
        let entries = catalog::entries(&self.config, &self.chosen).map(|entries| catalog::due_on(method, entries));
        entries.map(|entries| self.keep(entries)).unwrap_or_else(|_| self.pool.revive());
    }

    fn keep(&mut self, entries: Entries) {
        self.unreadable =
            entries.iter().filter_map(|(name, e)| Some((name.clone(), e.as_ref().err()?.clone()))).collect();
        self.pool.keep(entries.into_values().flatten().collect());
    }

    pub fn score(&mut self, maps: &Maps, regions: &BTreeMap<String, Region>, subject: Subject) -> Scores {
        let mut scores = Scores { results: BTreeMap::new(), maps: Vec::new() };
        for (name, scored) in self.pool.score(&scan(maps, regions, subject)) {
            scores.maps.extend(scored.result.map.clone().zip(scored.map));
            scores.results.insert(name, scored.result);
        }
        for (name, reason) in &self.unreadable {
            let result = PluginResult { reason: Some(reason.clone()), title: name.clone(), ..PluginResult::default() };
            scores.results.insert(name.clone(), result);
        }
        scores
    }
}

impl Scores {
    /// Writes the maps that the results name.
    pub fn write_maps(&self, folder: &Path) -> std::io::Result<()> {
        self.maps.iter().try_for_each(|(name, values)| {
            nifti::write(&folder.join(name), &Volume::new(spm_grid(), values.clone()), Storage::F32)
        })
    }
}

pub(super) fn scan<'a>(maps: &'a Maps, regions: &BTreeMap<String, Region>, subject: Subject) -> Scan<'a> {
    let sulcus_vbm::TissueVolumes { gm, wm, csf, tiv } = maps.volumes_ml;
    let region = |(name, &Region { ml, z }): (&String, _)| sulcus_host::Region { name: name.clone(), ml, z };
    Scan {
        origin: match maps.origin {
            sulcus_vbm::Origin::Sulcus => Origin::Sulcus,
            sulcus_vbm::Origin::FinishedMaps => Origin::FinishedMaps,
        },
        method: maps.method,
        maps: [Some(&maps.wc1), Some(&maps.mwc1), maps.t1.as_ref()].map(|map| map.map(|map| &map.data[..])),
        volumes: Volumes { gm, wm, csf, tiv },
        regions: regions.iter().map(region).collect(),
        age: subject.age,
        sex: subject.sex.map(|sex| match sex {
            Sex::Female => sulcus_host::Sex::Female,
            Sex::Male => sulcus_host::Sex::Male,
        }),
    }
}

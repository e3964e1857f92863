//! All the plugins of one worker, run in the order that their dependencies need.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use sulcus_sdk::VOXELS;
use sulcus_sdk::bundle::{Input, Manifest};

use crate::protocol::wit;
use crate::verdict::{self, Verdict};
use crate::{Origin, Package, PluginResult, Reason, Region, Sandbox, Setup, Sex, Volumes};

/// Everything that a plugin could ask for. Each is given only what its manifest lists.
#[derive(Clone, Debug)]
pub struct Scan<'a> {
    /// Who made the maps.
    pub origin: Origin,
    /// The method of preprocessing that measured the regions.
    pub method: u32,
    /// `wc1`, `mwc1` and the normalised T1, on SPM's grid.
    pub maps: [Option<&'a [f32]>; 3],
    /// Whole-brain volumes.
    pub volumes: Volumes,
    /// Regional volumes and z-scores.
    pub regions: Vec<Region>,
    /// Years.
    pub age: Option<f64>,
    /// The sex on record.
    pub sex: Option<Sex>,
}

/// A site's thresholds for one plugin, in place of its manifest's.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Thresholds {
    /// Decides the label.
    pub threshold: Option<f64>,
    /// A second, more sensitive threshold.
    pub screening_threshold: Option<f64>,
}

/// What one plugin made of one scan.
#[derive(Debug)]
pub struct Scored {
    /// What the result records.
    pub result: PluginResult,
    /// The plugin's map, on SPM's grid.
    pub map: Option<Vec<f32>>,
    /// The lines that it logged.
    pub log: Vec<String>,
    /// The part of [`PluginResult::seconds`] spent in its models.
    pub inference_seconds: f64,
}

/// Warm sandboxes, by plugin name.
pub struct Pool {
    setup: Setup,
    thresholds: BTreeMap<String, Thresholds>,
    sandboxes: BTreeMap<String, Sandbox>,
}

impl Pool {
    /// A pool with no plugins yet.
    pub fn new(setup: Setup, thresholds: BTreeMap<String, Thresholds>) -> Self {
        Self { setup, thresholds, sandboxes: BTreeMap::new() }
    }

    /// Makes these the pool's plugins. New, changed and lost ones start to load in the background.
    pub fn keep(&mut self, packages: Vec<Package>) {
        self.sandboxes.retain(|_, sandbox| packages.iter().any(|package| package.sha256 == sandbox.package.sha256));
        self.revive();
        for package in packages {
            self.sandboxes.entry(package.manifest.name.clone()).or_insert_with(|| Sandbox::start(package, &self.setup));
        }
    }

    /// Starts again each plugin whose process was lost.
    pub fn revive(&mut self) {
        for sandbox in self.sandboxes.values_mut() {
            if sandbox.is_lost() {
                *sandbox = Sandbox::start(sandbox.package.clone(), &self.setup);
            }
        }
    }

    /// One plugin's sandbox.
    pub fn sandbox(&mut self, name: &str) -> Option<&mut Sandbox> {
        self.sandboxes.get_mut(name)
    }

    /// Scores a scan with every plugin. One that fails costs only its own result and those that use it.
    pub fn score(&mut self, scan: &Scan) -> BTreeMap<String, Scored> {
        self.score_changed(scan, 0..VOXELS)
    }

    /// As [`Self::score`], for maps that differ from the last ones scored only in these voxels.
    pub fn score_changed(&mut self, scan: &Scan, changed: Range<usize>) -> BTreeMap<String, Scored> {
        self.sandboxes.values_mut().for_each(|sandbox| sandbox.invalidate(changed.clone()));
        let mut all = BTreeMap::new();
        while let Some(name) = self.next(&all) {
            let scored = self.score_one(&name, scan, &all);
            all.insert(name, scored);
        }
        all
    }

    /// A plugin whose dependencies have run. In a cycle there is none, and any is taken, to fail for want of one.
    fn next(&self, scored: &BTreeMap<String, Scored>) -> Option<String> {
        let waiting = |name: &String| self.sandboxes.contains_key(name) && !scored.contains_key(name);
        let candidates = self.sandboxes.iter().filter(|(name, _)| waiting(name));
        let next = candidates.min_by_key(|(_, sandbox)| sandbox.package.manifest.uses.iter().any(waiting));
        next.map(|(name, _)| name.clone())
    }

    fn score_one(&mut self, name: &str, scan: &Scan, earlier: &BTreeMap<String, Scored>) -> Scored {
        let sandbox = self.sandboxes.get_mut(name).expect("`next` names a sandbox");
        let manifest = &sandbox.package.manifest;
        let site = self.thresholds.get(name).copied().unwrap_or_default();
        let thresholds = Thresholds {
            threshold: site.threshold.or(manifest.threshold),
            screening_threshold: site.screening_threshold.or(manifest.screening_threshold),
        };
        let obstacle = verdict::obstacle(manifest, scan, thresholds, earlier);
        let inputs = declared_inputs(manifest, scan, thresholds, earlier);

        let (mut log, mut inference_seconds, mut seconds) = (Vec::new(), 0.0, 0.0);
        let run = || -> Result<Verdict, Reason> {
            sandbox.loaded()?;
            let start = Instant::now();
            let run = sandbox.run(inputs, scan.maps);
            seconds = start.elapsed().as_secs_f64();
            let run = run?;
            (log, inference_seconds) =
                (run.log.iter().map(|line| verdict::tidy(line)).collect(), run.inference_seconds);
            Ok(run.answer.map_err(Reason::tidied)?.into())
        };
        let verdict = obstacle.unwrap_or_else(|| run().unwrap_or_else(Verdict::Failed));
        let (result, map) = verdict::record(&sandbox.package, verdict, thresholds, scan.age);
        Scored { result: PluginResult { seconds, ..result }, map, log, inference_seconds }
    }
}

fn declared_inputs(
    manifest: &Manifest,
    scan: &Scan,
    thresholds: Thresholds,
    earlier: &BTreeMap<String, Scored>,
) -> wit::Scan {
    let result = |name: &String| {
        let result = &earlier.get(name)?.result;
        let findings = result.findings.iter().cloned();
        let output = wit::Output {
            value: result.value()?,
            label: result.label.clone(),
            findings: findings
                .map(|f| wit::Finding { name: f.name, text: f.text, value: f.value, unit: f.unit })
                .collect(),
            flags: result.flags.iter().cloned().map(|f| wit::Flag { code: f.code, message: f.message }).collect(),
            map: None,
        };
        Some((name.clone(), output))
    };
    wit::Scan {
        origin: scan.origin,
        age: scan.age.filter(|_| manifest.needs(Input::Age)),
        sex: scan.sex.filter(|_| manifest.needs(Input::Sex)),
        threshold: thresholds.threshold,
        screening_threshold: thresholds.screening_threshold,
        volumes: manifest.needs(Input::Volumes).then_some(scan.volumes),
        regions: if manifest.needs(Input::Regions) { scan.regions.clone() } else { Vec::new() },
        results: manifest.uses.iter().filter_map(result).collect(),
    }
}

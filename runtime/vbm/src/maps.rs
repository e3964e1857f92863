//! What preprocessing gives.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sulcus_volume::{Template, Volume};

use crate::Quality;

/// One scan's maps and measures. Template-space maps are on [`sulcus_volume::spm_grid`].
#[derive(Clone, Debug)]
pub struct Maps {
    /// Who made the maps.
    pub origin: Origin,
    /// Grey-matter density, 0 to 1.
    pub wc1: Volume<f32, Template>,
    /// Grey-matter volume: density times the Jacobian. It sums to the native volume.
    pub mwc1: Volume<f32, Template>,
    /// White-matter density. Finished maps have none.
    pub wc2: Option<Volume<f32, Template>>,
    /// CSF density. Finished maps have none.
    pub wc3: Option<Volume<f32, Template>>,
    /// The bias-corrected scan with white matter at 1, and 0 outside the brain. Finished maps have none.
    pub t1: Option<Volume<f32, Template>>,
    /// Present when [`crate::Options::native_maps`] asks.
    pub native: Option<Native>,
    /// Whole-brain volumes.
    pub volumes_ml: TissueVolumes,
    /// Each atlas region's grey matter (a ventricle's CSF), by names such as `hippocampus_left`.
    pub regions_ml: BTreeMap<String, f64>,
    /// Quality measures and flags.
    pub quality: Quality,
    /// The time that each stage took, in order.
    pub seconds: Vec<(&'static str, f64)>,
}

/// Who made a scan's maps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// This crate, from a T1 scan.
    Sulcus,
    /// Another tool, such as SPM or DPARSF.
    FinishedMaps,
}

/// Tissue maps on the scan's own grid.
#[derive(Clone, Debug)]
pub struct Native {
    /// Grey matter, white matter and CSF: `c1` to `c3`.
    pub tissues: [Volume; 3],
    /// Where each region of [`crate::atlas`] lies in the scan.
    pub labels: Volume<u8>,
}

/// Tissue volumes. Finished maps tell only of grey matter.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TissueVolumes {
    /// Grey matter.
    pub gm: f64,
    /// White matter.
    pub wm: Option<f64>,
    /// Cerebrospinal fluid.
    pub csf: Option<f64>,
    /// Total intracranial volume.
    pub tiv: Option<f64>,
}

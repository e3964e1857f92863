//! What preprocessing gives.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sulcus_volume::{Grid, Template, Volume};

use crate::regions::{Label, freesurfer_number};
use crate::{Concern, Quality, Seen};

/// One scan's maps and measures. Template-space maps are on [`sulcus_volume::spm_grid`].
#[derive(Clone, Debug)]
pub struct Maps {
    /// Who made the maps.
    pub origin: Origin,
    /// The [`crate::METHOD_VERSION`] that measured them.
    pub method: u32,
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
    /// The scan's own labels, warped, as FreeSurfer's numbers. Finished maps and those of method 1 have none.
    pub labels: Option<Volume<f32, Template>>,
    /// What lies on the scan's own grid. Only fresh maps of a raw scan have it.
    pub native: Option<Native>,
    /// Whole-brain volumes.
    pub volumes_ml: TissueVolumes,
    /// Each region's volume, by names such as `hippocampus_left`.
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

/// Labels and tissue maps on the scan's own grid.
#[derive(Clone, Debug)]
pub struct Native {
    /// The scan's grid.
    pub grid: Grid,
    /// Grey matter, white matter and CSF, `c1` to `c3`, when [`crate::Options::native_maps`] asks.
    pub tissues: Option<[Volume; 3]>,
    /// Only the box around the cavity, with the axes in RAS order and very fine voxels merged.
    pub(crate) labels: Volume<Label>,
}

impl Native {
    /// Gives FreeSurfer's number for each voxel of a row of [`Self::grid`], from the row's second and third index.
    pub fn label_rows(&self) -> impl Fn([usize; 2], &mut [u16]) + Sync {
        let numbers: [u16; 256] = std::array::from_fn(|label| freesurfer_number(label as Label));
        let (labels, to_voxel) =
            (self.labels.sampler(), self.grid.to_world.then(&self.labels.grid.to_world.inverse()).fast());
        move |[j, k], row| {
            // The two grids share their axes, so a row lies along one of the box's, and misses it whole or not at all.
            let [first, second] = [0, 1].map(|i| to_voxel.of_voxel([i, j, k]));
            let across =
                [0, 1, 2].map(|axis| if (first[axis] - second[axis]).abs() < 0.01 { first[axis] } else { 0.0 });
            if !labels.contains(across) {
                return row.fill(0);
            }
            // Beyond the box's faces the nearest label is that of a face, which lies outside the cavity.
            for (i, number) in row.iter_mut().enumerate() {
                *number = numbers[usize::from(labels.nearest(to_voxel.of_voxel([i, j, k])))];
            }
        }
    }
}

/// Why a scan is not scored, with all that was learnt of it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{concern}")]
pub struct Refusal {
    /// The reason.
    pub concern: Concern,
    /// The measures that were made before it.
    pub quality: Quality,
    /// What to draw, where there is anything.
    pub seen: Option<Seen>,
}

impl From<Concern> for Box<Refusal> {
    fn from(concern: Concern) -> Self {
        Self::new(Refusal { concern, quality: Quality::default(), seen: None })
    }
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

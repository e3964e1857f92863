//! Quality control: what each measure may be before a scan is flagged, and before it is refused.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Something wrong with a scan: the reason for a refusal, or a flag on a borderline result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Concern {
    /// A stable name for the kind of fault.
    pub code: String,
    /// What was found, and what to do.
    pub message: String,
}

/// The `qc` object of a result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Quality {
    /// Measures by name, such as `mean_correlation`.
    pub measures: BTreeMap<String, f64>,
    /// Borderline findings, which every output must carry.
    pub flags: Vec<Concern>,
    /// How a measure was made, where that is not the usual way. They are no fault of the scan.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<Concern>,
}

/// The limits on one measure. Where `refuse` is above `flag`, higher values are worse; otherwise lower ones are.
pub(crate) struct Limit {
    measure: &'static str,
    flag: f64,
    refuse: f64,
    code: &'static str,
    finding: &'static str,
    advice: &'static str,
}

const SUPPLY_T1: &str = "Supply a 3D T1-weighted scan of a head, without contrast agent.";
const SUPPLY_WHOLE: &str = "Supply a scan of the whole brain.";
const LOOK: &str = "Look at the scan for motion, artefacts or a large lesion, and repeat it if need be.";

macro_rules! limits {
    ($($name:ident: $measure:literal, $flag:expr, $refuse:expr, $code:literal, $finding:literal, $advice:expr;)+) => {$(
        pub(crate) const $name: Limit =
            Limit { measure: $measure, flag: $flag, refuse: $refuse, code: $code, finding: $finding, advice: $advice };
    )+};
}

// The measure, its flag and refusal limits, and what is said. docs/method.md sets them beside the cohort's range.
limits! {
    THICKNESS: "largest_voxel_mm", 2.05, 2.55, "slices_too_thick", "The voxels are too coarse", "Supply a 3D scan with voxels of 2 mm or less.";
    EXTENT: "shortest_side_mm", 90.0, 89.9, "incomplete_coverage", "The image is too small to hold a brain", SUPPLY_WHOLE;
    HEAD: "head_confidence", 0.75, 0.5, "not_a_brain", "The image does not look like a whole head, and may be a phantom or another part of the body", SUPPLY_T1;
    INVERSION: "confidence_gain_if_inverted", 0.19, 0.2, "not_t1", "The contrast is the reverse of T1", SUPPLY_T1;
    TISSUE: "tissue_confidence", 0.7, 0.55, "uncertain_anatomy", "The network is unsure where grey and white matter lie", LOOK;
    HIPPOCAMPUS: "hippocampus_confidence", 0.7, 0.63, "uncertain_anatomy", "The network is unsure where a hippocampus lies", LOOK;
    OUTSIDE: "outside_view_percent", 1.0, 4.0, "incomplete_coverage", "Part of the brain lies outside the image", SUPPLY_WHOLE;
    BLANK: "blank_percent", 1.5, 3.5, "incomplete_coverage", "Part of the brain is blank", SUPPLY_WHOLE;
    CONTRAST: "grey_white_contrast", 0.09, 0.06, "not_t1", "White matter is not clearly brighter than grey, as it is in T1 and is not in T2, FLAIR, CT or an infant", SUPPLY_T1;
    FLUID: "csf_grey_contrast", 0.3, 0.15, "not_t1", "The ventricles are not dark, as they are in T1", SUPPLY_T1;
    FIT: "template_fit", 0.85, 0.78, "poor_registration", "The tissues do not match a brain's", LOOK;
    NOISE: "noise_to_contrast", 0.35, 0.7, "too_noisy", "Noise hides the difference between grey and white matter", LOOK;
    ENHANCEMENT: "enhancing_percent", 3.0, 10.0, "contrast_agent", "Vessels or membranes are bright, as with a contrast agent", SUPPLY_T1;
    SMALL: "intracranial_ml", 1000.0, 800.0, "implausible_size", "The head is smaller than an adult's", "Check that this is an adult, and that the file's voxel sizes are right.";
    LARGE: "intracranial_ml", 2200.0, 2600.0, "implausible_size", "The head is larger than an adult's", "Check that the file's voxel sizes are right.";
    MEAN: "mean_correlation", 0.78, 0.68, "unusual_map", "The grey-matter map is unlike the mean of healthy brains", LOOK;
    PAIRING: "unmatched_percent", 0.1, 0.5, "not_finished_maps", "wc1 and mwc1 disagree on where grey matter is", "Supply both maps from the same scan, unsmoothed.";
}

impl Limit {
    fn is_past(&self, bound: f64, value: f64) -> bool {
        value.is_nan() || (value - bound) * (self.refuse - self.flag) > 0.0
    }

    /// Whether a scan's measure was made, and is borderline or worse.
    pub(crate) fn is_raised_in(&self, quality: &Quality) -> bool {
        quality.measures.get(self.measure).is_some_and(|&value| self.flags(value))
    }

    /// Whether a value is borderline or worse.
    pub(crate) fn flags(&self, value: f64) -> bool {
        self.is_past(self.flag, value)
    }

    /// This limit's finding, as the likely cause of `concern`.
    pub(crate) fn beside(&self, concern: &Concern) -> Concern {
        Concern { code: self.code.into(), message: format!("{}. {}", self.finding, concern.message) }
    }
}

impl Quality {
    /// Records a measure, flags it if it is borderline, and refuses the scan if it is worse or not a number.
    pub(crate) fn check(&mut self, limit: &Limit, value: f64) -> Result<(), Concern> {
        let Limit { measure, refuse, code, finding, advice, .. } = *limit;
        self.measures.insert(measure.into(), (value * 1e4).round() / 1e4);
        if limit.is_past(refuse, value) {
            let message = format!("{finding} ({measure} is {value:.2}; the limit is {refuse}). {advice}");
            return Err(Concern { code: code.into(), message });
        }
        if limit.flags(value) {
            let message =
                format!("{finding} ({measure} is {value:.2}, which is borderline). Read the results with care.");
            self.flags.push(Concern { code: code.into(), message });
        }
        Ok(())
    }
}

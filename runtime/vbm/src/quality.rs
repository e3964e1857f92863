//! Quality control.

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
}

//! What a result records of one plugin.

use serde::{Deserialize, Serialize};

/// One entry under `plugins` in `result.json`. Every text in it is a third party's: escape it on output.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PluginResult {
    /// How it ended.
    pub status: Status,
    /// Why there is no value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// From 0 to 1. A result that is done has this or `measurement`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    /// A quantity in `unit`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measurement: Option<f64>,
    /// The measurement's unit, as free text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    /// The result in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The threshold in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold: Option<f64>,
    /// A second, more sensitive threshold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub screening_threshold: Option<f64>,
    /// The labels below the threshold, and at or above it. Absent where the plugin has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<[String; 2]>,
    /// The facts behind the value.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    /// Cautions that every output must carry.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flags: Vec<Flag>,
    /// The name, in the result folder, of a NIfTI file on SPM's grid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub map: Option<String>,
    /// Whether the whole result stays out of the PACS by default.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sensitive: bool,
    /// The heading to show.
    pub title: String,
    /// One sentence on what the value means.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The bundle's version.
    pub version: String,
    /// The SHA-256 of the bundle file, in hexadecimal.
    pub bundle_sha256: String,
    /// The time that the plugin took.
    pub seconds: f64,
    /// The bundle's model card, in Markdown.
    pub card: String,
}

impl PluginResult {
    /// The score or the measurement.
    pub fn value(&self) -> Option<f64> {
        self.score.or(self.measurement)
    }

    /// What may go to a PACS by default; `None` when the whole result is sensitive.
    pub fn without_sensitive(&self) -> Option<Self> {
        let mut result = (!self.sensitive).then(|| self.clone())?;
        result.findings.retain(|finding| !finding.sensitive);
        result.flags.retain(|flag| !flag.sensitive);
        Some(result)
    }
}

/// How a plugin ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// There is a value.
    Done,
    /// The plugin does not apply to this scan.
    NotApplicable,
    /// Something went wrong.
    #[default]
    Failed,
}

/// Why a plugin gave no value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Reason {
    /// A stable name for the kind of fault.
    pub code: String,
    /// What happened, and what to do.
    pub message: String,
}

impl Reason {
    /// Pairs a code with a sentence.
    pub fn new(code: &str, message: impl std::fmt::Display) -> Self {
        Self { code: code.to_owned(), message: message.to_string() }
    }
}

/// One fact behind a result: `text: value unit`, or the sentence `text` alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// A stable name for programs.
    pub name: String,
    /// What the value is, or a whole sentence where there is no value.
    pub text: String,
    /// The number, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
    /// Its unit, as free text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    /// Whether it stays out of the PACS by default.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sensitive: bool,
}

/// A caution about a result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flag {
    /// A stable name for programs.
    pub code: String,
    /// A sentence for people.
    pub message: String,
    /// Whether it stays out of the PACS by default.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sensitive: bool,
}

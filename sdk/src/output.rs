//! What a plugin gives back.

use std::fmt;

/// A plugin's result for one scan.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Output {
    /// A score from 0 to 1, or a measurement where the manifest has a `unit`.
    pub value: f64,
    /// When absent, the manifest's `labels` and the threshold decide.
    pub label: Option<String>,
    /// The facts behind the value.
    pub findings: Vec<Finding>,
    /// Cautions that every output carries.
    pub flags: Vec<Flag>,
    /// One value for each voxel of [`crate::GRID`].
    pub map: Option<Vec<f32>>,
}

impl Output {
    /// A bare score or measurement.
    pub fn new(value: f64) -> Self {
        Self { value, ..Self::default() }
    }

    /// Sets the label.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.label = Some(label.into());
        self
    }

    /// Adds a finding that is a number. `unit` is empty for a pure number.
    pub fn finding(mut self, name: impl Into<String>, text: impl Into<String>, value: f64, unit: &str) -> Self {
        let unit = (!unit.is_empty()).then(|| unit.to_owned());
        self.findings.push(Finding { name: name.into(), text: text.into(), value: Some(value), unit });
        self
    }

    /// Adds a finding that is a sentence.
    pub fn note(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.findings.push(Finding { name: name.into(), text: text.into(), value: None, unit: None });
        self
    }

    /// Adds a caution.
    pub fn flag(mut self, code: impl Into<String>, message: impl Into<String>) -> Self {
        self.flags.push(Flag { code: code.into(), message: message.into() });
        self
    }

    /// Sets the map.
    pub fn map(mut self, values: Vec<f32>) -> Self {
        self.map = Some(values);
        self
    }

    /// The value of the finding with this name.
    pub fn value_of(&self, name: &str) -> Option<f64> {
        self.findings.iter().find(|finding| finding.name == name)?.value
    }
}

/// One fact behind a result.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// A stable name for programs: lower-case letters, digits, `_` and `-`.
    pub name: String,
    /// What the value is, or a whole sentence where there is no value.
    pub text: String,
    /// The number, if there is one.
    pub value: Option<f64>,
    /// Its unit, such as `ml`.
    pub unit: Option<String>,
}

/// A caution about a result.
#[derive(Clone, Debug, PartialEq)]
pub struct Flag {
    /// A stable name for programs: lower-case letters, digits, `_` and `-`.
    pub code: String,
    /// A sentence for people.
    pub message: String,
}

/// Why there is no result.
#[derive(Clone, Debug, PartialEq)]
pub enum Error {
    /// The plugin is sound, but its answer for this scan would not be.
    NotApplicable(String),
    /// Something went wrong.
    Failed(String),
}

impl Error {
    /// The plugin does not apply to this scan, for this reason.
    pub fn not_applicable(reason: impl Into<String>) -> Self {
        Self::NotApplicable(reason.into())
    }

    /// The plugin failed, for this reason.
    pub fn failed(reason: impl fmt::Display) -> Self {
        Self::Failed(reason.to_string())
    }
}

/// Lets `?` turn any library's error into a failure.
impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::failed(error)
    }
}

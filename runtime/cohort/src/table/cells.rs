//! The values that people type in a cell.

use crate::{MAX_AGE_YEARS, Sex};

/// Without padding, and without the quotes that a space after the separator leaves in place.
pub fn trimmed(cell: &str) -> String {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell).to_owned()
}

/// `Age (years)` becomes `age_years`.
pub fn heading(cell: &str) -> String {
    let lower = cell.to_lowercase();
    lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

pub fn is_missing(cell: &str) -> bool {
    let words = ["", "n/a", "na", "#n/a", "nan", "null", "unknown", "-", "\u{2013}", "\u{2014}", ".", "?"];
    words.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

pub fn number(cell: &str) -> Result<f64, String> {
    let number = cell.replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite());
    number.ok_or_else(|| format!("{cell:?} is not a number"))
}

pub fn sex(cell: &str) -> Result<Option<Sex>, String> {
    match cell.to_lowercase().as_str() {
        "o" | "other" | "u" | "x" | "d" | "intersex" | "none" => Ok(None),
        _ => cell.parse().map(Some),
    }
}

/// Also reads DICOM's `045Y`, and the `89+` with which BIDS hides the oldest ages.
pub fn age_years(cell: &str) -> Result<Option<f64>, String> {
    let lower = cell.to_lowercase();
    let digits = ["years", "yrs", "y", "+"].iter().find_map(|unit| lower.strip_suffix(unit)).unwrap_or(&lower);
    match number(digits.trim()) {
        Ok(age) if (0.0..=MAX_AGE_YEARS).contains(&age) => Ok(Some(age)),
        _ => Err(format!("age is {cell:?}; write one number of years, up to {MAX_AGE_YEARS}, or leave it blank")),
    }
}

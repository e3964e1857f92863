//! The person and the study that an instance belongs to.

use dicom_core::Tag;
use dicom_core::chrono::NaiveDate;
use dicom_dictionary_std::tags;
use serde::{Deserialize, Serialize};

use super::dataset::DataSet;

const DAYS_A_YEAR: f64 = 365.25;
/// Anonymisers write birth dates such as 1900-01-01 and ages such as 999Y.
const OLDEST_YEARS: f64 = 110.0;

/// The sex that a header states.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Sex {
    Female,
    Male,
}

/// What a result says about its series. What cannot be read is `None` or empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct About {
    pub study_uid: String,
    pub series_uid: String,
    pub series_number: Option<i64>,
    pub description: String,
    /// As YYYY-MM-DD.
    pub study_date: Option<String>,
    /// For matching a participants table; never for a log or a folder's name.
    pub patient_id: String,
    pub age_years: Option<f64>,
    pub sex: Option<Sex>,
}

impl About {
    pub(super) fn read(top: &DataSet) -> Self {
        let day = |tag| date(&top.ascii(tag).replace(['.', '-'], ""));
        let scanned = [tags::STUDY_DATE, tags::SERIES_DATE, tags::ACQUISITION_DATE].into_iter().find_map(day);
        let lived = scanned.zip(day(tags::PATIENT_BIRTH_DATE)).map(|(now, born)| (now - born).num_days() as f64);
        let ages = [age_years(&top.ascii(tags::PATIENT_AGE)), lived.map(|days| days / DAYS_A_YEAR)];
        Self {
            study_uid: top.ascii(tags::STUDY_INSTANCE_UID),
            series_uid: top.ascii(tags::SERIES_INSTANCE_UID),
            series_number: top.number(tags::SERIES_NUMBER).map(|number| number as i64),
            description: top.text(tags::SERIES_DESCRIPTION),
            study_date: scanned.map(|day| day.to_string()),
            patient_id: top.text(tags::PATIENT_ID),
            age_years: ages.into_iter().flatten().find(|&years| years > 0.0 && years < OLDEST_YEARS),
            sex: match top.ascii(tags::PATIENT_SEX).to_ascii_uppercase().as_str() {
                "F" | "FEMALE" => Some(Sex::Female),
                "M" | "MALE" => Some(Sex::Male),
                _ => None,
            },
        }
    }
}

/// A date written YYYYMMDD.
pub(crate) fn date(text: &str) -> Option<NaiveDate> {
    let number: u32 = text.parse().ok().filter(|_| text.len() == 8)?;
    NaiveDate::from_ymd_opt((number / 10_000) as i32, number / 100 % 100, number % 100)
}

/// An age string such as 041Y or 006M; a bare number is years.
pub(super) fn age_years(text: &str) -> Option<f64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let count = f64::from(digits.trim().parse::<u16>().ok()?);
    match text[digits.len()..].to_ascii_uppercase().as_str() {
        "" | "Y" => Some(count),
        "M" => Some(count / 12.0),
        "W" => Some(count * 7.0 / DAYS_A_YEAR),
        "D" => Some(count / DAYS_A_YEAR),
        _ => None,
    }
}

/// The attributes that file an object under a patient and a study, as the source's own bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Subject(Vec<Vec<u8>>);

impl Subject {
    pub const TAGS: [Tag; 14] = [
        tags::SPECIFIC_CHARACTER_SET,
        tags::STUDY_DATE,
        tags::STUDY_TIME,
        tags::ACCESSION_NUMBER,
        tags::REFERRING_PHYSICIAN_NAME,
        tags::STUDY_DESCRIPTION,
        tags::PATIENT_NAME,
        tags::PATIENT_ID,
        tags::ISSUER_OF_PATIENT_ID,
        tags::PATIENT_BIRTH_DATE,
        tags::PATIENT_SEX,
        tags::PATIENT_AGE,
        tags::STUDY_INSTANCE_UID,
        tags::STUDY_ID,
    ];
    const MAX_VALUE_BYTES: usize = 1024;

    pub fn read(top: &DataSet) -> Self {
        let value = |tag| top.get(tag).map(|element| element.trimmed()).filter(|v| v.len() <= Self::MAX_VALUE_BYTES);
        Self(Self::TAGS.map(|tag| value(tag).unwrap_or_default().to_vec()).into())
    }

    pub fn values(&self) -> impl Iterator<Item = (Tag, &[u8])> {
        Self::TAGS.into_iter().zip(self.0.iter().map(Vec::as_slice))
    }

    pub fn value(&self, tag: Tag) -> &[u8] {
        self.values().find(|&(other, _)| other == tag).map_or(&[], |(_, value)| value)
    }

    /// Who the person is said to be: a correction of any of these makes a new result.
    pub fn identity(&self) -> Vec<&[u8]> {
        self.values().filter(|(tag, _)| tag.group() == tags::PATIENT_ID.group()).map(|(_, value)| value).collect()
    }
}

//! Questions to an archive and its answers, the same for C-FIND and QIDO-RS.

use dicom_core::{Tag, VR};
use dicom_dictionary_std::tags;
use serde_json::Value;

use crate::Rules;
use crate::read::dataset::{DataSet, Encoding};
use crate::write::attributes::Attributes;

/// What is asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Level<'a> {
    /// `dates` is a DICOM range, such as `20240101-20240131`. Either can be empty.
    Studies {
        dates: &'a str,
        accession: &'a str,
    },
    Series {
        study_uid: &'a str,
    },
    OneSeries {
        study_uid: &'a str,
        series_uid: &'a str,
    },
    Instances {
        study_uid: &'a str,
        series_uid: &'a str,
    },
}

/// A level, and the attributes that selection would like to see of each match.
#[derive(Clone, Debug)]
pub struct Query<'a> {
    /// What is asked for.
    pub level: Level<'a>,
    wanted: Vec<Tag>,
}

impl<'a> Query<'a> {
    /// The question at this level, with the attributes that the built-in choice reads.
    pub fn new(level: Level<'a>) -> Self {
        let wanted: &[Tag] = match level {
            Level::Studies { .. } => &[tags::STUDY_INSTANCE_UID],
            Level::Series { .. } | Level::OneSeries { .. } => &[
                tags::SERIES_INSTANCE_UID,
                tags::MODALITY,
                tags::SERIES_DESCRIPTION,
                tags::NUMBER_OF_SERIES_RELATED_INSTANCES,
            ],
            Level::Instances { .. } => &[
                tags::SOP_INSTANCE_UID,
                tags::SCANNING_SEQUENCE,
                tags::SEQUENCE_VARIANT,
                tags::SEQUENCE_NAME,
                tags::PULSE_SEQUENCE_NAME,
                tags::MR_ACQUISITION_TYPE,
                tags::REPETITION_TIME,
                tags::ECHO_TIME,
                tags::INVERSION_TIME,
                tags::FLIP_ANGLE,
            ],
        };
        Self { level, wanted: wanted.into() }
    }

    /// The attributes that must match, in the order of the hierarchy.
    pub fn keys(&self) -> Vec<(Tag, &'a str)> {
        match self.level {
            Level::Studies { dates, accession } => vec![(tags::STUDY_DATE, dates), (tags::ACCESSION_NUMBER, accession)],
            Level::Series { study_uid } => vec![(tags::STUDY_INSTANCE_UID, study_uid)],
            Level::OneSeries { study_uid, series_uid } | Level::Instances { study_uid, series_uid } => {
                vec![(tags::STUDY_INSTANCE_UID, study_uid), (tags::SERIES_INSTANCE_UID, series_uid)]
            }
        }
    }

    /// The attributes to return.
    pub fn wanted(&self) -> &[Tag] {
        &self.wanted
    }

    /// A C-MOVE identifier holds unique keys alone.
    pub(super) fn identifier(&self, with_return_keys: bool) -> Attributes {
        let level = match self.level {
            Level::Studies { .. } => "STUDY",
            Level::Series { .. } | Level::OneSeries { .. } => "SERIES",
            Level::Instances { .. } => "IMAGE",
        };
        let returned = self.wanted.iter().filter(|_| with_return_keys).map(|&tag| (tag, ""));
        let all = returned.chain(self.keys()).chain([(tags::QUERY_RETRIEVE_LEVEL, level)]);
        all.fold(Attributes::new(), |identifier, (tag, value)| identifier.with(tag, value))
    }
}

/// A study, series or instance that an archive has.
#[derive(Clone, Debug)]
pub struct Match(Vec<u8>);

impl Match {
    pub(super) fn from_encoded(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }

    /// The text and numbers of an object in the DICOM JSON model (PS3.18 annex F).
    pub fn from_json(object: &Value) -> Self {
        let attributes = object.as_object().into_iter().flatten().filter_map(|(tag, attribute)| {
            let tag = u32::from_str_radix(tag, 16).ok()?;
            let text = |value: &Value| value.as_str().map(String::from).or(value.as_number().map(ToString::to_string));
            let values: Option<Vec<_>> = attribute["Value"].as_array()?.iter().map(text).collect();
            Some((Tag((tag >> 16) as u16, tag as u16), values?.join("\\")))
        });
        let all = attributes.fold(Attributes::new(), |all, (tag, text)| all.typed(tag, VR::UT, text));
        Self(all.encode(Encoding::Explicit))
    }

    fn attributes(&self) -> DataSet<'_> {
        DataSet::parse(&self.0, Encoding::Explicit.seen_in(&self.0), |_| false).0
    }

    /// A UID fit for a URL, which is any valid one.
    fn uid(&self, tag: Tag) -> Option<String> {
        let uid = self.attributes().ascii(tag);
        let plain = uid.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'.');
        (plain && uid.starts_with(|c: char| c != '.')).then_some(uid)
    }

    /// The Study Instance UID.
    pub fn study_uid(&self) -> Option<String> {
        self.uid(tags::STUDY_INSTANCE_UID)
    }

    /// The Series Instance UID.
    pub fn series_uid(&self) -> Option<String> {
        self.uid(tags::SERIES_INSTANCE_UID)
    }

    /// The number of instances in a series, where the archive says.
    pub fn instance_count(&self) -> Option<usize> {
        self.attributes().number(tags::NUMBER_OF_SERIES_RELATED_INSTANCES).map(|count| count as usize)
    }

    /// Whether this series, with what is known of one of its instances, could hold a 3D T1.
    pub fn could_be_t1(&self, instance: Option<&Self>, rules: &Rules) -> bool {
        let attributes = self.attributes().or(&instance.map(Self::attributes).unwrap_or_default());
        // An archive need not return sequence parameters, even for an instance.
        let has_timing = [tags::REPETITION_TIME, tags::ECHO_TIME].iter().all(|&tag| attributes.number(tag).is_some());
        crate::select::could_be_t1(&attributes, has_timing, rules)
    }
}

//! What a structured report says, and its tree of content items (PS3.16 TID 1500 and 1501).

use dicom_dictionary_std::tags;

use super::attributes::{Attributes, IMPLEMENTATION_UID};
use super::text::Alphabet;
use super::uid;
use crate::MANUFACTURER;

/// The designator of the codes that Sulcus defines.
pub(super) const OWN_SCHEME: &str = "99SULCUS";
const CONTAINS: &str = "CONTAINS";
const CONTEXT: &str = "HAS OBS CONTEXT";
const MODIFIER: &str = "HAS CONCEPT MOD";

/// A coded concept.
#[derive(Clone, Debug, PartialEq)]
pub struct Code {
    value: String,
    scheme: &'static str,
    meaning: String,
}

impl Code {
    /// A code of a published scheme, such as `DCM` or `SCT`.
    pub fn new(value: &str, scheme: &'static str, meaning: &str) -> Self {
        Self { value: value.into(), scheme, meaning: meaning.into() }
    }

    /// A code of Sulcus's private scheme.
    pub fn own(value: &str, meaning: &str) -> Self {
        Self::new(value, OWN_SCHEME, meaning)
    }

    /// The UCUM code of a unit as people write it. An unknown unit becomes an annotation, which UCUM reads as 1.
    pub fn unit(text: Option<&str>) -> Self {
        let Some(text) = text.map(str::trim).filter(|text| !text.is_empty()) else {
            return Self::new("1", "UCUM", "no units");
        };
        let code = match text.to_lowercase().as_str() {
            "year" | "years" | "yr" | "y" => "a".into(),
            "month" | "months" => "mo".into(),
            "day" | "days" => "d".into(),
            "ml" => "ml".into(),
            "percent" => "%".into(),
            _ if ["%", "mm", "cm", "mm2", "mm3", "cm3", "s", "ms", "g", "kg"].contains(&text) => text.into(),
            _ => format!("{{{}}}", text.replace(|c: char| !c.is_ascii_graphic() || "{}\\".contains(c), "_")),
        };
        Self::new(&code, "UCUM", text)
    }

    pub(super) fn item(&self, alphabet: Alphabet) -> [Attributes; 1] {
        const SHORT_BYTES: usize = 16;
        const LONG_BYTES: usize = 64;
        let value = alphabet.line(&self.value, usize::MAX);
        [Attributes::new()
            .with(if value.len() <= SHORT_BYTES { tags::CODE_VALUE } else { tags::LONG_CODE_VALUE }, value)
            .with(tags::CODING_SCHEME_DESIGNATOR, self.scheme)
            .with(tags::CODE_MEANING, alphabet.line(&self.meaning, LONG_BYTES))]
    }
}

/// One statement of a [`Group`].
#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    /// A name, a value and a unit.
    Number(Code, f64, Code),
    /// A name and words.
    Text(Code, String),
}

/// A measurement group: one tissue, one region or one plugin.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Group {
    /// The tracking identifier, by which programs find the group.
    pub name: String,
    /// The anatomy that was measured.
    pub site: Option<Code>,
    /// Its side.
    pub side: Option<Code>,
    /// The name and version of what made the values.
    pub algorithm: Option<(String, String)>,
    /// The values.
    pub entries: Vec<Entry>,
}

/// The content of a structured report.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Content {
    /// The measurements.
    pub groups: Vec<Group>,
    /// Notices and cautions about the whole report.
    pub comments: Vec<String>,
}

impl Content {
    /// The root container's children. `series_uid` makes the tracking UIDs the same in each revision.
    pub(super) fn items(&self, series_uid: &str, alphabet: Alphabet) -> Vec<Attributes> {
        let tree = Tree(alphabet);
        let groups = self.groups.iter().map(|group| tree.group(group, series_uid));
        let comments = self.comments.iter().map(|text| tree.text(CONTAINS, &dcm("121106", "Comment"), text));
        let language = dcm("121049", "Language of Content Item and Descendants");
        let procedure = Code::new("25056-3", "LN", "MRI unspecified body region");
        vec![
            tree.code(MODIFIER, &language, &Code::new("en", "RFC5646", "English")),
            tree.code(CONTEXT, &dcm("121005", "Observer Type"), &dcm("121007", "Device")),
            tree.node(CONTEXT, "UIDREF", &dcm("121012", "Device Observer UID")).with(tags::UID, IMPLEMENTATION_UID),
            tree.text(CONTEXT, &dcm("121013", "Device Observer Name"), MANUFACTURER),
            tree.code(MODIFIER, &dcm("121058", "Procedure reported"), &procedure),
            tree.container(&dcm("126010", "Imaging Measurements"), groups),
            tree.container(&Code::new("C0034375", "UMLS", "Qualitative Evaluations"), comments),
        ]
    }
}

pub(super) fn dcm(value: &str, meaning: &str) -> Code {
    Code::new(value, "DCM", meaning)
}

pub(super) fn template(identifier: &str) -> [Attributes; 1] {
    [Attributes::new().with(tags::MAPPING_RESOURCE, "DCMR").with(tags::TEMPLATE_IDENTIFIER, identifier)]
}

struct Tree(Alphabet);

impl Tree {
    fn node(&self, relationship: &str, value_type: &str, name: &Code) -> Attributes {
        Attributes::new()
            .with(tags::RELATIONSHIP_TYPE, relationship)
            .with(tags::VALUE_TYPE, value_type)
            .items(tags::CONCEPT_NAME_CODE_SEQUENCE, name.item(self.0))
    }

    fn container(&self, name: &Code, children: impl IntoIterator<Item = Attributes>) -> Attributes {
        let container = self.node(CONTAINS, "CONTAINER", name).with(tags::CONTINUITY_OF_CONTENT, "SEPARATE");
        container.any_items(tags::CONTENT_SEQUENCE, children)
    }

    fn text(&self, relationship: &str, name: &Code, text: &str) -> Attributes {
        self.node(relationship, "TEXT", name).with(tags::TEXT_VALUE, self.0.line(text, usize::MAX))
    }

    fn code(&self, relationship: &str, name: &Code, value: &Code) -> Attributes {
        self.node(relationship, "CODE", name).items(tags::CONCEPT_CODE_SEQUENCE, value.item(self.0))
    }

    fn number(&self, name: &Code, value: f64, unit: &Code) -> Attributes {
        let measured = value.is_finite().then(|| {
            Attributes::new()
                .items(tags::MEASUREMENT_UNITS_CODE_SEQUENCE, unit.item(self.0))
                .with(tags::NUMERIC_VALUE, decimal(value))
                .with(tags::FLOATING_POINT_VALUE, value.to_le_bytes())
        });
        self.node(CONTAINS, "NUM", name).items(tags::MEASURED_VALUE_SEQUENCE, measured)
    }

    fn group(&self, group: &Group, series_uid: &str) -> Attributes {
        let tracking = self.node(CONTEXT, "UIDREF", &dcm("112040", "Tracking Unique Identifier"));
        let mut children = vec![
            self.text(CONTEXT, &dcm("112039", "Tracking Identifier"), &group.name),
            tracking.with(tags::UID, uid([series_uid, &group.name])),
        ];
        if let Some((name, version)) = &group.algorithm {
            children.push(self.text(MODIFIER, &dcm("111001", "Algorithm Name"), name));
            children.push(self.text(MODIFIER, &dcm("111003", "Algorithm Version"), version));
        }
        if let Some(site) = &group.site {
            let side =
                group.side.iter().map(|side| self.code(MODIFIER, &Code::new("272741003", "SCT", "Laterality"), side));
            let site = self.code(MODIFIER, &Code::new("363698007", "SCT", "Finding Site"), site);
            children.push(site.any_items(tags::CONTENT_SEQUENCE, side));
        }
        // The template lists measurements before qualitative evaluations.
        let mut entries: Vec<_> = group.entries.iter().collect();
        entries.sort_by_key(|entry| matches!(entry, Entry::Text(..)));
        children.extend(entries.into_iter().map(|entry| match entry {
            Entry::Number(name, value, unit) => self.number(name, *value, unit),
            Entry::Text(name, text) => self.text(CONTAINS, name, text),
        }));
        self.container(&dcm("125007", "Measurement Group"), children)
            .items(tags::CONTENT_TEMPLATE_SEQUENCE, template("1501"))
    }
}

/// Seven significant digits, within the 16 characters of a decimal string.
fn decimal(value: f64) -> String {
    let scientific = format!("{value:.6e}");
    let plain = scientific.parse().unwrap_or(value).to_string();
    if plain.len() <= 16 { plain } else { scientific }
}

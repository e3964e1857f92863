//! Include and exclude rules on attributes, from the configuration.

use std::collections::BTreeMap;

use dicom_core::Tag;
use dicom_core::dictionary::DataDictionary;
use dicom_dictionary_std::StandardDataDictionary;
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use crate::read::dataset::DataSet;

/// The `[pacs.select]` table. An exclude rule beats an include rule, and either beats the built-in choice.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    include: Vec<Rule>,
    exclude: Vec<Rule>,
}

/// Attributes by keyword or tag, each with a regular expression that must be found in its value.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "BTreeMap<String, String>", into = "BTreeMap<String, String>")]
struct Rule(Vec<(String, Tag, Regex)>);

/// The rule that an instance meets, as it was written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Ruling {
    Include(String),
    Exclude(String),
}

impl Rules {
    /// As [`Self::apply`], with only the rules whose attributes are all there, since an archive returns few.
    pub(crate) fn apply_where_known(&self, attributes: &DataSet) -> Option<Ruling> {
        let known = |rules: &[Rule]| {
            rules
                .iter()
                .filter(|rule| rule.0.iter().all(|(_, tag, _)| attributes.get(*tag).is_some()))
                .cloned()
                .collect()
        };
        Self { include: known(&self.include), exclude: known(&self.exclude) }.apply(attributes)
    }

    pub(crate) fn apply(&self, attributes: &DataSet) -> Option<Ruling> {
        let met = |rules: &[Rule]| rules.iter().find(|rule| rule.is_met_by(attributes)).map(Rule::text);
        met(&self.exclude).map(Ruling::Exclude).or_else(|| met(&self.include).map(Ruling::Include))
    }
}

impl Rule {
    fn is_met_by(&self, attributes: &DataSet) -> bool {
        self.0.iter().all(|(_, tag, pattern)| {
            let value = match attributes.get(*tag).and_then(|element| element.binary_numbers()) {
                Some(numbers) => numbers.iter().map(f64::to_string).collect::<Vec<_>>().join("\\"),
                None => attributes.text(*tag),
            };
            pattern.is_match(&value)
        })
    }

    fn text(&self) -> String {
        self.0.iter().map(|(name, _, pattern)| format!("{name} = '{pattern}'")).collect::<Vec<_>>().join(", ")
    }
}

impl TryFrom<BTreeMap<String, String>> for Rule {
    type Error = String;

    fn try_from(table: BTreeMap<String, String>) -> Result<Self, String> {
        if table.is_empty() {
            return Err("a rule needs an attribute, as in { SeriesDescription = 'mprage' }".into());
        }
        let condition = |(name, pattern): (String, String)| {
            let tag = StandardDataDictionary.parse_tag(&name).ok_or_else(|| {
                format!(
                    "`{name}` is neither a DICOM keyword, such as SeriesDescription, nor a tag, such as \"0008,103E\""
                )
            })?;
            let pattern = RegexBuilder::new(&pattern).case_insensitive(true).build();
            let pattern = pattern.map_err(|error| format!("the pattern for `{name}` is not valid: {error}"))?;
            Ok((name, tag, pattern))
        };
        table.into_iter().map(condition).collect::<Result<_, _>>().map(Self)
    }
}

impl From<Rule> for BTreeMap<String, String> {
    fn from(rule: Rule) -> Self {
        rule.0.into_iter().map(|(name, _, pattern)| (name, pattern.as_str().into())).collect()
    }
}

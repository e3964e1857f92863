//! Turns a column of the participant table into two classes.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use sulcus_cohort::{Row, Sex, Table};

const YES: [&str; 5] = ["1", "yes", "y", "true", "pmci"];
const NO: [&str; 13] =
    ["0", "no", "n", "false", "smci", "cn", "hc", "nc", "td", "control", "healthy", "normal", "nondemented"];

/// Which column is the label, and which of its values make each class.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
pub struct Label {
    /// The column to predict
    #[arg(long = "label", value_name = "COLUMN")]
    pub column: String,
    /// The values that score high [default: male, 1, yes, or the one value beside a control group]
    #[arg(long, value_name = "VALUE", value_delimiter = ',')]
    pub positive: Vec<String>,
    /// The values that score low. Scans with any third value are scored but not trained on
    #[arg(long, value_name = "VALUE", value_delimiter = ',')]
    pub negative: Vec<String>,
    /// For a column of numbers, the least that counts as positive
    #[arg(long, value_name = "NUMBER", conflicts_with_all = ["positive", "negative"])]
    pub at_least: Option<f64>,
}

/// What a row's label says.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Class {
    #[default]
    Negative,
    Positive,
    /// Neither class, such as MCI beside AD and controls. Empty for a blank cell.
    Other(String),
}

impl Class {
    pub fn truth(&self) -> Option<bool> {
        match self {
            Self::Negative => Some(false),
            Self::Positive => Some(true),
            Self::Other(_) => None,
        }
    }
}

impl Label {
    pub fn of(column: &str) -> Self {
        Self { column: column.into(), ..Self::default() }
    }

    /// A settled label for a column of 1 and 0, yes and no, and the like.
    pub fn yes_or_no(column: &str) -> Self {
        Self { positive: YES.map(String::from).into(), negative: NO.map(String::from).into(), ..Self::of(column) }
    }

    /// The same label with other values for either class, where any are given.
    pub fn with_values(self, positive: &[String], negative: &[String]) -> Self {
        let or = |typed: &[String], old: Vec<String>| if typed.is_empty() { old } else { typed.to_vec() };
        let at_least = self.at_least.filter(|_| positive.is_empty() && negative.is_empty());
        Self { positive: or(positive, self.positive), negative: or(negative, self.negative), at_least, ..self }
    }

    pub fn is_sex(&self) -> bool {
        ["sex", "gender"].contains(&self.column.to_lowercase().as_str())
    }

    /// The same label with both classes spelt out from the table's values.
    pub fn settled(&self, table: &Table) -> Result<Self> {
        let column = table.column(&self.column)?;
        if self.at_least.is_some() {
            return Ok(self.clone());
        }
        let values: BTreeSet<String> = table.rows().iter().filter_map(|row| self.value(row, column)).collect();
        let listed = values.iter().take(12).map(String::as_str).collect::<Vec<_>>().join(", ");
        let given = |typed: &[String], known: &[&str], other: &[String]| -> Result<Vec<String>> {
            let typed: Vec<_> = typed.iter().map(|value| self.plain(value)).collect();
            if let Some(absent) = typed.iter().find(|value| !values.contains(*value)) {
                bail!("no row has {absent} in the column {}; its values are {listed}", self.column);
            }
            let is_known = |value: &&String| known.contains(&value.as_str()) && !other.contains(value);
            Ok(if typed.is_empty() { values.iter().filter(is_known).cloned().collect() } else { typed })
        };
        let typed_positive: Vec<_> = self.positive.iter().map(|value| self.plain(value)).collect();
        let mut negative = given(&self.negative, if self.is_sex() { &["female"] } else { &NO }, &typed_positive)?;
        let mut positive = given(&self.positive, if self.is_sex() { &["male"] } else { &YES }, &negative)?;
        let rest: Vec<_> = values.iter().filter(|v| !positive.contains(v) && !negative.contains(v)).cloned().collect();
        // In a column coded 1 and 2, or 0, 1 and 2, no one can tell which number is the patients'.
        let coded = self.positive.is_empty() && rest.iter().any(|value| value.parse::<f64>().is_ok());
        match (positive.is_empty(), negative.is_empty(), rest.len()) {
            (true, false, 1) if !coded || !self.negative.is_empty() => positive = rest,
            (false, true, 1) if !coded => negative = rest,
            (false, false, _) if !coded => {}
            _ => bail!(
                "the column {} holds {listed}, which does not say which scans are positive and which negative; \
                 give --positive and --negative, or --at-least for numbers",
                self.column
            ),
        }
        ensure!(positive.iter().all(|value| !negative.contains(value)), "a value is both --positive and --negative");
        let as_typed = |value: &String| {
            let typed = table.rows().iter().filter_map(|row| row.text(column)).find(|cell| self.plain(cell) == *value);
            typed.filter(|_| !self.is_sex()).unwrap_or(value).to_owned()
        };
        let [positive, negative] = [positive, negative].map(|values| values.iter().map(as_typed).collect());
        Ok(Self { positive, negative, ..self.clone() })
    }

    /// The class of a row, under a [`Label::settled`] label.
    pub fn class(&self, row: &Row, column: usize) -> Result<Class> {
        if let Some(least) = self.at_least {
            let number = if self.column.eq_ignore_ascii_case("age") { row.age_years } else { row.number(column)? };
            let class = |number| if number >= least { Class::Positive } else { Class::Negative };
            return Ok(number.map_or(Class::Other(String::new()), class));
        }
        let among = |values: &[String], value: &str| values.iter().any(|other| self.plain(other) == value);
        Ok(match self.value(row, column) {
            Some(value) if among(&self.positive, &value) => Class::Positive,
            Some(value) if among(&self.negative, &value) => Class::Negative,
            Some(_) => Class::Other(row.text(column).unwrap_or_default().into()),
            None => Class::Other(String::new()),
        })
    }

    /// What to call the negative and the positive class.
    pub fn names(&self) -> [String; 2] {
        let name = |values: &[String]| match values {
            [value] if value.len() == 1 || ["yes", "no", "true", "false"].contains(&self.plain(value).as_str()) => {
                format!("{} = {value}", self.column)
            }
            _ => values.join(" or "),
        };
        match self.at_least {
            Some(least) => [format!("{} under {least}", self.column), format!("{} {least} or more", self.column)],
            None => [name(&self.negative), name(&self.positive)],
        }
    }

    fn value(&self, row: &Row, column: usize) -> Option<String> {
        row.text(column).map(|cell| self.plain(cell))
    }

    /// One spelling for `AD` and `ad`, `1` and `1.0`, or `M` and `Male`.
    fn plain(&self, cell: &str) -> String {
        match (cell.parse::<Sex>(), cell.replace(',', ".").parse::<f64>()) {
            (Ok(sex), _) if self.is_sex() => if sex == Sex::Male { "male" } else { "female" }.into(),
            (_, Ok(number)) => number.to_string(),
            _ => cell.trim().to_lowercase(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn classes(label: Label, cells: &str) -> Result<String> {
        let rows: String = cells.split(' ').enumerate().map(|(n, cell)| format!("p{n}\t{cell}\n")).collect();
        let table = Table::parse(format!("participant_id\t{}\n{rows}", label.column).as_bytes(), "".as_ref())?;
        let label = label.settled(&table)?;
        let sign = |class: Class| class.truth().map_or('.', |positive| if positive { '+' } else { '-' });
        table.rows().iter().map(|row| label.class(row, 1).map(sign)).collect()
    }

    #[test]
    fn plain_labels_need_no_options() {
        assert_eq!(classes(Label::of("Sex"), "M female n/a MALE f other").unwrap(), "+-.+-.");
        assert_eq!(classes(Label::of("ad"), "1 0 1.0 0,0 ").unwrap(), "+-+-.");
        assert_eq!(classes(Label::of("group"), "ADHD control adhd").unwrap(), "+-+");
        assert_eq!(classes(Label { positive: vec!["AD".into()], ..Label::of("dx") }, "CN MCI ad").unwrap(), "-.+");
        assert_eq!(classes(Label { positive: vec!["2".into()], ..Label::of("dx") }, "1 2").unwrap(), "-+");
        assert_eq!(classes(Label { at_least: Some(55.0), ..Label::of("age") }, "54.9 055Y n/a").unwrap(), "-+.");
    }

    #[test]
    fn ambiguous_labels_are_never_guessed() {
        for cells in ["1 2", "0 1 2", "CN MCI AD", "old young", "31 45 70", "1 1"] {
            let message = classes(Label::of("dx"), cells).unwrap_err().to_string();
            assert!(message.contains("give --positive"), "{cells}: {message}");
        }
    }
}

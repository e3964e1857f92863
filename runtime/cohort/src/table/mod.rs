//! Participant tables: CSV or TSV, as people and spreadsheets save them.

mod cells;
mod index;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use crate::Sex;
use index::Index;

const MAX_BYTES: u64 = 256 << 20;
/// Titles and notes may stand above the header.
const MAX_LINES_ABOVE_HEADER: usize = 30;

const ID: &[&str] = &["participant_id", "participantid", "participant", "subject_id", "subject"];
const FILE: &[&str] = &["file", "filename", "file_name", "path"];
const SESSION: &[&str] = &["session_id", "session"];
const SEX: &[&str] = &["sex", "gender"];
const AGE: &[&str] = &["age", "age_years", "age_yrs", "age_y"];

/// Why a table, or a row of it, cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum TableError {
    #[error("The participant table cannot be read ({0}).")]
    Io(#[from] std::io::Error),
    #[error("The participant table is over {} MB.", MAX_BYTES >> 20)]
    TooLarge,
    #[error("The participant table has no participant_id or file column. Save it as CSV or TSV with one of them.")]
    NoKey,
    #[error("The participant table has two columns called {0}. Remove or rename one.")]
    RepeatedColumn(String),
    #[error("The participant table has no column called {name}. It has: {}.", present.join(", "))]
    NoColumn { name: String, present: Vec<String> },
    #[error("Line {line} of the participant table: {problem}.")]
    Cell { line: u64, problem: String },
    #[error("Lines {0} and {1} of the participant table both fit this scan. Add a file column to tell them apart.")]
    Ambiguous(u64, u64),
}

impl TableError {
    /// A stable name for the kind of fault.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Ambiguous(..) => "ambiguous_participant",
            _ => "bad_participant_table",
        }
    }
}

/// One line of a table.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// Its line in the file, from 1.
    pub line: u64,
    /// The `participant_id` cell.
    pub participant_id: Option<String>,
    /// The `file` cell.
    pub file: Option<String>,
    /// The `sex` cell.
    pub sex: Option<Sex>,
    /// The `age` cell.
    pub age_years: Option<f64>,
    cells: Vec<String>,
}

impl Row {
    /// The same for every scan of one person: the id, or the file where there is none.
    pub fn person(&self) -> String {
        self.participant_id.as_deref().map(index::id_key).or_else(|| self.file.clone()).unwrap_or_default()
    }

    /// A cell by [`Table::column`]; `None` where it is blank or says `n/a`.
    pub fn text(&self, column: usize) -> Option<&str> {
        self.cells.get(column).map(String::as_str).filter(|cell| !cells::is_missing(cell))
    }

    /// A cell as a number, with a decimal point or comma.
    pub fn number(&self, column: usize) -> Result<Option<f64>, TableError> {
        self.parsed(Some(column), |cell| cells::number(cell).map(Some))
    }

    fn parsed<T>(
        &self,
        column: Option<usize>,
        parse: impl Fn(&str) -> Result<Option<T>, String>,
    ) -> Result<Option<T>, TableError> {
        let cell = column.and_then(|column| self.text(column));
        cell.map_or(Ok(None), parse).map_err(|problem| TableError::Cell { line: self.line, problem })
    }
}

/// A table with a `participant_id` or `file` column, and any others.
#[derive(Debug)]
pub struct Table {
    columns: Vec<String>,
    rows: Vec<Row>,
    index: Index,
}

impl Table {
    /// Reads a file. Every `sex` and `age` cell is checked now.
    pub fn read(path: &Path) -> Result<Self, TableError> {
        if std::fs::metadata(path)?.len() > MAX_BYTES {
            return Err(TableError::TooLarge);
        }
        let folder = std::path::absolute(path)?.parent().map(PathBuf::from).unwrap_or_default();
        Self::parse(&std::fs::read(path)?, &folder)
    }

    /// As [`Table::read`], from the bytes of a file that lies in `folder`.
    pub fn parse(bytes: &[u8], folder: &Path) -> Result<Self, TableError> {
        let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n");
        let (columns, records) =
            b"\t,;|".iter().filter_map(|&separator| split(&text, separator)).next().ok_or(TableError::NoKey)?;
        if let Some(n) = (0..columns.len()).find(|&n| !columns[n].is_empty() && columns[..n].contains(&columns[n])) {
            return Err(TableError::RepeatedColumn(columns[n].clone()));
        }
        let [id, file, session, sex, age] = [ID, FILE, SESSION, SEX, AGE].map(|names| position(&columns, names));

        let (mut rows, odd_quotes) = (Vec::new(), text.matches('"').count() % 2 == 1);
        for (line, cells) in records {
            let is_note = cells[0].starts_with('#') && cells[1..].iter().all(String::is_empty);
            if is_note || cells.iter().all(String::is_empty) || headings(&cells) == columns {
                continue;
            }
            let fault = |problem: &str| Err(TableError::Cell { line, problem: problem.into() });
            if cells.iter().skip(columns.len()).any(|cell| !cell.is_empty()) {
                return fault("it has more cells than the header; put quotes around a cell that holds the separator");
            }
            let mut row = Row { line, participant_id: None, file: None, sex: None, age_years: None, cells };
            [row.participant_id, row.file] = [id, file].map(|column| row.text(column?).map(String::from));
            let spans_lines = |cell: &String| cell.contains('\n');
            if [&row.participant_id, &row.file].into_iter().flatten().any(spans_lines)
                || (odd_quotes && row.cells.iter().any(spans_lines))
            {
                return fault("a quotation mark is not closed");
            }
            (row.sex, row.age_years) = (row.parsed(sex, cells::sex)?, row.parsed(age, cells::age_years)?);
            if row.participant_id.is_some() || row.file.is_some() {
                rows.push(row);
            }
        }
        Ok(Self { index: Index::new(&rows, folder, session), columns, rows })
    }

    /// The rows, in the file's order.
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// A column's position, whatever the case and punctuation of its name.
    pub fn column(&self, name: &str) -> Result<usize, TableError> {
        let heading = cells::heading(name);
        let aliases = [ID, FILE, SEX, AGE].into_iter().find(|names| names[0] == heading);
        position(&self.columns, aliases.unwrap_or(&[&heading]))
            .ok_or_else(|| TableError::NoColumn { name: name.into(), present: self.columns.clone() })
    }

    /// The row for the scan at `path` (a file, or a folder of DICOM files).
    ///
    /// A row with a `file` fits a path that ends in it or lies under it. Any other row fits a path that
    /// names its `participant_id`, or else a scan whose DICOM patient ID is `patient_id`.
    pub fn find(&self, path: &Path, patient_id: Option<&str>) -> Result<Option<&Row>, TableError> {
        let mut fitting = self.index.find(&self.rows, path, patient_id).into_iter();
        let Some(first) = fitting.next() else { return Ok(None) };
        match fitting.find(|other| other.cells != first.cells) {
            Some(other) => Err(TableError::Ambiguous(first.line, other.line)),
            None => Ok(Some(first)),
        }
    }
}

type Records = Vec<(u64, Vec<String>)>;

/// The headings and the numbered lines below them, if this separator gives a header.
fn split(text: &str, separator: u8) -> Option<(Vec<String>, Records)> {
    let records = |text| {
        let reader = csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text);
        reader.into_records().map_while(Result::ok)
    };
    let cells = |record: &csv::StringRecord| record.iter().map(cells::trimmed).collect::<Vec<_>>();
    let mut offset = 0;
    for (above, line) in text.split_inclusive('\n').take(MAX_LINES_ABOVE_HEADER).enumerate() {
        offset += line.len();
        let columns = records(line.as_bytes()).next().map(|record| headings(&cells(&record))).unwrap_or_default();
        if position(&columns, ID).or(position(&columns, FILE)).is_some() {
            let body = &text.as_bytes()[offset..];
            let numbered = records(body).map(|record| {
                // A record's position is where the blank lines before it start.
                let (line, byte) = record.position().map_or((0, 0), |at| (at.line(), at.byte() as usize));
                let blank = body[byte..].iter().take_while(|&&byte| byte == b'\n').count();
                (line + (above + 1 + blank) as u64, cells(&record))
            });
            return Some((columns, numbered.collect()));
        }
    }
    None
}

fn headings(cells: &[String]) -> Vec<String> {
    cells.iter().map(|cell| cells::heading(cell)).collect()
}

fn position(columns: &[String], names: &[&str]) -> Option<usize> {
    names.iter().find_map(|name| columns.iter().position(|column| column == name))
}

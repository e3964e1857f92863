//! Finds the rows that fit a scan's path, in time that does not grow with the table.

use std::collections::HashMap;
use std::path::Path;

use super::Row;

/// A shorter id, or a plain number, turns up inside names by chance, so it must start the name.
const MIN_INNER_ID_CHARS: usize = 4;

#[derive(Debug)]
pub struct Index {
    by_file: HashMap<String, Vec<usize>>,
    by_id: HashMap<String, Vec<usize>>,
    folder: Vec<String>,
    session_column: Option<usize>,
}

impl Index {
    pub fn new(rows: &[Row], folder: &Path, session_column: Option<usize>) -> Self {
        let (mut by_file, mut by_id) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for (n, row) in rows.iter().enumerate() {
            match (&row.file, &row.participant_id) {
                (Some(file), _) => by_file.entry(parts(file).join("/")).or_default().push(n),
                (None, Some(id)) => by_id.entry(id_key(id)).or_default().push(n),
                (None, None) => {}
            }
        }
        Self { by_file, by_id, folder: parts(&folder.to_string_lossy()), session_column }
    }

    pub fn find<'a>(&self, rows: &'a [Row], path: &Path, patient_id: Option<&str>) -> Vec<&'a Row> {
        let path = parts(&std::path::absolute(path).unwrap_or_else(|_| path.into()).to_string_lossy());
        let mut spans = (1..=path.len()).rev().flat_map(|end| (0..end).map(move |start| start..end));
        if let Some(found) = spans.find_map(|span| self.by_file.get(&path[span].join("/"))) {
            return found.iter().map(|&n| &rows[n]).collect();
        }

        // The folders that the table and the scan share name the data set, not a person.
        let shared = path.iter().zip(&self.folder).take_while(|(a, b)| a == b).count();
        let own = &path[shared.min(path.len().saturating_sub(1))..];
        let mut found: Vec<usize> = own.iter().filter_map(|name| self.id_in(name)).flatten().copied().collect();
        if found.is_empty() {
            found.extend(patient_id.and_then(|id| self.by_id.get(&id_key(id))).into_iter().flatten());
        }
        let found = found.into_iter().map(|n| &rows[n]);
        let in_session: Vec<_> = found.clone().filter(|row| self.names_session(own, row)).collect();
        if in_session.is_empty() { found.collect() } else { in_session }
    }

    /// The rows of the longest id that is a run of whole words in a name.
    fn id_in(&self, name: &str) -> Option<&Vec<usize>> {
        let name = id_key(name);
        let bare = ["mwc1", "wc1"].iter().find_map(|map| name.strip_prefix(map)).map(id_key);
        let runs = [Some(&name), bare.as_ref()].into_iter().flatten().flat_map(|name| word_runs(name));
        let distinctive = |run: &str| run.len() >= MIN_INNER_ID_CHARS && !run.bytes().all(|b| b.is_ascii_digit());
        let runs = runs.filter(|&(start, run)| start == 0 || distinctive(run));
        runs.filter_map(|(_, run)| self.by_id.get_key_value(run)).max_by_key(|(id, _)| id.len()).map(|(_, rows)| rows)
    }

    fn names_session(&self, path: &[String], row: &Row) -> bool {
        let Some(session) = self.session_column.and_then(|column| row.text(column)) else { return false };
        let (session, bids) = (session.to_lowercase(), format!("ses-{session}").to_lowercase());
        let is_number = session.bytes().all(|b| b.is_ascii_digit());
        let mut names = path.iter().map(|name| name.to_lowercase());
        names.any(|name| word_runs(&name).any(|(_, run)| run == bids || (!is_number && run == session)))
    }
}

/// An id in lower case, without BIDS' `sub-`.
pub fn id_key(id: &str) -> String {
    let lower = id.trim().to_lowercase();
    lower.strip_prefix("sub-").unwrap_or(&lower).to_owned()
}

/// Every run of whole words in a name, with where it starts.
fn word_runs(name: &str) -> impl Iterator<Item = (usize, &str)> {
    let gaps = move || name.match_indices(|c: char| !c.is_alphanumeric());
    let starts = std::iter::once(0).chain(gaps().map(|(at, gap)| at + gap.len()));
    starts.flat_map(move |start| {
        let ends = gaps().map(|(at, _)| at).chain([name.len()]);
        ends.filter(move |&end| end > start).map(move |end| (start, &name[start..end]))
    })
}

/// A path's names, with either kind of slash, and the last without a NIfTI extension.
fn parts(path: &str) -> Vec<String> {
    let mut parts = Vec::new();
    for part in path.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part.to_owned()),
        }
    }
    if let Some(last) = parts.last_mut() {
        for extension in [".gz", ".nii", ".hdr", ".img"] {
            if last.to_ascii_lowercase().ends_with(extension) {
                last.truncate(last.len() - extension.len());
            }
        }
    }
    parts
}

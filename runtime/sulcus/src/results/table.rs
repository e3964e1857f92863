//! `results.csv`: a row for each result folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufReader, BufWriter, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Results;
use crate::disk;
use crate::record::{Record, Sex};

pub const FILE_NAME: &str = "results.csv";
const BEFORE_PLUGINS: [&str; 7] = ["id", "status", "reason", "source", "age", "sex", "flags"];
const VOLUMES: [&str; 4] = ["gm_ml", "wm_ml", "csf_ml", "tiv_ml"];
const REGIONS: [&str; 3] = ["hippocampus", "amygdala", "entorhinal"];
const LAST: [&str; 8] =
    ["message", "other_sources", "study_uid", "series_uid", "superseded_by", "finished", "method", "notes"];
const RECORDS_AT_ONCE: usize = 256;

/// The cells before and after the plugins' columns, which differ from table to table.
#[derive(Serialize, Deserialize)]
pub struct Row {
    before: Vec<String>,
    plugins: BTreeMap<String, [String; 3]>,
    after: Vec<String>,
    #[serde(default)]
    newer: Newer,
}

/// The last cells. A daemon's database may hold rows from release 0.1.0, which lack them.
#[derive(Serialize, Deserialize)]
struct Newer {
    method: u32,
    notes: String,
}

impl Default for Newer {
    fn default() -> Self {
        Self { method: 1, notes: String::new() }
    }
}

/// A spreadsheet runs a cell that starts as a formula does, unless an apostrophe stands before it.
fn text(cell: &str) -> String {
    let is_formula = cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{cell}") } else { cell.to_owned() }
}

fn number(value: Option<f64>, decimals: i32) -> String {
    value.map(|value| ((value * 10_f64.powi(decimals)).round() / 10_f64.powi(decimals)).to_string()).unwrap_or_default()
}

fn regions() -> impl Iterator<Item = String> {
    REGIONS.iter().flat_map(|region| ["left", "right"].map(|side| format!("{region}_{side}")))
}

impl Row {
    pub fn of(record: &Record) -> Self {
        let optional = |cell: Option<&String>| cell.map(|cell| text(cell)).unwrap_or_default();
        let of_plugins = record
            .plugins
            .iter()
            .flat_map(|(name, result)| result.flags.iter().map(move |flag| format!("{name}:{}", flag.code)));
        let flags: Vec<_> = record.qc.flags.iter().map(|flag| flag.code.clone()).chain(of_plugins).collect();
        let before = vec![
            record.id.clone(),
            record.status.name().into(),
            optional(record.reason.as_ref().map(|reason| &reason.code)),
            text(&record.source.path),
            number(record.subject.age, 2),
            record.subject.sex.map_or("", |sex| if sex == Sex::Male { "M" } else { "F" }).into(),
            text(&flags.join(" ")),
        ];
        let plugins = record.plugins.iter().map(|(name, result)| {
            let status = serde_json::to_value(result.status).unwrap_or_default();
            let value = result.value().map(|value| value.to_string()).unwrap_or_default();
            (name.clone(), [value, optional(result.label.as_ref()), status.as_str().unwrap_or_default().into()])
        });
        let volumes = record.volumes_ml.map_or([None; 4], |ml| [Some(ml.gm), ml.wm, ml.csf, ml.tiv]);
        let mut after = Vec::from(volumes.map(|ml| number(ml, 2)));
        for region in regions().map(|name| record.regions.get(&name)) {
            after.extend([number(region.map(|region| region.ml), 4), number(region.and_then(|region| region.z), 3)]);
        }
        after.extend([
            optional(record.reason.as_ref().map(|reason| &reason.message)),
            text(&record.source.other_paths.join(" | ")),
            optional(record.source.study_uid.as_ref()),
            optional(record.source.series_uid.as_ref()),
            optional(record.superseded_by.as_ref()),
            format!("{:.0}", record.provenance.finished),
        ]);
        let notes: Vec<_> = record.qc.notes.iter().map(|note| note.code.as_str()).collect();
        let newer = Newer { method: record.provenance.method, notes: text(&notes.join(" ")) };
        Self { before, plugins: plugins.collect(), after, newer }
    }
}

/// Replaces the table. The columns are known only after the last row, so the rows wait in a file and not in memory.
pub fn write(out: &Path, rows: impl Iterator<Item = Result<Row>>) -> Result<()> {
    let (mut waiting, mut plugins) = (BufWriter::new(tempfile::tempfile_in(out)?), BTreeSet::new());
    for row in rows {
        let row = row?;
        plugins.extend(row.plugins.keys().cloned());
        waiting.write_all(&serde_json::to_vec(&row)?)?;
    }
    waiting.rewind()?;
    let rows = serde_json::Deserializer::from_reader(BufReader::new(waiting.get_ref())).into_iter::<Row>();

    let mut heading = Vec::from(BEFORE_PLUGINS.map(String::from));
    heading.extend(
        plugins.iter().flat_map(|name| ["score", "label", "status"].map(|part| text(&format!("{name}_{part}")))),
    );
    heading.extend(VOLUMES.map(String::from));
    heading.extend(regions().flat_map(|name| [format!("{name}_ml"), format!("{name}_z")]));
    heading.extend(LAST.map(String::from));
    let written = disk::replace(&out.join(FILE_NAME), |file| {
        let mut table = csv::Writer::from_writer(file);
        table.write_record(heading)?;
        for row in rows {
            let mut row = row?;
            let of_plugins: Vec<_> =
                plugins.iter().flat_map(|name| row.plugins.remove(name).unwrap_or_default()).collect();
            let newer = [row.newer.method.to_string(), row.newer.notes];
            table.write_record(row.before.iter().chain(&of_plugins).chain(&row.after).chain(&newer))?;
        }
        table.flush()
    });
    written.context("cannot write results.csv")
}

/// Writes the table from every result that is in the folder now, whichever process put it there.
pub fn merge(out: &Path) -> Result<()> {
    // Shards take turns, so that the last table written is the last begun.
    let lock = File::create(out.join(".results.csv.lock"))?;
    _ = lock.lock();
    let results = Results::open(out)?;
    let ids: Vec<_> = results.ids().collect();
    let read = |ids: &[String]| ids.par_iter().filter_map(|id| Some(Row::of(&results.get(id)?))).collect::<Vec<_>>();
    write(out, ids.chunks(RECORDS_AT_ONCE).flat_map(read).map(Ok))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Reason, Source, Status, Subject};

    #[test]
    fn text_stays_text_and_every_row_is_as_wide_as_the_heading() {
        let source = Source { path: "=cmd|' /C calc'!A0,\"x\"\n".into(), ..Source::default() };
        let reason = Reason { code: "corrupt".into(), message: "@SUM(A1)".into() };
        let record = Record::new("a", &source, Subject::default()).unscored(Status::Refused, reason);
        let mut scored = Row::of(&record);
        scored.plugins.insert("ad".into(), ["-0.5".into(), "low".into(), "done".into()]);
        let out = tempfile::tempdir().unwrap();
        write(out.path(), [Ok(Row::of(&record)), Ok(scored)].into_iter()).unwrap();

        let table = csv::Reader::from_path(out.path().join(FILE_NAME)).unwrap();
        let rows: Vec<BTreeMap<String, String>> = table.into_deserialize().map(Result::unwrap).collect();
        assert_eq!(rows[0]["source"], format!("'{}", source.path));
        assert_eq!(rows[0]["message"], "'@SUM(A1)");
        assert_eq!((&*rows[0]["ad_score"], &*rows[1]["ad_score"]), ("", "-0.5"));
    }
}

//! The list of scans, for searching and for `results.csv`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::queue::Queued;
use super::store::{Store, Table};
use crate::record::{Reason, Record, Source, Status};
use crate::results::table::{self, Row};

/// Where a scan is: on its way, or ended with a status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Queued,
    Running,
    Done,
    Refused,
    Skipped,
    Failed,
}

/// One line of the list of scans.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub id: String,
    pub status: State,
    /// When it ended, or else when it was queued.
    pub time: Timestamp,
    pub path: String,
    pub other_paths: Vec<String>,
    pub study_uid: Option<String>,
    pub series_uid: Option<String>,
    pub series_description: Option<String>,
    pub reason: Option<Reason>,
    /// The codes of its quality flags and its plugins' flags.
    pub flags: Vec<String>,
    pub scores: BTreeMap<String, f64>,
    pub superseded_by: Option<String>,
}

impl Summary {
    fn queued(id: &str, source: &Source, time: Timestamp) -> Self {
        Self {
            id: id.to_owned(),
            status: State::Queued,
            time,
            path: source.path.clone(),
            other_paths: source.other_paths.clone(),
            study_uid: source.study_uid.clone(),
            series_uid: source.series_uid.clone(),
            series_description: source.series_description.clone(),
            reason: None,
            flags: Vec::new(),
            scores: BTreeMap::new(),
            superseded_by: None,
        }
    }

    fn ended(record: &Record) -> Self {
        let of_plugins = record.plugins.values().flat_map(|result| &result.flags).map(|flag| &flag.code);
        let flags = record.qc.flags.iter().map(|flag| &flag.code).chain(of_plugins);
        let scores = record.plugins.iter().filter_map(|(name, result)| Some((name.clone(), result.score?)));
        Self {
            status: match record.status {
                Status::Done => State::Done,
                Status::Refused => State::Refused,
                Status::Skipped => State::Skipped,
                Status::Failed => State::Failed,
            },
            reason: record.reason.clone(),
            flags: flags.cloned().collect::<BTreeSet<_>>().into_iter().collect(),
            scores: scores.collect(),
            superseded_by: record.superseded_by.clone(),
            ..Self::queued(&record.id, &record.source, record.provenance.finished)
        }
    }

    fn mentions(&self, lower_case: &str) -> bool {
        let optional = [&self.study_uid, &self.series_uid, &self.series_description].into_iter().flatten();
        let reason = self.reason.iter().flat_map(|reason| [&reason.code, &reason.message]);
        let mut texts = [&self.id, &self.path].into_iter().chain(&self.other_paths).chain(optional).chain(reason);
        texts.any(|text| text.to_lowercase().contains(lower_case)) || self.flags.iter().any(|flag| flag == lower_case)
    }
}

/// A search of the scans.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Found, in any case, in an id, path, UID, description or reason.
    pub text: String,
    pub status: Option<State>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
    pub limit: usize,
}

/// Scans, newest first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Page {
    pub scans: Vec<Summary>,
    pub next: Option<String>,
}

/// Where a scan's summary is, and how it ended.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub time: Timestamp,
    pub status: Option<Status>,
}

impl Place {
    pub fn of(record: &Record) -> Self {
        Self { time: record.provenance.finished, status: Some(record.status) }
    }

    fn key(&self, id: &str) -> String {
        format!("{:017}-{id}", self.time.as_microsecond())
    }
}

pub struct Index {
    pub places: Table<Place>,
    summaries: Table<Summary>,
    rows: Table<Row>,
    /// Also held while the trees change.
    totals: Mutex<BTreeMap<Status, u64>>,
    table_is_stale: AtomicBool,
}

impl Index {
    pub fn open(store: &Store) -> Result<Self> {
        let places = store.table::<Place>("ids")?;
        let mut totals = BTreeMap::from(Status::ALL.map(|status| (status, 0)));
        for entry in places.scan("") {
            if let Some(status) = entry?.1.status {
                *totals.entry(status).or_default() += 1;
            }
        }
        let (summaries, rows) = (store.table("scans")?, store.table("rows")?);
        Ok(Self { places, summaries, rows, totals: totals.into(), table_is_stale: true.into() })
    }

    pub fn put_queued(&self, queued: &Queued) -> Result<()> {
        let reason = (queued.due > queued.queued).then(|| Reason {
            code: "arriving".into(),
            message: "The scan looks incomplete. Sulcus waits for the rest, and then judges it as it is.".into(),
        });
        let summary = Summary { reason, ..Summary::queued(&queued.job.id, &queued.job.source, queued.queued) };
        self.replace(&queued.job.id, Some((Place { time: queued.queued, status: None }, summary)))
    }

    pub fn put_record(&self, record: &Record) -> Result<()> {
        self.rows.put(&record.id, &Row::of(record))?;
        self.table_is_stale.store(true, Ordering::Relaxed);
        self.replace(&record.id, Some((Place::of(record), Summary::ended(record))))
    }

    pub fn remove(&self, id: &str) -> Result<()> {
        self.rows.remove(id)?;
        self.table_is_stale.store(true, Ordering::Relaxed);
        self.replace(id, None)
    }

    fn replace(&self, id: &str, new: Option<(Place, Summary)>) -> Result<()> {
        use sled::Transactional;
        let mut totals = self.totals.lock().unwrap();
        let old = self.places.get(id)?;
        let (mut places, mut summaries) = (sled::Batch::default(), sled::Batch::default());
        if let Some(old) = old {
            places.remove(id);
            summaries.remove(old.key(id).as_bytes());
        }
        if let Some((place, summary)) = &new {
            places.insert(id, serde_json::to_vec(place)?);
            summaries.insert(place.key(id).as_bytes(), serde_json::to_vec(summary)?);
        }
        let both = (&self.places.tree, &self.summaries.tree).transaction(|(first, second)| {
            first.apply_batch(&places)?;
            Ok::<_, sled::transaction::ConflictableTransactionError>(second.apply_batch(&summaries)?)
        });
        both.map_err(|error| match error {
            sled::transaction::TransactionError::Abort(error) | sled::transaction::TransactionError::Storage(error) => {
                error
            }
        })?;
        if let Some(status) = old.and_then(|old| old.status) {
            totals.entry(status).and_modify(|total| *total -= 1);
        }
        if let Some(status) = new.and_then(|(place, _)| place.status) {
            totals.entry(status).and_modify(|total| *total += 1);
        }
        Ok(())
    }

    pub fn totals(&self) -> BTreeMap<Status, u64> {
        self.totals.lock().unwrap().clone()
    }

    pub fn get(&self, id: &str) -> Result<Option<Summary>> {
        let _unchanging = self.totals.lock().unwrap();
        self.places.get(id)?.map_or(Ok(None), |place| self.summaries.get(place.key(id)))
    }

    /// `unseen` is how many scans have the status that is sought. `live` brings a summary's status up to the moment.
    pub fn search(&self, query: &Query, mut unseen: u64, live: impl Fn(Summary) -> Summary) -> Result<Page> {
        let text = query.text.trim().to_lowercase();
        // Most entries can be passed over without parsing, if the text would stand in their JSON as it is.
        let is_literal = text.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte) || byte == b' ');
        let status = query.status.map(|status| if status == State::Running { State::Queued } else { status });
        let status = status.map(|status| serde_json::to_string(&status)).transpose()?.unwrap_or_default();
        let mut page = Page { scans: Vec::new(), next: None };
        for entry in self.summaries.tree.range(..query.cursor.as_deref().unwrap_or("~")).rev() {
            if unseen == 0 {
                break;
            }
            let (key, value) = entry?;
            let json = std::str::from_utf8(&value)?;
            if !json.contains(&status) || is_literal && !json.to_ascii_lowercase().contains(&text) {
                continue;
            }
            let summary = live(serde_json::from_str(json)?);
            unseen -= u64::from(query.status == Some(summary.status));
            if query.status.is_none_or(|status| status == summary.status) && summary.mentions(&text) {
                if page.scans.len() == query.limit {
                    return Ok(page);
                }
                page.scans.push(summary);
                page.next = Some(String::from_utf8_lossy(&key).into_owned());
            }
        }
        Ok(Page { next: None, ..page })
    }

    pub fn table_is_stale(&self) -> bool {
        self.table_is_stale.load(Ordering::Relaxed)
    }

    /// Writes `results.csv` if anything in it has changed.
    pub fn write_table(&self, out: &std::path::Path) -> Result<()> {
        if self.table_is_stale.swap(false, Ordering::Relaxed) {
            let rows = self.rows.scan("").map(|entry| Ok(entry?.1));
            table::write(out, rows).inspect_err(|_| self.table_is_stale.store(true, Ordering::Relaxed))?;
        }
        Ok(())
    }
}

//! Follows the participants table, so that a corrected age or sex reaches scans that are already scored.

use std::time::Duration;

use anyhow::Result;
use tracing::info;

use super::Daemon;
use crate::disk;
use crate::intake::Subjects;
use crate::job::{Entry, Stamp};

/// A table younger than this may be half written.
const SETTLED: Duration = Duration::from_secs(2);

impl Daemon {
    /// If the table has changed since the form that was `seen`, has intake take every image afresh. Only those
    /// whose age or sex is now different get a new id, and so only those are processed.
    pub(super) fn follow_participants(&self, seen: &mut Option<Stamp>) -> Result<()> {
        let Some(table) = self.config.participants.as_deref().and_then(Entry::at) else { return Ok(()) };
        if *seen == Some(table.stamp) || disk::age(&table.path) < SETTLED || !self.has_room() {
            return Ok(());
        }
        let applied = self.store.table::<Stamp>("participants")?;
        // A table that cannot be read would turn every result into a refusal.
        if applied.get("stamp")? != Some(table.stamp) && Subjects::check(Some(&table.path)).is_ok() {
            // Taking a superseded scan again would put it back in place of its correction.
            let stands = |id: &String| self.results.get(id).is_none_or(|record| record.superseded_by.is_none());
            let images = self.ledger.outdate(|ids| ids.iter().any(stands))?;
            info!(files = images.len(), "Checking each scan's age and sex against the participants table.");
            self.hints.add(images);
            applied.put("stamp", &table.stamp)?;
        }
        *seen = Some(table.stamp);
        Ok(())
    }
}

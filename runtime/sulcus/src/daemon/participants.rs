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
    /// If the table has changed, has intake take every image afresh. Only those whose age or sex is now
    /// different get a new id, and so only those are processed. `tried` is the last form that was looked at.
    pub(super) fn follow_participants(&self, tried: &mut Option<Stamp>) -> Result<()> {
        let Some(table) = self.config.participants.as_deref().and_then(Entry::at) else { return Ok(()) };
        if *tried == Some(table.stamp) || disk::age(&table.path) < SETTLED || !self.has_room() {
            return Ok(());
        }
        *tried = Some(table.stamp);
        let applied = self.store.table::<Stamp>("participants")?;
        // A table that cannot be read would turn every result into a refusal.
        if applied.get("stamp")? == Some(table.stamp) || Subjects::check(Some(&table.path)).is_err() {
            return Ok(());
        }
        let images = self.ledger.images()?;
        if !images.is_empty() {
            info!(files = images.len(), "The participants table has changed. Checking each scan's age and sex.");
            self.look_again(images)?;
        }
        applied.put("stamp", &table.stamp)
    }
}

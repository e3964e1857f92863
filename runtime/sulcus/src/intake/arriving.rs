//! Signs that a file is still being written.
//!
//! Explorer and other SMB clients give a file its full length first, so a file of the right size may end in a hole or
//! in zeros.

use std::fs::File;
use std::os::unix::fs::FileExt;

use jiff::{SignedDuration, Timestamp};
use rustix::fs::SeekFrom;

use crate::job::{Entry, Job, Task};
use crate::record::Record;

/// A sparse file that has lain this long is just a sparse file.
const RECENT: SignedDuration = SignedDuration::from_hours(1);
const TAIL_BYTES: usize = 256;

/// Whether a recent file's last byte has never been written.
pub fn ends_in_a_hole(file: &Entry) -> bool {
    let Some(last) = file.stamp.bytes.checked_sub(1) else { return false };
    i128::from(file.stamp.changed_ns) > (Timestamp::now() - RECENT).as_nanosecond()
        && File::open(&file.path).is_ok_and(|open| rustix::fs::seek(open, SeekFrom::Hole(last)) == Ok(last))
}

fn ends_in_zeros(file: &Entry) -> bool {
    let mut tail = [1; TAIL_BYTES];
    let start = file.stamp.bytes.saturating_sub(TAIL_BYTES as u64);
    File::open(&file.path).and_then(|open| open.read_exact_at(&mut tail, start)).is_ok() && tail == [0; TAIL_BYTES]
}

/// Whether more bytes or more files could mend the fault that a worker found.
pub fn may_be_arriving(job: &Job, record: &Record) -> bool {
    let Some(code) = record.reason.as_ref().map(|reason| reason.code.as_str()) else { return false };
    let lacks_brain = code.ends_with("_coverage");
    matches!(code, "truncated" | "changed")
        || lacks_brain && job.task == Task::Series && job.source.files > 1
        || (lacks_brain || matches!(code, "corrupt" | "not_a_brain")) && job.files.iter().any(ends_in_zeros)
}

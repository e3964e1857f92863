//! Progress bars, which show only on a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub fn bar(what: impl Into<String>, length: usize) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{prefix} {wide_bar} {pos}/{len}, {eta} left {msg}").expect("a valid template");
    ProgressBar::new(length as u64).with_style(style).with_prefix(what.into()).with_finish(ProgressFinish::AndClear)
}

//! `run`, `serve` and the commands around them.

//! Participant tables and regional norms.

//! The report, the page and the API.

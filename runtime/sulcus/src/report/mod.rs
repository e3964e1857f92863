//! `report.html`: one file that needs no network and runs no script.
//!
//! [`summary`], [`scores`], [`regions`], [`figures`] and [`cards`] make the sections, which the daemon's page
//! shows too. [`slices`] draws on a [`picture`], for the PACS summary and for explanations as well.
//! [`seen`] draws a scan that was refused.

pub mod cards;
pub mod figures;
pub mod picture;
pub mod regions;
pub mod scores;
pub mod seen;
pub mod slices;
pub mod summary;
#[cfg(test)]
mod tests;

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sulcus_vbm::Maps;

use crate::config::Config;
use crate::record::Record;

pub const FILE_NAME: &str = "report.html";
pub const STYLE: &str = include_str!("report.css");

/// Writes or replaces the report in a result folder, with the plugins' maps and explanations that are there.
pub fn write(record: &Record, maps: &Maps, config: &Config, folder: &Path) -> Result<()> {
    let page = document(record, maps, config, folder).0;
    crate::disk::replace_unsynced(&folder.join(FILE_NAME), |file| file.write_all(page.as_bytes()))
        .context("cannot write report.html")
}

fn document(record: &Record, maps: &Maps, config: &Config, folder: &Path) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'";
                title { "Sulcus report " (record.id) }
                style { (PreEscaped(STYLE)) "@page { @bottom-center { content: '" (record.id) "' } }" }
            }
            body.report {
                header.masthead {
                    h1 { span.brand { "Sulcus" } " Brain morphometry report" }
                    code { (record.id) }
                    p.notice { (record.notice) }
                }
                (summary::facts(record))
                (summary::cautions(record))
                (scores::section(record))
                (figures::segmentation(maps))
                .columns { (summary::volumes(record)) (regions::medial_temporal(record)) }
                (figures::plugin_maps(record, maps, folder))
                (figures::explanations(record, folder))
                (regions::all(record))
                (summary::quality(record))
                (cards::section(record, true))
                (summary::provenance(record, config))
            }
        }
    }
}

/// `hippocampus_left` as "Hippocampus left".
pub fn words(name: &str) -> String {
    let is_capitals = |word: &str| ["csf", "t1"].contains(&word) || word.chars().all(|letter| "ivx".contains(letter));
    let parts = name.split('_').map(|word| if is_capitals(word) { word.to_uppercase() } else { word.into() });
    let spaced = parts.collect::<Vec<_>>().join(" ");
    let mut letters = spaced.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// A number of unknown scale, to about three figures and with a true minus sign.
pub fn number(value: f64) -> String {
    let text = match value.abs() {
        size if size >= 1e7 || (size < 1e-3 && size > 0.0) => format!("{value:.2e}"),
        size if size >= 100.0 || value.fract() == 0.0 => format!("{value:.0}"),
        size if size >= 10.0 => format!("{value:.1}"),
        size if size >= 0.1 => format!("{value:.2}"),
        _ => format!("{value:.3}"),
    };
    text.replace('-', "−")
}

/// A share of a width, for an SVG attribute. The page's content policy forbids `style` attributes.
fn percent(share: f64) -> String {
    format!("{:.1}%", share.clamp(0.0, 1.0) * 100.0)
}

//! Regional volumes and z-scores, left beside right.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::{percent, words};
pub use sulcus_vbm::MEDIAL_TEMPORAL;

use crate::record::{Record, Region};

pub const USUAL_Z: f64 = 2.0;
pub const SCALE_Z: f64 = 4.0;

/// A structure's name, and its left and right halves. One that has no sides takes the first place.
type Row<'a> = (&'a str, [Option<&'a Region>; 2]);

fn rows(record: &Record) -> Vec<Row<'_>> {
    let mut rows = BTreeMap::<&str, [Option<&Region>; 2]>::new();
    for (name, region) in &record.regions {
        let right = name.strip_suffix("_right");
        let structure = right.or(name.strip_suffix("_left")).unwrap_or(name);
        rows.entry(structure).or_default()[usize::from(right.is_some())] = Some(region);
    }
    rows.into_iter().collect()
}

pub fn medial_temporal(record: &Record) -> Markup {
    let all = rows(record);
    let chosen: Vec<_> =
        MEDIAL_TEMPORAL.iter().filter_map(|name| all.iter().find(|row| row.0.starts_with(name))).copied().collect();
    html! {
        @if !chosen.is_empty() {
            section { h2 { "Medial temporal lobe" } (table(&chosen, true)) (without_z(&chosen)) }
        }
    }
}

pub fn all(record: &Record) -> Markup {
    let rows = rows(record);
    html! {
        @if !rows.is_empty() {
            section.all-regions {
                h2 { "All regions" }
                p.note {
                    "The volume of each structure, or of the grey matter in a part of the cortex. A z-score counts standard deviations from "
                    "healthy people of the same head size, age and sex. Those of 2 or more either way are marked; "
                    "about one in twenty is marked by chance alone. The deep structures and ventricles are "
                    "checked against tracings; the parts of the cortex follow an atlas, and are less exact."
                }
                (without_z(&rows))
                .halves { @for half in rows.chunks(rows.len().div_ceil(2)) { (table(half, false)) } }
            }
        }
    }
}

/// Why some regions have a z-score and others do not.
fn without_z(rows: &[Row]) -> Markup {
    let any = |has_z: bool| rows.iter().flat_map(|row| row.1).flatten().any(|region| region.z.is_some() == has_z);
    html! {
        @if any(true) && any(false) {
            p.note { "A region has no z-score where its size differs too much between scanners. Norms fitted at this site give it one." }
        }
    }
}

fn table(rows: &[Row], with_scales: bool) -> Markup {
    let has_z = rows.iter().flat_map(|row| row.1).flatten().any(|region| region.z.is_some());
    html! {
        table.regions {
            thead {
                tr {
                    th {}
                    @for side in ["Left", "Right"] {
                        th.number { (side) " ml" }
                        @if has_z { th.number { "z" } }
                        @if has_z && with_scales { th.scale { div { span { "−4" } span { "0" } span { "+4" } } } }
                    }
                }
            }
            @for (structure, sides) in rows {
                tr data-region=(structure) {
                    th scope="row" { (words(structure)) }
                    @for region in sides {
                        @let z = region.and_then(|region| region.z);
                        td.number { @if let Some(region) = region { (format!("{:.2}", region.ml)) } }
                        @if has_z { td.number { @if let Some(z) = z { (z_score(z)) } } }
                        @if has_z && with_scales { td.scale { @if let Some(z) = z { (scale(z)) } } }
                    }
                }
            }
        }
    }
}

pub fn is_unusual(z: f64) -> bool {
    (z.abs() * 10.0).round() >= USUAL_Z * 10.0
}

fn z_score(z: f64) -> Markup {
    let size = (z.abs() * 10.0).round() / 10.0;
    let sign = if size == 0.0 {
        ""
    } else if z < 0.0 {
        "−"
    } else {
        "+"
    };
    html! { span.z.unusual[is_unusual(z)] { (sign) (format!("{size:.1}")) } }
}

fn scale(z: f64) -> Markup {
    let at = |z: f64| percent(0.5 + z / (2.0 * SCALE_Z));
    html! {
        svg.gauge height="14" aria-hidden="true" {
            rect.track y="4" width="100%" height="6" rx="2" {}
            rect.usual x=(at(-USUAL_Z)) y="4" width=(percent(USUAL_Z / SCALE_Z)) height="6" {}
            circle.unusual[is_unusual(z)] cx=(at(z)) cy="7" r="5" {}
        }
    }
}

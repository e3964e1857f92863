//! The report's pictures: the segmentation, plugins' maps and explanations.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{Markup, PreEscaped, html};
use rayon::prelude::*;
use sulcus_vbm::Maps;

use super::scores::title;
use super::slices::{self, Overlay, Plane, View};
use super::{number, percent, words};
use crate::plugins::Explanation;
use crate::record::Record;

const WHOLE_PIXELS_PER_MM: f64 = 1.4;
const CLOSE_PIXELS_PER_MM: f64 = 3.6;
const RANKED_REGIONS: usize = 8;

pub(super) fn segmentation(maps: &Maps) -> Markup {
    let whole = [
        (Plane::Axial, -18.0),
        (Plane::Axial, 6.0),
        (Plane::Axial, 30.0),
        (Plane::Coronal, -21.0),
        (Plane::Sagittal, -27.0),
    ]
    .map(|(plane, mm)| View::whole(plane, mm));
    let close = [-12.0, -21.0, -30.0].map(View::temporal);
    let has_scan = maps.t1.is_some();
    let mut strips = vec![
        (&whole[..], Overlay::Plain, WHOLE_PIXELS_PER_MM, "Axial, coronal and sagittal slices"),
        (&close[..], Overlay::Outlines, CLOSE_PIXELS_PER_MM, "Coronal slices through the hippocampi, outlined"),
    ];
    if has_scan {
        strips.insert(1, (&whole[..], Overlay::Tissues, WHOLE_PIXELS_PER_MM, "The same slices, with tissues coloured"));
    }
    let images: Vec<_> = strips
        .into_par_iter()
        .map(|(views, overlay, scale, what)| image("jpeg", &slices::strip(maps, views, overlay, scale).jpeg(), what))
        .collect();
    html! {
        section {
            h2 { @if has_scan { "Segmentation" } @else { "Grey-matter density" } }
            figure {
                .film { @for image in images { (image) } }
                figcaption {
                    span.key.grey-matter { "Grey matter" }
                    @if has_scan { span.key.csf { "CSF" } }
                    span.key.hippocampus { "Hippocampus" }
                    "Slices are warped to the template, which evens out atrophy: read that from the volumes."
                }
            }
        }
    }
}

pub(super) fn plugin_maps(record: &Record, maps: &Maps, folder: &Path) -> Markup {
    let drawn = record.plugins.iter().filter_map(|(name, result)| {
        let map = sulcus_volume::nifti::read(&folder.join(result.map.as_ref()?)).ok()?.assume_space();
        map.grid.matches(&maps.wc1.grid).then(|| (title(name, result), slices::around_peak(maps, &map, 1.6)))
    });
    html! {
        @for (title, (picture, peak)) in drawn {
            section {
                h2 { "Map: " (title) }
                figure.narrow {
                    .film { (image("jpeg", &picture.jpeg(), "The plugin's map in three planes")) }
                    figcaption {
                        span.key.positive { "Above zero" }
                        span.key.negative { "Below zero" }
                        "Cut through its largest value, " (number(peak.into())) " in size."
                    }
                }
            }
        }
    }
}

/// What `sulcus explain` has left in the folder.
pub fn explanations(record: &Record, folder: &Path) -> Markup {
    html! {
        @for (name, result) in &record.plugins {
            @if let Some(explanation) = Explanation::read(folder, name, result) {
                section.explanation data-explains=(name) {
                    h2 { "What drives the score: " (title(name, result)) }
                    .columns {
                        figure {
                            @if let Ok(png) = std::fs::read(folder.join(format!("explain-{name}.png"))) {
                                .film { (image("png", &png, "The occlusion map")) }
                            }
                            figcaption {
                                span.key.positive { "Raises the score" }
                                span.key.negative { "Lowers it" }
                                "How the score moves when a cube of " (explanation.cube_mm) " mm is blanked there. "
                                "It shows where the model looks, not where disease is."
                            }
                        }
                        (ranking(&explanation))
                    }
                }
            }
        }
    }
}

fn ranking(explanation: &Explanation) -> Markup {
    let regions: Vec<_> = explanation.regions.iter().take(RANKED_REGIONS).collect();
    let largest = regions.iter().map(|region| region.importance.abs()).fold(f64::MIN_POSITIVE, f64::max);
    html! {
        table {
            thead { tr { th {} th.number { "Change" } th.scale {} } }
            @for region in regions {
                @let direction = if region.importance < 0.0 { "negative" } else { "positive" };
                tr {
                    th scope="row" { (words(&region.name)) }
                    td.number { (number(region.importance)) }
                    td.scale {
                        svg.gauge height="8" aria-hidden="true" {
                            rect.(direction) width=(percent(region.importance.abs() / largest)) height="8" rx="2" {}
                        }
                    }
                }
            }
        }
    }
}

pub(super) fn image(format: &str, bytes: &[u8], description: &str) -> Markup {
    html! { img alt=(description) src={ "data:image/" (format) ";base64," (PreEscaped(BASE64_STANDARD.encode(bytes))) }; }
}

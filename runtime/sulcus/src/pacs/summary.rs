//! The Secondary Capture's picture: the segmentation on the left, the figures on the right.

use std::collections::BTreeMap;

use sulcus_vbm::Maps;

use super::objects::cautions;
use crate::plugins::{PluginResult, Status};
use crate::record::{Record, Region};
use crate::report::picture::{Colour, Picture, TextSize};
use crate::report::regions::{MEDIAL_TEMPORAL, SCALE_Z, USUAL_Z, is_unusual};
use crate::report::slices::{self, GREY_MATTER, HIPPOCAMPUS, Overlay, Plane, View};
use crate::report::{number, scores, words};

const MARGIN_PX: usize = 24;
const FIGURES_PX: usize = 720;
const TALLEST_PX: usize = 4096;
const WHOLE_PIXELS_PER_MM: f64 = 1.6;
const CLOSE_PIXELS_PER_MM: f64 = 2.65;

const WHITE: Colour = [240; 3];
const GREY: Colour = [165; 3];
const TRACK: Colour = [55; 3];
const USUAL: Colour = [100; 3];
const AMBER: Colour = [255, 200, 60];

pub(super) fn draw(record: &Record, plugins: &BTreeMap<String, PluginResult>, maps: &Maps) -> Picture {
    let (anatomy, figures) = rayon::join(|| anatomy(maps), || figures(record, plugins));
    let mut page = Column::new(anatomy.width + MARGIN_PX + figures.width);
    page.text("Sulcus brain morphometry", TextSize::Size32, WHITE);
    page.text(&record.notice, TextSize::Size24, AMBER);
    cautions(record).for_each(|caution| page.text(&format!("Caution: {caution}"), TextSize::Size20, AMBER));
    record.qc.notes.iter().for_each(|note| page.text(&note.message, TextSize::Size16, GREY));
    page.skip(MARGIN_PX / 2);
    let top = page.skip(anatomy.height.max(figures.height));
    page.picture.paste(0, top, &anatomy);
    page.picture.paste(anatomy.width + MARGIN_PX, top, &figures);

    let mut framed = Picture::black(page.picture.width + 2 * MARGIN_PX, page.picture.height + 2 * MARGIN_PX);
    framed.paste(MARGIN_PX, MARGIN_PX, &page.picture);
    framed
}

pub(super) fn absence(result: &PluginResult) -> &'static str {
    if result.status == Status::NotApplicable { "Not applicable" } else { "Failed" }
}

fn anatomy(maps: &Maps) -> Picture {
    let whole = [View::whole(Plane::Axial, 6.0), View::whole(Plane::Sagittal, -27.0)];
    let strips = [
        slices::strip(maps, &whole, Overlay::Tissues, WHOLE_PIXELS_PER_MM),
        slices::strip(maps, &[-12.0, -18.0].map(View::temporal), Overlay::Outlines, CLOSE_PIXELS_PER_MM),
        slices::strip(maps, &[-24.0, -30.0].map(View::temporal), Overlay::Outlines, CLOSE_PIXELS_PER_MM),
    ];
    let mut column = Column::new(strips[0].width);
    for strip in &strips {
        let top = column.skip(strip.height + 4);
        column.picture.paste(0, top, strip);
    }
    let top = column.skip(TextSize::Size16.val());
    column.picture.text(0, top, "Grey matter", TextSize::Size16, GREY_MATTER);
    column.picture.text(120, top, "CSF", TextSize::Size16, slices::CSF);
    column.picture.text(180, top, "Hippocampus", TextSize::Size16, HIPPOCAMPUS);
    column.text("Warped to the template, which evens out atrophy: read that from the figures.", TextSize::Size16, GREY);
    column.picture
}

fn figures(record: &Record, plugins: &BTreeMap<String, PluginResult>) -> Picture {
    let mut column = Column::new(FIGURES_PX);
    for (name, result) in plugins {
        score(&mut column, name, result);
        column.skip(MARGIN_PX * 2 / 3);
    }
    medial_temporal(&mut column, &record.regions);
    if let Some(ml) = record.volumes_ml {
        let all = [("GM", Some(ml.gm)), ("WM", ml.wm), ("CSF", ml.csf), ("Intracranial", ml.tiv)];
        let known: Vec<_> = all.iter().filter_map(|(name, ml)| Some(format!("{name} {:.0} ml", (*ml)?))).collect();
        column.text(&known.join("   "), TextSize::Size20, WHITE);
    }
    column.picture
}

fn score(column: &mut Column, name: &str, result: &PluginResult) {
    column.text(scores::title(name, result), TextSize::Size20, GREY);
    let value = match (result.score, result.measurement) {
        (Some(score), _) => scores::score_text(score, [result.threshold, result.screening_threshold]),
        (_, Some(value)) => format!("{} {}", number(value), result.unit.as_deref().unwrap_or_default()),
        _ => absence(result).into(),
    };
    let above = result.value().zip(result.threshold).is_some_and(|(value, threshold)| value >= threshold);
    let colour = if above { AMBER } else { WHITE };
    column.text(&format!("{value}  {}", result.label.as_deref().unwrap_or_default()), TextSize::Size24, colour);
    if let Some((score, threshold)) = result.score.zip(result.threshold) {
        let top = column.skip(22);
        column.gauge([0, top + 3], FIGURES_PX - 190, [0.0, threshold], score, colour);
        column.picture.text(
            FIGURES_PX - 170,
            top + 3,
            &format!("threshold {}", number(threshold)),
            TextSize::Size16,
            GREY,
        );
    }
    if let Some(reason) = result.reason.as_ref().filter(|_| result.status == Status::NotApplicable) {
        column.text(&reason.message, TextSize::Size16, GREY);
    }
    result.description.iter().for_each(|description| column.text(description, TextSize::Size16, GREY));
    result.flags.iter().for_each(|flag| column.text(&flag.message, TextSize::Size16, AMBER));
}

/// The patient's right stands on the left, as in the slices.
fn medial_temporal(column: &mut Column, regions: &BTreeMap<String, Region>) {
    const SIDES: [(&str, &str, usize); 2] = [("right", "Right   ml     z", 250), ("left", "Left    ml     z", 490)];
    const GAUGE_PX: usize = 200;
    let top = column.skip(24);
    column.picture.text(0, top, "Medial temporal lobe", TextSize::Size20, GREY);
    SIDES.iter().for_each(|(_, heading, x)| column.picture.text(*x, top, heading, TextSize::Size20, GREY));
    for structure in MEDIAL_TEMPORAL {
        let top = column.skip(42);
        column.picture.text(0, top + 4, &words(structure), TextSize::Size20, WHITE);
        for (side, _, x) in SIDES {
            let found = regions.iter().find(|(name, _)| name.starts_with(structure) && name.ends_with(side));
            let Some((_, Region { ml, z })) = found else { continue };
            let colour = if z.is_some_and(is_unusual) { AMBER } else { WHITE };
            let z_text = z.map_or("-".into(), |z| format!("{z:+.1}"));
            column.picture.text(x, top + 4, &format!("{ml:>10.2}{z_text:>6}"), TextSize::Size20, colour);
            if let Some(z) = *z {
                let share = |z: f64| 0.5 + z / (2.0 * SCALE_Z);
                column.gauge([x, top + 24], GAUGE_PX, [share(-USUAL_Z), share(USUAL_Z)], share(z), colour);
            }
        }
    }
    column.skip(6);
    column.text(
        &format!("z: standard deviations from the norm. The light band is -{USUAL_Z} to +{USUAL_Z}."),
        TextSize::Size16,
        GREY,
    );
    column.skip(MARGIN_PX * 2 / 3);
}

/// A picture that grows downwards.
struct Column {
    picture: Picture,
}

impl Column {
    fn new(width: usize) -> Self {
        Self { picture: Picture::black(width, 0) }
    }

    /// Adds empty rows, and says where they start.
    fn skip(&mut self, rows: usize) -> usize {
        let Picture { width, height, pixels } = &mut self.picture;
        let top = std::mem::replace(height, (*height + rows).min(TALLEST_PX));
        pixels.resize(*width * *height, [0; 3]);
        top
    }

    /// Adds a paragraph, broken between words.
    fn text(&mut self, text: &str, size: TextSize, colour: Colour) {
        let letters: Vec<_> = text.trim_end().replace('−', "-").chars().collect();
        let (room, mut rest) = (self.picture.width / Picture::letter_width(size), letters.as_slice());
        while !rest.is_empty() {
            let space = rest.get(..=room).map(|line| line.iter().rposition(|&letter| letter == ' '));
            let (line, after) = rest.split_at(space.map_or(rest.len(), |space| space.map_or(room, |at| at + 1)));
            let top = self.skip(size.val() + 4);
            self.picture.text(0, top, &String::from_iter(line), size, colour);
            rest = after;
        }
    }

    /// A scale from 0 to 1 with a light band and a mark.
    fn gauge(&mut self, [x, y]: [usize; 2], width: usize, band: [f64; 2], mark: f64, colour: Colour) {
        let at = |share: f64| (share.clamp(0.0, 1.0) * (width - 4) as f64) as usize;
        let block = |width, height, colour| Picture { width, height, pixels: vec![colour; width * height] };
        self.picture.paste(x, y + 4, &block(width, 6, TRACK));
        self.picture.paste(x + at(band[0]), y + 4, &block(at(band[1]) - at(band[0]), 6, USUAL));
        self.picture.paste(x + at(mark), y, &block(4, 14, colour));
    }
}

//! Slices through a scan's maps, drawn as radiologists read them: the patient's right is on the left.

use rayon::prelude::*;
use sulcus_vbm::{Maps, freesurfer_number};
use sulcus_volume::{Point, Template, Volume};

use super::picture::{Colour, Picture, TextSize, blend};

pub const GREY_MATTER: Colour = [255, 150, 40];
pub const CSF: Colour = [50, 140, 255];
pub const HIPPOCAMPUS: Colour = [70, 235, 160];
pub const POSITIVE: Colour = [255, 70, 30];
pub const NEGATIVE: Colour = [30, 130, 255];
const LETTERING: Colour = [200, 205, 212];

/// The values drawn black and white. The normalised T1 has white matter at 1.
const T1_WINDOW: [f32; 2] = [0.2, 1.2];
const DENSITY_WINDOW: [f32; 2] = [0.0, 1.1];

/// The box that holds the brain, along x, y and z.
const BRAIN_MM: [[f64; 2]; 3] = [[-82.0, 82.0], [-114.0, 82.0], [-74.0, 90.0]];
/// Both medial temporal lobes, along x and z.
const TEMPORAL_MM: [[f64; 2]; 2] = [[-54.0, 54.0], [-46.0, 18.0]];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Plane {
    Sagittal,
    Coronal,
    Axial,
}

impl Plane {
    /// The template's axes that run through, across and up the picture.
    pub(super) fn axes(self) -> [usize; 3] {
        match self {
            Self::Sagittal => [0, 1, 2],
            Self::Coronal => [1, 0, 2],
            Self::Axial => [2, 0, 1],
        }
    }
}

/// A rectangle in template space.
#[derive(Clone, Copy, Debug)]
pub struct View {
    plane: Plane,
    at_mm: f64,
    across_mm: [f64; 2],
    up_mm: [f64; 2],
}

impl View {
    /// The whole brain: 164 mm wide (196 sagittal) and 164 mm high (196 axial).
    pub fn whole(plane: Plane, at_mm: f64) -> Self {
        let [_, across, up] = plane.axes();
        Self { plane, at_mm, across_mm: BRAIN_MM[across], up_mm: BRAIN_MM[up] }
    }

    /// A coronal close-up of both medial temporal lobes, 108 by 64 mm. The hippocampi run from y = -8 to -38.
    pub fn temporal(y_mm: f64) -> Self {
        Self { plane: Plane::Coronal, at_mm: y_mm, across_mm: TEMPORAL_MM[0], up_mm: TEMPORAL_MM[1] }
    }
}

/// What is drawn over the anatomy.
#[derive(Clone, Copy)]
pub enum Overlay<'a> {
    Plain,
    /// Grey matter tinted [`GREY_MATTER`], and CSF tinted [`CSF`].
    Tissues,
    /// The edge of the grey matter in [`GREY_MATTER`], and of the hippocampi in [`HIPPOCAMPUS`].
    Outlines,
    /// A map on SPM's grid: [`POSITIVE`] to yellow above zero and [`NEGATIVE`] to cyan below, full at `peak`.
    Heat {
        map: &'a Volume<f32, Template>,
        peak: f32,
    },
}

/// One slice of the normalised T1 (of `wc1` for finished maps), lettered with its sides and position.
pub fn slice(maps: &Maps, view: View, overlay: Overlay, pixels_per_mm: f64) -> Picture {
    let raster = Raster::new(view, pixels_per_mm);
    let (anatomy, [black, white]) = maps.t1.as_ref().map_or((&maps.wc1, DENSITY_WINDOW), |t1| (t1, T1_WINDOW));
    let pixels =
        raster.sample(anatomy, |v| v).iter().map(|v| [((v - black) * (255.0 / (white - black))) as u8; 3]).collect();
    let mut picture = Picture { width: raster.columns.len(), height: raster.rows.len(), pixels };

    match overlay {
        Overlay::Plain => {}
        Overlay::Tissues => {
            tint(&mut picture, &raster.sample(&maps.wc1, |v| v), GREY_MATTER);
            if let Some(csf) = &maps.wc3 {
                tint(&mut picture, &raster.sample(csf, |v| v), CSF);
            }
        }
        Overlay::Outlines => {
            let grey = raster.sample(&maps.wc1, |v| v);
            outline(&mut picture, &grey, GREY_MATTER);
            outline(&mut picture, &hippocampi(maps, &raster, &grey), HIPPOCAMPUS);
        }
        Overlay::Heat { map, peak } => heat(&mut picture, &raster.sample(map, |v| v / peak)),
    }
    letter(&mut picture, view.plane, Some(view.at_mm));
    picture
}

/// The hippocampi as they were measured: the scan's own labels, or else the grey matter within the atlas's.
fn hippocampi(maps: &Maps, raster: &Raster, grey: &[f32]) -> Vec<f32> {
    let is_hippocampus = |number: u16| f32::from(matches!(number, 17 | 53));
    if let Some(labels) = &maps.labels {
        return raster.sample(labels, |number| is_hippocampus(number as u16));
    }
    let in_atlas = raster.sample(&sulcus_vbm::atlas().labels, |label| is_hippocampus(freesurfer_number(label)));
    in_atlas.iter().zip(grey).map(|(share, &grey)| share.min(grey)).collect()
}

/// Several slices side by side.
pub fn strip(maps: &Maps, views: &[View], overlay: Overlay, pixels_per_mm: f64) -> Picture {
    Picture::row(&views.par_iter().map(|&view| slice(maps, view, overlay, pixels_per_mm)).collect::<Vec<_>>())
}

/// The three planes through a map's largest absolute value, with the map over the anatomy; and that value.
pub fn around_peak(maps: &Maps, map: &Volume<f32, Template>, pixels_per_mm: f64) -> (Picture, f32) {
    let largest = |best: (usize, f32), (index, value): (usize, &f32)| {
        if value.abs() > best.1 { (index, value.abs()) } else { best }
    };
    let (index, peak) = map.data.iter().enumerate().fold((map.data.len() / 2, 0.0), largest);
    let [x, y, z] = map.grid.position(map.grid.voxel(index)).xyz;
    let views = [View::whole(Plane::Coronal, y), View::whole(Plane::Axial, z), View::whole(Plane::Sagittal, x)];
    (strip(maps, &views, Overlay::Heat { map, peak: peak.max(f32::MIN_POSITIVE) }, pixels_per_mm), peak)
}

/// Where each column and row of a picture falls on SPM's grid, whose axes are the template's own.
struct Raster {
    axes: [usize; 3],
    slice: usize,
    columns: Vec<Between>,
    rows: Vec<Between>,
}

/// A voxel index, and how far a pixel lies towards the next.
type Between = (usize, f32);

impl Raster {
    fn new(view: View, pixels_per_mm: f64) -> Self {
        let grid = sulcus_volume::spm_grid();
        let (to_voxel, axes) = (grid.to_world.inverse(), view.plane.axes());
        let index = |axis: usize, mm: f64| {
            to_voxel.apply(Point::new([mm; 3])).xyz[axis].clamp(0.0, grid.dims[axis] as f64 - 1.001)
        };
        // Running from the high end puts right, front and top at the picture's left and top.
        let pixels = |axis: usize, [low, high]: [f64; 2]| {
            (0..((high - low) * pixels_per_mm) as usize)
                .map(|pixel| index(axis, high - (pixel as f64 + 0.5) / pixels_per_mm))
                .map(|at| (at as usize, at.fract() as f32))
                .collect()
        };
        let slice = index(axes[0], view.at_mm).round() as usize;
        Self { axes, slice, columns: pixels(axes[1], view.across_mm), rows: pixels(axes[2], view.up_mm) }
    }

    /// A value for each pixel, by bilinear interpolation, one axis at a time.
    fn sample<T: Copy + Send + Sync>(&self, volume: &Volume<T, Template>, value: impl Fn(T) -> f32) -> Vec<f32> {
        let [nx, ny, _] = volume.grid.dims;
        let [through, across, up] = self.axes.map(|axis| [1, nx, nx * ny][axis]);
        let line = |row: usize| -> Vec<f32> {
            let at = |column: usize| value(volume.data[self.slice * through + row * up + column * across]);
            self.columns.iter().map(|&(column, t)| at(column) * (1.0 - t) + at(column + 1) * t).collect()
        };
        let lines: Vec<_> = (0..volume.grid.dims[self.axes[2]]).map(line).collect();
        let mut values = Vec::with_capacity(self.rows.len() * self.columns.len());
        for &(row, t) in &self.rows {
            values.extend(lines[row].iter().zip(&lines[row + 1]).map(|(a, b)| a * (1.0 - t) + b * t));
        }
        values
    }
}

fn tint(picture: &mut Picture, density: &[f32], colour: Colour) {
    const OPACITY: f32 = 0.5;
    for (pixel, density) in picture.pixels.iter_mut().zip(density) {
        *pixel = blend(*pixel, colour, density * OPACITY);
    }
}

/// Draws the level 0.5. The distance to it is the value's excess over its slope, which gives a smooth line.
pub(super) fn outline(picture: &mut Picture, values: &[f32], colour: Colour) {
    const HALF_WIDTH_PIXELS: f32 = 1.3;
    let width = picture.width;
    for index in width..values.len().saturating_sub(width) {
        let (dx, dy) = (values[index + 1] - values[index - 1], values[index + width] - values[index - width]);
        let (excess, slope_squared) = (values[index] - 0.5, (dx * dx + dy * dy) * (HALF_WIDTH_PIXELS / 2.0).powi(2));
        if excess * excess < slope_squared && (1..width - 1).contains(&(index % width)) {
            picture.pixels[index] =
                blend(picture.pixels[index], colour, HALF_WIDTH_PIXELS * (1.0 - excess.abs() / slope_squared.sqrt()));
        }
    }
}

fn heat(picture: &mut Picture, values: &[f32]) {
    const UNSEEN_BELOW: f32 = 0.08;
    for (pixel, &value) in picture.pixels.iter_mut().zip(values).filter(|(_, value)| value.abs() > UNSEEN_BELOW) {
        let (weak, strong) = if value > 0.0 { (POSITIVE, [255, 240, 80]) } else { (NEGATIVE, [120, 255, 255]) };
        let colour = blend(weak, strong, value.abs() * 2.0 - 1.0);
        *pixel = blend(*pixel, colour, ((value.abs() - UNSEEN_BELOW) * 2.5).min(0.85));
    }
}

/// Black edges part one slice from the next, and black ground keeps letters legible over tissue.
pub(super) fn letter(picture: &mut Picture, plane: Plane, at_mm: Option<f64>) {
    const SIZE: TextSize = TextSize::Size16;
    const EDGE: usize = 2;
    const MARGIN: usize = 12;
    let (width, height) = (picture.width, picture.height);
    for x in [0, width.saturating_sub(EDGE)] {
        picture.paste(x, 0, &Picture::black(EDGE, height));
    }
    let (left, right) = if plane == Plane::Sagittal { ("A", "P") } else { ("R", "L") };
    let position = at_mm.map(|mm| format!("{} {}", ["x", "y", "z"][plane.axes()[0]], mm.round() as i32));
    let position = position.as_deref().map(|text| (text, false, true));
    for (text, at_right, at_bottom) in [(left, false, false), (right, true, false)].into_iter().chain(position) {
        let mut label = Picture::black(text.len() * Picture::letter_width(SIZE) + 2 * MARGIN, SIZE.val() + 4 * EDGE);
        label.text(MARGIN, 2 * EDGE, text, SIZE, LETTERING);
        let x = if at_right { width.saturating_sub(label.width) } else { 0 };
        picture.paste(x, if at_bottom { height.saturating_sub(label.height) } else { 0 }, &label);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Where the pixels that hold a spot at the right, front and top lie: (in the left half, in the top half).
    fn corner_of_spot(view: View) -> (bool, bool) {
        let grid = sulcus_volume::spm_grid();
        let near = |voxel| grid.position(voxel).xyz.iter().all(|mm| (mm - 45.0).abs() < 4.0);
        let raster = Raster::new(view, 1.0);
        let values = raster.sample(&Volume::from_fn(grid, near), f32::from);
        let first = values.iter().position(|&value| value > 0.5).expect("the spot is in view");
        let width = raster.columns.len();
        (first % width < width / 2, first / width < raster.rows.len() / 2)
    }

    #[test]
    fn right_and_front_are_drawn_on_the_left_and_top() {
        for plane in [Plane::Axial, Plane::Coronal, Plane::Sagittal] {
            assert_eq!(corner_of_spot(View::whole(plane, 45.0)), (true, true), "{plane:?}");
        }
    }
}

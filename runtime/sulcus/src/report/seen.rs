//! `seen.png`: what was seen of a scan that quality control refused.

use std::path::Path;

use maud::{Markup, html};
use sulcus_vbm::Seen;
use sulcus_volume::Volume;
use sulcus_volume::statistics::quantile;

use super::figures::image;
use super::picture::Picture;
use super::slices::{self, GREY_MATTER, Plane};

pub const FILE_NAME: &str = "seen.png";
const PIXELS_PER_VOXEL: usize = 4;
/// Off the midline, a sagittal slice shows the brain and not the fissure.
const SAGITTAL_SHARE: f32 = 0.4;

/// Three planes through the image, with the outline of any brain that was found.
pub fn draw(seen: &Seen) -> Picture {
    let white = quantile(&mut seen.image.data.clone(), 0.99).max(f32::MIN_POSITIVE);
    let slice = |plane: Plane| {
        let ([through, across, up], dims) = (plane.axes(), seen.image.grid.dims);
        let [width, height] = [across, up].map(|axis| dims[axis] * PIXELS_PER_VOXEL);
        let sample = |volume: &Volume| -> Vec<f32> {
            let (sampler, mut at) = (volume.sampler(), [0.0; 3]);
            at[through] = dims[through] as f32 * if plane == Plane::Sagittal { SAGITTAL_SHARE } else { 0.5 };
            let pixel = |index: usize| {
                at[across] = (width - index % width) as f32 / PIXELS_PER_VOXEL as f32 - 0.5;
                at[up] = (height - index / width) as f32 / PIXELS_PER_VOXEL as f32 - 0.5;
                sampler.clamped(at)
            };
            (0..width * height).map(pixel).collect()
        };
        let pixels = sample(&seen.image).iter().map(|value| [(value / white * 255.0) as u8; 3]).collect();
        let mut picture = Picture { width, height, pixels };
        seen.brain.iter().for_each(|brain| slices::outline(&mut picture, &sample(brain), GREY_MATTER));
        slices::letter(&mut picture, plane, None);
        picture
    };
    Picture::row(&[Plane::Axial, Plane::Coronal, Plane::Sagittal].map(slice))
}

/// The picture in a result folder, if there is one.
pub fn section(folder: &Path) -> Markup {
    html! {
        @if let Ok(png) = std::fs::read(folder.join(FILE_NAME)) {
            section {
                h2 { "What was seen" }
                figure {
                    .film { (image("png", &png, "Three planes through the refused image")) }
                    figcaption { span.key.grey-matter { "The brain, if one was found" } }
                }
            }
        }
    }
}

//! A picture of the occlusion map.

use base64::prelude::*;

use crate::occlusion::Occlusion;

/// Axial slices, as indices of SPM's grid: from -33 to 57 mm.
const SLICES: [usize; 6] = [26, 38, 50, 62, 74, 86];

/// A `data:` address of a PNG of axial slices, with the patient's right on the left.
/// The fall in score is red, and brightest at its peak.
pub fn picture(occlusion: &Occlusion) -> String {
    let [nx, ny, _] = occlusion.anatomy.grid.dims;
    let peak = occlusion.score_lost.data.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
    let pixel = |voxel| {
        let (grey, heat) = (0.7 * occlusion.anatomy.at(voxel), (occlusion.score_lost.at(voxel) / peak).max(0.0));
        [1.0, 0.8 * heat * heat, 0.0].map(|colour| (255.0 * (grey * (1.0 - heat) + colour * heat)) as u8)
    };
    let voxels = (0..ny).rev().flat_map(|y| SLICES.into_iter().flat_map(move |z| (0..nx).map(move |x| [x, y, z])));
    let pixels: Vec<u8> = voxels.flat_map(pixel).collect();

    let mut png = Vec::new();
    let mut encoder = png::Encoder::new(&mut png, (nx * SLICES.len()) as u32, ny as u32);
    encoder.set_color(png::ColorType::Rgb);
    encoder.write_header().and_then(|mut writer| writer.write_image_data(&pixels)).expect("the sizes agree");
    format!("data:image/png;base64,{}", BASE64_STANDARD.encode(png))
}

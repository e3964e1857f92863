//! An RGB picture that can be lettered, tiled and encoded.

use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use noto_sans_mono_bitmap::{FontWeight, RasterHeight, get_raster, get_raster_width};

/// Red, green and blue.
pub type Colour = [u8; 3];

/// The height of a line of text in pixels.
pub type TextSize = RasterHeight;

/// Rows of pixels, from the top left.
#[derive(Clone, Debug, PartialEq)]
pub struct Picture {
    pub width: usize,
    pub height: usize,
    pub pixels: Vec<Colour>,
}

impl Picture {
    pub fn black(width: usize, height: usize) -> Self {
        Self { width, height, pixels: vec![[0; 3]; width * height] }
    }

    /// The pictures side by side, centred on one line.
    pub fn row(tiles: &[Self]) -> Self {
        let height = tiles.iter().map(|tile| tile.height).max().unwrap_or(0);
        let mut row = Self::black(tiles.iter().map(|tile| tile.width).sum(), height);
        let mut x = 0;
        for tile in tiles {
            row.paste(x, (height - tile.height) / 2, tile);
            x += tile.width;
        }
        row
    }

    /// Copies another picture in, with its top left corner at `x`, `y`. What does not fit is cut off.
    pub fn paste(&mut self, x: usize, y: usize, tile: &Self) {
        let width = tile.width.min(self.width.saturating_sub(x));
        for row in 0..if width == 0 { 0 } else { tile.height.min(self.height.saturating_sub(y)) } {
            self.pixels[(y + row) * self.width + x..][..width]
                .copy_from_slice(&tile.pixels[row * tile.width..][..width]);
        }
    }

    /// The width in pixels of one letter; all have the same.
    pub fn letter_width(size: TextSize) -> usize {
        get_raster_width(FontWeight::Regular, size)
    }

    /// Writes one line with its top left corner at `x`, `y`. A letter outside Latin-1 becomes `?`.
    pub fn text(&mut self, x: usize, y: usize, text: &str, size: TextSize, colour: Colour) {
        let glyph = |letter| get_raster(letter, FontWeight::Regular, size);
        for (place, glyph) in text.chars().filter_map(|letter| glyph(letter).or_else(|| glyph('?'))).enumerate() {
            for (row, inks) in (y..self.height).zip(glyph.rows()) {
                for (column, &ink) in (x + place * glyph.width()..self.width).zip(inks) {
                    let pixel = &mut self.pixels[row * self.width + column];
                    *pixel = blend(*pixel, colour, f32::from(ink) / 255.0);
                }
            }
        }
    }

    pub fn png(&self) -> Vec<u8> {
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, self.width as u32, self.height as u32);
        encoder.set_color(png::ColorType::Rgb);
        let written = encoder.write_header().and_then(|mut writer| writer.write_image_data(self.pixels.as_flattened()));
        written.expect("a picture has pixels, and memory takes any write");
        file
    }

    /// A fifth of the size of [`Self::png`], and quicker to make.
    pub fn jpeg(&self) -> Vec<u8> {
        const QUALITY: u8 = 88;
        let mut file = Vec::new();
        let mut encoder = Encoder::new(&mut file, QUALITY);
        // Subsampled colour would smear outlines that are one pixel wide.
        encoder.set_sampling_factor(SamplingFactor::F_1_1);
        let written = encoder.encode(self.pixels.as_flattened(), self.width as u16, self.height as u16, ColorType::Rgb);
        written.expect("a picture has pixels, and memory takes any write");
        file
    }
}

/// `over` laid on `under` with an opacity from 0 to 1.
#[inline]
pub(super) fn blend(under: Colour, over: Colour, opacity: f32) -> Colour {
    let weight = (opacity.clamp(0.0, 1.0) * 256.0) as u32;
    [0, 1, 2].map(|c| ((u32::from(under[c]) * (256 - weight) + u32::from(over[c]) * weight) >> 8) as u8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_does_not_fit_is_cut_off() {
        let white = Picture { width: 4, height: 4, pixels: vec![[255; 3]; 16] };
        let mut picture = Picture::black(5, 5);
        picture.paste(3, 4, &white);
        picture.paste(9, 0, &white);
        picture.paste(0, 9, &white);
        assert_eq!(picture.pixels.iter().filter(|&&pixel| pixel == [255; 3]).count(), 2);

        let mut lettered = Picture::black(14, 12);
        lettered.text(0, 0, "脳 and more than fits", TextSize::Size16, [255; 3]);
        assert!(lettered.pixels.iter().any(|&pixel| pixel != [0; 3]));
    }
}

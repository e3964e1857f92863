//! Decompresses one frame. Every decoder's picture is held to the size in the header before it is decoded.

use dicom_dictionary_std::uids;

use super::{Layout, lossless_jpeg};
use crate::Error;
use crate::read::instance::BIG_ENDIAN;

/// The transfer syntaxes that Sulcus reads and that keep every pixel.
pub(crate) const LOSSLESS_SYNTAXES: [&str; 11] = [
    uids::IMPLICIT_VR_LITTLE_ENDIAN,
    uids::EXPLICIT_VR_LITTLE_ENDIAN,
    uids::DEFLATED_EXPLICIT_VR_LITTLE_ENDIAN,
    BIG_ENDIAN,
    uids::RLE_LOSSLESS,
    uids::JPEG_LOSSLESS,
    uids::JPEG_LOSSLESS_SV1,
    uids::JPEGLS_LOSSLESS,
    uids::JPEG2000_LOSSLESS,
    uids::HTJ2K_LOSSLESS,
    uids::HTJ2K_LOSSLESS_RPCL,
];
/// The others that it reads.
pub(crate) const LOSSY_SYNTAXES: [&str; 4] =
    [uids::JPEG_BASELINE8_BIT, uids::JPEGLS_NEAR_LOSSLESS, uids::JPEG2000, uids::HTJ2K];

/// The frame's samples, little-endian, as if it had never been compressed.
pub(super) fn decode(layout: &Layout, data: &[u8]) -> Result<Vec<u8>, Error> {
    let (columns, rows) = (layout.columns, layout.rows);
    let samples = match layout.transfer_syntax.as_str() {
        uids::RLE_LOSSLESS => run_lengths(layout, data).ok_or_else(|| Error::corrupt("its RLE data is malformed"))?,
        uids::JPEG_LOSSLESS | uids::JPEG_LOSSLESS_SV1 => pack(layout, lossless_jpeg::decode(data, columns, rows)?),
        uids::JPEGLS_LOSSLESS | uids::JPEGLS_NEAR_LOSSLESS => jpeg_ls(layout, data)?,
        uids::JPEG2000_LOSSLESS | uids::JPEG2000 | uids::HTJ2K_LOSSLESS | uids::HTJ2K_LOSSLESS_RPCL | uids::HTJ2K => {
            jpeg_2000(layout, data)?
        }
        uids::JPEG_BASELINE8_BIT => baseline_jpeg(layout, data)?,
        other => return Err(Error::Unsupported(format!("the transfer syntax {other}"))),
    };
    if samples.len() == columns * rows * layout.sample_bytes { Ok(samples) } else { Err(wrong_size()) }
}

pub(super) fn wrong_size() -> Error {
    Error::corrupt("a compressed frame does not have the size that the header states")
}

fn pack(layout: &Layout, samples: impl IntoIterator<Item = impl Into<i32>>) -> Vec<u8> {
    let samples = samples.into_iter().map(Into::<i32>::into);
    match layout.sample_bytes {
        1 => samples.map(|sample| sample as u8).collect(),
        2 => samples.map(|sample| (sample as u16).to_le_bytes()).collect::<Vec<_>>().into_flattened(),
        _ => samples.flat_map(i32::to_le_bytes).collect(),
    }
}

fn jpeg_ls(layout: &Layout, data: &[u8]) -> Result<Vec<u8>, Error> {
    // DCMTK makes a frame's length even with a fill byte before the end marker, which the decoder does not allow.
    let unfilled = data.strip_suffix(&[0xff, 0xff, 0xd9]).map(|scan| [scan, &[0xff, 0xd9]].concat());
    let decoded = jpegls::decode(unfilled.as_deref().unwrap_or(data), layout.columns as u32, layout.rows as u32);
    Ok(pack(layout, decoded.map_err(Error::corrupt)?.0))
}

fn jpeg_2000(layout: &Layout, data: &[u8]) -> Result<Vec<u8>, Error> {
    let strict = jpeg2k::DecodeParameters::new().strict(true);
    let picture = jpeg2k::DumpImage::from_bytes_with(data, strict).map_err(Error::corrupt)?;
    let image = &picture.img;
    if (image.orig_width() as usize, image.orig_height() as usize, image.num_components())
        != (layout.columns, layout.rows, 1)
    {
        return Err(wrong_size());
    }
    picture.decode().map_err(Error::corrupt)?;
    Ok(pack(layout, image.components()[0].data().iter().copied()))
}

fn baseline_jpeg(layout: &Layout, data: &[u8]) -> Result<Vec<u8>, Error> {
    let mut decoder = jpeg_decoder::Decoder::new(data);
    decoder.read_info().map_err(Error::corrupt)?;
    let shape = decoder.info().map(|info| (info.width.into(), info.height.into(), info.pixel_format));
    if shape != Some((layout.columns, layout.rows, jpeg_decoder::PixelFormat::L8)) {
        return Err(wrong_size());
    }
    Ok(pack(layout, decoder.decode().map_err(Error::corrupt)?))
}

/// PS3.5 annex G: one PackBits segment for each byte of a sample, the most significant first.
fn run_lengths(layout: &Layout, data: &[u8]) -> Option<Vec<u8>> {
    let table = data.first_chunk::<64>()?.as_chunks().0;
    let word = |index: usize| u32::from_le_bytes(table[index]) as usize;
    let (pixels, width) = (layout.columns * layout.rows, layout.sample_bytes);
    if word(0) != width {
        return None;
    }
    let (mut samples, mut plane) = (vec![0; pixels * width], Vec::new());
    for segment in 0..width {
        let end = if segment + 1 < width { word(segment + 2) } else { data.len() };
        let mut rest = data.get(word(segment + 1)..end)?;
        plane.clear();
        while plane.len() < pixels {
            let control = usize::from(*rest.split_off_first()?);
            match control {
                0..128 => plane.extend(rest.split_off(..=control)?),
                128 => {}
                _ => plane.resize(plane.len() + 257 - control, *rest.split_off_first()?),
            }
        }
        samples.chunks_exact_mut(width).zip(&plane).for_each(|(sample, &byte)| sample[width - 1 - segment] = byte);
    }
    Some(samples)
}

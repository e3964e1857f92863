//! How an instance stores its pixels (PS3.5 section 8 and annex A.4).

use dicom_dictionary_std::tags;
use serde::{Deserialize, Serialize};
use sulcus_volume::nifti::Storage;

use crate::Error;
use crate::limits::{MAX_FRAMES, MAX_INSTANCE_BYTES, MAX_STACK_VOXELS};
use crate::read::Frame;
use crate::read::dataset::{DataSet, Prefix};
use crate::read::instance::BIG_ENDIAN;

/// The Image Pixel module, checked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub transfer_syntax: String,
    pub columns: usize,
    pub rows: usize,
    pub frames: usize,
    /// More than 1 for a mosaic.
    pub tiles_per_side: usize,
    pub sample_bytes: usize,
    /// The length of pixel data that is not encapsulated.
    pub stored_bytes: Option<usize>,
    bits_stored: u32,
    high_bit: u32,
    signed: bool,
    float: bool,
}

impl Layout {
    pub fn read(top: &DataSet, transfer_syntax: &str, pixels: &Prefix) -> Result<Self, Error> {
        let count = |tag| top.number(tag).map(|value| value as usize).filter(|&value| value > 0);
        let (Some(columns), Some(rows), Some(bits)) =
            (count(tags::COLUMNS), count(tags::ROWS), count(tags::BITS_ALLOCATED))
        else {
            return Err(Error::corrupt("it does not state the size of its pixels"));
        };
        if count(tags::SAMPLES_PER_PIXEL) > Some(1) || top.ascii(tags::PHOTOMETRIC_INTERPRETATION) == "PALETTE COLOR" {
            return Err(Error::Unsupported("colour images".into()));
        }
        if ![8, 16, 32].contains(&bits) {
            return Err(Error::Unsupported(format!("pixels of {bits} bits")));
        }
        let frames = count(tags::NUMBER_OF_FRAMES).unwrap_or(1);
        if frames > MAX_FRAMES {
            return Err(Error::too_large("frames in one instance", MAX_FRAMES));
        }
        let voxels = columns.saturating_mul(rows).saturating_mul(frames);
        if voxels > MAX_STACK_VOXELS {
            return Err(Error::too_large("voxels in one series", MAX_STACK_VOXELS));
        }
        match pixels.length {
            Some(length) if length as u64 > MAX_INSTANCE_BYTES => {
                return Err(Error::too_large("bytes in one instance", MAX_INSTANCE_BYTES));
            }
            Some(length) if length < voxels * bits / 8 => {
                return Err(Error::corrupt("it holds fewer pixels than its header states"));
            }
            _ => {}
        }
        let bits_stored = count(tags::BITS_STORED).map_or(bits, |stored| stored.min(bits));
        let high_bit = count(tags::HIGH_BIT).filter(|high| (bits_stored - 1..bits).contains(high));
        Ok(Self {
            transfer_syntax: transfer_syntax.into(),
            columns,
            rows,
            frames,
            tiles_per_side: 1,
            sample_bytes: bits / 8,
            stored_bytes: pixels.length,
            bits_stored: bits_stored as u32,
            high_bit: high_bit.filter(|_| pixels.length.is_some()).unwrap_or(bits_stored - 1) as u32,
            signed: count(tags::PIXEL_REPRESENTATION).is_some(),
            float: pixels.tag == tags::FLOAT_PIXEL_DATA && bits == 32,
        })
    }

    /// The columns and rows of one slice.
    pub fn slice_size(&self) -> [usize; 2] {
        [self.columns / self.tiles_per_side, self.rows / self.tiles_per_side]
    }

    pub fn storage(&self, step: f32) -> Storage {
        match (self.sample_bytes, self.signed) {
            (1, false) => Storage::U8 { step },
            (2, false) if self.bits_stored == 16 => Storage::U16 { step },
            (1 | 2, _) => Storage::I16 { step },
            _ => Storage::F32,
        }
    }

    /// The stored bytes of each frame. `items` are the lengths of the offset table and the fragments.
    pub fn split<'a>(&self, stored: &'a [u8], items: Option<&[usize]>) -> Result<Vec<&'a [u8]>, Error> {
        let frames: Vec<_> = match items.and_then(<[_]>::split_first) {
            None => stored.chunks_exact(self.columns * self.rows * self.sample_bytes).take(self.frames).collect(),
            Some((&table_bytes, fragments)) => {
                let table: Vec<_> =
                    stored[..table_bytes].as_chunks().0.iter().map(|&at| u32::from_le_bytes(at)).collect();
                let data = &stored[table_bytes..];
                let (mut starts, mut at) = (Vec::new(), 0);
                for (index, length) in fragments.iter().enumerate() {
                    let starts_frame = match self.frames {
                        1 => false,
                        frames if frames == fragments.len() => true,
                        // The table's offsets count each fragment's tag and length.
                        frames if frames == table.len() => table.binary_search(&((at + 8 * index) as u32)).is_ok(),
                        _ => matches!(data[at..], [0xff, 0xd8, 0xff, ..] | [0xff, 0x4f, 0xff, 0x51, ..]),
                    };
                    if index == 0 || starts_frame {
                        starts.push(at);
                    }
                    at += length;
                }
                starts.push(at);
                starts.windows(2).map(|bounds| &data[bounds[0]..bounds[1]]).collect()
            }
        };
        if frames.len() != self.frames {
            return Err(Error::corrupt(format!("it holds {} of its {} frames", frames.len(), self.frames)));
        }
        Ok(frames)
    }

    /// Writes one tile of a decoded picture as real values. Bits outside the stored ones are dropped.
    pub fn rescale(&self, samples: &[u8], tile: usize, frame: &Frame, out: &mut [f32]) {
        fn each<const N: usize>(row: &[u8], out: &mut [f32], value: impl Fn([u8; N]) -> f32) {
            out.iter_mut().zip(row.as_chunks().0).for_each(|(out, &bytes)| *out = value(bytes));
        }
        let (slope, intercept) = (frame.slope as f32, frame.intercept as f32);
        let (up, down, signed) = (31 - self.high_bit, 32 - self.bits_stored, self.signed);
        let real = move |word: u32| {
            let stored = if signed { ((word << up) as i32 >> down) as f32 } else { (word << up >> down) as f32 };
            stored * slope + intercept
        };
        let big_endian = self.transfer_syntax == BIG_ENDIAN;
        let long = |bytes| if big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) };

        let [columns, rows] = self.slice_size();
        let corner = tile / self.tiles_per_side * rows * self.columns + tile % self.tiles_per_side * columns;
        for (index, out) in out.chunks_mut(columns).enumerate() {
            let row = &samples[(corner + index * self.columns) * self.sample_bytes..];
            match self.sample_bytes {
                1 => each(row, out, |[byte]| real(byte.into())),
                2 if big_endian => each(row, out, |bytes| real(u16::from_be_bytes(bytes).into())),
                2 => each(row, out, |bytes| real(u16::from_le_bytes(bytes).into())),
                _ if self.float => each(row, out, |bytes| f32::from_bits(long(bytes)) * slope + intercept),
                _ => each(row, out, |bytes| real(long(bytes))),
            }
        }
    }
}

//! Lossless JPEG of one component (ITU-T T.81 annex H).
//!
//! `jpeg-decoder` reads this process too, but gives wrong pixels, with no error, for a point transform or
//! for restart intervals.

use super::codec::wrong_size;
use crate::Error;

const START_OF_IMAGE: u8 = 0xd8;
const LOSSLESS_FRAME: u8 = 0xc3;
const HUFFMAN_TABLES: u8 = 0xc4;
const RESTART_INTERVAL: u8 = 0xdd;
const START_OF_SCAN: u8 = 0xda;
const FIRST_RESTART: u8 = 0xd0;

/// The samples of a picture that must have this size.
pub(super) fn decode(data: &[u8], columns: usize, rows: usize) -> Result<Vec<u16>, Error> {
    let malformed = || Error::corrupt("its lossless JPEG data is malformed");
    let scan = Scan::find(data).ok_or_else(malformed)?;
    if scan.size != [columns, rows] {
        return Err(wrong_size());
    }
    scan.samples().ok_or_else(malformed)
}

struct Scan<'a> {
    size: [usize; 2],
    precision: u8,
    predictor: u8,
    point_transform: u8,
    rows_between_restarts: usize,
    table: Huffman,
    data: &'a [u8],
}

impl<'a> Scan<'a> {
    fn find(data: &'a [u8]) -> Option<Self> {
        let number = |high: u8, low: u8| usize::from(u16::from_be_bytes([high, low]));
        let mut rest = data.strip_prefix(&[0xff, START_OF_IMAGE])?;
        let (mut frame, mut tables, mut restart) = (None, [None; 4], 0);
        loop {
            rest = &rest[rest.iter().position(|&byte| byte != 0xff).filter(|&fill| fill > 0)?..];
            let &[marker, high, low] = rest.split_off(..3)? else { return None };
            match (marker, rest.split_off(..number(high, low).checked_sub(2)?)?) {
                (LOSSLESS_FRAME, &[precision @ 2..=16, y1, y0, x1, x0, 1, ..]) => {
                    frame = Some((precision, [number(x1, x0), number(y1, y0)]));
                }
                (RESTART_INTERVAL, &[high, low]) => restart = number(high, low),
                (HUFFMAN_TABLES, mut segment) => {
                    while let Some(&id) = segment.split_off_first() {
                        let counts = segment.split_off(..16)?;
                        let symbols = segment.split_off(..counts.iter().map(|&count| usize::from(count)).sum())?;
                        *tables.get_mut(usize::from(id & 15))? = Some((counts, symbols));
                    }
                }
                (START_OF_SCAN, &[1, _, selector, predictor @ 1..=7, _, point_transform]) => {
                    let (precision, size) = frame?;
                    let (counts, symbols) = (*tables.get(usize::from(selector >> 4))?)?;
                    if size.contains(&0) || !restart.is_multiple_of(size[0]) || point_transform >= precision {
                        return None;
                    }
                    let rows_between_restarts = if restart == 0 { size[1] } else { restart / size[0] };
                    let table = Huffman::new(counts, symbols)?;
                    return Some(Self {
                        size,
                        precision,
                        predictor,
                        point_transform,
                        rows_between_restarts,
                        table,
                        data: rest,
                    });
                }
                (LOSSLESS_FRAME | START_OF_SCAN, _) => return None,
                _ => {}
            }
        }
    }

    fn samples(&self) -> Option<Vec<u16>> {
        let [columns, rows] = self.size;
        let mut samples = vec![0; columns * rows];
        let mut rest = self.data;
        for (index, interval) in samples.chunks_mut(columns * self.rows_between_restarts).enumerate() {
            if index > 0 {
                rest = rest.strip_prefix(&[0xff, FIRST_RESTART + (index - 1) as u8 % 8])?;
            }
            self.table.differences(&unstuff(&mut rest), interval)?;
            self.predict(interval);
        }
        samples.iter_mut().for_each(|sample| *sample <<= self.point_transform);
        Some(samples)
    }

    /// Turns the differences of one restart interval into samples (table H.1).
    fn predict(&self, interval: &mut [u16]) {
        let mut above: Option<&[u16]> = None;
        for row in interval.chunks_mut(self.size[0]) {
            let mut left = above.map_or(1 << (self.precision - self.point_transform - 1), |above| above[0]);
            for (x, sample) in row.iter_mut().enumerate() {
                let prediction = match above {
                    Some(above) if x > 0 && self.predictor > 1 => {
                        let [a, b, c] = [left, above[x], above[x - 1]].map(i32::from);
                        let all = [b, c, a + b - c, a + ((b - c) >> 1), b + ((a - c) >> 1), (a + b) >> 1];
                        all[usize::from(self.predictor) - 2] as u16
                    }
                    _ => left,
                };
                left = sample.wrapping_add(prediction);
                *sample = left;
            }
            above = Some(row);
        }
    }
}

/// The coded bytes up to the next marker, without the zero after each 0xFF, and padded for reading by words.
fn unstuff(rest: &mut &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    loop {
        let (plain, after) = rest.split_at(memchr::memchr(0xff, rest).unwrap_or(rest.len()));
        bytes.extend(plain);
        *rest = match after {
            [0xff, 0, after @ ..] => {
                bytes.push(0xff);
                after
            }
            [0xff, 0xff, ..] => &after[1..],
            _ => {
                *rest = after;
                bytes.extend([0; PADDING_BYTES]);
                return bytes;
            }
        };
    }
}

const PADDING_BYTES: usize = 8;

/// For every value of the next `longest` bits, the length of the code that they start with and its symbol.
struct Huffman {
    longest: u32,
    codes: Vec<(u8, u8)>,
}

impl Huffman {
    fn new(counts: &[u8], mut symbols: &[u8]) -> Option<Self> {
        let longest = counts.iter().rposition(|&count| count > 0)? as u32 + 1;
        let mut codes = Vec::new();
        for (length, &count) in (1..=longest).zip(counts) {
            for &symbol in symbols.split_off(..count.into())? {
                codes.resize(codes.len() + (1 << (longest - length)), (length as u8, symbol));
                if symbol > 16 || codes.len() > 1 << longest {
                    return None;
                }
            }
        }
        Some(Self { longest, codes })
    }

    /// Section H.1.2.2: a symbol is the number of bits that follow it, and 16 stands alone for 32768.
    fn differences(&self, bytes: &[u8], out: &mut [u16]) -> Option<()> {
        let mut position = 0;
        for out in out {
            let window = u64::from_be_bytes(*bytes.get(position / 8..)?.first_chunk()?) << (position % 8);
            let &(length, symbol) = self.codes.get((window >> (64 - self.longest)) as usize)?;
            let size = symbol % 16;
            let bits = (window << length >> 1 >> (63 - size)) as i32;
            let difference = if bits < (1 << size) >> 1 { bits - (1 << size) + 1 } else { bits };
            *out = if symbol == 16 { 0x8000 } else { difference as u16 };
            position += usize::from(length + size);
        }
        (position <= (bytes.len() - PADDING_BYTES) * 8).then_some(())
    }
}

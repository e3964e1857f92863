//! A borrowed view of an encoded data set (PS3.5 section 7).
//!
//! `dicom-object` decodes every value and stops at the first that it cannot. Here a value is decoded when
//! it is asked for, so a fault in one that nobody needs costs nothing, and names keep their bytes.

use dicom_core::dictionary::{DataDictionary, DataDictionaryEntry};
use dicom_core::{Tag, VR};
use dicom_dictionary_std::{StandardDataDictionary, tags};
use dicom_encoding::text::{SpecificCharacterSet, TextCodec};

use crate::limits::{MAX_ELEMENTS, MAX_NESTING};

pub(crate) const ITEM: Tag = Tag(0xfffe, 0xe000);
const ITEM_END: Tag = Tag(0xfffe, 0xe00d);
pub(crate) const SEQUENCE_END: Tag = Tag(0xfffe, 0xe0dd);
const UNDEFINED_LENGTH: u32 = u32::MAX;
/// The longest text that is decoded; no attribute that Sulcus reads is longer in a valid file.
const MAX_TEXT_BYTES: usize = 1024;

/// How tags, lengths and binary numbers are written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Encoding {
    Implicit,
    Explicit,
    BigEndian,
}

impl Encoding {
    /// What the first element shows, because files and private sequences often declare another encoding.
    pub fn seen_in(self, bytes: &[u8]) -> Self {
        match (self, bytes.get(4..6).and_then(|vr| VR::from_binary([vr[0], vr[1]]))) {
            (Self::BigEndian, Some(_)) => Self::BigEndian,
            (_, Some(_)) => Self::Explicit,
            (_, None) => Self::Implicit,
        }
    }

    fn little<const N: usize>(self, mut bytes: [u8; N]) -> [u8; N] {
        if self == Self::BigEndian {
            bytes.reverse();
        }
        bytes
    }
}

/// Whether an explicit element of this type gives its length in four bytes.
pub(crate) fn has_long_length(vr: VR) -> bool {
    use VR::{OB, OD, OF, OL, OV, OW, SQ, SV, UC, UN, UR, UT, UV};
    matches!(vr, OB | OD | OF | OL | OV | OW | SQ | SV | UC | UN | UR | UT | UV)
}

/// Why a walk over elements ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stop {
    /// The bytes ended between two elements.
    End,
    /// The bytes ended inside an element.
    Cut,
    Malformed,
    /// The element that starts at this offset is one that the caller wanted to stop at.
    At(usize),
}

/// The start of an element, up to its value.
pub(crate) struct Prefix {
    pub tag: Tag,
    vr: Option<VR>,
    /// `None` for an undefined length.
    pub length: Option<usize>,
    pub size: usize,
}

impl Prefix {
    pub fn parse(bytes: &[u8], encoding: Encoding) -> Result<Self, Stop> {
        let b = bytes.first_chunk::<8>().ok_or(Stop::Cut)?;
        let short = |at: usize| u16::from_le_bytes(encoding.little([b[at], b[at + 1]]));
        let long = |at: usize| match bytes[at..].first_chunk() {
            Some(&four) => Ok(u32::from_le_bytes(encoding.little(four))),
            None => Err(Stop::Cut),
        };
        let tag = Tag(short(0), short(2));
        let vr = VR::from_binary([b[4], b[5]]).filter(|_| encoding != Encoding::Implicit && tag.0 != ITEM.0);
        let (length, size) = match vr {
            None => (long(4)?, 8),
            Some(vr) if has_long_length(vr) => (long(8)?, 12),
            Some(_) => (short(6).into(), 8),
        };
        Ok(Self { tag, vr, length: (length != UNDEFINED_LENGTH).then_some(length as usize), size })
    }
}

/// One attribute, or one item of a sequence.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Element<'a> {
    pub tag: Tag,
    vr: Option<VR>,
    pub bytes: &'a [u8],
    encoding: Encoding,
}

impl<'a> Element<'a> {
    /// The element at the start of `bytes`, and what follows it.
    fn split(bytes: &'a [u8], encoding: Encoding, depth: usize) -> Result<(Self, &'a [u8]), Stop> {
        let Prefix { tag, vr, length, size } = Prefix::parse(bytes, encoding)?;
        let body = &bytes[size..];
        let vr = vr.filter(|&vr| vr != VR::UN || encoding == Encoding::BigEndian && length.is_some());
        let encoding = match (tag, vr) {
            (ITEM, _) if encoding == Encoding::BigEndian => encoding,
            (ITEM, _) => encoding.seen_in(body),
            (_, None) => Encoding::Implicit,
            _ => encoding,
        };
        if let Some(length) = length {
            let (bytes, rest) = body.split_at_checked(length).ok_or(Stop::Cut)?;
            return Ok((Self { tag, vr, bytes, encoding }, rest));
        }
        if depth > 2 * MAX_NESTING {
            return Err(Stop::Malformed);
        }
        let mut rest = body;
        loop {
            let next = Prefix::parse(rest, encoding)?.tag;
            if next == if tag == ITEM { ITEM_END } else { SEQUENCE_END } {
                return Ok((Self { tag, vr, bytes: &body[..body.len() - rest.len()], encoding }, &rest[8..]));
            }
            if (tag == ITEM) == (next.0 == ITEM.0) || next.0 == 0 {
                return Err(Stop::Malformed);
            }
            rest = Self::split(rest, encoding, depth + 1)?.1;
        }
    }

    /// Names the type of a private attribute, for files that do not.
    pub fn or_vr(self, vr: VR) -> Self {
        Self { vr: self.vr.filter(|&vr| vr != VR::UN).or(Some(vr)), ..self }
    }

    pub fn vr(&self) -> Option<VR> {
        self.vr.or_else(|| Some(StandardDataDictionary.by_tag(self.tag)?.vr().relaxed()))
    }

    /// The value without its padding.
    pub fn trimmed(&self) -> &'a [u8] {
        let end = self.bytes.iter().rposition(|&byte| byte != 0 && byte != b' ').map_or(0, |last| last + 1);
        self.bytes[..end].trim_ascii_start()
    }

    /// A code, a UID or other text in the default character set.
    pub fn ascii(&self) -> String {
        let printable = |&byte: &u8| if (b' '..=b'~').contains(&byte) { char::from(byte) } else { '?' };
        self.trimmed().iter().take(MAX_TEXT_BYTES).map(printable).collect()
    }

    /// The values of a binary number; `None` for any other type.
    pub fn binary_numbers(&self) -> Option<Vec<f64>> {
        fn each<const N: usize, T: Into<f64>>(element: &Element, read: fn([u8; N]) -> T) -> Option<Vec<f64>> {
            let values = element.bytes.as_chunks().0.iter().take(MAX_TEXT_BYTES);
            Some(values.map(|&bytes| read(element.encoding.little(bytes)).into()).collect())
        }
        match self.vr()? {
            VR::US => each(self, u16::from_le_bytes),
            VR::SS => each(self, i16::from_le_bytes),
            VR::UL => each(self, u32::from_le_bytes),
            VR::SL => each(self, i32::from_le_bytes),
            VR::FL => each(self, f32::from_le_bytes),
            VR::FD => each(self, f64::from_le_bytes),
            _ => None,
        }
    }

    /// The values, if all are finite numbers. A decimal comma is read as a point.
    pub fn numbers(&self) -> Option<Vec<f64>> {
        let written = || self.ascii().replace(',', ".").split('\\').map(|v| v.trim().parse().ok()).collect();
        self.binary_numbers().or_else(written).filter(|values: &Vec<f64>| values.iter().all(|v| v.is_finite()))
    }

    pub fn number(&self) -> Option<f64> {
        self.numbers()?.first().copied()
    }

    /// The items of a sequence, as far as they can be read; none for any other value.
    pub fn items(&self) -> impl Iterator<Item = DataSet<'a>> + use<'a> {
        let (mut rest, encoding) = (self.bytes, self.encoding);
        let next = move || {
            let (item, after) = Self::split(rest, encoding, 0).ok().filter(|(item, _)| item.tag == ITEM)?;
            rest = after;
            Some(DataSet::parse(item.bytes, item.encoding, |_| false).0)
        };
        std::iter::from_fn(next).take(MAX_ELEMENTS)
    }
}

/// The attributes of an instance, a command or an item.
#[derive(Clone, Debug, Default)]
pub(crate) struct DataSet<'a> {
    pub elements: Vec<Element<'a>>,
}

impl<'a> DataSet<'a> {
    /// Reads elements until the bytes end, one is unreadable, or `stop_at` says so.
    pub fn parse(bytes: &'a [u8], encoding: Encoding, stop_at: impl Fn(Tag) -> bool) -> (Self, Stop) {
        let (mut elements, mut rest) = (Vec::new(), bytes);
        let stop = loop {
            if rest.is_empty() {
                break Stop::End;
            }
            if Prefix::parse(rest, encoding).is_ok_and(|next| stop_at(next.tag)) {
                break Stop::At(bytes.len() - rest.len());
            }
            match Element::split(rest, encoding, 0) {
                Ok(_) if elements.len() == MAX_ELEMENTS => break Stop::Malformed,
                Ok((element, after)) => {
                    elements.push(element);
                    rest = after;
                }
                Err(stop) => break stop,
            }
        };
        (Self { elements }, stop)
    }

    /// The first attribute with this tag that has a value.
    pub fn get(&self, tag: Tag) -> Option<Element<'a>> {
        self.elements.iter().find(|element| element.tag == tag && !element.bytes.is_empty()).copied()
    }

    /// Text in the default character set; empty if absent.
    pub fn ascii(&self, tag: Tag) -> String {
        self.get(tag).map(|element| element.ascii()).unwrap_or_default()
    }

    /// Text in the data set's character set, for people and rules to read; empty if absent.
    pub fn text(&self, tag: Tag) -> String {
        let Some(bytes) = self.get(tag).map(|element| element.trimmed()) else { return String::new() };
        let bytes = &bytes[..bytes.len().min(MAX_TEXT_BYTES)];
        let text = match str::from_utf8(bytes) {
            Ok(text) if !text.contains('\x1b') => text.to_owned(),
            _ => {
                let names = self.ascii(tags::SPECIFIC_CHARACTER_SET);
                let set = names.rsplit('\\').find_map(SpecificCharacterSet::from_code).unwrap_or_default();
                set.decode(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes).into())
            }
        };
        text.replace(char::is_control, "")
    }

    pub fn number(&self, tag: Tag) -> Option<f64> {
        self.get(tag)?.number()
    }

    pub fn array<const N: usize>(&self, tag: Tag) -> Option<[f64; N]> {
        self.get(tag)?.numbers()?.try_into().ok()
    }

    pub fn items(&self, tag: Tag) -> impl Iterator<Item = DataSet<'a>> + use<'a> {
        self.get(tag).into_iter().flat_map(|sequence| sequence.items())
    }

    /// These attributes, and behind them those of `fallback`.
    pub fn or(mut self, fallback: &Self) -> Self {
        self.elements.extend(&fallback.elements);
        self
    }
}

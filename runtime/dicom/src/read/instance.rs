//! Splits the bytes of one instance into its attributes and its pixels (PS3.10 section 7).

use std::io::{self, Cursor, Read, Write};

use dicom_core::Tag;
use dicom_dictionary_std::{tags, uids};
use flate2::read::DeflateDecoder;

use super::dataset::{DataSet, Encoding, ITEM, Prefix, SEQUENCE_END, Stop};
use crate::Error;
use crate::limits::{MAX_ELEMENTS, MAX_HEADER_BYTES, MAX_INSTANCE_BYTES};

const PREAMBLE_BYTES: usize = 128;
const FIRST_READ_BYTES: usize = 16 << 10;
pub(crate) const BIG_ENDIAN: &str = "1.2.840.10008.1.2.2";

/// An instance that has been read as far as its pixels.
pub(crate) struct Instance<'a> {
    pub transfer_syntax: String,
    /// From the file meta information; empty without it.
    pub storage_class: String,
    pub encoding: Encoding,
    /// Why the attributes end where they do.
    pub stop: Stop,
    /// The data set from its first byte, as far as it has been read.
    bytes: Vec<u8>,
    rest: Box<dyn Read + 'a>,
}

impl<'a> Instance<'a> {
    /// `None` if the bytes are not DICOM.
    pub fn open(source: &'a mut dyn Read) -> Result<Option<Self>, Error> {
        let mut rest: Box<dyn Read> = Box::new(source);
        let mut bytes = Vec::new();
        let failure = rest.by_ref().take(PREAMBLE_BYTES as u64 + 4).read_to_end(&mut bytes).err();
        let start = match bytes.as_slice() {
            all if all.get(PREAMBLE_BYTES..) == Some(b"DICM") => PREAMBLE_BYTES + 4,
            [b'D', b'I', b'C', b'M', 2, 0, ..] => 4,
            [2, 0, 0..=2, 0, b'A'..=b'Z', b'A'..=b'Z', ..] => 0,
            [8, 0, 0..=0x18, 0, ..] | [0, 8, 0, 0..=0x18, b'A'..=b'Z', b'A'..=b'Z', ..] => 0,
            _ => return failure.filter(|error| error.raw_os_error().is_some()).map_or(Ok(None), |e| Err(e.into())),
        };
        bytes.drain(..start);

        let has_meta = start > 0 || bytes[0] == 2;
        let (mut transfer_syntax, mut storage_class) = (String::new(), String::new());
        if has_meta {
            let encoding = Encoding::Explicit;
            let Stop::At(walked) = read_until(&mut bytes, &mut rest, encoding, |tag| tag.0 != 2)? else {
                return Err(Error::Truncated);
            };
            let meta = DataSet::parse(&bytes[..walked], encoding, |_| false).0;
            transfer_syntax = meta.ascii(tags::TRANSFER_SYNTAX_UID);
            storage_class = meta.ascii(tags::MEDIA_STORAGE_SOP_CLASS_UID);
            bytes.drain(..walked);
        } else if bytes[0] == 0 {
            transfer_syntax = BIG_ENDIAN.into();
        }
        if transfer_syntax == uids::DEFLATED_EXPLICIT_VR_LITTLE_ENDIAN {
            rest = Box::new(DeflateDecoder::new(Cursor::new(std::mem::take(&mut bytes)).chain(rest)));
            read_more(&mut bytes, &mut rest)?;
        }

        let encoding = if transfer_syntax == BIG_ENDIAN { Encoding::BigEndian } else { Encoding::Explicit };
        let encoding = encoding.seen_in(&bytes);
        let stop = read_until(&mut bytes, &mut rest, encoding, ends_attributes)?;
        let instance = Self { transfer_syntax, storage_class, encoding, stop, bytes, rest };
        let recognised = has_meta || instance.attributes().get(tags::SOP_INSTANCE_UID).is_some();
        Ok(recognised.then_some(instance))
    }

    /// The encoded attributes that stand before the pixels.
    pub fn header_bytes(&self) -> &[u8] {
        if let Stop::At(offset) = self.stop { &self.bytes[..offset] } else { &self.bytes }
    }

    /// Every attribute before the pixels that can be read.
    pub fn attributes(&self) -> DataSet<'_> {
        DataSet::parse(self.header_bytes(), self.encoding, |_| false).0
    }

    /// The start of the pixel data element, if the attributes end at one.
    pub fn pixel_prefix(&self) -> Option<Prefix> {
        let Stop::At(offset) = self.stop else { return None };
        Prefix::parse(&self.bytes[offset..], self.encoding).ok().filter(|prefix| prefix.tag.0 == tags::PIXEL_DATA.0)
    }

    /// Why the attributes end too early, if they do. `top` is [`Self::attributes`].
    pub fn fault(&self, top: &DataSet) -> Option<Error> {
        let class = top.get(tags::SOP_CLASS_UID).map_or(self.storage_class.clone(), |uid| uid.ascii());
        match self.stop {
            _ if self.pixel_prefix().is_some() => None,
            Stop::Malformed => Some(Error::corrupt("its attributes are malformed")),
            Stop::End if !super::promises_pixels(top, &class) => None,
            _ => Some(Error::Truncated),
        }
    }

    /// Copies the pixel data to `sink`. For encapsulated data, gives each item's length, the offset table first.
    pub fn copy_pixels(self, sink: &mut impl Write) -> Result<Option<Vec<usize>>, Error> {
        let prefix = self.pixel_prefix().ok_or(Error::Truncated)?;
        let start = self.header_bytes().len() + prefix.size;
        let mut source = (&self.bytes[start..]).chain(self.rest);
        let mut room = MAX_INSTANCE_BYTES;
        let mut copy = |source: &mut dyn Read, length: usize| {
            let too_large = || Error::too_large("bytes in one instance", MAX_INSTANCE_BYTES);
            room = room.checked_sub(length as u64).ok_or_else(too_large)?;
            let copied = io::copy(&mut source.take(length as u64), sink)?;
            if copied < length as u64 { Err(Error::Truncated) } else { Ok(()) }
        };
        let mut items = None;
        match prefix.length {
            Some(length) => copy(&mut source, length)?,
            None => loop {
                let (lengths, mut item) = (items.get_or_insert_with(Vec::new), [0; 8]);
                source.read_exact(&mut item)?;
                match Prefix::parse(&item, Encoding::Implicit) {
                    Ok(Prefix { tag: SEQUENCE_END, .. }) => break,
                    Ok(Prefix { tag: ITEM, length: Some(length), .. }) if lengths.len() < 10 * MAX_ELEMENTS => {
                        copy(&mut source, length)?;
                        lengths.push(length);
                    }
                    _ if item == [0; 8] => return Err(Error::Truncated),
                    _ => return Err(Error::corrupt("the fragments of its pixel data are malformed")),
                }
            },
        }
        // Gzip and zip check their sums only at the end of the stream.
        io::copy(&mut source.take(MAX_HEADER_BYTES as u64), &mut io::sink())?;
        Ok(items)
    }
}

/// Pixel data, or the zeros of a file that was given its full length before its content.
fn ends_attributes(tag: Tag) -> bool {
    [tags::PIXEL_DATA, tags::FLOAT_PIXEL_DATA, tags::DOUBLE_FLOAT_PIXEL_DATA, Tag(0, 0)].contains(&tag)
}

/// Extends `bytes` until they hold an element that `stop_at` names, or all that there is.
fn read_until(
    bytes: &mut Vec<u8>,
    source: &mut dyn Read,
    encoding: Encoding,
    stop_at: fn(Tag) -> bool,
) -> Result<Stop, Error> {
    loop {
        let stop = DataSet::parse(bytes, encoding, stop_at).1;
        if matches!(stop, Stop::At(_) | Stop::Malformed) || !read_more(bytes, source)? {
            return Ok(stop);
        }
    }
}

/// Whether there was more to read.
fn read_more(bytes: &mut Vec<u8>, source: &mut dyn Read) -> Result<bool, Error> {
    let before = bytes.len();
    if before >= MAX_HEADER_BYTES {
        return Err(Error::too_large("bytes in one header", MAX_HEADER_BYTES));
    }
    let step = (3 * before).max(FIRST_READ_BYTES).min(MAX_HEADER_BYTES - before);
    bytes.reserve_exact(step);
    match source.take(step as u64).read_to_end(bytes) {
        // What a gzip stream gave before it was cut can still name the series.
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error.into()),
        _ => Ok(bytes.len() > before),
    }
}

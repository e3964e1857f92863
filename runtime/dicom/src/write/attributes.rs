//! Builds and encodes data sets. Text is given as bytes, so a source's names pass through in any character set.

use std::collections::BTreeMap;

use dicom_core::dictionary::{DataDictionary, DataDictionaryEntry};
use dicom_core::{Tag, VR};
use dicom_dictionary_std::{StandardDataDictionary, tags};

use crate::read::dataset::{DataSet, Encoding, ITEM, has_long_length};

pub(crate) const IMPLEMENTATION_UID: &str = "2.25.290615057375201264443487039448902084983";
pub(crate) const IMPLEMENTATION_NAME: &str = concat!("SULCUS_", env!("CARGO_PKG_VERSION"));

/// A data set under construction. Types come from the standard's dictionary.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Attributes(BTreeMap<Tag, Value>);

#[derive(Clone, Debug, PartialEq)]
enum Value {
    Bytes(VR, Vec<u8>),
    Items(Vec<Attributes>),
}

impl Attributes {
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets text, or the little-endian bytes of numbers.
    pub fn with(self, tag: Tag, value: impl AsRef<[u8]>) -> Self {
        self.typed(tag, StandardDataDictionary.by_tag(tag).map_or(VR::UN, |entry| entry.vr().relaxed()), value)
    }

    pub fn typed(mut self, tag: Tag, vr: VR, value: impl AsRef<[u8]>) -> Self {
        let mut bytes = value.as_ref().to_vec();
        if bytes.len() % 2 == 1 {
            bytes.push(if matches!(vr, VR::UI | VR::OB | VR::OW | VR::UN) { 0 } else { b' ' });
        }
        self.0.insert(tag, Value::Bytes(vr, bytes));
        self
    }

    pub fn short(self, tag: Tag, value: u16) -> Self {
        self.with(tag, value.to_le_bytes())
    }

    pub fn items(mut self, tag: Tag, items: impl IntoIterator<Item = Self>) -> Self {
        self.0.insert(tag, Value::Items(items.into_iter().collect()));
        self
    }

    /// Sets a sequence only if it has items, as an optional one must.
    pub fn any_items(self, tag: Tag, items: impl IntoIterator<Item = Self>) -> Self {
        let mut items = items.into_iter().peekable();
        if items.peek().is_some() { self.items(tag, items) } else { self }
    }

    /// A copy of a little-endian data set of standard attributes.
    pub fn copy_of(source: &DataSet) -> Self {
        source.elements.iter().fold(Self::new(), |copy, element| match element.vr() {
            Some(VR::SQ) => copy.items(element.tag, element.items().map(|item| Self::copy_of(&item))),
            vr => copy.typed(element.tag, vr.unwrap_or(VR::UN), element.bytes),
        })
    }

    /// Little-endian, with every length defined.
    pub fn encode(&self, encoding: Encoding) -> Vec<u8> {
        let mut out = Vec::new();
        for (&tag, value) in &self.0 {
            match value {
                Value::Bytes(vr, bytes) => put(&mut out, tag, Some(*vr), bytes, encoding),
                Value::Items(items) => {
                    let mut bytes = Vec::new();
                    items.iter().for_each(|item| put(&mut bytes, ITEM, None, &item.encode(encoding), encoding));
                    put(&mut out, tag, Some(VR::SQ), &bytes, encoding);
                }
            }
        }
        out
    }

    /// As [`Self::encode`], led by the group's length, which commands and file meta information need.
    pub fn encode_group(self, group: u16, encoding: Encoding) -> Vec<u8> {
        let length = self.encode(encoding).len() as u32;
        self.typed(Tag(group, 0), VR::UL, length.to_le_bytes()).encode(encoding)
    }
}

fn put(out: &mut Vec<u8>, tag: Tag, vr: Option<VR>, bytes: &[u8], encoding: Encoding) {
    out.extend([tag.0.to_le_bytes(), tag.1.to_le_bytes()].as_flattened());
    let length = (bytes.len() as u32).to_le_bytes();
    match vr.filter(|_| encoding != Encoding::Implicit) {
        None => out.extend(length),
        Some(vr) if has_long_length(vr) => out.extend([&vr.to_bytes()[..], &[0, 0], &length].concat()),
        Some(vr) => out.extend([&vr.to_bytes()[..], &length[..2]].concat()),
    }
    out.extend(bytes);
}

/// What stands before the data set in a file (PS3.10 section 7.1).
pub(crate) fn file_start(sop_class_uid: &str, sop_instance_uid: &str, transfer_syntax: &str) -> Vec<u8> {
    let meta = Attributes::new()
        .with(tags::FILE_META_INFORMATION_VERSION, [0, 1])
        .with(tags::MEDIA_STORAGE_SOP_CLASS_UID, sop_class_uid)
        .with(tags::MEDIA_STORAGE_SOP_INSTANCE_UID, sop_instance_uid)
        .with(tags::TRANSFER_SYNTAX_UID, transfer_syntax)
        .with(tags::IMPLEMENTATION_CLASS_UID, IMPLEMENTATION_UID)
        .with(tags::IMPLEMENTATION_VERSION_NAME, IMPLEMENTATION_NAME);
    [&[0; 128][..], b"DICM", &meta.encode_group(2, Encoding::Explicit)].concat()
}

//! From a file to a [`Header`] for each instance in it.

mod acquisition;
pub(crate) mod dataset;
mod frame;
pub(crate) mod instance;
mod siemens;
pub(crate) mod source;
mod subject;

use std::io::{self, Read};
use std::path::Path;

use dicom_dictionary_std::{tags, uids};
use flate2::CrcWriter;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub(crate) use acquisition::Acquisition;
use dataset::DataSet;
pub(crate) use frame::{Component, Frame, Plane};
use instance::Instance;
pub use source::Location;
use source::Opener;
pub use subject::{About, Sex};
pub(crate) use subject::{Subject, date};

use crate::pixels::Layout;
use crate::select::Ruling;
use crate::{Error, MANUFACTURER, Rules, opaque_name};

/// What Sulcus needs to know about one instance, without its pixels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    /// Where the instance is.
    pub location: Location,
    /// The study, the series and the person.
    pub about: About,
    pub(crate) subject: Subject,
    pub(crate) sop_class_uid: String,
    pub(crate) sop_instance_uid: String,
    pub(crate) instance_number: Option<i64>,
    pub(crate) acquisition: Acquisition,
    pub(crate) ruling: Option<Ruling>,
    /// `None` for an instance with no pixels.
    pub(crate) layout: Option<Layout>,
    pub(crate) frames: Vec<Frame>,
    /// The CRC-32 of the pixel data as stored.
    pub(crate) checksum: u32,
    pub(crate) fault: Option<Error>,
}

impl Header {
    /// The same for all instances of a series, wherever they lie.
    pub fn series_key(&self) -> String {
        let About { study_uid, series_uid, series_number, .. } = &self.about;
        if !series_uid.is_empty() {
            return opaque_name([study_uid, series_uid]);
        }
        // Some anonymisers empty the UIDs.
        let folder = self.location.path.parent().filter(|_| self.location.entry.is_none());
        let place = folder.unwrap_or(&self.location.path).to_string_lossy();
        opaque_name([study_uid.as_str(), &place, &format!("{series_number:?}")])
    }

    /// `None` for what is not DICOM, for a DICOMDIR, and for an object that Sulcus wrote.
    pub(crate) fn read(location: &Location, bytes: &mut dyn Read, rules: &Rules) -> Result<Option<Self>, Error> {
        let Some(instance) = Instance::open(bytes)? else { return Ok(None) };
        let top = instance.attributes();
        if instance.storage_class == uids::MEDIA_STORAGE_DIRECTORY_STORAGE || is_ours(&top) {
            return Ok(None);
        }
        let sop_class_uid = top.get(tags::SOP_CLASS_UID).map_or(instance.storage_class.clone(), |uid| uid.ascii());
        let pixels = instance.pixel_prefix();
        let mut fault = instance.fault(&top);
        if let Some(fault) = fault.as_ref().filter(|_| top.get(tags::SERIES_INSTANCE_UID).is_none()) {
            return Err(fault.clone());
        }

        let layout = pixels.map(|pixels| Layout::read(&top, &instance.transfer_syntax, &pixels));
        let mut layout = layout.transpose().unwrap_or_else(|error| {
            fault = Some(error);
            None
        });
        let groups = frame::Groups::of(&top);
        let frames = layout.as_mut().map(|layout| groups.frames(layout)).unwrap_or_default();
        let first = groups.first_frame();
        let mut header = Self {
            location: location.clone(),
            about: About::read(&top),
            subject: Subject::read(&top),
            sop_class_uid,
            sop_instance_uid: top.ascii(tags::SOP_INSTANCE_UID),
            instance_number: top.number(tags::INSTANCE_NUMBER).map(|number| number as i64),
            acquisition: Acquisition::read(&first, instance.header_bytes()),
            ruling: rules.apply(&first),
            layout,
            frames,
            checksum: 0,
            fault,
        };
        if header.layout.is_some() {
            let mut sink = CrcWriter::new(io::sink());
            header.fault = instance.copy_pixels(&mut sink).err();
            header.checksum = sink.crc().sum();
        }
        Ok(Some(header))
    }
}

/// The acquisition and the frame that a few attributes from a query describe.
pub(crate) fn describe(attributes: &DataSet) -> (Acquisition, Frame) {
    (Acquisition::read(attributes, &[]), Frame::read(attributes, acquisition::Vendor::Other))
}

/// Whether Sulcus wrote this object, so that reading it would start a loop.
pub(crate) fn is_ours(attributes: &DataSet) -> bool {
    attributes.ascii(tags::MANUFACTURER) == MANUFACTURER && attributes.ascii(tags::MODALITY) != "MR"
}

pub(crate) fn promises_pixels(attributes: &DataSet, sop_class_uid: &str) -> bool {
    [uids::MR_IMAGE_STORAGE, uids::ENHANCED_MR_IMAGE_STORAGE].contains(&sop_class_uid)
        || attributes.get(tags::BITS_ALLOCATED).is_some()
}

/// The instances in a file: one for DICOM, gzipped or not, any number for a zip file, and none for anything else.
///
/// An instance that is cut short or damaged has a header all the same, if it names its series.
pub fn read_headers(path: &Path, rules: &Rules) -> Result<Vec<Header>, Error> {
    let mut opener = Opener::default();
    let is_zip = source::is_zip(path)?;
    let locations = if is_zip { opener.add_zip(path)? } else { vec![Location { path: path.into(), entry: None }] };
    let read = |location| opener.with(location, |bytes| Header::read(location, bytes, rules));
    let outcomes: Vec<_> = locations.par_iter().map(|at| read(at).map_err(|error| at.blame(error))).collect();
    // One bad entry must not cost the other series of a zip file; its own series shows the gap.
    let failure = outcomes.iter().find_map(|outcome| outcome.as_ref().err().cloned());
    let headers: Vec<_> = outcomes.into_iter().flatten().flatten().collect();
    failure.filter(|_| headers.is_empty()).map_or(Ok(headers), Err)
}

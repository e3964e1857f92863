//! The result objects: a TID 1500 structured report and a Secondary Capture, filed under the source's study.

pub(crate) mod attributes;
mod content;
mod text;

use dicom_core::VR;
use dicom_core::chrono::{DateTime, Local};
use dicom_dictionary_std::{tags, uids};

use attributes::{Attributes, file_start};
pub use content::{Code, Content, Entry, Group};
use content::{OWN_SCHEME, dcm, template};
use text::{Alphabet, valid_or_empty};

use crate::read::Subject;
use crate::read::dataset::{DataSet, Encoding};
use crate::read::instance::Instance;
use crate::{Error, MANUFACTURER, Scan, digest};

/// A UID that stands for these values: a version 8 UUID under the root 2.25 (PS3.5 section B.2).
fn uid<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let mut bytes: [u8; 16] = std::array::from_fn({
        let digest = digest(parts);
        move |index| digest[index]
    });
    bytes[6] = bytes[6] & 0x0f | 0x80;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    format!("2.25.{}", u128::from_be_bytes(bytes))
}

/// The patient, the study and the instances that a result is about.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    subject: Subject,
    study_uid: String,
    series_uid: String,
    /// The SOP class and instance UIDs.
    instances: Vec<[String; 2]>,
}

impl From<&Scan> for Source {
    fn from(scan: &Scan) -> Self {
        let headers = scan.volume.as_ref().map_or(&[][..], |volume| &volume.instances);
        let or_made_up =
            |stated: &str, role| if stated.is_empty() { uid([scan.lineage.as_str(), role]) } else { stated.into() };
        let named = headers.iter().filter(|h| !h.sop_class_uid.is_empty() && !h.sop_instance_uid.is_empty());
        let mut instances: Vec<_> = named.map(|h| [h.sop_class_uid.clone(), h.sop_instance_uid.clone()]).collect();
        instances.dedup();
        Self {
            subject: headers.first().map(|header| header.subject.clone()).unwrap_or_default(),
            study_uid: or_made_up(&scan.about.study_uid, "study"),
            series_uid: or_made_up(&scan.about.series_uid, "series"),
            instances,
        }
    }
}

/// A structured report that Sulcus wrote before.
#[derive(Clone, Debug, PartialEq)]
pub struct Earlier {
    /// What it is about, which outlives the source's files.
    pub source: Source,
    report_uid: String,
    predecessor_uid: Option<String>,
}

impl Earlier {
    /// Reads the bytes of its file.
    pub fn read(mut report: &[u8]) -> Result<Self, Error> {
        let instance = Instance::open(&mut report)?.ok_or_else(|| Error::corrupt("it is not DICOM"))?;
        let top = instance.attributes();
        let referenced = |tag| {
            let series = top.items(tag).next()?.items(tags::REFERENCED_SERIES_SEQUENCE).next()?;
            let uids = |item: DataSet| {
                [tags::REFERENCED_SOP_CLASS_UID, tags::REFERENCED_SOP_INSTANCE_UID].map(|tag| item.ascii(tag))
            };
            Some((
                series.ascii(tags::SERIES_INSTANCE_UID),
                series.items(tags::REFERENCED_SOP_SEQUENCE).map(uids).collect::<Vec<_>>(),
            ))
        };
        let (series_uid, instances) =
            referenced(tags::CURRENT_REQUESTED_PROCEDURE_EVIDENCE_SEQUENCE).unwrap_or_default();
        let predecessors = referenced(tags::PREDECESSOR_DOCUMENTS_SEQUENCE).unwrap_or_default().1;
        Ok(Self {
            source: Source {
                subject: Subject::read(&top),
                study_uid: top.ascii(tags::STUDY_INSTANCE_UID),
                series_uid,
                instances,
            },
            report_uid: top.ascii(tags::SOP_INSTANCE_UID),
            predecessor_uid: predecessors.into_iter().next().map(|[_, instance]| instance),
        })
    }
}

/// Rows of red, green and blue, from the top left.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Picture<'a> {
    pub width: u16,
    pub height: u16,
    pub pixels: &'a [[u8; 3]],
}

/// The two objects of one result. Their UIDs follow from what they say and whom they replace, not from when.
pub struct Objects<'a> {
    source: &'a Source,
    earlier: Option<&'a Earlier>,
    common: Attributes,
    content: Vec<Attributes>,
    alphabet: Alphabet,
    /// Stands for everything that the report says.
    substance: [u8; 32],
    now: DateTime<Local>,
}

/// What tells the two objects apart.
struct Kind {
    role: &'static str,
    sop_class_uid: &'static str,
    modality: &'static str,
    series_number: &'static str,
}

const REPORT: Kind =
    Kind { role: "report", sop_class_uid: uids::ENHANCED_SR_STORAGE, modality: "SR", series_number: "9901" };
const SUMMARY: Kind = Kind {
    role: "summary",
    sop_class_uid: uids::SECONDARY_CAPTURE_IMAGE_STORAGE,
    modality: "OT",
    series_number: "9902",
};

impl Kind {
    /// The series and instance UIDs of this object in the result whose report has `report_uid`.
    fn uids(&self, report_uid: &str) -> [String; 2] {
        let instance = if self.role == REPORT.role { report_uid.into() } else { uid([report_uid, self.role]) };
        [uid([report_uid, self.role, "series"]), instance]
    }
}

impl<'a> Objects<'a> {
    /// The objects that say `content` about `source`, in place of `earlier`.
    pub fn new(source: &'a Source, content: &Content, earlier: Option<&'a Earlier>) -> Self {
        let encoded =
            |alphabet| Attributes::new().items(tags::CONTENT_SEQUENCE, content.items(&source.series_uid, alphabet));
        let needs_unicode = encoded(Alphabet::Unicode) != encoded(Alphabet::Ascii);
        let (character_set, alphabet) = Alphabet::choose(&source.subject, needs_unicode);
        let copied = source
            .subject
            .values()
            .fold(Attributes::new(), |copy, (tag, value)| copy.with(tag, valid_or_empty(tag, value)));
        let common = copied
            .with(tags::SPECIFIC_CHARACTER_SET, character_set)
            .with(tags::STUDY_INSTANCE_UID, &source.study_uid)
            .with(tags::MANUFACTURER, MANUFACTURER)
            .with(tags::MANUFACTURER_MODEL_NAME, MANUFACTURER)
            .with(tags::SOFTWARE_VERSIONS, env!("CARGO_PKG_VERSION"))
            .with(tags::INSTANCE_NUMBER, "1");
        let said = [common.encode(Encoding::Explicit), encoded(alphabet).encode(Encoding::Explicit)];
        let substance =
            digest(said.into_iter().chain(source.instances.iter().map(|[_, uid]| uid.clone().into_bytes())));
        let content = content.items(&source.series_uid, alphabet);
        Self { source, earlier, common, content, alphabet, substance, now: Local::now() }
    }

    fn report_uid_after(&self, predecessor_uid: Option<&str>) -> String {
        uid([&self.substance[..], predecessor_uid.unwrap_or_default().as_bytes()])
    }

    fn report_uid(&self) -> String {
        self.report_uid_after(self.earlier.map(|earlier| earlier.report_uid.as_str()))
    }

    /// Whether the earlier objects say the same, so that they should be kept.
    pub fn are_unchanged(&self) -> bool {
        self.earlier
            .is_some_and(|earlier| self.report_uid_after(earlier.predecessor_uid.as_deref()) == earlier.report_uid)
    }

    /// The file of the structured report.
    pub fn report(&self) -> Vec<u8> {
        let in_study = |study_uid: &str, series| {
            Attributes::new()
                .with(tags::STUDY_INSTANCE_UID, study_uid)
                .items(tags::REFERENCED_SERIES_SEQUENCE, [series])
        };
        let Source { study_uid, series_uid, instances, .. } = self.source;
        let evidence = (!instances.is_empty()).then(|| {
            let instances = instances.iter().map(|[class, instance]| reference(class, instance));
            let series = Attributes::new().with(tags::SERIES_INSTANCE_UID, series_uid);
            in_study(study_uid, series.items(tags::REFERENCED_SOP_SEQUENCE, instances))
        });
        let predecessor = self.earlier.map(|earlier| {
            let [series_uid, instance_uid] = REPORT.uids(&earlier.report_uid);
            let series = Attributes::new().with(tags::SERIES_INSTANCE_UID, series_uid);
            let replaced = reference(REPORT.sop_class_uid, &instance_uid);
            in_study(&earlier.source.study_uid, series.items(tags::REFERENCED_SOP_SEQUENCE, [replaced]))
        });
        let scheme = Attributes::new()
            .with(tags::CODING_SCHEME_DESIGNATOR, OWN_SCHEME)
            .with(tags::CODING_SCHEME_NAME, "Regions, scores and findings of Sulcus");
        let report = (self.common.clone())
            .items(tags::CODING_SCHEME_IDENTIFICATION_SEQUENCE, [scheme])
            .items(tags::REFERENCED_PERFORMED_PROCEDURE_STEP_SEQUENCE, [])
            .items(tags::PERFORMED_PROCEDURE_CODE_SEQUENCE, [])
            .any_items(tags::CURRENT_REQUESTED_PROCEDURE_EVIDENCE_SEQUENCE, evidence)
            .any_items(tags::PREDECESSOR_DOCUMENTS_SEQUENCE, predecessor)
            .with(tags::COMPLETION_FLAG, "COMPLETE")
            .with(tags::VERIFICATION_FLAG, "UNVERIFIED")
            .with(tags::VALUE_TYPE, "CONTAINER")
            .items(tags::CONCEPT_NAME_CODE_SEQUENCE, dcm("126000", "Imaging Measurement Report").item(self.alphabet))
            .with(tags::CONTINUITY_OF_CONTENT, "SEPARATE")
            .items(tags::CONTENT_TEMPLATE_SEQUENCE, template("1500"))
            .items(tags::CONTENT_SEQUENCE, self.content.clone());
        self.file(&REPORT, report)
    }

    /// The file of the Secondary Capture. The picture must not show the patient's name.
    pub fn summary(&self, picture: Picture) -> Vec<u8> {
        let replaced = self.earlier.filter(|earlier| earlier.source.study_uid == self.source.study_uid);
        let replaced = replaced.map(|earlier| SUMMARY.uids(&earlier.report_uid));
        let purpose = replaced.iter().map(|[_, instance]| {
            let code = dcm("121360", "Replaced report").item(self.alphabet);
            reference(SUMMARY.sop_class_uid, instance).items(tags::PURPOSE_OF_REFERENCE_CODE_SEQUENCE, code)
        });
        let series = replaced.iter().map(|[series, instance]| {
            let instances = [reference(SUMMARY.sop_class_uid, instance)];
            Attributes::new()
                .with(tags::SERIES_INSTANCE_UID, series)
                .items(tags::REFERENCED_INSTANCE_SEQUENCE, instances)
        });
        let summary = (self.common.clone())
            .any_items(tags::SOURCE_IMAGE_SEQUENCE, purpose)
            .any_items(tags::REFERENCED_SERIES_SEQUENCE, series)
            .with(tags::IMAGE_TYPE, "DERIVED\\SECONDARY")
            .with(tags::CONVERSION_TYPE, "WSD")
            .with(tags::BODY_PART_EXAMINED, "BRAIN")
            .with(tags::PATIENT_ORIENTATION, "")
            .with(tags::IMAGE_COMMENTS, "For research use, not a medical device.")
            .with(tags::BURNED_IN_ANNOTATION, "NO")
            .with(tags::PHOTOMETRIC_INTERPRETATION, "RGB")
            .short(tags::SAMPLES_PER_PIXEL, 3)
            .short(tags::PLANAR_CONFIGURATION, 0)
            .short(tags::ROWS, picture.height)
            .short(tags::COLUMNS, picture.width)
            .short(tags::BITS_ALLOCATED, 8)
            .short(tags::BITS_STORED, 8)
            .short(tags::HIGH_BIT, 7)
            .short(tags::PIXEL_REPRESENTATION, 0)
            .typed(tags::PIXEL_DATA, VR::OB, picture.pixels.as_flattened());
        self.file(&SUMMARY, summary)
    }

    fn file(&self, kind: &Kind, object: Attributes) -> Vec<u8> {
        let [series_uid, instance_uid] = kind.uids(&self.report_uid());
        let [date, time] = ["%Y%m%d", "%H%M%S"].map(|format| self.now.format(format).to_string());
        let object = object
            .with(tags::SOP_CLASS_UID, kind.sop_class_uid)
            .with(tags::SOP_INSTANCE_UID, &instance_uid)
            .with(tags::SERIES_INSTANCE_UID, series_uid)
            .with(tags::MODALITY, kind.modality)
            .with(tags::SERIES_NUMBER, kind.series_number)
            .with(tags::SERIES_DESCRIPTION, format!("Sulcus {} (research use)", kind.role))
            .with(tags::SERIES_DATE, &date)
            .with(tags::SERIES_TIME, &time)
            .with(tags::CONTENT_DATE, &date)
            .with(tags::CONTENT_TIME, &time);
        let start = file_start(kind.sop_class_uid, &instance_uid, uids::EXPLICIT_VR_LITTLE_ENDIAN);
        [start, object.encode(Encoding::Explicit)].concat()
    }
}

fn reference(class_uid: &str, instance_uid: &str) -> Attributes {
    Attributes::new()
        .with(tags::REFERENCED_SOP_CLASS_UID, class_uid)
        .with(tags::REFERENCED_SOP_INSTANCE_UID, instance_uid)
}

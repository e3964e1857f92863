//! How a series was acquired, from whichever attributes its vendor and its SOP class use.

use dicom_core::{Tag, VR};
use dicom_dictionary_std::tags;
use serde::{Deserialize, Serialize};

use super::dataset::DataSet;
use super::{siemens, subject};

const GE_PULSE_SEQUENCE_NAME: Tag = Tag(0x0019, 0x109c);
const GE_LOCATIONS_IN_ACQUISITION: Tag = Tag(0x0021, 0x104f);
const PHILIPS_NUMBER_OF_SLICES: Tag = Tag(0x2001, 0x1018);
const PHILIPS_SCANNING_TECHNIQUE: Tag = Tag(0x2001, 0x1020);

/// The vendors whose private attributes are read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Vendor {
    Ge,
    Philips,
    Siemens,
    Other,
}

impl Vendor {
    pub fn of(attributes: &DataSet) -> Self {
        let name = attributes.ascii(tags::MANUFACTURER).to_ascii_uppercase();
        let known = [("GE", Self::Ge), ("PHILIPS", Self::Philips), ("SIEMENS", Self::Siemens)];
        known.into_iter().find(|(prefix, _)| name.starts_with(prefix)).map_or(Self::Other, |(_, vendor)| vendor)
    }
}

/// What is the same for all the frames of an instance.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Acquisition {
    pub modality: String,
    /// The series description, or else the protocol's name.
    pub name: String,
    pub sequence_name: String,
    pub body_part: String,
    pub three_dimensional: Option<bool>,
    pub gradient_echo: bool,
    pub spin_echo: bool,
    pub echo_planar: bool,
    /// An inversion or another pulse prepares the magnetisation.
    pub prepared: bool,
    pub angiography: bool,
    /// Acquisition Contrast, such as T1 or DIFFUSION.
    pub stated_contrast: String,
    pub repetition_ms: Option<f64>,
    pub flip_degrees: Option<f64>,
    pub contrast_agent: bool,
    pub lossy: bool,
    /// The stated age is zero, which a baby and an anonymised adult share.
    pub zero_age: bool,
    /// The distance between slices that the header states.
    pub slice_step_mm: Option<f64>,
    /// The number of slices in a whole volume, where the vendor states it.
    pub planned_slices: Option<usize>,
}

impl Acquisition {
    pub(super) fn read(attributes: &DataSet, header_bytes: &[u8]) -> Self {
        let vendor = Vendor::of(attributes);
        let code = |tag| attributes.ascii(tag).to_ascii_uppercase();
        let has = |tag, value: &str| code(tag).split(['\\', '_']).any(|part| part.trim() == value);
        let positive = |tag| attributes.number(tag).filter(|&value| value > 0.0);
        let private = |owner, tag, vr| attributes.get(tag).filter(|_| vendor == owner).map(|e| e.or_vr(vr));
        let three_dimensional = match code(tags::MR_ACQUISITION_TYPE).as_str() {
            "3D" => Some(true),
            "2D" => Some(false),
            _ => None,
        };

        let description = attributes.text(tags::SERIES_DESCRIPTION);
        // GE's protocol name is that of the whole examination.
        let by_protocol = description.is_empty() && vendor != Vendor::Ge;
        let sequence_names = [
            attributes.get(tags::SEQUENCE_NAME),
            attributes.get(tags::PULSE_SEQUENCE_NAME),
            private(Vendor::Ge, GE_PULSE_SEQUENCE_NAME, VR::LO),
            private(Vendor::Philips, PHILIPS_SCANNING_TECHNIQUE, VR::LO),
        ];
        let planned_slices = match vendor {
            Vendor::Philips => private(vendor, PHILIPS_NUMBER_OF_SLICES, VR::SL).and_then(|count| count.number()),
            // The locations can count slices that GE discards at the slab's ends, and the images count every echo.
            Vendor::Ge => {
                let locations = private(vendor, GE_LOCATIONS_IN_ACQUISITION, VR::SS).and_then(|count| count.number());
                locations.into_iter().chain(positive(tags::IMAGES_IN_ACQUISITION)).reduce(f64::min)
            }
            Vendor::Siemens if three_dimensional == Some(true) => siemens::images_per_slab(header_bytes),
            _ => None,
        };
        let echo_kinds =
            |classic, enhanced| has(tags::SCANNING_SEQUENCE, classic) || has(tags::ECHO_PULSE_SEQUENCE, enhanced);
        Self {
            modality: code(tags::MODALITY),
            name: if by_protocol { attributes.text(tags::PROTOCOL_NAME) } else { description },
            sequence_name: sequence_names
                .iter()
                .flatten()
                .map(|e| e.ascii())
                .find(|n| !n.is_empty())
                .unwrap_or_default(),
            body_part: code(tags::BODY_PART_EXAMINED),
            three_dimensional,
            gradient_echo: echo_kinds("GR", "GRADIENT"),
            spin_echo: echo_kinds("SE", "SPIN"),
            echo_planar: has(tags::SCANNING_SEQUENCE, "EP") || has(tags::ECHO_PLANAR_PULSE_SEQUENCE, "YES"),
            prepared: has(tags::SCANNING_SEQUENCE, "IR")
                || has(tags::SEQUENCE_VARIANT, "MP")
                || has(tags::INVERSION_RECOVERY, "YES"),
            angiography: has(tags::ANGIO_FLAG, "Y")
                || has(tags::TIME_OF_FLIGHT_CONTRAST, "YES")
                || has(tags::PHASE_CONTRAST, "YES")
                || has(tags::SCAN_OPTIONS, "VASCTOF"),
            stated_contrast: code(tags::ACQUISITION_CONTRAST),
            repetition_ms: positive(tags::REPETITION_TIME),
            flip_degrees: positive(tags::FLIP_ANGLE),
            contrast_agent: contrast_agent(attributes),
            lossy: code(tags::LOSSY_IMAGE_COMPRESSION) == "01",
            zero_age: subject::age_years(&code(tags::PATIENT_AGE)) == Some(0.0),
            slice_step_mm: attributes
                .number(tags::SPACING_BETWEEN_SLICES)
                .map(f64::abs)
                .filter(|&step| step > 0.0)
                .or(positive(tags::SLICE_THICKNESS).filter(|_| three_dimensional == Some(true))),
            planned_slices: planned_slices.filter(|&count| count > 0.0).map(|count| count as usize),
        }
    }
}

fn contrast_agent(attributes: &DataSet) -> bool {
    const NOT_AN_AGENT: [&str; 12] =
        ["", "N", "NO", "NON", "NONE", "NA", "OFF", "NOCONTRAST", "WITHOUT", "NATIVE", "ANONYMIZED", "ANONYMOUS"];
    // Enhanced images say for each frame whether the agent had been given.
    if let Some(administered) = attributes.get(tags::CONTRAST_BOLUS_AGENT_ADMINISTERED) {
        return administered.ascii() == "YES";
    }
    let agent = attributes.text(tags::CONTRAST_BOLUS_AGENT).to_uppercase().replace(|c: char| !c.is_alphabetic(), "");
    let doses = [tags::CONTRAST_BOLUS_VOLUME, tags::CONTRAST_BOLUS_TOTAL_DOSE];
    !NOT_AN_AGENT.contains(&agent.as_str())
        || attributes.items(tags::CONTRAST_BOLUS_AGENT_SEQUENCE).any(|item| item.get(tags::CODE_VALUE).is_some())
        || doses.into_iter().any(|tag| attributes.number(tag).is_some_and(|dose| dose > 0.0))
}

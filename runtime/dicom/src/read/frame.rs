//! The slices of an instance: a classic image, the frames of an enhanced one, or the tiles of a mosaic.

use dicom_core::{Tag, VR};
use dicom_dictionary_std::tags;
use nalgebra::Vector3;
use serde::{Deserialize, Serialize};

use super::acquisition::Vendor;
use super::dataset::DataSet;
use super::siemens;
use crate::pixels::Layout;

const GE_IMAGE_KIND: Tag = Tag(0x0043, 0x102f);
const PHILIPS_PREPULSE_DELAY: Tag = Tag(0x2001, 0x101b);
const SIEMENS_FRAME_GROUP: Tag = Tag(0x0021, 0x11fe);
const SIEMENS_FRAME_TYPE: Tag = Tag(0x0021, 0x1175);

/// Which part of the complex signal a frame shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Component {
    #[default]
    Magnitude,
    Phase,
    Real,
    Imaginary,
}

/// Where a slice lies, in DICOM's patient coordinates (LPS, mm).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Plane {
    /// The centre of the first pixel.
    pub origin: [f64; 3],
    /// From a pixel to the next in its row.
    pub across: [f64; 3],
    /// From a row to the next.
    pub down: [f64; 3],
}

impl Plane {
    fn read(attributes: &DataSet) -> Option<Self> {
        const FARTHEST_MM: f64 = 1e5;
        let origin: [f64; 3] = attributes.array(tags::IMAGE_POSITION_PATIENT)?;
        let cosines: [f64; 6] = attributes.array(tags::IMAGE_ORIENTATION_PATIENT)?;
        let [between_rows, between_columns] = attributes.array(tags::PIXEL_SPACING)?;
        let [across, down] = [&cosines[..3], &cosines[3..]].map(Vector3::from_column_slice);
        let valid = [across, down].iter().all(|axis| (axis.norm() - 1.0).abs() < 0.05)
            && across.dot(&down).abs() < 0.05
            && [between_rows, between_columns].iter().all(|mm| (1e-3..1e3).contains(mm))
            && origin.iter().all(|mm| mm.abs() < FARTHEST_MM);
        let (across, down) = (across.normalize() * between_columns, down.normalize() * between_rows);
        valid.then(|| Self { origin, across: across.into(), down: down.into() })
    }

    pub fn normal(&self) -> Vector3<f64> {
        Vector3::from(self.across).cross(&Vector3::from(self.down)).normalize()
    }

    /// Whether two slices have one orientation and pixel size, to within the rounding of a header.
    pub fn is_parallel_to(&self, other: &Self) -> bool {
        let alike = |a: [f64; 3], b: [f64; 3]| {
            let (a, b) = (Vector3::from(a), Vector3::from(b));
            (a - b).norm() < 2e-3 * a.norm()
        };
        alike(self.across, other.across) && alike(self.down, other.down)
    }
}

/// What can differ from one slice of an instance to the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Frame {
    pub plane: Option<Plane>,
    pub slope: f64,
    pub intercept: f64,
    /// Image Type or Frame Type, in capitals.
    pub kind: String,
    pub component: Component,
    pub echo_number: Option<i64>,
    pub echo_ms: Option<f64>,
    pub inversion_ms: Option<f64>,
    /// Numbers that can tell repeated volumes apart: temporal position, stack and acquisition.
    pub counters: [Option<i64>; 3],
}

impl Frame {
    pub(super) fn read(attributes: &DataSet, vendor: Vendor) -> Self {
        let first = |tags: &[Tag]| tags.iter().find_map(|&tag| attributes.number(tag).filter(|&value| value > 0.0));
        let private = |owner, tag, vr| attributes.get(tag).filter(|_| vendor == owner).map(|e| e.or_vr(vr));
        let types = [tags::FRAME_TYPE, tags::IMAGE_TYPE].into_iter().find_map(|tag| attributes.get(tag));
        let types = types.into_iter().chain(private(Vendor::Siemens, SIEMENS_FRAME_TYPE, VR::CS));
        let kind = types.map(|values| values.ascii()).collect::<Vec<_>>().join("\\").to_ascii_uppercase();

        let stated = attributes.ascii(tags::COMPLEX_IMAGE_COMPONENT);
        let by_ge = private(Vendor::Ge, GE_IMAGE_KIND, VR::SS).and_then(|kind| kind.number());
        let by_ge = by_ge.and_then(|kind| ["", "P", "R", "I"].get(kind as usize).copied());
        let words = [stated.as_str()].into_iter().chain(by_ge).chain(kind.split('\\').skip(2));
        let component = { words }.find_map(|word| match word.trim() {
            "M" | "MAGNITUDE" => Some(Component::Magnitude),
            "P" | "PHASE" | "PHASE MAP" => Some(Component::Phase),
            "R" | "REAL" => Some(Component::Real),
            "I" | "IMAGINARY" => Some(Component::Imaginary),
            _ => None,
        });
        let prepulse = private(Vendor::Philips, PHILIPS_PREPULSE_DELAY, VR::FL).and_then(|delay| delay.number());
        let counters: [&[Tag]; 3] = [
            &[tags::TEMPORAL_POSITION_INDEX, tags::TEMPORAL_POSITION_IDENTIFIER],
            &[tags::STACK_ID],
            &[tags::ACQUISITION_NUMBER],
        ];
        Self {
            plane: Plane::read(attributes),
            slope: attributes.number(tags::RESCALE_SLOPE).filter(|&slope| slope != 0.0).unwrap_or(1.0),
            intercept: attributes.number(tags::RESCALE_INTERCEPT).unwrap_or(0.0),
            component: component.unwrap_or_default(),
            kind,
            echo_number: first(&[tags::ECHO_NUMBERS]).map(|number| number as i64),
            echo_ms: first(&[tags::EFFECTIVE_ECHO_TIME, tags::ECHO_TIME]),
            inversion_ms: first(&[tags::INVERSION_TIMES, tags::INVERSION_TIME]).or(prepulse.filter(|&ms| ms > 0.0)),
            counters: counters.map(|tags| first(tags).map(|number| number as i64)),
        }
    }

    pub fn is_of_kind(&self, word: &str) -> bool {
        self.kind.split('\\').any(|value| value.trim() == word)
    }
}

/// The attributes of an instance with its functional groups (PS3.3 C.7.6.16) laid flat, the nearest first.
pub(super) struct Groups<'a> {
    shared: DataSet<'a>,
}

impl<'a> Groups<'a> {
    pub fn of(top: &DataSet<'a>) -> Self {
        let shared = top.items(tags::SHARED_FUNCTIONAL_GROUPS_SEQUENCE).next().map(flatten).unwrap_or_default();
        Self { shared: shared.or(top) }
    }

    fn per_frame(&self) -> impl Iterator<Item = DataSet<'a>> {
        self.shared.items(tags::PER_FRAME_FUNCTIONAL_GROUPS_SEQUENCE).map(|item| flatten(item).or(&self.shared))
    }

    pub fn first_frame(&self) -> DataSet<'a> {
        self.per_frame().next().unwrap_or_else(|| self.shared.clone())
    }

    /// One frame for each slice. Tells the layout if its single picture is a mosaic.
    pub fn frames(&self, layout: &mut Layout) -> Vec<Frame> {
        let vendor = Vendor::of(&self.shared);
        let mut frames: Vec<_> = self.per_frame().take(layout.frames).map(|it| Frame::read(&it, vendor)).collect();
        if frames.len() == layout.frames {
            return frames;
        }
        let frame = Frame::read(&self.shared, vendor);
        if layout.frames == 1 {
            return self.tiles(&frame, layout).unwrap_or_else(|| vec![frame]);
        }
        frames.resize(layout.frames, Frame { plane: None, ..frame });
        frames
    }

    /// A mosaic's stated position is that of the corner of a picture as large as all its tiles, centred on the first.
    fn tiles(&self, whole: &Frame, layout: &mut Layout) -> Option<Vec<Frame>> {
        const MOST_TILES: usize = 1024;
        let plane = whole.plane.filter(|_| whole.is_of_kind("MOSAIC"))?;
        let (count, direction) = siemens::mosaic(&self.shared).filter(|(n, _)| (1..=MOST_TILES).contains(n))?;
        let side = (count as f64).sqrt().ceil() as usize;
        let step_mm = self.shared.number(tags::SPACING_BETWEEN_SLICES).or(self.shared.number(tags::SLICE_THICKNESS))?;
        let step_mm = Some(step_mm).filter(|mm| mm.abs() < 1e3 && side <= layout.columns.min(layout.rows))?;
        layout.tiles_per_side = side;

        let step = plane.normal() * step_mm * direction.map_or(1.0, |along| along.dot(&plane.normal()).signum());
        let [columns, rows] = layout.slice_size();
        let origin = Vector3::from(plane.origin)
            + Vector3::from(plane.across) * (layout.columns - columns) as f64 / 2.0
            + Vector3::from(plane.down) * (layout.rows - rows) as f64 / 2.0;
        let at = |tile: usize| Plane { origin: (origin + step * tile as f64).into(), ..plane };
        Some((0..count).map(|tile| Frame { plane: Some(at(tile)), ..whole.clone() }).collect())
    }
}

/// The attributes inside a functional group's macros, without those that describe other images.
fn flatten(group: DataSet) -> DataSet {
    let about_this_frame = |tag: Tag| {
        (tag.group().is_multiple_of(2) || tag == SIEMENS_FRAME_GROUP)
            && ![tags::REFERENCED_IMAGE_SEQUENCE, tags::DERIVATION_IMAGE_SEQUENCE].contains(&tag)
    };
    let macros = group.elements.iter().filter(|element| about_this_frame(element.tag));
    DataSet { elements: macros.filter_map(|sequence| sequence.items().next()).flat_map(|it| it.elements).collect() }
}

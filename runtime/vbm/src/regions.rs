//! The regions: their names, their numbers, and the CerebrA atlas (Manera et al., Sci. Data 7, 2020).

use std::collections::BTreeMap;

use sulcus_anatomy::Side;
use sulcus_anatomy::Structure::{self, *};
use sulcus_volume::{Template, Volume};

use Source::{Chiasm, Network, Parcel, Vermis};

/// What a voxel belongs to: 0 for nothing, a region's number in the atlas, white matter or CSF.
/// [`freesurfer_number`] gives the number that files hold.
pub type Label = u8;

pub(crate) const OUTSIDE: Label = 0;
pub(crate) const REGION_COUNT: Label = 2 * REGIONS.len() as Label;
/// By side.
pub(crate) const WHITE_MATTER: [Label; 2] = [REGION_COUNT + 1, REGION_COUNT + 2];
pub(crate) const CSF: Label = REGION_COUNT + 3;

/// The structures that reports show first, by their names without a side.
pub const MEDIAL_TEMPORAL: [&str; 5] =
    ["hippocampus", "amygdala", "entorhinal", "parahippocampal", "inferior_lateral_ventricle"];

/// What says where a region lies.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Source {
    Network(Structure),
    /// The atlas, among the grey matter that the networks leave.
    Parcel,
    /// The atlas, within the networks' cerebellar cortex.
    Vermis,
    /// The atlas, among all tissue that the networks leave.
    Chiasm,
}

/// Each name, with FreeSurfer's numbers on the right and left. For the vermis and basal forebrain, which FreeSurfer
/// does not label, they are Mindboggle's. The order is the atlas's: 1 to 51 on the right, then 52 to 102 on the left.
const REGIONS: [(&str, [u16; 2], Source); 51] = [
    ("rostral_middle_frontal", [2027, 1027], Parcel),
    ("vermal_lobules_vi_vii", [631, 631], Vermis),
    ("inferior_temporal", [2009, 1009], Parcel),
    ("accumbens_area", [58, 26], Network(Accumbens)),
    ("inferior_lateral_ventricle", [44, 5], Network(TemporalHorn)),
    ("pericalcarine", [2021, 1021], Parcel),
    ("lateral_orbitofrontal", [2012, 1012], Parcel),
    ("rostral_anterior_cingulate", [2026, 1026], Parcel),
    ("superior_parietal", [2029, 1029], Parcel),
    ("inferior_parietal", [2008, 1008], Parcel),
    ("brainstem", [16, 16], Network(Brainstem)),
    ("lingual", [2013, 1013], Parcel),
    ("postcentral", [2022, 1022], Parcel),
    ("transverse_temporal", [2034, 1034], Parcel),
    ("medial_orbitofrontal", [2014, 1014], Parcel),
    ("paracentral", [2017, 1017], Parcel),
    ("optic_chiasm", [85, 85], Chiasm),
    ("parahippocampal", [2016, 1016], Parcel),
    ("amygdala", [54, 18], Network(Amygdala)),
    ("vermal_lobules_viii_x", [632, 632], Vermis),
    ("putamen", [51, 12], Network(Putamen)),
    ("pars_triangularis", [2020, 1020], Parcel),
    ("insula", [2035, 1035], Parcel),
    ("fusiform", [2007, 1007], Parcel),
    ("basal_forebrain", [92, 91], Parcel),
    ("ventral_diencephalon", [60, 28], Network(VentralDiencephalon)),
    ("pallidum", [52, 13], Network(Pallidum)),
    ("middle_temporal", [2015, 1015], Parcel),
    ("third_ventricle", [14, 14], Network(ThirdVentricle)),
    ("caudal_anterior_cingulate", [2002, 1002], Parcel),
    ("precuneus", [2025, 1025], Parcel),
    ("pars_opercularis", [2018, 1018], Parcel),
    ("isthmus_cingulate", [2010, 1010], Parcel),
    ("lateral_occipital", [2011, 1011], Parcel),
    ("precentral", [2024, 1024], Parcel),
    ("entorhinal", [2006, 1006], Parcel),
    ("fourth_ventricle", [15, 15], Network(FourthVentricle)),
    ("superior_frontal", [2028, 1028], Parcel),
    ("cerebellum_white_matter", [46, 7], Network(CerebellarWhite)),
    ("thalamus", [49, 10], Network(Thalamus)),
    ("lateral_ventricle", [43, 4], Network(LateralVentricle)),
    ("caudal_middle_frontal", [2003, 1003], Parcel),
    ("cuneus", [2005, 1005], Parcel),
    ("pars_orbitalis", [2019, 1019], Parcel),
    ("superior_temporal", [2030, 1030], Parcel),
    ("cerebellum_grey_matter", [47, 8], Network(CerebellarCortex)),
    ("posterior_cingulate", [2023, 1023], Parcel),
    ("hippocampus", [53, 17], Network(Hippocampus)),
    ("caudate", [50, 11], Network(Caudate)),
    ("vermal_lobules_i_v", [630, 630], Vermis),
    ("supramarginal", [2031, 1031], Parcel),
];

/// The number of a label in FreeSurfer's lookup table. A structure on the midline has one for both of its halves.
pub fn freesurfer_number(label: Label) -> u16 {
    match label {
        OUTSIDE => 0,
        1..=REGION_COUNT => entry(label).1[side(label) as usize],
        CSF => 24,
        white => [41, 2][usize::from(white == WHITE_MATTER[1])],
    }
}

fn entry(region: Label) -> &'static (&'static str, [u16; 2], Source) {
    &REGIONS[usize::from(region - 1) % REGIONS.len()]
}

fn side(region: Label) -> Side {
    if usize::from(region) <= REGIONS.len() { Side::Right } else { Side::Left }
}

pub(crate) fn source(region: Label) -> Source {
    entry(region).2
}

pub(crate) fn name(region: Label) -> String {
    format!("{}_{}", entry(region).0, if side(region) == Side::Right { "right" } else { "left" })
}

/// The region of a structure that the networks measure.
pub(crate) fn of_structure(structure: Structure, side: Side) -> Label {
    let index = REGIONS.iter().position(|region| region.2 == Network(structure)).expect("a measured structure");
    (1 + index + side as usize * REGIONS.len()) as Label
}

/// Whether a region is grey matter on a grey-matter map. The others are CSF, or about as bright as white matter.
pub(crate) fn is_grey(region: Label) -> bool {
    let others = [Brainstem, CerebellarWhite, Pallidum, VentralDiencephalon];
    let ventricles = [LateralVentricle, TemporalHorn, ThirdVentricle, FourthVentricle];
    match source(region) {
        Network(structure) => !others.contains(&structure) && !ventricles.contains(&structure),
        source => source != Chiasm,
    }
}

/// The labels that tissues take at one place in the atlas.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub side: Side,
    /// Of grey matter that the networks leave. Far from any parcel it is white matter's, being a lesion or a blur.
    pub cortex: Label,
    pub white: Label,
    pub cerebellum: Label,
}

/// Named regions on SPM's grid.
#[derive(Debug)]
pub struct Atlas {
    /// 0 outside every region; label `n` is `names[n - 1]`.
    pub labels: Volume<Label, Template>,
    /// The regions' names, as in [`crate::Maps::regions_ml`].
    pub names: Vec<String>,
}

impl Atlas {
    pub(crate) fn new(labels: Volume<Label, Template>) -> Self {
        Self { labels, names: (1..=REGION_COUNT).map(name).collect() }
    }

    /// 1 in a structure on either side, and 0 elsewhere.
    pub(crate) fn mask(&self, structure: Structure) -> Volume<f32, Template> {
        let wanted = Side::BOTH.map(|side| of_structure(structure, side));
        self.labels.map(|label| f32::from(wanted.contains(&label)))
    }

    /// The sum of a modulated grey-matter map in each grey region. It is all that another tool's maps allow.
    pub(crate) fn grey_ml(&self, mwc1: &Volume<f32, Template>) -> BTreeMap<String, f64> {
        let mut sums = [0.0; 256];
        self.labels
            .data
            .iter()
            .zip(&mwc1.data)
            .for_each(|(&label, &value)| sums[usize::from(label)] += f64::from(value));
        let grey = (1..=REGION_COUNT).filter(|&region| is_grey(region));
        grey.map(|region| (name(region), sums[usize::from(region)] * mwc1.grid.voxel_ml())).collect()
    }
}

/// The place at each of these template positions. `parcels` is the atlas without the networks' structures.
pub(crate) fn places_at(parcels: &Volume<Label, Template>, positions: &Volume<[f32; 3]>) -> Volume<Place> {
    let places: [[Place; 256]; 2] = Side::BOTH.map(|side| {
        let (white, cerebellum) = (WHITE_MATTER[side as usize], of_structure(CerebellarCortex, side));
        let unlabelled = Place { side, cortex: white, white, cerebellum };
        std::array::from_fn(|label| match (label as Label, (1..=REGION_COUNT).contains(&(label as Label))) {
            (label, true) if source(label) == Parcel => Place { cortex: label, ..unlabelled },
            (label, true) if source(label) == Chiasm => Place { cortex: label, white: label, ..unlabelled },
            (label, true) if source(label) == Vermis => Place { cortex: label, cerebellum: label, ..unlabelled },
            (label, true) if label == cerebellum => Place { cortex: label, ..unlabelled },
            _ => unlabelled,
        })
    });
    let (sampler, to_voxel) = (parcels.sampler(), parcels.grid.to_world.inverse().fast());
    positions.map(|point| places[usize::from(point[0] < 0.0)][usize::from(sampler.nearest(to_voxel.apply(point)))])
}

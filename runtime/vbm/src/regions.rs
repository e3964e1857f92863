//! The CerebrA atlas (Manera et al., Sci. Data 7, 2020), and each region's volume.

use std::collections::BTreeMap;

use sulcus_volume::{Template, Volume};

/// In the order of their labels: 1 to 51 on the right, then 52 to 102 on the left.
const STRUCTURES: [&str; 51] = [
    "rostral_middle_frontal",
    "vermal_lobules_vi_vii",
    "inferior_temporal",
    "accumbens_area",
    "inferior_lateral_ventricle",
    "pericalcarine",
    "lateral_orbitofrontal",
    "rostral_anterior_cingulate",
    "superior_parietal",
    "inferior_parietal",
    "brainstem",
    "lingual",
    "postcentral",
    "transverse_temporal",
    "medial_orbitofrontal",
    "paracentral",
    "optic_chiasm",
    "parahippocampal",
    "amygdala",
    "vermal_lobules_viii_x",
    "putamen",
    "pars_triangularis",
    "insula",
    "fusiform",
    "basal_forebrain",
    "ventral_diencephalon",
    "pallidum",
    "middle_temporal",
    "third_ventricle",
    "caudal_anterior_cingulate",
    "precuneus",
    "pars_opercularis",
    "isthmus_cingulate",
    "lateral_occipital",
    "precentral",
    "entorhinal",
    "fourth_ventricle",
    "superior_frontal",
    "cerebellum_white_matter",
    "thalamus",
    "lateral_ventricle",
    "caudal_middle_frontal",
    "cuneus",
    "pars_orbitalis",
    "superior_temporal",
    "cerebellum_grey_matter",
    "posterior_cingulate",
    "hippocampus",
    "caudate",
    "vermal_lobules_i_v",
    "supramarginal",
];

/// Named regions on SPM's grid.
#[derive(Debug)]
pub struct Atlas {
    /// 0 outside every region; label `n` is `names[n - 1]`.
    pub labels: Volume<u8, Template>,
    /// The regions' names, as in [`crate::Maps::regions_ml`].
    pub names: Vec<String>,
}

/// What a region is made of, and so what its volume counts.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Substance {
    Grey,
    /// Grey and white matter together, for structures that are as bright as white matter.
    Solid,
    Csf,
}

pub(crate) fn structure(label: u8) -> &'static str {
    STRUCTURES[usize::from(label - 1) % STRUCTURES.len()]
}

pub(crate) fn name(label: u8) -> String {
    let side = if usize::from(label) <= STRUCTURES.len() { "right" } else { "left" };
    format!("{}_{side}", structure(label))
}

pub(crate) fn substance(label: u8) -> Substance {
    match structure(label) {
        "brainstem" | "cerebellum_white_matter" | "optic_chiasm" | "pallidum" | "ventral_diencephalon" => {
            Substance::Solid
        }
        name if name.ends_with("ventricle") => Substance::Csf,
        _ => Substance::Grey,
    }
}

impl Atlas {
    pub(crate) fn new(labels: Volume<u8, Template>) -> Self {
        Self { labels, names: (1..=2 * STRUCTURES.len() as u8).map(name).collect() }
    }

    /// The label at each of these template positions.
    pub(crate) fn labels_at(&self, positions: &Volume<[f32; 3]>) -> Volume<u8> {
        let (sampler, to_voxel) = (self.labels.sampler(), self.labels.grid.to_world.inverse().fast());
        positions.map(|point| sampler.nearest(to_voxel.apply(point)))
    }

    /// The volume of each region that is made of `made_of`, from a modulated map of that substance.
    pub(crate) fn volumes_ml(&self, made_of: Substance, modulated: impl Fn(usize) -> f32) -> BTreeMap<String, f64> {
        let wanted: [bool; 256] =
            std::array::from_fn(|label| (1..=self.names.len()).contains(&label) && substance(label as u8) == made_of);
        let mut sums = [0.0; 256];
        for (index, &label) in self.labels.data.iter().enumerate() {
            if wanted[usize::from(label)] {
                sums[usize::from(label)] += f64::from(modulated(index));
            }
        }
        let regions = self.names.iter().zip(&sums[1..]).zip(&wanted[1..]).filter(|(_, wanted)| **wanted);
        regions.map(|((name, sum), _)| (name.clone(), sum * self.labels.grid.voxel_ml())).collect()
    }
}

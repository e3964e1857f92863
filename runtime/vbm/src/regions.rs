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

    /// 1 in a structure on either side, and 0 elsewhere.
    pub(crate) fn mask(&self, name: &str) -> Volume<f32, Template> {
        let wanted: [bool; 256] = std::array::from_fn(|label| label > 0 && structure(label as u8) == name);
        self.labels.map(|label| f32::from(wanted[usize::from(label)]))
    }

    /// The label at each of these template positions.
    pub(crate) fn labels_at(&self, positions: &Volume<[f32; 3]>) -> Volume<u8> {
        let (sampler, to_voxel) = (self.labels.sampler(), self.labels.grid.to_world.inverse().fast());
        positions.map(|point| sampler.nearest(to_voxel.apply(point)))
    }

    /// The volume of each region that is made of one of `substances`, given each voxel's modulated density.
    pub(crate) fn volumes_ml(
        &self,
        substances: &[Substance],
        modulated: impl Fn(Substance, usize) -> f32,
    ) -> BTreeMap<String, f64> {
        let made_of: Vec<_> = (1..=self.names.len() as u8)
            .map(|label| Some(substance(label)).filter(|it| substances.contains(it)))
            .collect();
        let mut sums = vec![0.0; self.names.len()];
        for (index, &label) in self.labels.data.iter().enumerate().filter(|(_, label)| **label > 0) {
            let region = usize::from(label - 1);
            sums[region] += made_of[region].map_or(0.0, |substance| f64::from(modulated(substance, index)));
        }
        let regions = self.names.iter().zip(sums).zip(made_of).filter(|(_, made_of)| made_of.is_some());
        regions.map(|((name, sum), _)| (name.clone(), sum * self.labels.grid.voxel_ml())).collect()
    }
}

/// Gives each unlabelled voxel the commonest label among its six neighbours that `may_take` allows it.
pub(crate) fn grown(
    labels: &Volume<u8, Template>,
    may_take: impl Fn([usize; 3], u8) -> bool + Sync,
) -> Volume<u8, Template> {
    let dims = labels.grid.dims;
    Volume::from_fn(labels.grid, |voxel| {
        let neighbours: [u8; 6] = std::array::from_fn(|side| {
            let (mut next, axis) = (voxel, side / 2);
            next[axis] =
                if side % 2 == 0 { voxel[axis].saturating_sub(1) } else { (voxel[axis] + 1).min(dims[axis] - 1) };
            labels.at(next)
        });
        let votes = |label: &u8| neighbours.iter().filter(|other| *other == label).count();
        let offers = neighbours.into_iter().filter(|&label| label > 0 && may_take(voxel, label));
        if labels.at(voxel) > 0 { labels.at(voxel) } else { offers.max_by_key(votes).unwrap_or(0) }
    })
}

//! The heads that training images are made from.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nalgebra::Vector3;
use rayon::prelude::*;
use sulcus_anatomy::field::Field;
use sulcus_anatomy::{Side, Structure};
use sulcus_volume::statistics::quantile;
use sulcus_volume::{Affine, Point, Scanner, Template, Volume, nifti};

use super::protocol::{DURA, EXTRACRANIAL_OFFSET, LEFT_LATERAL_THALAMUS, Protocol, RIGHT_LATERAL_THALAMUS};

/// Label maps that no network trains on, so that tests can measure on them. They span the range of atrophy.
const HELD_OUT_MAPS: [&str; 4] = ["01", "08", "09", "12"];
/// One in this many labelled scans is held out as well.
const HELD_OUT_EVERY: usize = 16;

#[derive(Clone)]
pub struct Head {
    /// A real scan. Without one, images are drawn from the labels.
    pub scan: Option<Volume>,
    pub labels: Labels,
    pub pose: Affine<Template, Scanner>,
    /// The cavity's mask, and the brain's mask blurred, for stripping. Voxels are about 2 mm.
    pub masks: Volume<[f32; 2]>,
}

#[derive(Clone)]
pub enum Labels {
    Given(Protocol, Volume<u8>),
    /// For each side, the classes that the network itself found in the unaltered scan.
    Own([Volume<u8>; 2]),
    None,
}

pub struct Heads {
    pub maps: Vec<Head>,
    pub labelled: Vec<Head>,
    /// Stripped scans at about 1 mm.
    pub unlabelled: Vec<Head>,
    pub held_out_maps: Vec<Head>,
    pub held_out_labelled: Vec<Head>,
}

impl Heads {
    /// Reads `anatomy/` and `cohort/` under `data`.
    pub fn read(data: &Path) -> Result<Self> {
        let is_held_out = |path: &PathBuf| HELD_OUT_MAPS.iter().any(|n| path.ends_with(format!("{n}_labels.nii.gz")));
        let (held_out_maps, maps): (Vec<_>, Vec<_>) =
            files(&data.join("anatomy/heads"))?.into_iter().partition(is_held_out);
        let (held_out_labelled, labelled): (Vec<_>, Vec<_>) =
            files(&data.join("anatomy/ixi-hh"))?.into_iter().enumerate().partition(|(n, _)| n % HELD_OUT_EVERY == 1);
        let with_scan = |(_, labels): &(usize, PathBuf)| {
            let name = labels.file_name().unwrap_or_default().to_string_lossy().replace("_labels", "_T1w");
            Ok(Head::labelled(
                Some(read(&data.join("cohort/ixi-hh").join(name))?),
                Protocol::Muse,
                read(labels)?.map(|n| n as u8),
            ))
        };
        let stripped = [files(&data.join("cohort/ixi-stripped"))?, files(&data.join("cohort/novosibirsk"))?].concat();
        let map = |path: &PathBuf| Ok(Head::labelled(None, Protocol::FreeSurfer, with_own_numbers(&read(path)?)));
        Ok(Self {
            maps: maps.par_iter().map(map).collect::<Result<_>>()?,
            labelled: labelled.par_iter().map(with_scan).collect::<Result<_>>()?,
            unlabelled: stripped.par_iter().map(|path| Ok(Head::stripped(read(path)?))).collect::<Result<_>>()?,
            held_out_maps: held_out_maps.par_iter().map(map).collect::<Result<_>>()?,
            held_out_labelled: held_out_labelled.par_iter().map(with_scan).collect::<Result<_>>()?,
        })
    }
}

fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| nifti::stem(path).is_some());
    ensure!(!paths.is_empty(), "{} holds no NIfTI file", folder.display());
    paths.sort();
    Ok(paths)
}

fn read(path: &Path) -> Result<Volume> {
    Ok(nifti::read(path).with_context(|| path.display().to_string())?.into_ras())
}

/// The share of each 2 mm voxel that has a value in `table`.
fn shares(labels: &Volume<u8>, table: [f32; 256]) -> Volume {
    labels.map(|number| table[usize::from(number)]).shrunk(labels.grid.block_factors(2.3))
}

/// How near each voxel is to these numbers: their mask, blurred.
fn nearness(labels: &Volume<u8>, numbers: &[u8], sigma_mm: f64) -> Volume {
    labels.map(|number| f32::from(numbers.contains(&number))).blurred([sigma_mm; 3])
}

/// A FreeSurfer map in bytes, with the dura and the lateral thalamus marked.
fn with_own_numbers(map: &Volume) -> Volume<u8> {
    let labels = map.map(|number| if number < 500.0 { number } else { number - EXTRACRANIAL_OFFSET } as u8);
    let (skull, capsule) = (nearness(&labels, &[207, 214, 215, 216], 0.7), nearness(&labels, &[2, 41, 28, 60], 2.5));
    Volume::from_fn(labels.grid, |voxel| match labels.at(voxel) {
        24 if skull.at(voxel) > 0.15 => DURA,
        10 if capsule.at(voxel) > 0.15 => LEFT_LATERAL_THALAMUS,
        49 if capsule.at(voxel) > 0.15 => RIGHT_LATERAL_THALAMUS,
        number => number,
    })
}

impl Head {
    fn labelled(scan: Option<Volume>, protocol: Protocol, labels: Volume<u8>) -> Self {
        use Structure::*;
        let tissue = protocol.table(|structure| match structure {
            Outside | Csf | LateralVentricle | TemporalHorn | ThirdVentricle | FourthVentricle => 0.0,
            White | CerebellarWhite | Brainstem | Pallidum | VentralDiencephalon => 1.3,
            _ => 1.0,
        });
        let cavity = shares(&labels, protocol.table(|structure| f32::from(structure != Outside)));
        let brain = shares(&labels, protocol.table(|structure| f32::from(!matches!(structure, Outside | Csf))));
        let masks = cavity.zip(&brain.blurred([2.0; 3]), |cavity, brain| [cavity, brain]);
        Self {
            scan,
            pose: sulcus_vbm::pose_of_brain(&shares(&labels, tissue)),
            labels: Labels::Given(protocol, labels),
            masks,
        }
    }

    fn stripped(scan: Volume) -> Self {
        let brain = scan.map(|value| f32::from(value > 0.0)).shrunk(scan.grid.block_factors(2.3));
        let masks = brain.zip(&brain.blurred([2.0; 3]), |cavity, brain| [cavity, brain]);
        Self { pose: sulcus_vbm::pose_of_brain(&scan), scan: Some(scan), labels: Labels::None, masks }
    }

    /// The head without what lies far outside a field on both sides.
    pub fn cropped(self, field: &Field) -> Self {
        const MARGIN_MM: f64 = 18.0;
        let corners: Vec<Point<Scanner>> =
            Side::BOTH.iter().flat_map(|&side| field.placed(side, &self.pose).corners()).collect();
        let labels = match self.labels {
            Labels::Given(protocol, labels) => Labels::Given(protocol, labels.around(&corners, MARGIN_MM)),
            other => other,
        };
        let masks = self.masks.around(&corners, MARGIN_MM);
        Self { scan: self.scan.map(|scan| scan.around(&corners, MARGIN_MM)), labels, masks, pose: self.pose }
    }

    /// A label map at half its resolution, which is quicker to draw from.
    pub fn decimated(mut self) -> Self {
        if let Labels::Given(_, labels) = &mut self.labels {
            let to_old = Affine::new(nalgebra::Matrix3::identity() * 2.0, Vector3::zeros());
            let (dims, to_world) = (labels.grid.dims.map(|count| count / 2), to_old.then(&labels.grid.to_world));
            *labels = Volume::from_fn(sulcus_volume::Grid { dims, to_world }, |voxel| {
                labels.at(voxel.map(|index| 2 * index))
            });
        }
        self
    }

    /// A label map in which CSF has taken the place of this share of the hippocampus and amygdala, starting where
    /// CSF is nearest. A network that also sees these must judge size by the image, and not by the rest of the head.
    pub fn atrophied(&self, loss: f32) -> Self {
        let mut head = self.clone();
        if let Labels::Given(_, labels) = &mut head.labels {
            let (cistern, horn) = (nearness(labels, &[24, 137, 164], 1.8), nearness(labels, &[4, 5, 43, 44], 1.8));
            let exposure = cistern.zip(&horn, |cistern, horn| cistern + 2.0 * horn);
            for (structure, own_horn) in [(17, 5), (18, 5), (53, 44), (54, 44)] {
                let voxels: Vec<usize> =
                    (0..labels.data.len()).filter(|&index| labels.data[index] == structure).collect();
                let limit =
                    quantile(&mut voxels.iter().map(|&index| exposure.data[index]).collect::<Vec<_>>(), 1.0 - loss);
                for index in voxels.into_iter().filter(|&index| exposure.data[index] > limit) {
                    labels.data[index] = if horn.data[index] > cistern.data[index] { own_horn } else { 24 };
                }
            }
        }
        head
    }
}

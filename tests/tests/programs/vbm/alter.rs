//! Real scans as another scanner, another day or a disease would leave them.

use nalgebra::{Matrix3, Rotation3, Vector3};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use rand_distr::StandardNormal;
use sulcus_vbm::{Maps, Options, preprocess};
use sulcus_volume::{Affine, Grid, Scanner, Volume};

/// A scan, with what preprocessing makes of it as it is.
pub struct Head {
    pub scan: Volume,
    pub maps: Maps,
    tissues: [Volume; 3],
    /// FreeSurfer's numbers.
    pub labels: Volume<u16>,
}

pub const HIPPOCAMPUS: [u16; 2] = [17, 53];
pub const AMYGDALA: [u16; 2] = [18, 54];
pub const ENTORHINAL: [u16; 2] = [1006, 2006];
const LATERAL_VENTRICLE: [u16; 2] = [4, 43];

impl Head {
    pub fn new(scan: Volume) -> Self {
        let mut maps = preprocess(scan.clone(), Options { native_maps: true }).unwrap();
        let (mut native, mut labels) = (maps.native.take().unwrap(), Volume::filled(scan.grid, 0));
        let ([nx, ny, _], tissues) = (scan.grid.dims, native.tissues.take().unwrap());
        let fill_row = native.label_rows();
        labels.data.chunks_mut(nx).enumerate().for_each(|(row, labels)| fill_row([row % ny, row / ny], labels));
        Self { scan, maps, tissues, labels }
    }

    /// The median brightness where a tissue is pure and `keep` accepts the label.
    fn level(&self, tissue: usize, keep: impl Fn(u16) -> bool) -> f32 {
        let pure = |&index: &usize| self.tissues[tissue].data[index] > 0.95 && keep(self.labels.data[index]);
        let mut values: Vec<f32> = (0..self.scan.data.len()).filter(pure).map(|index| self.scan.data[index]).collect();
        values.sort_by(f32::total_cmp);
        values[values.len() / 2]
    }

    pub fn white_level(&self) -> f32 {
        self.level(1, |_| true)
    }

    pub fn blurred(&self, fwhm_mm: f64) -> Volume {
        self.scan.blurred([fwhm_mm / 2.355; 3])
    }

    /// Interpolated onto voxels of another size.
    pub fn resampled(&self, voxel_mm: f64) -> Volume {
        let Grid { dims, to_world } = self.scan.grid;
        let steps = Vector3::from(self.scan.grid.spacing_mm()).map(|spacing| voxel_mm / spacing);
        let to_old = Affine::new(Matrix3::from_diagonal(&steps), Vector3::repeat(0.3));
        let dims = [0, 1, 2].map(|axis| (dims[axis] as f64 / steps[axis]) as usize);
        self.scan.resampled(Grid { dims, to_world: to_old.then(&to_world) })
    }

    pub fn gamma(&self, gamma: f32) -> Volume {
        let white = self.white_level();
        self.scan.map(|value| white * (value.max(0.0) / white).powf(gamma))
    }

    /// Rician noise whose deviation is this fraction of white matter's brightness.
    pub fn noisy(&self, scan: &Volume, fraction: f32, seed: u64) -> Volume {
        let (sigma, mut random) = (fraction * self.white_level(), StdRng::seed_from_u64(seed));
        let mut noise = || sigma * random.sample::<f32, _>(StandardNormal);
        Volume::new(scan.grid, scan.data.iter().map(|value| (value + noise()).hypot(noise())).collect())
    }

    /// A smooth field that spans this fraction across the brain.
    pub fn biased(&self, span: f64) -> Volume {
        let centre = self.centre();
        Volume::from_fn(self.scan.grid, |voxel| {
            let p = (Vector3::from(self.scan.grid.position(voxel).xyz) - centre) / 45.0;
            let wave = ((p.x + 0.4 * p.z).sin() + (0.9 * p.y - 0.7 * p.z + 0.8).sin()) / 2.0;
            self.scan.at(voxel) * (1.0 + span / 2.0 * wave) as f32
        })
    }

    /// Zero outside the brain and the CSF that touches it.
    pub fn stripped(&self) -> Volume {
        let [grey, white, _] = &self.tissues;
        let near = grey.zip(white, |grey, white| grey + white).blurred([2.0; 3]);
        let deep = self.tissues[2].zip(&near, |csf, brain| csf + brain).blurred([6.0; 3]);
        Volume::from_fn(self.scan.grid, |v| if near.at(v) > 0.25 || deep.at(v) > 0.9 { self.scan.at(v) } else { 0.0 })
    }

    fn centre(&self) -> Vector3<f64> {
        let white = &self.tissues[1];
        let inside = (0..white.data.len()).step_by(7).filter(|&index| white.data[index] > 0.5);
        let points = inside.map(|index| Vector3::from(white.grid.position(white.grid.voxel(index)).xyz));
        points.clone().sum::<Vector3<f64>>() / points.count() as f64
    }

    /// The head turned about its centre and shifted, seen through the same voxels.
    pub fn moved(&self, degrees: [f64; 3], shift_mm: [f64; 3]) -> Volume {
        let (turn, centre) = (Rotation3::new(Vector3::from(degrees.map(f64::to_radians))), self.centre());
        let motion =
            Affine::<Scanner, Scanner>::new(turn.into_inner(), centre - turn * centre + Vector3::from(shift_mm));
        let mut moved = self.scan.clone();
        moved.grid.to_world = moved.grid.to_world.then(&motion);
        moved.resampled(self.scan.grid)
    }

    /// CSF in place of this share of each structure, starting with the voxels nearest to CSF.
    pub fn atrophied(&self, losses: &[([u16; 2], f32)]) -> Volume {
        let (csf, mut scan) = (self.level(2, |label| LATERAL_VENTRICLE.contains(&label)), self.scan.clone());
        let exposure = self.tissues[2].blurred([1.5; 3]);
        for &(structure, loss) in losses {
            let mut voxels: Vec<usize> =
                (0..scan.data.len()).filter(|&index| structure.contains(&self.labels.data[index])).collect();
            voxels.sort_by(|&a, &b| exposure.data[b].total_cmp(&exposure.data[a]));
            for &index in &voxels[..(loss * voxels.len() as f32) as usize] {
                scan.data[index] = scan.data[index].min(csf);
            }
        }
        scan
    }

    /// The inside of the skull with other levels for grey matter, white matter and CSF, relative to T1's white.
    pub fn repainted(&self, levels: [f32; 3]) -> Volume {
        let white = self.white_level();
        Volume::from_fn(self.scan.grid, |voxel| {
            let fractions = self.tissues.each_ref().map(|tissue| tissue.at(voxel));
            let painted: f32 = fractions.iter().zip(levels).map(|(fraction, level)| fraction * level * white).sum();
            painted + (1.0 - fractions.iter().sum::<f32>()).max(0.0) * self.scan.at(voxel)
        })
    }

    /// With bright blobs, like enhanced veins, in about this share of the CSF outside the ventricles.
    pub fn enhanced(&self, share: f32) -> Volume {
        let (white, in_ventricle) = (self.white_level(), |label| LATERAL_VENTRICLE.contains(&label));
        Volume::from_fn(self.scan.grid, |voxel @ [i, j, k]| {
            let chosen = ((i / 5 * 37 + j / 5 * 59 + k / 5 * 83) % 100) < (share * 100.0) as usize;
            let outer_csf = self.tissues[2].at(voxel) > 0.5 && !in_ventricle(self.labels.at(voxel));
            if chosen && outer_csf { 2.0 * white } else { self.scan.at(voxel) }
        })
    }

    /// Where each voxel lies between the brain's two ends along a scanner axis, from 0 to 1.
    pub fn along(&self, axis: usize) -> Volume {
        let place = Volume::from_fn(self.scan.grid, |voxel| self.scan.grid.position(voxel).xyz[axis] as f32);
        let brain = place.data.iter().zip(&self.tissues[0].data).filter(|(_, grey)| **grey > 0.9);
        let (low, high) =
            brain.fold((f32::MAX, f32::MIN), |(low, high), (&place, _)| (low.min(place), high.max(place)));
        place.map(|place| (place - low) / (high - low))
    }
}

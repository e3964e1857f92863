//! What was seen of a scan that is refused.

use nalgebra::{Matrix3, Vector3};
use sulcus_anatomy::Cranium;
use sulcus_volume::{Affine, Grid, Volume};

use crate::prior::{Prior, Priors};

/// An image for a picture. Its axes run to the right, the front and the top, and its voxels are about cubes.
#[derive(Clone, Debug)]
pub struct Seen {
    /// The scan: upright where a head was found, and otherwise as it lies in the scanner.
    pub image: Volume,
    /// On the same voxels, the probability of brain where a head was found.
    pub brain: Option<Volume>,
}

impl Seen {
    /// `None` for an image with a single slice.
    pub(crate) fn unlocated(scan: &Volume) -> Option<Self> {
        const VOXELS: usize = 112;
        const VOXEL_MM: f64 = 2.5;
        if scan.grid.dims.iter().any(|count| !(2..1 << 20).contains(count)) {
            return None;
        }
        let middle = Vector3::from(scan.grid.position(scan.grid.dims.map(|count| count / 2)).xyz);
        let first = middle - Vector3::repeat(VOXEL_MM * (VOXELS / 2) as f64);
        let grid = Grid { dims: [VOXELS; 3], to_world: Affine::new(Matrix3::identity() * VOXEL_MM, first) };
        Some(Self { image: scan.resampled(grid), brain: None })
    }

    pub(crate) fn located(cranium: &Cranium, priors: &Priors) -> Self {
        let tissue_or_ventricle = |prior: Prior| prior.brain() + prior.ventricle;
        let brain = priors.channels.map(|channels| tissue_or_ventricle(Prior::from_channels(channels)));
        Self { image: cranium.image.clone(), brain: Some(brain) }
    }
}

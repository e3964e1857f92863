//! The whole cranium, as the coarse network sees it.

use nalgebra::{Matrix3, Vector3};
use sulcus_volume::{Affine, Grid, Scanner, Template, Volume};

use crate::field::COARSE;
use crate::network::{Shares, confidence};
use crate::{Networks, Side, Structure};

/// The scan and its structures, upright, on voxels of about 2 mm.
pub struct Cranium {
    /// The scan as the network saw it.
    pub image: Volume,
    /// For each of [`crate::COARSE_CLASSES`].
    pub shares: Volume<Shares>,
}

impl Networks {
    /// Segments the head that has this pose in a scan.
    pub fn cranium(&self, scan: &Volume, pose: &Affine<Template, Scanner>) -> Cranium {
        let shrunk = scan.shrunk(COARSE.block_factors(&scan.grid));
        let images = Side::BOTH.map(|side| shrunk.resampled(COARSE.placed(side, pose)));
        let shares = images.each_ref().map(|image| self.coarse.segment(image));
        Cranium { image: joined(&images), shares: joined(&shares) }
    }
}

/// Each side's field up to the midline, as one volume whose first axis runs from left to right.
fn joined<T: Copy + Default + Send + Sync>([right, left]: &[Volume<T>; 2]) -> Volume<T> {
    let [nx, ny, nz] = COARSE.dims;
    let overlap = (-COARSE.first_mm[0] / COARSE.voxel_mm).ceil() as usize;
    let half = nx - overlap;
    let to_right = Affine::new(Matrix3::identity(), Vector3::x() * (overlap as f64 - half as f64));
    let grid = Grid { dims: [2 * half, ny, nz], to_world: to_right.then(&right.grid.to_world) };
    Volume::from_fn(
        grid,
        |[i, j, k]| if i < half { left.at([nx - 1 - i, j, k]) } else { right.at([i - half + overlap, j, k]) },
    )
}

impl Cranium {
    /// The intracranial volume. Without a skull it is the network's estimate, from the brain and its sulci.
    pub fn cavity_ml(&self) -> f64 {
        let inside =
            self.shares.data.iter().map(|shares| u64::from(255 - shares[const { Structure::Outside.coarse() }]));
        inside.sum::<u64>() as f64 / 255.0 * self.shares.grid.voxel_ml()
    }

    /// How sure the network is of where white matter lies, from 0 to 1.
    pub fn confidence(&self) -> f64 {
        confidence(self.shares.data.iter(), |shares| shares[const { Structure::White.coarse() }].into())
    }
}

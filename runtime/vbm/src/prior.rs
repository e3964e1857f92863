//! What the coarse network expects at each place, which guides the bias field and the tissue fractions.

use sulcus_anatomy::{Cranium, Shares, Structure};
use sulcus_volume::{Point, Scanner, Volume};

/// The probabilities at one place.
#[derive(Clone, Copy)]
pub struct Prior {
    pub grey: f32,
    pub white: f32,
    pub cavity: f32,
    pub ventricle: f32,
}

impl Prior {
    #[inline(always)]
    pub fn from_channels([grey, white, cavity, ventricle]: [f32; 4]) -> Self {
        Self { grey, white, cavity, ventricle }
    }

    #[inline(always)]
    pub fn brain(self) -> f32 {
        self.grey + self.white
    }
}

pub struct Priors {
    /// Channels for [`Prior::from_channels`], on the network's voxels.
    pub channels: Volume<[f32; 4]>,
}

impl Priors {
    pub fn new(cranium: &Cranium) -> Self {
        Self { channels: cranium.shares.map(channels) }
    }

    /// Points all over the cavity, its ends among them.
    pub fn cavity_points(&self) -> Vec<Point<Scanner>> {
        let (grid, is_inside) =
            (self.channels.grid, |&channels: &[f32; 4]| Prior::from_channels(channels).cavity > 0.3);
        let ends = |(row, voxels): (usize, &[[f32; 4]])| {
            let ends = [voxels.iter().position(is_inside), voxels.iter().rposition(is_inside)];
            ends.into_iter().flatten().map(move |i| grid.position(grid.voxel(row * grid.dims[0] + i)))
        };
        self.channels.data.chunks(grid.dims[0]).enumerate().flat_map(ends).collect()
    }
}

fn channels(shares: Shares) -> [f32; 4] {
    use Structure::*;
    let sum = |classes: &[usize]| classes.iter().map(|&class| f32::from(shares[class])).sum::<f32>() / 255.0;
    let grey = sum(&const { [Cortex.coarse(), CerebellarCortex.coarse(), Hippocampus.coarse(), Putamen.coarse()] });
    let white = sum(&const { [White.coarse(), CerebellarWhite.coarse()] });
    // These hold both, and are between the two in brightness.
    let mixed =
        sum(&const { [Thalamus.coarse(), Pallidum.coarse(), VentralDiencephalon.coarse(), Brainstem.coarse()] });
    let (outside, ventricle) = (sum(&const { [Outside.coarse()] }), sum(&const { [LateralVentricle.coarse()] }));
    [grey + 0.3 * mixed, white + 0.7 * mixed, 1.0 - outside, ventricle]
}

//! The deep grey matter and medial temporal lobes, as the fine network sees them.

use sulcus_volume::statistics::{quantile, ramp, select};
use sulcus_volume::{Affine, Scanner, Template, Volume};

use crate::field::FINE;
use crate::network::{Shares, confidence};
use crate::{Networks, Side, Structure};

/// The structures of each side, on voxels of about 1 mm.
pub struct Deep {
    /// By [`Side`], for each of [`crate::FINE_CLASSES`]. The two fields overlap at the midline.
    pub sides: [Volume<Shares>; 2],
}

impl Networks {
    /// Segments the head that has this pose in a scan. Multiplying by `gain` removes the scan's bias.
    pub fn deep(&self, scan: &Volume, gain: &Volume, pose: &Affine<Template, Scanner>) -> Deep {
        let segment = |side| {
            let grid = FINE.placed(side, pose);
            let image = scan.resampled(grid).zip(&gain.resampled(grid), |value, gain| value * gain);
            let mut shares = self.fine.segment(&image);
            drain_hippocampus(&mut shares.data, &image.data);
            shares
        };
        Deep { sides: Side::BOTH.map(segment) }
    }
}

/// Gives the CSF within the hippocampus's outline to the fluid beside it.
///
/// A shrunken hippocampus has widened clefts, which the network draws its outline across, because real tracings
/// do the same with small cysts. Without this, a fifth of a difference in volume is not seen.
fn drain_hippocampus(voxels: &mut [Shares], image: &[f32]) {
    /// From the ventricle's brightness at 0 to the hippocampus's own at 1: what is all CSF, and what is all tissue.
    /// Set on images drawn from label maps. The upper one is under 1, so that noise leaves tissue whole.
    const MIXTURE: [f32; 2] = [0.3, 0.8];
    let [hippocampus, horn, csf, ventricle] =
        [Structure::Hippocampus, Structure::TemporalHorn, Structure::Csf, Structure::LateralVentricle]
            .map(Structure::fine);
    let level = |class: usize, fraction| quantile(&mut select(image, voxels, |shares| shares[class] > 150), fraction);
    // The ventricle's lower quartile, because its choroid plexus and its walls are brighter than CSF.
    let (dark, grey) = (level(ventricle, 0.25), level(hippocampus, 0.5));
    if dark >= grey {
        return;
    }
    for (shares, value) in voxels.iter_mut().zip(image).filter(|(shares, _)| shares[hippocampus] > 0) {
        let fluid = ramp((value - dark) / (grey - dark), MIXTURE[1], MIXTURE[0]) * f32::from(shares[hippocampus]);
        let horns_part = f32::from(shares[horn]) / (f32::from(shares[horn]) + f32::from(shares[csf])).max(1.0);
        let (fluid, to_horn) = (fluid.round() as u8, (fluid * horns_part).round() as u8);
        shares[hippocampus] -= fluid;
        shares[horn] = shares[horn].saturating_add(to_horn);
        shares[csf] = shares[csf].saturating_add(fluid - to_horn);
    }
}

impl Deep {
    /// The volume of a structure that lies wholly in the field, with partial volume.
    pub fn volume_ml(&self, structure: Structure, side: Side) -> f64 {
        let (shares, class) = (&self.sides[side as usize], structure.fine());
        let total: u64 = shares.data.iter().map(|shares| u64::from(shares[class])).sum();
        total as f64 / 255.0 * shares.grid.voxel_ml()
    }

    /// How sure the network is of a structure, from 0 to 1, on the side where it is less so.
    pub fn confidence(&self, structure: Structure) -> f64 {
        let class = structure.fine();
        let [right, left] =
            self.sides.each_ref().map(|side| confidence(side.data.iter(), |shares| shares[class].into()));
        right.min(left)
    }
}

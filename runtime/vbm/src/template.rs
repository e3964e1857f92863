//! The template in SPM's space: its stored images, and what each step derives from them.

use std::ops::Range;

use nalgebra::{Matrix3, Vector3};
use rayon::prelude::*;
use sulcus_anatomy::Structure;
use sulcus_volume::statistics::ramp;
use sulcus_volume::{Affine, Grid, Template as Space, Volume, nifti, spm_grid};

use crate::regions::{Atlas, Label};
use crate::register::deform::{Target, spans};
use crate::scan::at_resolution;

/// An image in the template's space.
pub type Image = Volume<f32, Space>;

/// How far a point spreads in the tissue maps that the main deformation matches.
pub const MATCHING_SIGMA_MM: f64 = 1.2;
/// The blur that turns the cavity's edge into [`Template::depth`].
const DEPTH_SIGMA_MM: f64 = 4.0;

macro_rules! assets {
    ($($(#[$doc:meta])* $name:ident),+ $(,)?) => {
        /// The images in `assets/`, which [`crate::build_template`] makes.
        #[derive(Clone)]
        pub struct Assets {
            $($(#[$doc])* pub $name: Image),+
        }

        impl Assets {
            pub(crate) fn embedded() -> Self {
                let files: &[&[u8]] = &[$(include_bytes!(concat!("../assets/", stringify!($name), ".nii.gz"))),+];
                let decode = |bytes: &&[u8]| nifti::decode(bytes).expect("embedded images are valid").assume_space();
                let mut images = files.par_iter().map(decode).collect::<Vec<_>>().into_iter();
                Self { $($name: images.next().expect("one image for each file")),+ }
            }

            /// Each image with its file's stem.
            pub fn named(&self) -> Vec<(&'static str, &Image)> {
                vec![$((stringify!($name), &self.$name)),+]
            }
        }
    };
}

assets! {
    /// A mask of the brain and the CSF in its folds, at 2 mm like the two priors.
    cavity,
    /// The prior of grey matter.
    grey,
    /// The prior of white matter.
    white,
    /// The mean `mwc1` of healthy adults, at 3 mm.
    mean_mwc1,
    /// CerebrA labels on SPM's grid, grown into unlabelled neighbours.
    labels,
    /// The same for the regions that the networks do not find, grown into the places of those that they do.
    parcels,
}

/// Everything that preprocessing knows beforehand.
pub struct Template {
    /// Grey and white matter on the [`lattice`].
    pub tissues: Target,
    /// On the lattice: a half at the edge of the brain's mask, nearing 1 about 10 mm inside and 0 as far outside.
    pub depth: Image,
    /// For each row of SPM's grid, the voxels in or near the skull.
    pub spm_spans: Vec<Range<usize>>,
    pub mean_mwc1: Image,
    pub atlas: Atlas,
    pub parcels: Volume<Label, Space>,
}

impl Template {
    pub fn new(assets: Assets) -> Self {
        let Assets { cavity, grey, white, mean_mwc1, labels, parcels } = assets;
        let on_lattice = |image: &Image| at_resolution(image, 0.0, MATCHING_SIGMA_MM).resampled(lattice());
        let atlas = Atlas::new(labels.map(|label| label as Label));
        let fine_depth = cavity.blurred([DEPTH_SIGMA_MM; 3]);
        let depth = fine_depth.resampled(lattice());
        // Ventricles vary far more than the rest, so their walls count for more against the warp's stiffness.
        let ventricles = atlas.mask(Structure::LateralVentricle).shrunk([2; 3]).blurred([5.0; 3]).resampled(lattice());
        let weight =
            depth.zip(&ventricles, |depth, ventricles| ramp(depth, 0.02, 0.1) + 2.0 * ramp(ventricles, 0.02, 0.2));
        Self {
            tissues: Target::new(vec![on_lattice(&grey), on_lattice(&white)], weight),
            depth,
            spm_spans: spans(&fine_depth.resampled(spm_grid())),
            mean_mwc1,
            atlas,
            parcels: parcels.map(|label| label as Label),
        }
    }
}

/// A grid with the template's axes that covers the box between two corners.
pub fn box_grid(first_mm: [f64; 3], last_mm: [f64; 3], spacing_mm: f64) -> Grid<Space> {
    let dims = [0, 1, 2].map(|axis| ((last_mm[axis] - first_mm[axis]) / spacing_mm).round() as usize + 1);
    Grid { dims, to_world: Affine::new(Matrix3::identity() * spacing_mm, Vector3::from(first_mm)) }
}

/// The box around the brain.
pub fn brain_grid(spacing_mm: f64) -> Grid<Space> {
    box_grid([-84.0, -117.0, -78.0], [84.0, 81.0, 90.0], spacing_mm)
}

/// The grid on which deformations and the bias field are fitted.
pub fn lattice() -> Grid<Space> {
    brain_grid(3.0)
}

//! The template in SPM's space: its stored images, and what each step derives from them.

use std::ops::Range;
use std::sync::LazyLock;

use nalgebra::{Matrix3, Vector3};
use rayon::prelude::*;
use sulcus_volume::{Affine, Grid, Point, Template as Space, Volume, nifti, spm_grid};

use crate::regions::Atlas;
use crate::register::deform::{Target, spans};
use crate::register::pose::Appearance;
use crate::scan::at_resolution;
use crate::statistics::ramp;
use crate::temporal::TemporalLobes;

/// An image in the template's space.
pub type Image = Volume<f32, Space>;

/// How far a point spreads in the tissue maps that the main deformation matches.
pub const MATCHING_SIGMA_MM: f64 = 1.2;
/// The blur that turns the cavity's edge into [`Prior::depth`].
const DEPTH_SIGMA_MM: f64 = 4.0;

macro_rules! assets {
    ($($(#[$doc:meta])* $name:ident),+ $(,)?) => {
        /// The images in `assets/`, which [`crate::build_template`] makes.
        #[derive(Clone)]
        pub struct Assets {
            $($(#[$doc])* pub $name: Image),+
        }

        impl Assets {
            fn embedded() -> Self {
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
    /// A whole T1 head, at 3 mm.
    head,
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
    /// The medial temporal lobes in tones (see `segment`).
    temporal_tones,
    /// CerebrA labels of the medial temporal lobes.
    temporal_labels,
}

/// What is expected at one place, before the scan is seen.
#[derive(Clone, Copy)]
pub struct Prior {
    pub grey: f32,
    pub white: f32,
    /// A half at the edge of the brain's mask, nearing 1 about 10 mm inside and 0 as far outside.
    pub depth: f32,
    /// 1 where grey matter is measured for atrophy, and so must not set the standard that it is measured by.
    pub measured: f32,
}

impl Prior {
    #[inline(always)]
    pub fn from_channels([grey, white, depth, measured]: [f32; 4]) -> Self {
        Self { grey, white, depth, measured }
    }

    #[inline(always)]
    pub fn brain(self) -> f32 {
        self.grey + self.white
    }

    #[inline(always)]
    pub fn cavity(self) -> f32 {
        // The mask hugs the brain, and the skull lies about 2.5 mm beyond it.
        ramp(self.depth, 0.23, 0.33)
    }
}

/// Everything that preprocessing knows beforehand.
pub struct Template {
    /// With and without the skull.
    pub appearances: [Appearance; 2],
    /// Grey and white matter on the [`lattice`].
    pub tissues: Target,
    /// Channels for [`Prior::from_channels`], at 2 mm.
    pub priors: Volume<[f32; 4], Space>,
    pub lattice_priors: Volume<Prior, Space>,
    /// Points on the edge of the brain's mask.
    pub outline: Vec<Point<Space>>,
    /// For each row of SPM's grid, the voxels in or near the skull.
    pub spm_spans: Vec<Range<usize>>,
    pub mean_mwc1: Image,
    pub atlas: Atlas,
    pub temporal: TemporalLobes,
}

/// The template that is built into the program.
pub static SHIPPED: LazyLock<Template> = LazyLock::new(|| {
    // On a pool of its own: a thread of the shared pool could steal a job that waits for this very value.
    let pool = rayon::ThreadPoolBuilder::new().build().expect("threads can be started");
    std::thread::scope(|scope| {
        scope.spawn(|| pool.install(|| Template::new(Assets::embedded()))).join().expect("the template is valid")
    })
});

impl Template {
    pub fn new(assets: Assets) -> Self {
        let Assets { head, cavity, grey, white, mean_mwc1, labels, temporal_tones, temporal_labels } = assets;
        let on_lattice = |image: &Image| at_resolution(image, 0.0, MATCHING_SIGMA_MM).resampled(lattice());
        let atlas = Atlas::new(labels.map(|label| label as u8));
        let depth = cavity.blurred([DEPTH_SIGMA_MM; 3]);
        let temporal = TemporalLobes::new(&temporal_tones, &temporal_labels.map(|label| label as u8));
        let measured = temporal.reach.resampled(depth.grid);
        let priors =
            Volume::from_fn(depth.grid, |voxel| [grey.at(voxel), white.at(voxel), depth.at(voxel), measured.at(voxel)]);
        let lattice_priors = priors.resampled(lattice()).map(Prior::from_channels);

        let brain = head.zip(&cavity.resampled(head.grid), |head, cavity| head * cavity);
        let lattice_cavity = cavity.resampled(lattice());
        let appearances =
            rayon::join(|| Appearance::new(&head, &lattice_cavity), || Appearance::new(&brain, &lattice_cavity));
        // Ventricles vary far more than the rest, so their walls count for more against the warp's stiffness.
        let ventricles = atlas.mask("lateral_ventricle").shrunk([2; 3]).blurred([5.0; 3]).resampled(lattice());
        let near = lattice_priors
            .zip(&ventricles, |prior, ventricles| ramp(prior.depth, 0.02, 0.1) + 2.0 * ramp(ventricles, 0.02, 0.2));
        let on_face = |index: &usize| (0.45..0.55).contains(&lattice_priors.data[*index].depth);
        let grid = lattice();
        Self {
            appearances: appearances.into(),
            tissues: Target::new(vec![on_lattice(&grey), on_lattice(&white)], near),
            outline: (0..grid.voxels()).filter(on_face).map(|index| grid.position(grid.voxel(index))).collect(),
            priors,
            lattice_priors,
            mean_mwc1,
            atlas,
            temporal,
            spm_spans: spans(&depth.resampled(spm_grid())),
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

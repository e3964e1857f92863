//! A known deformation of a textured block.

use nalgebra::{Matrix3, Vector3};
use sulcus_volume::{Affine, Volume};

use super::Warp;
use super::deform::Target;
use crate::smooth_field::Smoothness;
use crate::template::box_grid;

fn texture([x, y, z]: [f64; 3]) -> f32 {
    ((x / 4.0).sin() + (y / 5.0).cos() + (z / 4.5).sin() * (x / 7.0).cos()) as f32
}

fn fitted(bend: impl Fn([f64; 3]) -> [f64; 3] + Sync) -> (Warp, Volume<f32, sulcus_volume::Template>, Volume) {
    let (grid, wide) = (box_grid([-30.0; 3], [30.0; 3], 2.0), box_grid([-45.0; 3], [45.0; 3], 1.0).assume_space());
    let wanted = Volume::from_fn(grid, |voxel| texture(bend(grid.position(voxel).xyz)));
    let scan = Volume::from_fn(wide, |voxel| texture(wide.position(voxel).xyz));
    let smoothness = Smoothness { wavelength_mm: 20.0, bending: 0.01, stretching: 0.001, size: 0.0, curvature: 0.02 };
    let target = Target::new(vec![wanted.clone()], Volume::filled(grid, 1.0));
    let start = Warp::new(Affine::new(Matrix3::identity(), Vector3::zeros()));
    (target.deform(&start, std::slice::from_ref(&scan), smoothness, 40), wanted, scan)
}

#[test]
fn a_deformation_is_found_and_undone() {
    let (warp, wanted, scan) = fitted(|[x, y, z]| [x + 2.0 * (y / 15.0).sin(), y, z + 1.5 * (x / 12.0).cos()]);
    let misses = warp.pull(&scan, wanted.grid).zip(&wanted, |found, wanted| (found - wanted).abs());
    assert!(misses.data.iter().sum::<f32>() / (misses.data.len() as f32) < 0.03);

    let (origins, locator) = (warp.origins(scan.grid), warp.locator(&wanted.grid, &scan.grid));
    for voxel in [[15; 3], [8, 20, 11], [22, 9, 18]] {
        let back = Vector3::from(origins.sampler().clamped(locator.of(voxel))).cast::<f64>();
        assert!((back - Vector3::from(wanted.grid.position(voxel).xyz)).norm() < 0.15);
    }
}

#[test]
fn a_warp_does_not_fold_even_where_the_images_ask_it_to() {
    let (warp, ..) = fitted(|[x, y, z]| [x + 6.0 * (x / 4.0).sin(), y, z]);
    assert!(warp.jacobian().data.iter().all(|&jacobian| jacobian > 0.1));
}

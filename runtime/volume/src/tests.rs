//! Seeded properties of geometry and filters.

use nalgebra::{Matrix3, Rotation3, Vector3};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{Affine, Grid, Point, Volume};

pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

prop_compose! {
    /// Any rotation, spacing and handedness.
    pub fn grids()(
        dims in prop::array::uniform3(4..10_usize),
        turn in prop::array::uniform3(-3.2..3.2),
        spacing in prop::array::uniform3(0.4..2.5),
        mirrored in any::<bool>(),
        origin in prop::array::uniform3(-150.0..150.0),
    ) -> Grid {
        let mut linear = Rotation3::new(Vector3::from(turn)) * Matrix3::from_diagonal(&spacing.into());
        linear.column_mut(0).scale_mut(if mirrored { -1.0 } else { 1.0 });
        Grid { dims, to_world: Affine::new(linear, origin.into()) }
    }
}

/// A straight function of position, which interpolation and averaging must keep.
pub fn slope(grid: Grid) -> Volume {
    Volume::from_fn(grid, |voxel| {
        let [x, y, z] = grid.position(voxel).xyz;
        (x + 2.0 * y - 0.5 * z) as f32
    })
}

pub fn is_slope(volume: &Volume) -> bool {
    volume.data.iter().zip(slope(volume.grid).data).all(|(value, expected)| (value - expected).abs() < 0.01)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_map_and_its_inverse_cancel(grid in grids(), xyz in prop::array::uniform3(-99.0..99.0)) {
        let back = grid.to_world.then(&grid.to_world.inverse()).apply(Point::new(xyz));
        prop_assert!((Vector3::from(back.xyz) - Vector3::from(xyz)).amax() < 1e-9);
    }

    #[test]
    fn reordering_keeps_each_value_in_its_place(grid in grids()) {
        let ras = slope(grid).into_ras();
        prop_assert!(is_slope(&ras));
        prop_assert!(ras.grid.to_world.linear.diagonal().min() > 0.0);
    }

    #[test]
    fn cropping_and_shrinking_keep_values_in_place(grid in grids(), factors in prop::array::uniform3(1..4_usize)) {
        prop_assert!(is_slope(&slope(grid).window([1, 0, 2], [2, 3, 2])));
        prop_assert!(is_slope(&slope(grid).shrunk(factors)));
        prop_assert_eq!(slope(grid).window([-2; 3], grid.dims.map(|n| n + 5)).window([2; 3], grid.dims).data, slope(grid).data);
    }

    #[test]
    fn interpolation_is_exact_on_a_slope(grid in grids(), step in 0.1..0.9) {
        let inner = Affine::new(Matrix3::identity() * step, Vector3::repeat(0.2)).then(&grid.to_world);
        let inner = Grid { dims: [4; 3], to_world: inner };
        prop_assert!(is_slope(&slope(grid).resampled(inner)));
    }

    #[test]
    fn sampling_stays_inside_at_any_position(grid in grids(), position in prop::array::uniform3(prop::num::f32::ANY)) {
        prop_assert_eq!(Volume::filled(grid, 3.0).sampler().clamped(position), 3.0);
    }

    #[test]
    fn blurring_keeps_mass_and_spreads_by_sigma(sigma_mm in 0.2..4.0) {
        let grid: Grid = Grid { dims: [25; 3], to_world: Affine::new(Matrix3::identity() * 1.5, Vector3::repeat(-18.0)) };
        let blurred = Volume::from_fn(grid, |voxel| f32::from(voxel == [12; 3])).blurred([sigma_mm; 3]);
        prop_assert!((blurred.integral_ml() / grid.voxel_ml() - 1.0).abs() < 1e-4);
        for axis in 0..3 {
            let moment = Volume::from_fn(grid, |voxel| blurred.at(voxel) * grid.position(voxel).xyz[axis].powi(2) as f32);
            prop_assert!(((moment.integral_ml() / grid.voxel_ml()).sqrt() / sigma_mm - 1.0).abs() < 0.02);
        }
    }
}

//! Quality control, on the demo head spoiled in each way that it must notice.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use sulcus_tests::{exits, results, sulcus};
use sulcus_vbm::{Options, atlas, from_finished_maps, preprocess};
use sulcus_volume::{Affine, Volume, nifti};

use super::{DEMO, maps};

fn refusal(scan: Volume) -> String {
    preprocess(scan, Options::default()).map(|maps| maps.quality).unwrap_err().concern.code
}

#[test]
fn a_head_with_a_third_cut_off_is_refused() {
    for (axis, gone) in [(0, -1.0..0.333), (1, 0.667..2.0), (2, 0.667..2.0), (2, -1.0..0.333)] {
        let blanked = DEMO.scan.zip(&DEMO.along(axis), |value, place| if gone.contains(&place) { 0.0 } else { value });
        assert_eq!(refusal(blanked), "incomplete_coverage", "axis {axis}, {gone:?}");
    }
    let [nx, ny, nz] = DEMO.scan.grid.dims;
    assert_eq!(refusal(DEMO.scan.window([0; 3], [nx, ny * 2 / 3, nz])), "incomplete_coverage");
}

#[test]
fn other_contrasts_are_refused() {
    assert_eq!(refusal(DEMO.scan.map(|value| 255.0 - value)), "not_t1");
    assert_eq!(refusal(DEMO.repainted([0.9, 0.7, 0.2])), "not_t1", "FLAIR: grey brighter than white, dark CSF");
    assert_eq!(refusal(DEMO.repainted([0.6, 0.45, 1.3])), "not_t1", "T2");
}

#[test]
fn bright_vessels_are_taken_for_a_contrast_agent() {
    assert_eq!(refusal(DEMO.enhanced(0.5)), "contrast_agent");
    assert_eq!(maps(DEMO.enhanced(0.1)).quality.flags[0].code, "contrast_agent");
}

#[test]
fn heavy_noise_is_flagged_and_then_refused() {
    assert_eq!(DEMO.maps.quality.flags, []);
    assert_eq!(maps(DEMO.noisy(&DEMO.scan, 0.25, 1)).quality.flags[0].code, "too_noisy");
    preprocess(DEMO.noisy(&DEMO.scan, 0.7, 1), Options::default()).map(|maps| maps.quality).unwrap_err();
}

#[test]
fn images_of_nothing_are_refused() {
    let (grid, mut random) = (DEMO.scan.shrunk([2; 3]).grid, StdRng::seed_from_u64(1));
    assert_eq!(refusal(Volume::new(grid, (0..grid.voxels()).map(|_| random.random()).collect())), "not_a_brain");
    for value in [0.0, 7.0, -1.0, f32::NAN, f32::MAX] {
        assert_eq!(refusal(Volume::filled(grid, value)), "not_a_brain", "all {value}");
    }
}

#[test]
fn grids_that_cannot_hold_a_brain_are_refused() {
    assert_eq!(refusal(DEMO.scan.shrunk([1, 1, 5])), "slices_too_thick");
    assert_eq!(refusal(DEMO.scan.window([0, 0, 90], [181, 217, 1])), "incomplete_coverage");
    let mut tiny = DEMO.scan.clone();
    tiny.grid.to_world = Affine::new(tiny.grid.to_world.linear * 0.7, tiny.grid.to_world.offset);
    assert_eq!(refusal(tiny), "implausible_size");
}

#[test]
fn finished_maps_must_be_a_pair_of_grey_matter_maps() {
    let (wc1, mwc1) = (DEMO.maps.wc1.clone().assume_space(), DEMO.maps.mwc1.clone().assume_space());
    let finished = from_finished_maps(wc1.clone().into_ras(), mwc1.clone().into_ras()).unwrap();
    assert!((finished.volumes_ml.gm / DEMO.maps.volumes_ml.gm - 1.0).abs() < 0.01);
    let label = 1 + atlas().names.iter().position(|name| name == "precuneus_left").unwrap() as u8;
    let in_atlas = DEMO.maps.mwc1.zip(&atlas().labels, |volume, own| if own == label { volume } else { 0.0 });
    assert!((finished.regions_ml["precuneus_left"] / in_atlas.integral_ml() - 1.0).abs() < 1e-3);

    let code = |wc1: &Volume, mwc1: &Volume| from_finished_maps(wc1.clone(), mwc1.clone()).map(drop).unwrap_err().code;
    let white = DEMO.maps.wc2.clone().unwrap().assume_space();
    assert_eq!(code(&white, &white), "unusual_map");
    assert_eq!(code(&white, &mwc1), "not_finished_maps");
    assert_eq!(code(&wc1.map(|density| density * 255.0), &mwc1), "not_finished_maps");
}

#[test]
fn a_refusal_keeps_its_measures_and_a_picture() {
    let folder = tempfile::tempdir().unwrap();
    let cut = DEMO.scan.zip(&DEMO.along(2), |value, place| if place > 0.667 { 0.0 } else { value });
    nifti::write(&folder.path().join("cut.nii.gz"), &cut, nifti::Storage::F32).unwrap();
    let printed = exits(1, sulcus(folder.path()).args(["run", "cut.nii.gz", "--out", "out"]));
    let (result, record) = results(&folder.path().join("out")).remove(0);
    assert!(record["qc"]["measures"]["blank_percent"].as_f64().unwrap() > 3.5, "{record}");
    assert!(printed.contains("seen.png") && std::fs::read(result.join("seen.png")).unwrap().starts_with(b"\x89PNG"));
}

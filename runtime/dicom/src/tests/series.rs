//! Assembly: order, gaps, copies, corrections, and several volumes under one UID.

use proptest::prelude::*;

use super::*;

/// A second volume at the same positions, with instance numbers from `number`.
fn second(changes: &[(Tag, &str)], number: impl Fn(usize) -> usize) -> Vec<Attributes> {
    (0..SLICES).map(|index| slice(index).with_all(changes).numbered(number(index)).pixels(&values(index, 1))).collect()
}

#[test]
fn voxels_lie_where_the_header_says() {
    let folder = Folder::with(&slices());
    let scan = &folder.scans(Arrival::Open)[0];
    let volume = scan.load().unwrap();
    assert_eq!(volume.grid.dims, [4, 3, SLICES]);
    assert_eq!(volume.grid.position([0, 0, 0]).xyz, [-80.0, 100.0, 90.0]);
    assert_eq!(volume.grid.position([3, 2, 10]).xyz, [-60.0, 97.0, 87.0]);
    assert_eq!((volume.data, scan.path()), (expected(0), folder.path()));
}

#[test]
fn an_enhanced_instance_gives_the_same_volume() {
    let folders = [Folder::with(&slices()), Folder::with(&[enhanced()])];
    let [classic, enhanced] = folders.each_ref().map(|folder| folder.scans(Arrival::Open)[0].load().unwrap());
    assert_eq!(classic, enhanced);
}

#[test]
fn a_gap_waits_and_is_then_refused_by_name() {
    let mut all = slices();
    all.remove(40);
    assert_eq!(outcome(&scans(&all, Arrival::Open)), "wait missing_slices");
    let refused = scans(&all, Arrival::Over);
    assert_eq!(outcome(&refused), "refuse missing_slices");
    assert!(
        message(&refused[0])
            .contains("1 slice is missing: there is a gap of 4.0 mm between instance 40 and instance 42")
    );

    for double in [slice(7).numbered(41), slice(7).numbered(41).pixels(&values(40, 0))] {
        assert_eq!(outcome(&scans(&[all.clone(), vec![double]].concat(), Arrival::Over)), "refuse missing_slices");
    }
}

#[test]
fn every_second_slice_is_not_a_coarser_volume() {
    let odd: Vec<_> = all_with(&[(tags::SLICE_THICKNESS, "1")]);
    assert_eq!(outcome(&scans(&odd, Arrival::Open)), "wait missing_slices");
}

#[test]
fn a_slice_out_of_line_is_refused() {
    let mut all = slices();
    all[30] = slice(30).with(tags::IMAGE_POSITION_PATIENT, "20\\-97\\90");
    assert_eq!(outcome(&scans(&all, Arrival::Over)), "refuse irregular_slices");
}

#[test]
fn half_a_head_waits_and_late_slices_reopen_it() {
    let (half, whole) = (scans(&slices()[..40], Arrival::Over), scans(&slices(), Arrival::Open));
    assert_eq!(outcome(&scans(&slices()[..40], Arrival::Open)), "wait incomplete_coverage");
    assert_eq!(outcome(&half), "refuse incomplete_coverage");
    assert!(half[0].lineage == whole[0].lineage && half[0].fingerprint != whole[0].fingerprint);
}

#[test]
fn a_volume_that_may_be_whole_waits_and_is_then_scored() {
    let planned = |count: i32| {
        let stated = |slice: Attributes| slice.typed(Tag(0x2001, 0x1018), VR::SL, count.to_le_bytes());
        all_with(&[(tags::MANUFACTURER, "Philips")]).into_iter().map(stated).collect::<Vec<_>>()
    };
    for short in [&planned(100)[..], &slices()[..65]] {
        assert_eq!(outcome(&scans(short, Arrival::Open)), "wait incomplete_coverage");
        assert_eq!(outcome(&scans(short, Arrival::Over)), "score");
    }
    assert_eq!(outcome(&scans(&planned(65)[..65], Arrival::Open)), "score");
}

#[test]
fn a_corrected_resend_is_a_new_scan_of_the_same_lineage() {
    let first = &scans(&slices(), Arrival::Open)[0];
    for correction in [(tags::PATIENT_ID, "P2"), (tags::PATIENT_AGE, "071Y"), (tags::PATIENT_SEX, "M")] {
        let corrected = all_with(&[correction]);
        let both = scans(&[slices(), corrected.clone()].concat(), Arrival::Open);
        assert_eq!(outcome(&both), "score, score");
        assert_eq!([&both[0].fingerprint, &both[1].lineage], [&first.fingerprint, &first.lineage]);
        assert_ne!(both[1].fingerprint, first.fingerprint);

        let midway = [&slices()[76..], &corrected[..76]].concat();
        assert_eq!(outcome(&scans(&midway, Arrival::Open)), "wait mixed_patients");
    }
}

#[test]
fn changed_pixels_change_the_fingerprint_and_the_later_copy_counts() {
    let again = [slices(), second(&[], |index| index + 1)].concat();
    assert_ne!(scans(&again, Arrival::Open)[0].fingerprint, scans(&slices(), Arrival::Open)[0].fingerprint);
    assert_eq!(Folder::with(&again).voxels(), [expected(1)]);
}

#[test]
fn each_slice_has_its_own_scale() {
    let scaled = |(index, slice): (usize, Attributes)| {
        slice.with(tags::RESCALE_SLOPE, (1 + index % 3).to_string()).with(tags::RESCALE_INTERCEPT, "-5")
    };
    let wanted =
        expected(0).iter().enumerate().map(|(at, value)| value * (1 + at / 12 % 3) as f32 - 5.0).collect::<Vec<_>>();
    assert_eq!(Folder::with(&slices().into_iter().enumerate().map(scaled).collect::<Vec<_>>()).voxels(), [wanted]);
}

#[test]
fn volumes_and_echoes_under_one_uid_are_never_interleaved() {
    let odd: Vec<_> = (0..SLICES).map(|index| slice(index).numbered(2 * index + 1)).collect();
    let cases = [
        [slices(), second(&[], |index| 81 + index)],
        [slices(), second(&[], |index| 160 - index)],
        [odd, second(&[], |index| 2 * index + 2)],
        [slices(), second(&[(tags::ACQUISITION_NUMBER, "2")], |index| index + 1)],
        [slices(), second(&[(tags::ECHO_TIME, "4.9")], |index| index + 1)],
    ];
    for (index, case) in cases.iter().enumerate() {
        let folder = Folder::with(&case.concat());
        let mut volumes = folder.voxels();
        volumes.sort_by(|a, b| a[0].total_cmp(&b[0]));
        assert!(volumes == [expected(0), expected(1)], "case {index}");
        let scans = folder.scans(Arrival::Open);
        assert!(scans[0].lineage != scans[1].lineage && scans[0].fingerprint != scans[1].fingerprint);
    }
}

#[test]
fn volumes_that_nothing_tells_apart_are_refused() {
    let unnumbered =
        [slices(), second(&[], |index| 81 + index)].concat().into_iter().enumerate().map(|(index, slice)| {
            slice.with(tags::INSTANCE_NUMBER, "").with(tags::SOP_INSTANCE_UID, crate::opaque_name([index.to_string()]))
        });
    assert_eq!(outcome(&scans(&unnumbered.collect::<Vec<_>>(), Arrival::Over)), "refuse irregular_slices");
}

#[test]
fn a_second_volume_that_is_still_arriving_waits_alone() {
    let all = [&slices()[..], &second(&[], |index| 81 + index)[..30]].concat();
    assert_eq!(outcome(&scans(&all, Arrival::Open)), "score, wait incomplete_coverage");
}

#[test]
fn phase_images_and_localizers_are_left_out() {
    let phase = second(&[(tags::IMAGE_TYPE, "ORIGINAL\\PRIMARY\\P\\ND")], |index| 81 + index);
    let localizer = slice(20).numbered(0).with(tags::IMAGE_ORIENTATION_PATIENT, "1\\0\\0\\0\\1\\0");
    let folder = Folder::with(&[vec![localizer], phase, slices()].concat());
    assert_eq!(folder.voxels(), [expected(0)]);
    let mut suffixes: Vec<_> = folder.series()[0].stacks.iter().map(|stack| stack.suffix.clone()).collect();
    suffixes.sort();
    assert_eq!(suffixes, ["", "_2", "_ph"]);
}

#[test]
fn anonymised_uids_do_not_merge_slices() {
    for changes in [
        [(tags::SOP_INSTANCE_UID, "0"), (tags::INSTANCE_NUMBER, "1")],
        [(tags::SERIES_INSTANCE_UID, ""), (tags::STUDY_INSTANCE_UID, "")],
    ] {
        assert_eq!(Folder::with(&all_with(&changes)).voxels(), [expected(0)]);
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn order_numbers_and_copies_change_nothing(
        order in Just((0..SLICES).collect::<Vec<_>>()).prop_shuffle(),
        numbers in prop::collection::vec(0..50_usize, SLICES),
        copies in prop::collection::vec(0..SLICES, 0..20),
    ) {
        let numbered = |index: usize| slice(index).with(tags::INSTANCE_NUMBER, numbers[index].to_string());
        let tidy = scans(&(0..SLICES).map(numbered).collect::<Vec<_>>(), Arrival::Open);
        let folder = Folder::with(&order.into_iter().chain(copies).map(numbered).collect::<Vec<_>>());
        prop_assert_eq!(&folder.scans(Arrival::Open)[0].fingerprint, &tidy[0].fingerprint);
        prop_assert_eq!(folder.voxels(), [expected(0)]);
    }

    #[test]
    fn no_series_with_a_hole_is_scored(
        missing in prop::collection::btree_set(1..SLICES - 1, 1..6),
        doubled in prop::collection::vec((0..SLICES, 0..2_usize), 0..6),
    ) {
        let kept = (0..SLICES).filter(|index| !missing.contains(index)).map(slice);
        let doubled = doubled.iter().enumerate().filter(|(_, (index, _))| !missing.contains(index));
        let doubles = doubled.map(|(extra, &(index, volume))| slice(index).numbered(100 + extra).pixels(&values(index, volume)));
        prop_assert_eq!(outcome(&scans(&kept.chain(doubles).collect::<Vec<_>>(), Arrival::Over)), "refuse missing_slices");
    }

    #[test]
    fn any_pose_keeps_each_slice_in_its_place(
        turn in prop::array::uniform3(-3.2..3.2_f64),
        shift in prop::array::uniform3(-300.0..300.0_f64),
        step in prop_oneof![0.5..2.0_f64, -2.0..-0.5_f64],
    ) {
        let axes = nalgebra::Rotation3::from_euler_angles(turn[0], turn[1], turn[2]).into_inner();
        let origin = |index: usize| nalgebra::Vector3::from(shift) + axes.column(2) * step * index as f64;
        let written = |numbers: &[f64]| numbers.iter().map(|n| format!("{n:.5}")).collect::<Vec<_>>().join("\\");
        let posed = |index| {
            let place = [(tags::IMAGE_ORIENTATION_PATIENT, written(&axes.as_slice()[..6])), (tags::IMAGE_POSITION_PATIENT, written(origin(index).as_slice()))];
            place.into_iter().fold(slice(index), |slice, (tag, value)| slice.with(tag, value))
        };
        let folder = Folder::with(&(0..10).map(posed).collect::<Vec<_>>());
        let image = folder.series()[0].stacks[0].load().unwrap();
        for k in 0..10 {
            let index = image.volumes[0][image.grid.index([0, 0, k])] as usize / 12;
            let lps = origin(index) + axes.column(0) * 3.0 + axes.column(1) * 3.0;
            let found = nalgebra::Vector3::from(image.grid.position([3, 2, k]).xyz);
            prop_assert!((found - nalgebra::Vector3::new(-lps.x, -lps.y, lps.z)).norm() < 1e-3);
        }
    }
}

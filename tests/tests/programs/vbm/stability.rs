//! The same head must give the same answer, and a changed one a changed answer.

use nalgebra::{Matrix3, Rotation3, Vector3};
use sulcus_cohort::{Norms, Person};
use sulcus_tests::shared;
use sulcus_vbm::Maps;
use sulcus_volume::{Affine, Grid, Volume, nifti};

use super::alter::{HIPPOCAMPUS, Head};
use super::{DEMO, both_sides_ml, converted, maps, median, percent_change, reference_heads, z};

type Alteration = fn(&Head) -> Volume;

const ALTERATIONS: [(&str, Alteration); 7] = [
    ("blur of 2 mm", |head| head.blurred(2.0)),
    ("2 mm voxels", |head| head.resampled(2.0)),
    ("gamma 0.7", |head| head.gamma(0.7)),
    ("gamma 1.4", |head| head.gamma(1.4)),
    ("5% noise", |head| head.noisy(&head.scan, 0.05, 1)),
    ("40% bias", |head| head.biased(0.4)),
    ("no skull", Head::stripped),
];

/// The largest change in the two structures' z, and the change in intracranial volume in percent.
fn shift(head: &Head, alteration: Alteration) -> (f64, f64) {
    let tiv = |maps: &Maps| maps.volumes_ml.tiv.unwrap();
    let person = |maps: &Maps| Person { tiv_ml: tiv(maps), age_years: Some(60.0), sex: None };
    let altered = maps(alteration(head));
    let [before, after] = [&head.maps, &altered].map(|maps| z(Norms::shipped(), &maps.regions_ml, &person(maps)));
    let largest = before.iter().zip(after).map(|(before, after)| (after - before).abs()).fold(0.0, f64::max);
    (largest, percent_change(tiv(&head.maps), tiv(&altered)).abs())
}

/// The differences in grey matter and in hippocampus between two scans, in percent.
fn difference(first: &Maps, second: &Maps) -> (f64, f64) {
    let hippocampus = percent_change(both_sides_ml(first, "hippocampus"), both_sides_ml(second, "hippocampus"));
    (percent_change(first.volumes_ml.gm, second.volumes_ml.gm).abs(), hippocampus.abs())
}

/// Two visits, each with its own pose and noise. Both are interpolated, as a real rescan adds no blur.
fn repeated(head: &Head) -> (f64, f64) {
    let visits = [([7.0, -4.0, 5.0], [2.3, -3.1, 1.7], 2), ([-5.0, 3.0, -6.0], [-1.3, 2.4, -2.7], 3)];
    let [first, second] = visits.map(|(turn, shift, seed)| maps(head.noisy(&head.moved(turn, shift), 0.02, seed)));
    difference(&first, &second)
}

/// The percentage of hippocampus found missing when 15% is taken from its surface.
fn measured_loss(head: &Head) -> f64 {
    let smaller = maps(head.atrophied(&[(HIPPOCAMPUS, 0.15)]));
    -percent_change(both_sides_ml(&head.maps, "hippocampus"), both_sides_ml(&smaller, "hippocampus"))
}

#[test]
fn a_head_keeps_its_measures_on_another_scanner_and_shows_its_losses() {
    let folder = tempfile::tempdir().unwrap();
    let Some(path) = converted("t1_philips_classic_mprage", folder.path()) else { return };
    let head = Head::new(nifti::read(&path).unwrap());
    for (name, alteration) in ALTERATIONS {
        let (z, tiv_percent) = shift(&head, alteration);
        assert!(z < 0.5 && tiv_percent < 3.0, "{name}: z moved by {z}, intracranial volume by {tiv_percent}%");
    }
    let (grey, hippocampus) = repeated(&head);
    assert!(grey <= 1.5 && hippocampus <= 2.5, "repeat scans differ by {grey}% and {hippocampus}%");
    let loss = measured_loss(&head);
    assert!((12.0..18.0).contains(&loss), "{loss}");
}

#[test]
fn a_strong_coil_bias_changes_little() {
    let folder = tempfile::tempdir().unwrap();
    let scan =
        |number| Some(nifti::read(&converted(&format!("t1_siemens_xa30_enhanced_{number}"), folder.path())?).unwrap());
    let (Some(biased), Some(corrected)) = (scan(5), scan(6)) else { return };
    let (grey, hippocampus) = difference(&maps(corrected), &maps(biased));
    println!("grey matter {grey:.1}%, hippocampus {hippocampus:.1}%");
    assert!(grey <= 1.5 && hippocampus <= 2.5, "{grey}% and {hippocampus}%");
}

#[test]
fn threads_and_voxel_order_change_nothing() {
    let on = |threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| maps(DEMO.scan.clone()))
    };
    let [nx, ny, nz] = DEMO.scan.grid.dims;
    let to_old = Affine::from_rows([[0.0, 0.0, -1.0, nx as f64 - 1.0], [1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0]]);
    let grid = Grid { dims: [ny, nz, nx], to_world: to_old.then(&DEMO.scan.grid.to_world) };
    let reordered = Volume::from_fn(grid, |[j, k, i]| DEMO.scan.at([nx - 1 - i, j, k]));
    for other in [on(1), on(5), maps(reordered)] {
        assert!(other.mwc1 == DEMO.maps.mwc1 && other.regions_ml == DEMO.maps.regions_ml);
    }
}

#[test]
fn any_pose_scale_and_fine_voxels_give_the_same_volumes() {
    let turned = |degrees: [f64; 3]| {
        let turn: Matrix3<f64> = Rotation3::new(Vector3::from(degrees.map(f64::to_radians))).into();
        let mut scan = DEMO.scan.clone();
        scan.grid.to_world = scan.grid.to_world.then(&Affine::new(turn, Vector3::repeat(100.0)));
        scan
    };
    let scans = [
        turned([25.0, 0.0, 0.0]),
        turned([0.0, 0.0, 90.0]),
        turned([100.0, -70.0, 50.0]),
        DEMO.scan.map(|value| value * 1e-20),
        DEMO.scan.map(|value| value * 1e20),
        DEMO.resampled(0.5),
    ];
    for (index, scan) in scans.into_iter().enumerate() {
        let (grey, hippocampus) = difference(&DEMO.maps, &maps(scan));
        assert!(grey <= 1.5 && hippocampus <= 2.5, "case {index}: {grey}% and {hippocampus}%");
    }
}

/// Prints the table of `docs/method.md`. Only the first five heads were altered in tuning.
#[test]
#[ignore = "slow suite"]
fn many_heads_keep_their_measures() {
    let folder = tempfile::tempdir().unwrap();
    let (Some(heads), Some(cohort)) = (reference_heads(folder.path()), shared("cohort")) else { return };
    let others = [
        "ixi-stripped/IXI497_desc-brain",
        "ixi-hh/IXI448",
        "ixi-stripped/IXI552_desc-brain",
        "ixi-stripped/IXI279_desc-brain",
        "novosibirsk/NSK64_desc-brain",
        "ixi-hh/IXI383",
        "ixi-hh/IXI613",
        "ixi-hh/IXI357",
    ];
    let paths =
        heads.map(|(_, path)| path).into_iter().chain(others.map(|name| cohort.join(format!("{name}_T1w.nii.gz"))));
    let mut rows: Vec<(String, f64, bool, Vec<f64>)> = Vec::new();
    for head in paths.map(|path| nifti::read(&path).unwrap()).chain([DEMO.scan.clone()]).map(Head::new) {
        let mut figures = Vec::new();
        for (name, alteration) in ALTERATIONS {
            let (z, tiv) = shift(&head, alteration);
            figures.extend([(format!("{name}: z"), 0.5, true, z), (format!("{name}: TIV %"), 3.0, true, tiv)]);
        }
        let (grey, hippocampus) = repeated(&head);
        figures.extend([
            ("repeat: grey %".into(), 1.0, true, grey),
            ("repeat: hippocampus %".into(), 1.5, true, hippocampus),
            ("loss %".into(), 12.0, false, measured_loss(&head)),
        ]);
        for (index, (name, target, at_most, value)) in figures.into_iter().enumerate() {
            if index == rows.len() {
                rows.push((name, target, at_most, Vec::new()));
            }
            rows[index].3.push(value);
        }
    }
    let mut missed = Vec::new();
    for (name, target, at_most, values) in rows {
        let meets = |value: &f64| if at_most { *value < target } else { *value >= target };
        let (middle, met) = (median(values.clone()), values.iter().filter(|value| meets(value)).count());
        println!("{name:24} median {middle:5.2}, {met} of {} meet {target}: {values:.2?}", values.len());
        missed.extend((!meets(&middle)).then_some(name));
    }
    assert!(missed.is_empty(), "the median head misses: {missed:?}");
}

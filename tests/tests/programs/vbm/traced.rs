//! Our labels beside experts' tracings, and real heads from a site that nothing was fitted to.

use serde_json::Value;
use sulcus_cohort::stats;
use sulcus_tests::{exits, results, shared, sulcus};
use sulcus_volume::nifti;

use super::{median, percent_change, slope_and_correlation};

/// Each structure's numbers on the right and left: the tracers', then FreeSurfer's.
const STRUCTURES: [(&str, [u16; 2], [u16; 2]); 8] = [
    ("hippocampus", [47, 48], [53, 17]),
    ("thalamus", [59, 60], [49, 10]),
    ("caudate", [36, 37], [50, 11]),
    ("putamen", [57, 58], [51, 12]),
    ("amygdala", [31, 32], [54, 18]),
    ("pallidum", [55, 56], [52, 13]),
    ("lateral_ventricle", [51, 52], [43, 4]),
    ("entorhinal", [116, 117], [2006, 1006]),
];
/// The first four have a target.
const LEAST_DICE: [f64; 4] = [0.82; 4];

fn both_sides_ml(record: &Value, structure: &str) -> f64 {
    ["right", "left"].iter().map(|side| record["regions"][format!("{structure}_{side}")]["ml"].as_f64().unwrap()).sum()
}

fn tiv_ml(record: &Value) -> f64 {
    record["volumes_ml"]["tiv"].as_f64().unwrap()
}

#[test]
fn labels_agree_with_experts_and_with_the_volumes() {
    let Some(traced) = shared("traced") else { return };
    let folder = tempfile::tempdir().unwrap();
    let scans = std::fs::read_dir(traced).unwrap().map(|entry| entry.unwrap().path());
    let scans = scans.filter(|path| path.to_string_lossy().ends_with("T1w.nii.gz"));
    exits(0, sulcus(folder.path()).args(["run", "--out", "out"]).args(scans));

    let mut rows = STRUCTURES.map(|_| (Vec::new(), Vec::new()));
    for (result, record) in results(&folder.path().join("out")) {
        assert_eq!(record["qc"]["notes"][0]["code"], "tiv_estimated");
        let theirs = nifti::read(record["source"]["path"].as_str().unwrap().replace("T1w", "labels").as_ref()).unwrap();
        let ours = nifti::read(&result.join("labels.nii.gz")).unwrap();
        assert!(ours.grid.matches(&theirs.grid));
        for ((name, traced, numbers), (dice, shares)) in STRUCTURES.iter().zip(&mut rows) {
            let [right, left] = [0, 1].map(|side| {
                let masks = [(&theirs, traced), (&ours, numbers)]
                    .map(|(map, numbers)| map.map(|n| f32::from(n as u16 == numbers[side])));
                let [traced_ml, labelled_ml] = masks.each_ref().map(|mask| mask.integral_ml());
                dice.push(2.0 * masks[0].zip(&masks[1], f32::min).integral_ml() / (traced_ml + labelled_ml));
                (traced_ml, labelled_ml)
            });
            let measured_ml = both_sides_ml(&record, name);
            assert!(percent_change(measured_ml, right.1 + left.1).abs() < 12.0, "{name}: labels and volume differ");
            shares.push(((right.0 + left.0) / tiv_ml(&record), measured_ml / tiv_ml(&record)));
        }
    }
    let figures = rows.map(|(dice, shares)| (stats::mean(&dice), slope_and_correlation(&shares).1));
    for ((name, ..), (dice, correlation)) in STRUCTURES.iter().zip(figures) {
        println!("{name}: Dice {dice:.3}, r of volume over head size {correlation:.2}");
    }
    assert!(figures.iter().zip(LEAST_DICE).all(|((dice, _), least)| *dice >= least));
    assert!(figures[0].1 >= 0.78);
}

#[test]
fn defaced_heads_of_old_and_ill_people_are_scored_and_their_repeats_agree() {
    let Some(oasis) = shared("oasis") else { return };
    let folder = tempfile::tempdir().unwrap();
    exits(
        0,
        sulcus(folder.path())
            .arg("run")
            .arg(&oasis)
            .args(["--out", "out", "--participants"])
            .arg(oasis.join("participants.tsv")),
    );
    let all = results(&folder.path().join("out"));
    assert!(all.len() == 5 && all.iter().all(|(_, record)| record["qc"]["flags"] == serde_json::json!([])));
    assert!(all.iter().all(|(_, record)| record["qc"].get("notes").is_none()), "they have their skulls");

    let of = |name: String| {
        &all.iter().find(|(_, record)| record["source"]["path"].as_str().unwrap().contains(&name)).unwrap().1
    };
    let [patient, healthy] = ["0352", "0354"].map(|person| [1, 2].map(|run| of(format!("{person}_run-{run}"))));
    let differences = |measure: &dyn Fn(&Value) -> f64| {
        [patient, healthy].map(|[first, second]| percent_change(measure(first), measure(second)).abs()).to_vec()
    };
    let grey = differences(&|record| record["volumes_ml"]["gm"].as_f64().unwrap());
    let hippocampus = differences(&|record| both_sides_ml(record, "hippocampus"));
    println!("repeats differ by {grey:.1?}% in grey matter and {hippocampus:.1?}% in hippocampus");
    assert!(median(grey) <= 1.0 && median(hippocampus) <= 1.5);

    let scores = [patient, healthy].map(|runs| runs.map(|record| record["plugins"]["ad"]["score"].as_f64().unwrap()));
    println!("ad: {scores:.2?}");
    assert!(scores[0].iter().all(|&score| score >= 0.5) && scores[1].iter().all(|&score| score < 0.5));
}

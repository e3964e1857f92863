//! The whole cohort: how much of it is scored, how far sites and resolutions agree, and simulated disease.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use sulcus_cohort::{Healthy, Norms, Person};
use sulcus_tests::{exits, results, shared, sulcus};
use sulcus_vbm::{METHOD_VERSION, Options, preprocess};
use sulcus_volume::nifti::{self, Storage};

use super::alter::{AMYGDALA, ENTORHINAL, HIPPOCAMPUS, Head};
use super::z;

struct Row {
    id: String,
    path: PathBuf,
    sex: String,
    age_years: f64,
    site: String,
}

fn rows(cohort: &Path) -> Vec<Row> {
    let table = std::fs::read_to_string(cohort.join("participants.tsv")).unwrap();
    let row = |line: &str| {
        let [id, file, sex, age, site] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        Row {
            id: id.into(),
            path: cohort.join(file),
            sex: sex.into(),
            age_years: age.parse().unwrap(),
            site: site.into(),
        }
    };
    table.lines().skip(1).map(row).collect()
}

#[test]
#[ignore = "slow suite"]
fn sites_and_resolutions_agree() {
    let Some(rows) = shared("cohort").as_deref().map(rows) else { return };
    let mut ranges: BTreeMap<String, (f64, f64)> = BTreeMap::new();
    let mut flagged = 0;
    let measure = |row: &Row| {
        let maps = preprocess(nifti::read(&row.path).unwrap(), Options::default()).ok()?;
        flagged += usize::from(!maps.quality.flags.is_empty());
        for (name, value) in maps.quality.measures {
            let range = ranges.entry(name).or_insert((value, value));
            *range = (range.0.min(value), range.1.max(value));
        }
        let person = Person { tiv_ml: maps.volumes_ml.tiv?, age_years: Some(row.age_years), sex: row.sex.parse().ok() };
        Some(Healthy { id: row.id.clone(), site: Some(row.site.clone()), person, regions_ml: maps.regions_ml })
    };
    let scans: Vec<Healthy> = rows.iter().filter_map(measure).collect();
    println!("{} of {} scored, {flagged} flagged; quality measures range over {ranges:.2?}", scans.len(), rows.len());
    assert!(scans.len() as f64 >= 0.97 * rows.len() as f64);

    assert!(Norms::shipped().unsteady.contains("entorhinal_left"), "it differs between these sites by over 1 SD");
    let mut shifts = Vec::new();
    for (index, first) in scans.iter().enumerate() {
        for second in scans[index + 1..].iter().filter(|second| second.id == first.id) {
            let [a, b] = [first, second].map(|scan| z(Norms::shipped(), &scan.regions_ml, &scan.person));
            shifts.push((format!("{} at two resolutions", first.id), [0, 1].map(|i| b[i] - a[i])));
        }
    }
    for site in ["IXI-Guys", "IXI-HH", "Novosibirsk"] {
        let (own, others): (Vec<_>, Vec<_>) =
            scans.iter().cloned().partition(|scan| scan.site.as_deref() == Some(site));
        // Without IXI-HH too few scans remain for new curves, so they set only the level and the spread.
        let norms = Norms::refit(&others, Norms::shipped(), METHOD_VERSION, "the other sites").unwrap();
        let zs: Vec<_> = own.iter().map(|scan| z(&norms, &scan.regions_ml, &scan.person)).collect();
        shifts
            .push((format!("{site} left out"), [0, 1].map(|i| zs.iter().map(|z| z[i]).sum::<f64>() / zs.len() as f64)));
    }
    shifts.iter().for_each(|(name, shift)| println!("{name}: {shift:.2?}"));
    assert!(shifts.iter().flat_map(|(_, shift)| shift).all(|shift| shift.abs() < 0.5));
}

/// The losses are those of Ledig et al. (Sci. Rep. 8, 2018), Alzheimer's disease against controls.
#[test]
#[ignore = "slow suite"]
fn the_losses_of_alzheimers_disease_carry_most_old_heads_over_the_threshold() {
    const LOSSES: [([u16; 2], f32); 3] = [(AMYGDALA, 0.20), (HIPPOCAMPUS, 0.17), (ENTORHINAL, 0.19)];
    let Some(rows) = shared("cohort").as_deref().map(rows) else { return };
    let old: Vec<_> = rows.iter().filter(|row| row.age_years >= 65.0).collect();
    let folder = tempfile::tempdir().unwrap();
    let forms = ["healthy", "shrunken"];
    let mut table = String::from("file,sex,age\n");
    for (index, row) in old.iter().enumerate() {
        let head = Head::new(nifti::read(&row.path).unwrap());
        for (form, scan) in forms.iter().zip([head.scan.clone(), head.atrophied(&LOSSES)]) {
            std::fs::create_dir_all(folder.path().join(form)).unwrap();
            nifti::write(&folder.path().join(format!("{form}/{form}{index}.nii.gz")), &scan, Storage::F32).unwrap();
            table += &format!("{form}/{form}{index}.nii.gz,{},{}\n", row.sex, row.age_years);
        }
    }
    std::fs::write(folder.path().join("people.csv"), table).unwrap();
    let [healthy, shrunken] = forms.map(|form| {
        let out = format!("out-{form}");
        exits(
            0,
            sulcus(folder.path()).args(["run", form, "--plugin", "ad", "--participants", "people.csv", "--out", &out]),
        );
        let scores = results(&folder.path().join(out))
            .into_iter()
            .map(|(_, record)| record["plugins"]["ad"]["score"].as_f64().unwrap());
        scores.filter(|&score| score >= 0.5).count()
    });
    println!("of {} scans at 65 or older, over 0.5: {healthy} as they are, {shrunken} with the losses", old.len());
    assert!(2 * shrunken > old.len());
}

//! Our maps beside SPM12's.

use std::process::Command;

use serde_json::Value;
use sulcus_tests::{exits, results, shared, sulcus};
use sulcus_volume::nifti;

use super::{median, percent_change, reference_heads};

#[test]
fn maps_agree_with_spm_and_keep_their_volume() {
    let folder = tempfile::tempdir().unwrap();
    let Some(heads) = reference_heads(folder.path()) else { return };
    let figures = heads.map(|(name, scan)| {
        let out = folder.path().join(name);
        exits(0, sulcus(folder.path()).arg("run").arg(scan).arg("--native-maps").arg("--out").arg(&out));
        let (result, record) = results(&out).remove(0);
        let ml = |map: &str| nifti::read(&result.join(format!("{map}.nii.gz"))).unwrap().integral_ml();
        assert!(percent_change(ml("c1"), ml("mwc1")).abs() < 1.0, "{name}");
        assert!(percent_change(ml("c1"), record["volumes_ml"]["gm"].as_f64().unwrap()).abs() < 0.1, "{name}");
        assert!(record["qc"]["measures"]["least_jacobian"].as_f64().unwrap() > 0.0, "{name}");
        assert_eq!(record["qc"]["flags"], serde_json::json!([]), "{name}");

        let (script, spm) = (shared("../peers/agreement.py").unwrap(), shared(&format!("spm12/{name}")).unwrap());
        let figures = exits(0, Command::new("python3").arg(script).arg(result).arg(spm));
        println!("{name} {figures}");
        serde_json::from_str::<Value>(&figures).unwrap()
    });
    let of = |key: &str| median(figures.iter().map(|figures| figures[key].as_f64().unwrap()).collect());
    assert!(of("c1_dice") >= 0.935 && of("wc1_r") >= 0.935 && of("mwc1_r") >= 0.925, "{figures:?}");
    assert!(figures[2]["gm_ratio"].as_f64().unwrap() < 1.215, "the old head: {figures:?}");
    assert!((of("gm_ratio") - 1.0).abs() <= 0.1, "{figures:?}");
}

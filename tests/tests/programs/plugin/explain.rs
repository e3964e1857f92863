//! `sulcus explain`.

use std::fs;
use std::path::Path;

use serde_json::Value;
use sulcus_volume::nifti;

use super::fixtures::*;

fn explanation(result: &Path, name: &str) -> Value {
    serde_json::from_slice(&fs::read(result.join(format!("explain-{name}.json"))).unwrap()).unwrap()
}

#[test]
fn the_ad_map_peaks_in_the_medial_temporal_lobe_and_enters_the_report() {
    let temporary = tempfile::tempdir().unwrap();
    let result = demo_result(temporary.path());
    call(0, temporary.path(), "explain result --plugin ad");
    let explanation = explanation(&result, "ad");
    for region in [&explanation["peak_region"], &explanation["regions"][0]["name"]] {
        let region = region.as_str().unwrap();
        assert!(["hippocamp", "amygdala", "entorhinal"].iter().any(|part| region.contains(part)), "{region}");
    }
    assert!(explanation["regions"][0]["importance"].as_f64().unwrap() > 0.0);
    assert!((1000..6000).contains(&explanation["cubes"].as_u64().unwrap()) && explanation["cube_mm"] == 18.0);
    assert!(fs::read(result.join("explain-ad.png")).unwrap().starts_with(b"\x89PNG"));
    assert!(fs::read_to_string(result.join("report.html")).unwrap().contains("What drives the score"));
}

#[test]
fn a_model_that_reads_one_place_is_traced_to_it() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path();
    let result = demo_result(folder);
    // A cube of 9 mm in the left putamen, around (-25, 3, 0) mm.
    let manifest = "[models.m]\nfiles = ['m.onnx']\nmaps = ['wc1']\ncrop = [[74, 80], [83, 89], [45, 51]]";
    packed(folder, "spot", manifest, "", &onnx("GlobalAveragePool", &[1, 1, 6, 6, 6], &[]));
    call(0, folder, "explain result --plugin spot.sulcus");

    let explanation = explanation(&result, "spot");
    assert_eq!(explanation["peak_region"], "putamen_left");
    let map = nifti::read(&result.join("explain-spot.nii.gz")).unwrap();
    let lowest = map.data.iter().copied().fold(0.0, f32::min);
    assert!((f64::from(lowest) + explanation["value"].as_f64().unwrap()).abs() < 0.1, "{lowest}");
    assert!((0..map.data.len()).all(|index| map.data[index] == 0.0 || map.grid.voxel(index)[0] > 60));
}

#[test]
fn a_cube_that_leaves_no_value_is_counted_and_does_not_end_the_map() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path();
    demo_result(folder);
    let manifest =
        "unit = 'log'\n[models.m]\nfiles = ['m.onnx']\nmaps = ['wc1']\ncrop = [[76, 77], [85, 86], [48, 49]]";
    packed(folder, "log", manifest, "", &onnx("Log", &[1; 5], &[]));
    let said = call(0, folder, "explain result --plugin log.sulcus");
    assert!(said.contains("no value with 8 of the cubes") && said.contains("whichever cube"), "{said}");
}

//! `sulcus plugin bench`.

use serde_json::Value;
use sulcus_tests::{exits, root, sulcus};

#[test]
fn bench_gives_the_time_and_the_output_of_a_model() {
    let folder = tempfile::tempdir().unwrap();
    let bench = |model: &str, code| {
        exits(code, sulcus(folder.path()).args(["plugin", "bench", "--json"]).arg(root().join(model)))
    };
    let figures: Value = serde_json::from_str(&bench("examples/plugins/keras/model.onnx", 0)).unwrap();
    assert!(figures["median_seconds"].as_f64().unwrap() > 0.0);
    assert!((0.0..=1.0).contains(&figures["output"][0].as_f64().unwrap()), "{figures}");
    assert!(!figures["layers"].as_array().unwrap().is_empty());
    assert!(bench("README.md", 1).contains("ONNX"));
}

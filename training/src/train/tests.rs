use super::*;
use crate::data::maps;
use crate::network::Kind;

/// Takes `steps` on random maps, and gives how far the export's logit is from libtorch's.
fn export_error_after(network: Network, scans: usize, steps: usize) -> f64 {
    let recipe = Recipe { network, rate: 0.01, batch: scans, pass: scans, seed: 1 };
    let model = Model::new(network.graph(), Device::Cpu);
    let (before, mut sgd, mut at) = (model.snapshot(), Sgd::new(&model, recipe.rate), Position::start());
    let rng = &mut StdRng::seed_from_u64(1);
    let cropped: Vec<f32> = (0..2 * maps::DIMS.iter().product::<usize>()).map(|_| rng.random()).collect();
    let input = Tensor::rand(model.graph.input.shape(scans as i64), tch::kind::FLOAT_CPU);
    for _ in 0..steps {
        step(&model, &mut sgd, &mut at, &input, &[1.0, 0.0][..scans], &recipe).unwrap();
    }
    assert!(model.trained().filter(|(name, _)| name.ends_with("kernel")).all(|(name, w)| !w.equal(&before[name])));
    let [found, expected] = model.to_checked_onnx(&cropped).unwrap().1;
    println!("tract gives {found}, and libtorch {expected}");
    (found - expected).abs()
}

#[test]
fn the_compact_export_matches_libtorch_after_training() {
    assert!(export_error_after(Network::COMPACT, 2, 3) < 1e-4);
}

#[test]
fn the_full_network_has_the_papers_size_takes_a_step_and_exports() {
    let network = Network { kind: Kind::InceptionResnetV2, ..Network::COMPACT };
    let weights: usize = Model::new(network.graph(), Device::Cpu).trained().map(|(_, w)| w.numel()).sum();
    assert_eq!((weights / 1_000_000, network.graph().gflop().round()), (54, 719.0));
    assert!(export_error_after(network, 1, 1) < 1e-4);
}

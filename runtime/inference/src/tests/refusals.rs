use super::*;
use crate::Error;

fn refusal(net: &Net) -> Error {
    Model::load(net.bytes(), LIMIT_BYTES).unwrap_err()
}

#[test]
fn unsupported_operators_are_named() {
    let mut net = Net::new(&[1, 4]);
    let x = net.node("Frobnicate", &["x"], vec![]);
    let branch = AttributeProto { g: Some(net.graph.clone()), ..attribute("then_branch", AttributeType::Graph) };
    net.graph.node[0].op_type = "Det".into();
    net.node("If", &[&x], vec![branch]);
    assert!(refusal(&net).to_string().ends_with("not supported: Det, Frobnicate"));
}

#[test]
fn external_data_is_refused() {
    let mut net = Net::new(&[1, 1, 4, 4, 4]);
    net.same_conv("x", 1, 2);
    let weights = &mut net.graph.initializer[0];
    weights.raw_data.clear();
    weights.data_location = Some(tensor_proto::DataLocation::External as i32);
    weights.external_data.push(StringStringEntryProto { key: "location".into(), value: "weights.bin".into() });
    assert!(matches!(refusal(&net), Error::ExternalData(name) if name == "constant0"));
}

/// Were one of these allocated or folded, the test would abort.
#[test]
fn huge_tensors_are_refused_before_they_exist() {
    const HUGE: i64 = 1 << 44;
    let builders: [fn(&mut Net) -> String; 7] = [
        |net| {
            let shape = net.integers(&[HUGE]);
            net.node("ConstantOfShape", &[&shape], vec![])
        },
        |net| {
            let (one, shape) = (net.uniform(&[1], 0.0, 1.0), net.integers(&[HUGE, HUGE]));
            net.node("Expand", &[&one, &shape], vec![])
        },
        |net| {
            let (one, repeats) = (net.uniform(&[1], 0.0, 1.0), net.integers(&[HUGE]));
            net.node("Tile", &[&one, &repeats], vec![])
        },
        |net| {
            let (one, pads) = (net.uniform(&[1], 0.0, 1.0), net.integers(&[0, HUGE]));
            net.node("Pad", &[&one, &pads], vec![])
        },
        |net| {
            let [start, end, step] = [0, HUGE, 1].map(|value| net.constant(&[], DataType::Int64, &value.to_le_bytes()));
            net.node("Range", &[&start, &end, &step], vec![])
        },
        |net| {
            let (column, row) = (net.uniform(&[500_000, 1], 0.0, 1.0), net.uniform(&[1, 500_000], 0.0, 1.0));
            net.node("Add", &[&column, &row], vec![])
        },
        |net| net.conv("x", &[1, 1, 1, 1, 1], vec![ints("pads", &[5000; 6])]),
    ];
    for build in builders {
        let mut net = Net::new(&[1, 1, 4, 4, 4]);
        let name = build(&mut net);
        assert_eq!(refusal(&net).code(), "model_too_large", "{name}: {}", refusal(&net));
    }
    let mut net = Net::new(&[1, 1 << 20, 1 << 20]);
    net.node("Relu", &["x"], vec![]);
    assert_eq!(refusal(&net).code(), "model_too_large");
}

#[test]
fn tensors_that_only_together_pass_the_limit_are_refused() {
    let mut net = Net::new(&[1, 100 << 20]);
    let (a, b) = (net.node("Sin", &["x"], vec![]), net.node("Cos", &["x"], vec![]));
    net.node("Sum", &[&a, &b, "x"], vec![]);
    assert_eq!(refusal(&net).code(), "model_too_large");
}

#[test]
fn a_tight_limit_gives_up_transformed_weights_not_the_model() {
    let mut net = Net::new(&[1, 128, 16, 16, 16]);
    net.same_conv("x", 128, 128);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let load = |limit_bytes| pool.install(|| Model::load(net.bytes(), limit_bytes).unwrap().memory_bytes());
    let roomy = load(LIMIT_BYTES);
    assert!(load(roomy - 1) < roomy);
}

#[test]
fn open_sizes_need_a_shape() {
    let mut net = Net::new(&[0, 2, 0]);
    net.node("Relu", &["x"], vec![]);
    assert!(refusal(&net).to_string().contains("axis 2 of input \"x\""));
    let model = Model::load_with_shape(net.bytes(), LIMIT_BYTES, Some(&[1, 9, 3])).unwrap();
    assert_eq!(model.inputs()[0].shape, [1, 2, 3]);
    assert_eq!(model.run(&[&[1.0; 5]]).unwrap_err().code(), "model_wrong_input");
    assert_eq!(model.run(&[]).unwrap_err().code(), "model_wrong_input");

    net.node("NonZero", &["x"], vec![]);
    assert_eq!(
        Model::load_with_shape(net.bytes(), LIMIT_BYTES, Some(&[1, 2, 3])).unwrap_err().code(),
        "model_open_shape"
    );
}

#[test]
fn damaged_files_are_errors() {
    let mut net = Net::new(&[1, 1, 4, 4, 4]);
    net.same_conv("x", 1, 2);
    let (mut short_weights, mut no_such_output, mut circular) = (net.clone(), net.clone(), net.clone());
    short_weights.graph.initializer[0].dims[0] = 1 << 40;
    no_such_output.output("missing");
    circular.graph.node[0].input[0] = circular.graph.node[0].output[0].clone();
    let files = [vec![], b"a text file".to_vec(), net.bytes()[..100].to_vec()];
    for bytes in files.into_iter().chain([short_weights, no_such_output, circular].map(|net| net.bytes())) {
        assert_eq!(Model::load(bytes, LIMIT_BYTES).unwrap_err().code(), "model_invalid");
    }
}

//! Whole graphs against plain tract: what is fused, and that fusing changes nothing.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::*;

fn kinds(operators: &[String]) -> Vec<&str> {
    operators.iter().map(|operator| operator.split([' ', ',']).next().unwrap()).collect()
}

#[test]
fn a_residual_block_is_only_its_convolutions() {
    let mut net = Net::new(&[0, 2, 6, 7, 8]);
    let x = net.same_conv("x", 2, 20);
    let x = net.batch_norm(&x, 20);
    let x = net.node("Relu", &[&x], vec![]);
    let (left, right) = (net.conv(&x, &[7, 20, 1, 1, 1], vec![]), net.same_conv(&x, 20, 18));
    let both = net.node("Concat", &[&left, &right], vec![int("axis", 1)]);
    let (projected, scale) = (net.conv(&both, &[20, 25, 1, 1, 1], vec![]), net.uniform(&[], 0.1, 0.2));
    let scaled = net.node("Mul", &[&projected, &scale], vec![]);
    let sum = net.node("Add", &[&x, &scaled], vec![]);
    net.node("Relu", &[&sum], vec![]);
    assert_eq!(kinds(&net.check()), ["To", "Conv", "Conv", "Conv", "Conv", "From"]);
}

#[test]
fn a_channels_last_export_needs_no_transpose_and_no_batch_norm() {
    let mut net = Net::new(&[0, 6, 7, 8, 2]);
    let mut x = "x".to_owned();
    for channels in [2, 9] {
        x = net.node("Transpose", &[&x], vec![ints("perm", &[0, 4, 1, 2, 3])]);
        x = net.same_conv(&x, channels, 9);
        x = net.node("Transpose", &[&x], vec![ints("perm", &[0, 2, 3, 4, 1])]);
        for operator in ["Sub", "Div", "Mul", "Add"] {
            let constant = net.uniform(&[9], 0.5, 1.5);
            x = net.node(operator, &[&x, &constant], vec![]);
        }
        x = net.node("Relu", &[&x], vec![]);
    }
    net.node("ReduceMean", &[&x], vec![ints("axes", &[1, 2, 3])]);
    assert_eq!(kinds(&net.check()), ["To", "Conv", "Conv", "Pool", "From"]);
}

#[test]
fn nearest_upsampling_takes_its_skip_connection_in_one_pass() {
    let mut net = Net::new(&[1, 3, 4, 6, 9]);
    let skip = net.same_conv("x", 3, 20);
    let small = net.conv(&skip, &[20, 20, 1, 1, 1], vec![ints("strides", &[1, 2, 3])]);
    let scales = net.constant(&[5], DataType::Float, bytemuck::cast_slice(&[1.0f32, 1.0, 1.0, 2.0, 3.0]));
    let large = net.node("Resize", &[&small, "", &scales], vec![text("mode", "nearest")]);
    let sum = net.node("Add", &[&large, &skip], vec![]);
    net.node("Relu", &[&sum], vec![]);
    assert_eq!(kinds(&net.check()), ["To", "Conv", "Conv", "Pointwise", "From"]);
}

#[test]
fn grouped_and_batched_convolutions_stay_with_tract() {
    for (batch, group) in [(2, 1), (1, 2)] {
        let mut net = Net::new(&[batch, 4, 5, 5, 5]);
        net.conv("x", &[6, 4 / group, 3, 3, 3], vec![int("group", group as i64)]);
        assert!(!kinds(&net.check()).contains(&"To"));
    }
}

#[test]
fn bench_times_each_layer_on_halves() {
    let mut net = Net::new(&[0, 2, 4, 4, 4]);
    let conv = net.same_conv("x", 2, 3);
    net.node("GlobalMaxPool", &[&conv], vec![]);
    let bench = crate::bench(net.bytes(), LIMIT_BYTES).unwrap();
    let model = Model::load(net.bytes(), LIMIT_BYTES).unwrap();
    assert_eq!((&*model.inputs()[0].shape, &*model.outputs()[0].shape), (&[1, 2, 4, 4, 4][..], &[1, 3, 1, 1, 1][..]));
    assert_eq!(bench.output, model.run(&[&[0.5; 128]]).unwrap()[0]);
    assert!(bench.layers.iter().any(|layer| layer.name == conv && layer.seconds > 0.0));
    assert!(bench.to_string().contains("Conv 3x3x3"));
}

const SIDE: usize = 4;

/// Adds one of many kinds of node that keep the size, reading `x` and perhaps `y`. Gives it with its channels.
fn grow(net: &mut Net, kind: usize, (x, channels): &(String, usize), (y, other): &(String, usize)) -> (String, usize) {
    let (x, y, channels, other) = (x.as_str(), y.as_str(), *channels, *other);
    let name = match kind {
        0 | 1 => return (net.same_conv(x, channels, other), other),
        2 => return (net.conv(x, &[SIDE, channels, 1, 1, 1], vec![]), SIDE),
        3 | 4 if channels + other < 60 => return (net.node("Concat", &[x, y], vec![int("axis", 1)]), channels + other),
        5..=7 if channels == other => net.node("Add", &[x, y], vec![]),
        8 => net.batch_norm(x, channels),
        9 => net.node("LeakyRelu", &[x], vec![]),
        10 => net.node("Tanh", &[x], vec![]),
        11 => net.node("Identity", &[x], vec![]),
        12 => net.node("Transpose", &[x], vec![ints("perm", &[0, 1, 3, 4, 2])]),
        13 if channels == SIDE => net.node("Transpose", &[x], vec![ints("perm", &[0, 4, 1, 2, 3])]),
        14 => {
            let pads = net.integers(&[0, 0, 1, 0, 2, 0, 0, 1, 2, 0]);
            let padded = net.node("Pad", &[x, &pads], vec![]);
            net.node("MaxPool", &[&padded], vec![ints("kernel_shape", &[3; 3])])
        }
        15 => {
            let mean = net.node("GlobalAveragePool", &[x], vec![]);
            net.node("Add", &[&mean, x], vec![])
        }
        16 | 17 => {
            let constant = net.uniform(
                &[if kind == 16 { channels } else { 1 }, 1, 1, if kind == 16 { 1 } else { SIDE }],
                -1.0,
                1.0,
            );
            net.node("Sub", &[&constant, x], vec![])
        }
        _ => net.node("Relu", &[x], vec![]),
    };
    (name, channels)
}

proptest! {
    #![proptest_config(cases(400))]

    /// Nodes mostly read recent ones, so that chains form, and the graph's outputs are any two.
    #[test]
    fn any_graph(channels in 3..6usize, nodes in vec((0..20usize, 0..6usize, any::<Index>()), 1..20), extra: Index) {
        let mut net = Net::new(&[1, channels, SIDE, SIDE, SIDE]);
        let mut tensors = vec![("x".to_owned(), channels), (net.same_conv("x", channels, SIDE), SIDE)];
        for (kind, back, other) in nodes {
            let x = &tensors[tensors.len().saturating_sub(back.max(3) - 2)];
            tensors.push(grow(&mut net, kind, x, other.get(&tensors)));
        }
        net.output(&tensors.pop().unwrap().0);
        net.output(&extra.get(&tensors[1..]).0);
        net.check();
    }
}

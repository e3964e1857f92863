//! The networks: two classifiers and a segmenter.

use super::graph::Step::{Halve, HalveSame, Same, Valid};
use super::graph::{Dims, Graph, Op};

const K1: [i64; 3] = [1, 1, 1];
const K3: [i64; 3] = [3, 3, 3];
const POOL: &[(i64, [i64; 3], super::graph::Step)] = &[];

/// The 3D Inception-ResNet-v2 of Lu et al., after Szegedy et al. (2017).
pub fn inception_resnet_v2(channels: i64, dims: Dims) -> Graph {
    let mut g = Graph::new(channels, dims, 1);
    let mut x = g.units(g.input, &[(64, K3, Valid), (96, K3, Same)]);
    x = g.branches(x, &[POOL, &[(96, K3, Halve)]]);
    let long = [(96, K1, Same), (96, [1, 7, 1], Same), (96, [1, 1, 7], Same), (96, [7, 1, 1], Same), (128, K3, Valid)];
    x = g.branches(x, &[&[(96, K1, Same), (128, K3, Valid)], &long]);
    x = g.branches(x, &[&[(256, K3, Halve)], POOL]);

    for _ in 0..5 {
        let deep = [(32, K1, Same), (48, K3, Same), (64, K3, Same)];
        x = g.residual(x, 0.17, &[&[(32, K1, Same)], &[(32, K1, Same), (32, K3, Same)], &deep]);
        x = g.push(Op::Relu, &[x]);
    }
    x = g.branches(x, &[&[(384, K3, Halve)], &[(256, K1, Same), (256, K3, Same), (384, K3, Halve)], POOL]);

    for _ in 0..10 {
        let long = [(128, K1, Same), (148, [1, 7, 1], Same), (170, [1, 1, 7], Same), (192, [7, 1, 1], Same)];
        x = g.residual(x, 0.1, &[&[(192, K1, Same)], &long]);
        x = g.push(Op::Relu, &[x]);
    }
    let deep = [(256, K1, Same), (288, K3, Same), (320, K3, Halve)];
    x = g.branches(x, &[&[(256, K1, Same), (384, K3, Halve)], &[(256, K1, Same), (288, K3, Halve)], &deep, POOL]);

    let long = [(192, K1, Same), (212, [1, 3, 1], Same), (234, [1, 1, 3], Same), (256, [3, 1, 1], Same)];
    for _ in 0..4 {
        x = g.residual(x, 0.2, &[&[(192, K1, Same)], &long]);
        x = g.push(Op::Relu, &[x]);
    }
    x = g.residual(x, 1.0, &[&[(192, K1, Same)], &long]);

    x = g.units(x, &[(1536, K1, Same)]);
    x = g.global_average(x);
    g.head(x)
}

/// A network for hundreds of scans. The maps are already aligned, so it starts from each scan's difference
/// from the mean, and its head weighs each place by itself.
pub fn compact(channels: i64, dims: Dims, width: i64) -> Graph {
    let mut g = Graph::new(channels, dims, 2);
    let x = g.push(Op::Centre, &[g.input]);
    let x = g.units(x, &[(width, K3, HalveSame), (2 * width, K3, HalveSame), (2 * width, K3, Same)]);
    let x = g.units(x, &[(4 * width, K3, HalveSame)]);
    g.head(x)
}

/// A U-Net (Ronneberger et al. 2015) of three levels with these widths, strided convolutions and added skips.
/// It ends in convolutions of the widths `last`, and has no head.
pub fn u_net(channels: i64, dims: Dims, [top, middle, bottom]: [i64; 3], last: &[i64]) -> Graph {
    let mut g = Graph::new(channels, dims, 1);
    let first = g.plain_units(g.input, &[(top, 1), (top, 1)]);
    let second = g.plain_units(first, &[(middle, 2), (middle, 1)]);
    let third = g.plain_units(second, &[(bottom, 2)]);
    let deeper = g.plain_units(third, &[(bottom, 1), (bottom, 1)]);
    let x = g.push(Op::Residual { scale: 1.0 }, &[third, deeper]);
    let x = g.upsampled_onto(x, second);
    let x = g.plain_units(x, &[(middle, 1)]);
    let x = g.upsampled_onto(x, first);
    g.plain_units(x, &last.iter().map(|&filters| (filters, 1)).collect::<Vec<_>>());
    g
}

//! Each layer against plain tract, over sizes, paddings and channel counts.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::*;

#[derive(Clone, Debug)]
struct Axis {
    size: usize,
    taps: usize,
    stride: usize,
    dilation: usize,
    pads: [usize; 2],
}

/// An axis with one of these pairs of taps and stride.
fn axis(filters: &[(usize, usize)], dilations: std::ops::Range<usize>) -> impl Strategy<Value = Axis> + use<> {
    (select(filters.to_vec()), dilations, 0..10usize, any::<[Index; 2]>()).prop_map(
        |((taps, stride), dilation, more, pads)| {
            let pads = pads.map(|pad| pad.index(taps));
            let size = ((taps - 1) * dilation + 1).saturating_sub(pads[0] + pads[1]).max(1) + more;
            Axis { size, taps, stride, dilation, pads }
        },
    )
}

fn each(axes: &[Axis], field: fn(&Axis) -> usize) -> Vec<usize> {
    axes.iter().map(field).collect()
}

fn start(axes: &[Axis], channels: usize) -> (Net, Vec<AttributeProto>) {
    let pads = [each(axes, |axis| axis.pads[0]), each(axes, |axis| axis.pads[1])].concat();
    let attributes = vec![
        ints("kernel_shape", &each(axes, |axis| axis.taps)),
        ints("strides", &each(axes, |axis| axis.stride)),
        ints("pads", &pads),
    ];
    (Net::new(&[vec![1, channels], each(axes, |axis| axis.size)].concat()), attributes)
}

/// Runs a convolution by any one of its Winograd schemes, or of its direct ones.
fn check_convolution(axes: &[Axis], (channels, filters): (usize, usize), winograd: bool, scheme: Index) {
    let (mut net, mut attributes) = start(axes, channels);
    attributes.push(ints("dilations", &each(axes, |axis| axis.dilation)));
    net.conv("x", &[vec![filters, channels], each(axes, |axis| axis.taps)].concat(), attributes);
    let operators = net.check_with(&|problems, isa, _| {
        let mut schemes = Scheme::all(problems[0], isa);
        schemes.retain(|scheme| scheme.operator().contains("Winograd") == winograd);
        vec![*scheme.get(&schemes)]
    });
    assert!(operators[1].starts_with("Conv "), "{operators:?}");
}

proptest! {
    #![proptest_config(cases(48))]

    #[test]
    fn winograd_of_three_taps(axes in vec(axis(&[(3, 1)], 1..2), 3), widths in (1..40usize, 1..80usize), scheme: Index) {
        check_convolution(&axes, widths, true, scheme);
    }

    #[test]
    fn winograd_at_stride_two(axes in vec(axis(&[(3, 2)], 1..2), 3), widths in (1..40usize, 1..80usize), scheme: Index) {
        check_convolution(&axes, widths, true, scheme);
    }

    #[test]
    fn winograd_of_long_and_mixed_filters(
        long in axis(&[(5, 1), (7, 1)], 1..2),
        mut axes in vec(axis(&[(1, 1), (1, 2), (3, 1), (3, 2)], 1..2), 0..3),
        at: Index,
        widths in (1..40usize, 1..80usize),
        scheme: Index,
    ) {
        axes.insert(at.index(axes.len() + 1), long);
        check_convolution(&axes, widths, true, scheme);
    }

    #[test]
    fn direct_convolution(
        axes in vec(axis(&[(1, 1), (1, 2), (2, 2), (3, 1), (3, 2), (4, 3)], 1..3), 1..4),
        widths in (prop_oneof![1..4usize, 1..40usize], 1..80usize),
        scheme: Index,
    ) {
        check_convolution(&axes, widths, false, scheme);
    }

    #[test]
    fn pooling(
        axes in vec(axis(&[(1, 1), (2, 2), (3, 1), (3, 2)], 1..2), 1..4),
        channels in 1..80usize,
        ceil_mode in 0..2i64,
        count_include_pad in proptest::option::of(0..2i64),
    ) {
        let (mut net, mut attributes) = start(&axes, channels);
        attributes.push(int("ceil_mode", ceil_mode));
        attributes.extend(count_include_pad.map(|count| int("count_include_pad", count)));
        net.node(if count_include_pad.is_some() { "AveragePool" } else { "MaxPool" }, &["x"], attributes);
        prop_assert!(net.check()[1].starts_with("Pool"));
    }
}

/// Small volumes fit one block. These take many, on one thread, on several that each take whole blocks, and on
/// several that share each block.
#[test]
fn many_blocks_on_any_number_of_threads() {
    let mut net = Net::new(&[1, 3, 30, 45, 50]);
    let x = net.same_conv("x", 3, 20);
    let x = net.same_conv(&x, 20, 24);
    let x = net.conv(&x, &[40, 24, 3, 3, 3], vec![ints("strides", &[2; 3]), text("auto_pad", "SAME_UPPER")]);
    net.conv(&x, &[33, 40, 1, 7, 1], vec![text("auto_pad", "SAME_LOWER")]);
    for threads in [1, 2, 13] {
        let operators = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| net.check());
        assert!(operators[2].contains("Winograd"), "{operators:?}");
    }
}

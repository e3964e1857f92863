//! Reads a node of tract's typed graph as something that a region can do.

use tract_onnx::tract_core::internal::*;
use tract_onnx::tract_core::ops::array::{Pad, PadMode, TypedConcat};
use tract_onnx::tract_core::ops::binary::TypedBinOp;
use tract_onnx::tract_core::ops::cast::Cast;
use tract_onnx::tract_core::ops::cnn::{Conv, KernelFormat, MaxPool, PoolSpec, SumPool};
use tract_onnx::tract_core::ops::element_wise::ElementWiseOp;
use tract_onnx::tract_core::ops::identity::Identity;
use tract_onnx::tract_core::ops::math::{Add, Div, Max, Mul, Sub};
use tract_onnx::tract_core::ops::nn::resize::NearestUpsample;
use tract_onnx::tract_core::ops::nn::{DataFormat, LeakyRelu, Reduce, Reducer};

use crate::layers::{Statistic, Window};

/// What each axis of a tensor is: 0 to 2 for depth, height and width, [`CHANNEL`] or [`BATCH`].
pub type Axes = TVec<usize>;
pub const CHANNEL: usize = 3;
pub const BATCH: usize = 4;

pub enum Action {
    Convolve {
        window: Window,
        weights: Arc<Tensor>,
        bias: Vec<f32>,
    },
    Pool(Statistic, Window),
    /// A scale and a shift for each channel.
    Affine(Vec<f32>, Vec<f32>),
    Rectify {
        negative_slope: f32,
    },
    /// Each voxel is repeated a whole number of times along each axis.
    Upsample,
    Add,
    Concatenate,
    /// The same values, with these axes.
    View(Axes),
}

pub struct Match {
    pub action: Action,
    /// The node's inputs that are volumes.
    pub operands: TVec<OutletId>,
    /// The axes that they must have.
    pub axes: Axes,
}

/// Convolutions and pools are always worth taking. The other operators are taken only where `held` gives the axes
/// of an input that is already in a region.
pub fn recognize(model: &TypedModel, node: &TypedNode, held: &dyn Fn(OutletId) -> Option<Axes>) -> Option<Match> {
    let [output] = &*node.outputs else { return None };
    let output = floats_shape(&output.fact)?;
    let inputs = model.node_input_facts(node.id).ok()?;
    let first = floats_shape(inputs.first()?)?;
    let of_first = |action, axes| Some(Match { action, operands: tvec![node.inputs[0]], axes });

    if let Some(conv) = node.op_as::<Conv>() {
        let (window, axes) = window(&conv.pool_spec, first)?;
        let plain = conv.group == 1 && !conv.quantized && conv.kernel_fmt == KernelFormat::OIHW;
        let weights = inputs[1].konst.clone().filter(|weights| plain && weights.datum_type() == DatumType::F32)?;
        return of_first(Action::Convolve { window, weights, bias: per_channel(inputs[2], output[1])? }, axes);
    }
    if let Some((statistic, spec)) = pooling(node) {
        let (window, axes) = window(spec, first).filter(|(window, _)| window.dilation == [1; 3])?;
        return of_first(Action::Pool(statistic, window), axes);
    }

    let axes = node.inputs.iter().find_map(|&input| held(input))?;
    let channel_axis = axes.iter().position(|&axis| axis == CHANNEL)?;
    if let Some(TypedBinOp(op, _)) = node.op_as() {
        let Some(constant) = inputs.iter().position(|fact| fact.konst.is_some()) else {
            let alike = op.is::<Add>() && inputs.iter().all(|fact| floats_shape(fact) == Some(output));
            return alike.then(|| Match { action: Action::Add, operands: node.inputs.as_slice().into(), axes });
        };
        let shape = floats_shape(inputs[constant])?;
        let uniform_in_space = shape.iter().enumerate().all(|(axis, &size)| size == 1 || axis == channel_axis);
        if !uniform_in_space || floats_shape(inputs[1 - constant])? != output {
            return None;
        }
        let action = with_constant(&**op, per_channel(inputs[constant], output[channel_axis])?, constant == 0)?;
        return Some(Match { action, operands: tvec![node.inputs[1 - constant]], axes });
    }
    if node.op_as::<TypedConcat>().is_some_and(|concat| concat.axis == channel_axis) {
        let volumes = inputs.iter().all(|fact| floats_shape(fact).is_some());
        return volumes.then(|| Match { action: Action::Concatenate, operands: node.inputs.as_slice().into(), axes });
    }
    let action = unary(node, first, &axes).filter(|_| inputs.len() == 1)?;
    of_first(action, axes)
}

fn floats_shape(fact: &TypedFact) -> Option<&[usize]> {
    fact.shape.as_concrete().filter(|shape| fact.datum_type == DatumType::F32 && !shape.contains(&0))
}

/// A constant of one value or of one for each channel.
fn per_channel(fact: &TypedFact, channels: usize) -> Option<Vec<f32>> {
    match fact.konst.as_ref()?.as_plain_ram()?.as_slice::<f32>().ok()? {
        &[value] => Some(vec![value; channels]),
        values => (values.len() == channels).then(|| values.to_vec()),
    }
}

/// With fewer than three spatial axes, the missing ones come first and have size 1.
fn window(spec: &PoolSpec, input: &[usize]) -> Option<(Window, Axes)> {
    let missing = 3usize.checked_sub(spec.rank())?;
    if spec.data_format != DataFormat::NCHW || input.len() != spec.rank() + 2 || input[0] != 1 {
        return None;
    }
    let mut window = Window::POINT;
    for (axis, padded) in spec.computed_padding(&input[2..]).into_iter().enumerate() {
        window.taps[missing + axis] = spec.kernel_shape[axis];
        window.stride[missing + axis] = spec.stride(axis);
        window.dilation[missing + axis] = spec.dilation(axis);
        window.pad_before[missing + axis] = padded.pad_before;
        window.pad_after[missing + axis] = padded.pad_after;
    }
    // The layers multiply these without checking for overflow.
    let Window { taps, stride, dilation, pad_before, pad_after } = window;
    let sane = [taps, stride, dilation].as_flattened().iter().all(|n| (1..1 << 16).contains(n))
        && [pad_before, pad_after].as_flattened().iter().all(|&n| n < 1 << 16);
    sane.then(|| (window, [BATCH, CHANNEL].into_iter().chain(missing..3).collect()))
}

fn pooling(node: &TypedNode) -> Option<(Statistic, &PoolSpec)> {
    if let Some(pool) = node.op_as::<MaxPool>() {
        return Some((Statistic::Max, &pool.pool_spec));
    }
    let pool = node.op_as::<SumPool>().filter(|pool| pool.normalize)?;
    Some((if pool.count_include_pad { Statistic::PaddedMean } else { Statistic::Mean }, &pool.pool_spec))
}

fn with_constant(
    op: &dyn tract_onnx::tract_core::ops::binary::BinMiniOp,
    values: Vec<f32>,
    constant_first: bool,
) -> Option<Action> {
    let all = |value: f32| vec![value; values.len()];
    let each = |change: fn(f32) -> f32| values.iter().copied().map(change).collect();
    Some(match constant_first {
        _ if op.is::<Add>() => Action::Affine(all(1.0), values),
        _ if op.is::<Mul>() => Action::Affine(values.clone(), all(0.0)),
        _ if op.is::<Max>() && values == all(0.0) => Action::Rectify { negative_slope: 0.0 },
        true if op.is::<Sub>() => Action::Affine(all(-1.0), values),
        false if op.is::<Sub>() => Action::Affine(all(1.0), each(|value| -value)),
        false if op.is::<Div>() => Action::Affine(each(f32::recip), all(0.0)),
        _ => return None,
    })
}

fn unary(node: &TypedNode, input: &[usize], axes: &Axes) -> Option<Action> {
    let mut window = Window::POINT;
    if node.op_is::<Identity>() || node.op_is::<Cast>() {
        Some(Action::View(axes.clone()))
    } else if let Some(&AxisOp::Move(from, to)) = node.op_as() {
        Some(Action::View(moved(axes, from, to)))
    } else if let Some(ElementWiseOp(op, _)) = node.op_as() {
        let negative_slope = op.downcast_ref::<LeakyRelu>()?.alpha;
        (0.0..1.0).contains(&negative_slope).then_some(Action::Rectify { negative_slope })
    } else if let Some(NearestUpsample { scales }) = node.op_as() {
        axes.iter().zip(scales).all(|(&axis, &scale)| axis < CHANNEL || scale == 1).then_some(Action::Upsample)
    } else if let Some(reduce) = node.op_as::<Reduce>() {
        let statistic = match reduce.reducer {
            Reducer::Max => Statistic::Max,
            Reducer::Sum => Statistic::Sum,
            Reducer::Mean => Statistic::Mean,
            _ => return None,
        };
        for &axis in &reduce.axes {
            *window.taps.get_mut(axes[axis])? = input[axis];
        }
        Some(Action::Pool(statistic, window))
    } else if let Some(Pad { pads, mode: PadMode::Constant(value) }) = node.op_as() {
        for (&axis, &(before, after)) in axes.iter().zip(pads).filter(|(_, pad)| **pad != (0, 0)) {
            *window.pad_before.get_mut(axis)? = before;
            window.pad_after[axis] = after;
        }
        (value.cast_to_scalar::<f32>().ok()? == 0.0).then_some(Action::Pool(Statistic::Sum, window))
    } else {
        None
    }
}

pub fn moved(axes: &Axes, from: usize, to: usize) -> Axes {
    let mut axes = axes.clone();
    let axis = axes.remove(from);
    axes.insert(to, axis);
    axes
}

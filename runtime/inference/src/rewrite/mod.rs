//! Replaces each stretch of convolutions, and what lies between them, by one [`Region`] node in tract's graph.
//!
//! Inside a region every volume is channels-last, so transposes vanish. Batch norms, biases, residual sums and ReLUs
//! join the convolution before them, and concatenations are written in place. Any other operator stays with tract,
//! and ends the region if it reads from it.

mod draft;
mod recognize;
mod region;

use tract_onnx::tract_core::internal::*;

use crate::layers::{Isa, Pool, Problem, Scheme, Size};
use draft::{Draft, Stage, VolumeId, Work};
use recognize::{Action, Axes, BATCH, CHANNEL, Match, moved, recognize};
pub use region::Region;

/// Picks the schemes of a region's convolutions, given the bytes that they may add.
pub type Choose<'a> = &'a dyn Fn(&[Problem], Isa, usize) -> Vec<Scheme>;

pub struct Options<'a> {
    pub isa: Isa,
    pub choose: Choose<'a>,
    /// What transformed weights may take.
    pub spare_bytes: usize,
    /// What they have taken.
    pub extra_bytes: usize,
}

/// A tensor of the source graph that the open region holds.
#[derive(Clone)]
struct Held {
    volume: VolumeId,
    axes: Axes,
    /// One node alone reads the volume, so it may be changed in place.
    exclusive: bool,
}

struct Rewriter<'a, 'b> {
    source: &'a TypedModel,
    target: TypedModel,
    options: &'a mut Options<'b>,
    /// The target's outlet for each tensor of the source that exists outside a region.
    wired: HashMap<OutletId, OutletId>,
    visited: Vec<bool>,
    draft: Draft,
    held: HashMap<OutletId, Held>,
    imports: Vec<(OutletId, Held)>,
}

pub fn rewrite(mut source: TypedModel, options: &mut Options) -> TractResult<TypedModel> {
    source.prop_consts()?;
    simplify_resizes(&mut source)?;
    let mut rewriter = Rewriter {
        source: &source,
        target: TypedModel { symbols: source.symbols.clone(), ..TypedModel::default() },
        options,
        wired: HashMap::new(),
        visited: vec![false; source.nodes.len()],
        draft: Draft::default(),
        held: HashMap::new(),
        imports: vec![],
    };
    for &input in &source.inputs {
        let wire = rewriter.target.add_source(&source.node(input.node).name, source.outlet_fact(input)?.clone())?;
        rewriter.wired.insert(input, wire);
        rewriter.visited[input.node] = true;
    }
    for id in source.eval_order()? {
        if !rewriter.visited[id] {
            rewriter.visit(source.node(id))?;
            rewriter.visited[id] = true;
        }
    }
    rewriter.close()?;
    let Rewriter { mut target, wired, .. } = rewriter;
    target.select_output_outlets(&source.outputs.iter().map(|output| wired[output]).collect::<Vec<_>>())?;
    target.into_compact()
}

/// Has tract tell which of ONNX's many kinds of `Resize` only repeat voxels. That takes it two steps.
fn simplify_resizes(model: &mut TypedModel) -> TractResult<()> {
    for _ in 0..2 {
        for id in model.eval_order()? {
            let node = model.node(id);
            if node.op.name() == "Resize"
                && let Some(patch) = node.op.declutter(model, node)?
            {
                patch.apply(model)?;
            }
        }
    }
    model.compact()
}

impl Rewriter<'_, '_> {
    fn visit(&mut self, node: &TypedNode) -> TractResult<()> {
        let axes_of = |outlet| self.held.get(&outlet).map(|held| held.axes.clone());
        let Some(Match { action, operands, axes }) = recognize(self.source, node, &axes_of) else {
            return self.keep(node);
        };
        if operands.iter().any(|&operand| axes_of(operand).is_some_and(|held| held != axes)) {
            self.close()?;
        }
        let mut operands =
            operands.iter().map(|&operand| self.hold(operand, &axes)).collect::<TractResult<Vec<_>>>()?;
        let (size, channels) = extent(shape(self.source, node.id.into())?, &axes);
        let (draft, name) = (&mut self.draft, &*node.name);
        let mut result = Held { volume: operands[0].volume, axes, exclusive: sole_reader(self.source, node.id.into()) };
        let Held { volume: input, exclusive, .. } = operands[0];

        match action {
            Action::Convolve { window, weights, bias } => {
                let problem = Problem { window, output: size, channels: draft.shape(input).1, filters: channels };
                result.volume = draft.volume(size, channels);
                draft.push(name, Work::Convolve(problem, weights), input, result.volume).bias = bias;
            }
            Action::Pool(statistic, window) => {
                result.volume = draft.volume(size, channels);
                draft.push(name, Work::Pool(Pool { isa: self.options.isa, statistic, window }), input, result.volume);
            }
            Action::Upsample => {
                result.volume = draft.volume(size, channels);
                draft.push(name, Work::Copy, input, result.volume);
            }
            Action::Affine(scale, shift) => {
                let tail;
                (tail, result.volume) = draft.extend(name, input, exclusive, Stage::Affine);
                for channel in 0..channels {
                    tail.scale[channel] *= scale[channel];
                    tail.bias[channel] = tail.bias[channel] * scale[channel] + shift[channel];
                }
            }
            Action::Add => {
                operands.sort_by_key(|held| !held.exclusive || draft.open_step(held.volume, Stage::Residual).is_none());
                let tail;
                (tail, result.volume) = draft.extend(name, operands[0].volume, operands[0].exclusive, Stage::Residual);
                tail.residual = Some(operands[1].volume);
            }
            Action::Rectify { negative_slope } => {
                let tail;
                (tail, result.volume) = draft.extend(name, input, exclusive, Stage::Activation);
                tail.negative_slope = negative_slope;
            }
            Action::Concatenate => {
                result.volume = draft.concatenate(name, &operands.iter().map(|held| held.volume).collect::<Vec<_>>());
            }
            Action::View(axes) => (result.axes, result.exclusive) = (axes, result.exclusive && exclusive),
        }
        self.held.insert(node.id.into(), result);
        Ok(())
    }

    /// Leaves a node to tract.
    fn keep(&mut self, node: &TypedNode) -> TractResult<()> {
        if node.inputs.iter().any(|input| self.held.contains_key(input)) {
            self.close()?;
        }
        let inputs: Vec<_> = node.inputs.iter().map(|input| self.wired[input]).collect();
        let outputs = self.target.wire_node(self.target.unique_name(&*node.name).into_owned(), &node.op, &inputs)?;
        self.wired.extend(outputs.into_iter().enumerate().map(|(slot, wire)| (OutletId::new(node.id, slot), wire)));
        Ok(())
    }

    /// The volume of a tensor, imported if need be from before the transposes that led to it.
    fn hold(&mut self, outlet: OutletId, axes: &Axes) -> TractResult<Held> {
        if let Some(held) = self.held.get(&outlet) {
            return Ok(held.clone());
        }
        let (mut wire, mut stored) = (self.wired[&outlet], axes.clone());
        while let Some(&AxisOp::Move(from, to)) = self.target.node(wire.node).op_as() {
            (wire, stored) = (self.target.node(wire.node).inputs[0], moved(&stored, to, from));
        }
        if let Some((_, held)) = self.imports.iter().find(|(known, held)| *known == wire && held.axes == stored) {
            return Ok(held.clone());
        }
        let shape = shape(&self.target, wire)?;
        let (size, channels) = extent(shape, &stored);
        let volume = self.draft.volume(size, channels);
        self.draft.push(&self.source.node(outlet.node).name, Work::Import(strides(shape, &stored)), volume, volume);
        let held = Held { volume, axes: stored, exclusive: false };
        self.imports.push((wire, held.clone()));
        Ok(held)
    }

    /// Wires the open region into the target, with an output for each tensor that is still to be read.
    fn close(&mut self) -> TractResult<()> {
        let mut held: Vec<_> = self.held.drain().collect();
        held.retain(|&(outlet, _)| {
            let readers = self.source.outlet_successors(outlet);
            self.source.outputs.contains(&outlet) || readers.iter().any(|reader| !self.visited[reader.node])
        });
        held.sort_by_key(|&(outlet, _)| outlet);
        let mut draft = std::mem::take(&mut self.draft);
        for (outlet, Held { volume, axes, .. }) in &held {
            let shape = shape(self.source, *outlet)?;
            let work = Work::Export(shape.into(), strides(shape, axes));
            draft.push(&self.source.node(outlet.node).name, work, *volume, *volume);
        }
        let inputs: Vec<_> = self.imports.drain(..).map(|(wire, _)| wire).collect();
        if !held.is_empty() {
            let name = self.target.unique_name("region").into_owned();
            let outputs = self.target.wire_node(name, draft.finish(self.options)?, &inputs)?;
            self.wired.extend(held.into_iter().map(|(outlet, _)| outlet).zip(outputs));
        }
        Ok(())
    }
}

fn sole_reader(model: &TypedModel, outlet: OutletId) -> bool {
    model.outlet_successors(outlet).len() == 1 && !model.outputs.contains(&outlet)
}

fn shape(model: &TypedModel, outlet: OutletId) -> TractResult<&[usize]> {
    model.outlet_fact(outlet)?.shape.as_concrete().context("a size is not fixed")
}

fn extent(shape: &[usize], axes: &Axes) -> (Size, usize) {
    let size = |axis: usize| axes.iter().position(|&a| a == axis).map_or(1, |at| shape[at]);
    ([0, 1, 2].map(size), size(CHANNEL))
}

/// A tensor's strides by depth, height, width and channel.
fn strides(shape: &[usize], axes: &Axes) -> [usize; 4] {
    let mut strides = [1; 4];
    for (at, &axis) in axes.iter().enumerate().filter(|&(_, &axis)| axis != BATCH) {
        strides[axis] = shape[at + 1..].iter().product();
    }
    strides
}

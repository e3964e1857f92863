//! The tract operator that runs a stretch of rewritten layers in one arena.

use std::time::{Duration, Instant};

use tract_onnx::tract_core::internal::*;

use crate::layers::{Convolution, Pointwise, Pool, Shared, Size, Volume, transpose};
use crate::memory::with_arena;
use crate::model::Observer;

pub enum Layer {
    Import([usize; 4]),
    Export(TVec<usize>, [usize; 4]),
    Convolution(Box<Convolution>),
    Pool(Pool),
    Pointwise(Pointwise),
}

/// Where a [`Volume`] lies in the arena, in floats.
#[derive(Clone, Copy)]
pub struct Place {
    pub offset: usize,
    pub size: Size,
    pub channels: usize,
    pub pitch: usize,
}

pub struct Step {
    pub name: String,
    pub operator: String,
    pub layer: Layer,
    pub input: Place,
    pub residual: Option<Place>,
    pub output: Place,
    /// The offset of its scratch space.
    pub scratch: usize,
}

#[derive(Clone)]
pub struct Region {
    pub(super) steps: Arc<[Step]>,
    pub(super) arena_floats: usize,
}

impl Region {
    pub fn arena_bytes(&self) -> usize {
        self.arena_floats * size_of::<f32>()
    }

    fn output_shapes(&self) -> impl Iterator<Item = &[usize]> {
        self.steps
            .iter()
            .filter_map(|step| if let Layer::Export(shape, _) = &step.layer { Some(&**shape) } else { None })
    }

    pub fn run(&self, inputs: &[TValue], observe: Observer) -> TractResult<TVec<TValue>> {
        let imports = self.steps.iter().filter(|step| matches!(step.layer, Layer::Import(_)));
        let mut sources = vec![];
        for (input, Step { output: place, .. }) in inputs.iter().zip(imports) {
            let values = input.try_as_plain_ram()?.as_slice::<f32>()?;
            ensure!(values.len() == crate::layers::count(place.size) * place.channels, "a tensor changed its size");
            sources.push(Shared(values.as_ptr().cast_mut()));
        }
        let mut outputs = self.output_shapes().map(Tensor::zero::<f32>).collect::<TractResult<Vec<_>>>()?;
        let sinks = outputs.iter_mut().map(|t| t.as_ptr_mut().map(Shared)).collect::<TractResult<Vec<_>>>()?;

        // Entering the pool once spares each step the wait for a thread outside it to wake.
        let times = with_arena(self.arena_floats, |arena| {
            // SAFETY: the arena has the size that the places were laid out for, volumes that are alive together do
            // not overlap, and each tensor has the size of its volume.
            rayon::scope(|_| unsafe { self.run_steps(Shared(arena.as_mut_ptr()), &sources, &sinks) })
        })?;
        self.steps.iter().zip(times).for_each(|(step, time)| observe(&step.name, &step.operator, time));
        Ok(outputs.into_iter().map(Tensor::into_tvalue).collect())
    }

    #[allow(unsafe_op_in_unsafe_fn)]
    unsafe fn run_steps(&self, arena: Shared, sources: &[Shared], sinks: &[Shared]) -> Vec<Duration> {
        let volume =
            |Place { offset, size, channels, pitch }| Volume { data: Shared(arena.at(offset)), size, channels, pitch };
        let (mut imported, mut exported) = (0, 0);
        let run = |step: &Step| {
            let start = Instant::now();
            let (input, residual, output) = (volume(step.input), step.residual.map(volume), volume(step.output));
            let Volume { data, size: [d, h, w], channels, pitch } = output;
            let (size, own) = ([d, h, w, channels], (data, [h * w * pitch, w * pitch, pitch, 1]));
            match &step.layer {
                Layer::Import(strides) => {
                    transpose(size, (sources[imported], *strides), own);
                    imported += 1;
                }
                Layer::Export(_, strides) => {
                    transpose(size, own, (sinks[exported], *strides));
                    exported += 1;
                }
                Layer::Convolution(layer) => layer.run(input, residual, output, Shared(arena.at(step.scratch))),
                Layer::Pool(layer) => layer.run(input, output),
                Layer::Pointwise(layer) => layer.run(input, residual, output),
            }
            start.elapsed()
        };
        self.steps.iter().map(run).collect()
    }
}

impl std::fmt::Debug for Region {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Region of {} layers", self.steps.len())
    }
}

impl PartialEq for Region {
    fn eq(&self, other: &Region) -> bool {
        Arc::ptr_eq(&self.steps, &other.steps)
    }
}

impl Eq for Region {}

impl Op for Region {
    fn name(&self) -> StaticName {
        "Region".into()
    }

    op_as_typed_op!();
}

impl EvalOp for Region {
    fn eval(&self, _: &EvalContext, inputs: TVec<TValue>) -> TractResult<TVec<TValue>> {
        self.run(&inputs, &mut |_, _, _| {})
    }

    not_out_of_plan!();
}

impl TypedOp for Region {
    fn output_facts(&self, _: &[&TypedFact]) -> TractResult<TVec<TypedFact>> {
        Ok(self.output_shapes().map(f32::fact).collect())
    }

    as_op!();
}

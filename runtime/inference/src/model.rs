use std::time::{Duration, Instant};

use tract_linalg::multithread::{Executor, multithread_tract_scope};
use tract_onnx::tract_core::internal::*;
use tract_onnx::tract_core::plan::eval;

use crate::error::{Error, catching, describe};
use crate::layers::{Isa, Scheme};
use crate::rewrite::{Choose, Options, Region, rewrite};
use crate::{memory, vet};

/// An input or output of a model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    /// Its name in the ONNX graph.
    pub name: String,
    /// Its size on each axis, the batch included. The last axis varies fastest.
    pub shape: Vec<usize>,
}

impl Port {
    /// How many values it holds.
    pub fn volume(&self) -> usize {
        self.shape.iter().product()
    }
}

/// A model ready to run, from any number of threads. Nothing passes from one run to the next.
pub struct Model {
    plan: Box<dyn Plan>,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    memory_bytes: u64,
}

/// Told of each step of a run: the node's name, its operator, and how long it took.
pub(crate) type Observer<'a> = &'a mut dyn FnMut(&str, &str, Duration);

/// Keeps tract's generic types, and the code to drop them, out of the crates that hold a [`Model`].
trait Plan: Send + Sync {
    fn execute(&self, inputs: &[&[f32]], observe: Observer) -> TractResult<Vec<Vec<f32>>>;
}

impl Model {
    /// Loads the bytes of an ONNX file. A symbolic batch axis becomes 1.
    ///
    /// A model whose weights and live tensors would exceed `memory_limit_bytes` is refused before they are allocated.
    pub fn load(onnx: Vec<u8>, memory_limit_bytes: u64) -> Result<Model, Error> {
        Model::load_with_shape(onnx, memory_limit_bytes, None)
    }

    /// As [`Model::load`], but the symbolic axes of an input with the rank of `shape` take their sizes from it.
    pub fn load_with_shape(onnx: Vec<u8>, memory_limit_bytes: u64, shape: Option<&[usize]>) -> Result<Model, Error> {
        let model = catching(Error::Invalid, || {
            let model = vet::read(onnx, memory_limit_bytes, shape)?;
            Model::prepare(model, memory_limit_bytes, Isa::available()[0], &Scheme::fastest)
        });
        memory::release_freed();
        model
    }

    /// Loads a trusted model that may be run only once or twice, so that the time to load it counts too.
    pub fn load_for_few_runs(onnx: Vec<u8>) -> Result<Model, Error> {
        Model::prepare(vet::read(onnx, u64::MAX, None)?, u64::MAX, Isa::available()[0], &Scheme::soonest)
    }

    pub(crate) fn prepare(model: TypedModel, limit_bytes: u64, isa: Isa, choose: Choose) -> Result<Model, Error> {
        let (inputs, outputs) = (ports(&model, &model.inputs)?, ports(&model, &model.outputs)?);
        let plain = vet::Footprint::of(&model)?;
        // Half of what is spare, since the gaps in the arena are not yet known.
        let spare_bytes = (limit_bytes.saturating_sub(plain.total_bytes()) / 2) as usize;
        let mut options = Options { isa, choose, spare_bytes, extra_bytes: 0 };
        let model = rewrite(model, &mut options)?;

        let arena_bytes = model.nodes.iter().filter_map(|node| node.op_as().map(Region::arena_bytes)).max();
        let weight_bytes = plain.constant_bytes + options.extra_bytes as u64;
        let memory_bytes = weight_bytes + arena_bytes.unwrap_or(0) as u64 + vet::Footprint::of(&model)?.live_bytes;
        vet::within(memory_bytes, limit_bytes)?;
        let plan = multithread_tract_scope(Executor::RayonGlobal, || SimplePlan::new(model.into_optimized()?))?;
        Ok(Model { plan: Box::new(plan), inputs, outputs, memory_bytes })
    }

    /// What [`Model::run`] takes, in order.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// What [`Model::run`] gives, in order.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// An estimate of the memory that the model takes while it runs, weights included.
    pub fn memory_bytes(&self) -> u64 {
        self.memory_bytes
    }

    /// Runs the model on one flat slice for each input, and gives one flat vector for each output.
    /// Inputs and outputs of other number types are converted.
    pub fn run(&self, inputs: &[&[f32]]) -> Result<Vec<Vec<f32>>, Error> {
        self.run_observed(inputs, &mut |_, _, _| {})
    }

    pub(crate) fn run_observed(&self, inputs: &[&[f32]], observe: Observer) -> Result<Vec<Vec<f32>>, Error> {
        if inputs.len() != self.inputs.len() {
            return Err(Error::WrongInput(format!("it takes {} inputs, not {}", self.inputs.len(), inputs.len())));
        }
        if let Some((port, values)) = self.inputs.iter().zip(inputs).find(|(port, v)| port.volume() != v.len()) {
            let Port { name, shape } = port;
            return Err(Error::WrongInput(format!("{name:?} has shape {shape:?}, but got {} values", values.len())));
        }
        catching(Error::Failed, || self.plan.execute(inputs, observe).map_err(|error| Error::Failed(describe(&error))))
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Model({:?} -> {:?})", self.inputs, self.outputs)
    }
}

fn ports(model: &TypedModel, outlets: &[OutletId]) -> TractResult<Vec<Port>> {
    let port = |&outlet: &OutletId| {
        let name = model.outlet_label(outlet).unwrap_or(&model.node(outlet.node).name).to_owned();
        let shape = model.outlet_fact(outlet)?.shape.as_concrete().context("a size is not fixed")?.to_vec();
        Ok(Port { name, shape })
    };
    outlets.iter().map(port).collect()
}

impl Plan for Arc<TypedSimplePlan> {
    fn execute(&self, inputs: &[&[f32]], observe: Observer) -> TractResult<Vec<Vec<f32>>> {
        let mut tensors = tvec![];
        for (index, values) in inputs.iter().enumerate() {
            let fact = self.model().input_fact(index)?;
            let mut tensor = Tensor::from_shape(fact.shape.as_concrete().context("a size is not fixed")?, values)?;
            if fact.datum_type != DatumType::F32 {
                tensor = tensor.cast_to_dt(fact.datum_type)?.into_owned();
            }
            tensors.push(tensor.into_tvalue());
        }
        let outputs = multithread_tract_scope(Executor::RayonGlobal, || {
            self.spawn()?.run_plan_with_eval(tensors, |context, state, node, inputs| {
                if let Some(region) = node.op_as::<Region>() {
                    return region.run(&inputs, observe);
                }
                let start = Instant::now();
                let outputs = eval(context, state, node, inputs);
                observe(&node.name, &node.op.name(), start.elapsed());
                outputs
            })
        })?;
        outputs.iter().map(|tensor| Ok(tensor.cast_to::<f32>()?.try_as_plain_ram()?.as_slice()?.to_vec())).collect()
    }
}

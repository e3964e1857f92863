//! Reads a model, and refuses it before anything of a size that it merely claims is allocated.

use std::collections::BTreeSet;

use prost::Message;
use tract_onnx::Onnx;
use tract_onnx::pb::tensor_proto::DataLocation;
use tract_onnx::pb::tensor_shape_proto::dimension::Value as Size;
use tract_onnx::pb::type_proto::Value as Type;
use tract_onnx::pb::{GraphProto, ModelProto};
use tract_onnx::tract_core::model::order::build_flush_list;
use tract_onnx::tract_hir::internal::*;

use crate::Error;

/// The model in `bytes`, with a batch of one, if its weights and live tensors fit the limit.
pub fn read(bytes: Vec<u8>, limit_bytes: u64, shape: Option<&[usize]>) -> Result<TypedModel, Error> {
    within(bytes.len() as u64, limit_bytes)?;
    let mut proto = ModelProto::decode(&*bytes).map_err(|error| Error::Invalid(error.to_string()))?;
    drop(bytes);
    let graph = proto.graph.as_mut().ok_or_else(|| Error::Invalid("it holds no graph".into()))?;
    if graph.output.is_empty() {
        return Err(Error::Invalid("it has no output".into()));
    }

    // Declared shapes other than the inputs' still hold the symbolic batch, and could lie about sizes.
    let onnx = Onnx { ignore_value_info: true, ..tract_onnx::onnx() };
    let mut unsupported = BTreeSet::new();
    inspect(graph, &onnx, &mut unsupported)?;
    if !unsupported.is_empty() {
        return Err(Error::UnsupportedOperators(unsupported.into_iter().collect()));
    }
    fix_sizes(graph, shape)?;

    let mut model = onnx.model_for_proto_model(&proto)?;
    drop(proto);
    infer_shapes(&mut model, limit_bytes)?;
    let model = model.into_typed()?;
    within(Footprint::of(&model)?.total_bytes(), limit_bytes)?;
    Ok(model)
}

pub fn within(needed_bytes: u64, limit_bytes: u64) -> Result<(), Error> {
    if needed_bytes > limit_bytes { Err(Error::TooLarge { needed_bytes, limit_bytes }) } else { Ok(()) }
}

/// Refuses external data and collects unknown operators, in subgraphs too.
fn inspect(graph: &GraphProto, onnx: &Onnx, unsupported: &mut BTreeSet<String>) -> Result<(), Error> {
    let attributes = || graph.node.iter().flat_map(|node| &node.attribute);
    let mut tensors = graph.initializer.iter().chain(attributes().flat_map(|a| a.t.iter().chain(&a.tensors)));
    let external = Some(DataLocation::External as i32);
    if let Some(tensor) = tensors.find(|t| t.data_location == external || !t.external_data.is_empty()) {
        return Err(Error::ExternalData(tensor.name.clone()));
    }
    let operators = graph.node.iter().map(|node| &node.op_type);
    unsupported.extend(operators.filter(|name| !onnx.op_register.0.contains_key(*name)).cloned());
    attributes().flat_map(|a| a.g.iter().chain(&a.graphs)).try_for_each(|graph| inspect(graph, onnx, unsupported))
}

fn fix_sizes(graph: &mut GraphProto, sizes: Option<&[usize]>) -> Result<(), Error> {
    for input in &mut graph.input {
        let Some(Type::TensorType(tensor)) = input.r#type.as_mut().and_then(|t| t.value.as_mut()) else { continue };
        let shape = tensor.shape.as_mut().ok_or_else(|| Error::OpenShape(format!("input {:?}", input.name)))?;
        let sizes = sizes.filter(|sizes| sizes.len() == shape.dim.len());
        for (axis, dim) in shape.dim.iter_mut().enumerate() {
            match dim.value {
                Some(Size::DimValue(size)) if size > 0 => {}
                _ if let Some(sizes) = sizes => dim.value = Some(Size::DimValue(sizes[axis] as i64)),
                _ if axis == 0 => dim.value = Some(Size::DimValue(1)),
                _ => return Err(Error::OpenShape(format!("axis {axis} of input {:?}", input.name))),
            }
        }
    }
    Ok(())
}

/// Tract's analysis computes a node with constant inputs first and looks at its size afterwards. This pass
/// asks for the size first.
fn infer_shapes(model: &mut InferenceModel, limit_bytes: u64) -> Result<(), Error> {
    let mut constant_bytes = 0u64;
    for id in model.eval_order()? {
        let mut op = model.node(id).op.clone();
        let context = || format!("node {:?} ({})", model.node(id).name, model.node(id).op.name());
        let (inputs, outputs) = model.node_facts(id)?;
        let (_, sized, _) = op.infer_facts(inputs.clone(), outputs.clone(), tvec![]).with_context(context)?;
        for fact in &sized {
            within(inferred_bytes(fact).saturating_add(constant_bytes), limit_bytes)?;
        }
        let (_, folded, _) = op.infer(inputs, outputs, tvec![]).with_context(context)?;
        for (slot, fact) in folded.into_iter().enumerate() {
            if fact.value.is_concrete() {
                constant_bytes += inferred_bytes(&fact);
            }
            model.set_outlet_fact(OutletId::new(id, slot), fact)?;
        }
    }
    Ok(())
}

fn inferred_bytes(fact: &InferenceFact) -> u64 {
    let sizes = fact.shape.dims().filter_map(|dim| dim.concretize()?.as_i64());
    bytes(fact.datum_type.concretize().map_or(1, |datum| datum.size_of()), sizes.map(|size| size as u64))
}

fn bytes(item_bytes: usize, sizes: impl Iterator<Item = u64>) -> u64 {
    sizes.fold(item_bytes as u64, u64::saturating_mul)
}

/// The memory of a graph's tensors.
pub struct Footprint {
    pub constant_bytes: u64,
    /// The most that the other tensors take at one step.
    pub live_bytes: u64,
}

impl Footprint {
    pub fn total_bytes(&self) -> u64 {
        self.constant_bytes.saturating_add(self.live_bytes)
    }

    pub fn of(model: &TypedModel) -> Result<Footprint, Error> {
        let output_bytes = |id: usize| {
            let node = model.node(id);
            node.outputs.iter().try_fold(0u128, |sum, output| match output.fact.shape.as_concrete() {
                Some(shape) => {
                    Ok(sum + bytes(output.fact.datum_type.size_of(), shape.iter().map(|&n| n as u64)) as u128)
                }
                None => Err(Error::OpenShape(format!("the output of node {:?}", node.name))),
            })
        };
        let is_constant = |node: &TypedNode| node.outputs.iter().all(|output| output.fact.konst.is_some());
        let order = model.eval_order_opt_ram()?;
        let freed = build_flush_list(model, &order, &model.outputs, |node| !is_constant(node));
        let (mut constants, mut live, mut peak) = (0, 0, 0);
        for (&id, freed) in order.iter().zip(&freed) {
            *(if is_constant(model.node(id)) { &mut constants } else { &mut live }) += output_bytes(id)?;
            peak = live.max(peak);
            for &id in freed {
                live -= output_bytes(id)?;
            }
        }
        let [constant_bytes, live_bytes] = [constants, peak].map(|bytes| u64::try_from(bytes).unwrap_or(u64::MAX));
        Ok(Footprint { constant_bytes, live_bytes })
    }
}

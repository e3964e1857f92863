//! Writes a model as ONNX, and checks the file against libtorch.

use anyhow::{Result, ensure};
use prost::Message;
use tch::{Device, Tensor};
use tract_onnx::pb::attribute_proto::AttributeType;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::tensor_shape_proto::{Dimension, dimension};
use tract_onnx::pb::{self, AttributeProto, GraphProto, NodeProto, TensorProto, ValueInfoProto};

use super::graph::{Layer, Op, Value};
use super::model::{Mode, Model, NORM_EPSILON};
use crate::data::maps;

const OPSET: i64 = 13;
const IR_VERSION: i64 = 7;
/// How far the exported file's score may lie from libtorch's.
const TOLERANCE: f64 = 1e-4;

impl Model {
    /// An ONNX file from the cropped maps, `[1, channels, z, y, x]`, to the logit, `[1, 1]`.
    pub fn to_onnx(&self) -> Vec<u8> {
        let (input, pool) = (self.graph.input, self.graph.pool as i64);
        let mut graph = GraphProto { name: "sulcus".into(), ..Default::default() };
        let mut first = "maps".to_owned();
        if pool > 1 {
            let attributes = vec![ints("kernel_shape", &[pool; 3]), ints("strides", &[pool; 3])];
            first = node(&mut graph, "AveragePool", "pooled", vec![first], attributes);
        }
        self.write_layers(&mut graph, first);
        let [z, y, x] = input.dims.map(|size| size * pool);
        encode(graph, port("maps", &[1, input.channels, z, y, x]), port("logit", &[1, 1]))
    }

    /// An ONNX file of a network without a head, whose input and output are both `[1, z, y, x, channels]`.
    pub fn to_channels_last_onnx(&self) -> Vec<u8> {
        let mut graph = GraphProto { name: "sulcus".into(), ..Default::default() };
        let first = node(&mut graph, "Transpose", "first", vec!["cells".into()], vec![ints("perm", &[0, 4, 1, 2, 3])]);
        let last = self.write_layers(&mut graph, first);
        node(&mut graph, "Transpose", "outputs", vec![last], vec![ints("perm", &[0, 2, 3, 4, 1])]);
        let port = |name, Value { channels, dims: [z, y, x], .. }| port(name, &[1, z, y, x, channels]);
        encode(graph, port("cells", self.graph.input), port("outputs", self.graph.output()))
    }

    /// As [`Model::to_onnx`], once the runtime's own engine has given libtorch's answer for these cropped maps.
    /// Also gives both logits: the engine's, then libtorch's.
    pub fn to_checked_onnx(&self, cropped: &[f32]) -> Result<(Vec<u8>, [f64; 2])> {
        // CUDA's convolutions round to 10 bits even in single precision.
        let mut on_cpu = Model::new(self.graph.clone(), Device::Cpu);
        on_cpu.load(&self.weights)?;
        let input = Tensor::from_slice(&maps::pooled(cropped, self.graph.pool)).view(self.graph.input.shape(1));
        let expected = on_cpu.forward(&input, Mode::Score).double_value(&[0]);

        let onnx = on_cpu.to_onnx();
        let found = f64::from(sulcus_inference::Model::load(onnx.clone(), u64::MAX)?.run(&[cropped])?[0][0]);
        let [ours, theirs] = [found, expected].map(crate::metrics::sigmoid);
        ensure!((ours - theirs).abs() <= TOLERANCE, "the exported network scores {ours}, and libtorch {theirs}");
        Ok((onnx, [found, expected]))
    }

    /// Gives the name of the last layer's output.
    fn write_layers(&self, graph: &mut GraphProto, input: String) -> String {
        let mut names = vec![input];
        for layer in &self.graph.layers {
            let inputs = layer.inputs.iter().map(|value| names[value.id].clone()).collect();
            names.push(self.write_layer(graph, layer, inputs));
        }
        names.pop().expect("the input at least")
    }

    fn write_layer(&self, graph: &mut GraphProto, layer: &Layer, mut inputs: Vec<String>) -> String {
        let name = format!("layer{}", layer.output.id);
        let mut constants = |roles: &[&str]| -> Vec<String> {
            roles.iter().map(|role| constant(graph, format!("{name}.{role}"), self.weight(layer, role))).collect()
        };
        let (op, attributes) = match layer.op {
            Op::Centre => {
                inputs.extend(constants(&["mean"]));
                ("Sub", Vec::new())
            }
            Op::Conv { kernel, stride, padding, bias } => {
                inputs.extend(constants(if bias { &["kernel", "bias"] } else { &["kernel"] }));
                let pads = ints("pads", [padding; 2].as_flattened());
                ("Conv", vec![ints("kernel_shape", &kernel), ints("strides", &[stride; 3]), pads])
            }
            Op::BatchNorm => {
                inputs.extend(constants(&["scale", "offset", "mean", "variance"]));
                let epsilon = AttributeProto { f: NORM_EPSILON as f32, ..attribute("epsilon", AttributeType::Float) };
                ("BatchNormalization", vec![epsilon])
            }
            Op::Relu => ("Relu", Vec::new()),
            Op::MaxPool => ("MaxPool", vec![ints("kernel_shape", &[3; 3]), ints("strides", &[2; 3])]),
            Op::Upsample => {
                let scales = Tensor::from_slice(&[1.0f32, 1.0, 2.0, 2.0, 2.0]);
                inputs.extend([String::new(), constant(graph, format!("{name}.scales"), &scales)]);
                ("Resize", Vec::new())
            }
            Op::Residual { scale: 1.0 } => ("Add", Vec::new()),
            Op::Concat => ("Concat", vec![int("axis", 1)]),
            Op::Residual { scale } => {
                let factors = vec![inputs[1].clone(), constant(graph, format!("{name}.scale"), &(scale as f32).into())];
                inputs[1] = node(graph, "Mul", &format!("{name}.scaled"), factors, Vec::new());
                ("Add", Vec::new())
            }
            Op::GlobalAverage => ("GlobalAveragePool", Vec::new()),
            Op::Head => {
                let bias = constants(&["bias"]).remove(0);
                let kernel = self.weight(layer, "kernel") * layer.inputs[0].head_scale();
                let kernel = constant(graph, format!("{name}.kernel"), &kernel);
                let features = node(graph, "Flatten", "features", inputs, Vec::new());
                return node(graph, "Gemm", "logit", vec![features, kernel, bias], vec![int("transB", 1)]);
            }
        };
        node(graph, op, &name, inputs, attributes)
    }
}

fn encode(graph: GraphProto, input: ValueInfoProto, output: ValueInfoProto) -> Vec<u8> {
    let model = pb::ModelProto {
        ir_version: IR_VERSION,
        opset_import: vec![pb::OperatorSetIdProto { domain: String::new(), version: OPSET }],
        producer_name: "sulcus-train".into(),
        graph: Some(GraphProto { input: vec![input], output: vec![output], ..graph }),
        ..Default::default()
    };
    model.encode_to_vec()
}

fn node(graph: &mut GraphProto, op: &str, name: &str, input: Vec<String>, attribute: Vec<AttributeProto>) -> String {
    let (op_type, output) = (op.into(), vec![name.into()]);
    graph.node.push(NodeProto { op_type, name: name.into(), input, output, attribute, ..Default::default() });
    name.into()
}

fn constant(graph: &mut GraphProto, name: String, tensor: &Tensor) -> String {
    let values = Vec::<f32>::try_from(tensor.detach().flatten(0, -1)).expect("weights are floats");
    graph.initializer.push(TensorProto {
        name: name.clone(),
        dims: tensor.size(),
        data_type: DataType::Float.into(),
        raw_data: values.iter().flat_map(|value| value.to_le_bytes()).collect(),
        ..Default::default()
    });
    name
}

fn attribute(name: &str, kind: AttributeType) -> AttributeProto {
    AttributeProto { name: name.into(), r#type: kind.into(), ..Default::default() }
}

fn int(name: &str, i: i64) -> AttributeProto {
    AttributeProto { i, ..attribute(name, AttributeType::Int) }
}

fn ints(name: &str, values: &[i64]) -> AttributeProto {
    AttributeProto { ints: values.to_vec(), ..attribute(name, AttributeType::Ints) }
}

fn port(name: &str, shape: &[i64]) -> ValueInfoProto {
    let dimension = |&size| Dimension { value: Some(dimension::Value::DimValue(size)), ..Default::default() };
    let shape = Some(pb::TensorShapeProto { dim: shape.iter().map(dimension).collect() });
    let tensor = pb::type_proto::Tensor { elem_type: DataType::Float.into(), shape };
    let kind = pb::TypeProto { value: Some(pb::type_proto::Value::TensorType(tensor)), ..Default::default() };
    ValueInfoProto { name: name.into(), r#type: Some(kind), ..Default::default() }
}

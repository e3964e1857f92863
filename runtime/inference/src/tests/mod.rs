//! Builds small ONNX files, and runs them here and in plain tract.

mod graphs;
mod layers;
mod refusals;

use prost::Message;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tract_onnx::pb::attribute_proto::AttributeType;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::tensor_shape_proto::{Dimension, dimension};
use tract_onnx::pb::*;
use tract_onnx::prelude::*;

use crate::layers::{Isa, Scheme};
use crate::rewrite::Choose;
use crate::{Model, vet};

const LIMIT_BYTES: u64 = 1 << 30;

/// A graph with the one input "x". Its output is the last node's, unless others are named.
#[derive(Clone)]
struct Net {
    graph: GraphProto,
    random: SmallRng,
}

impl Net {
    /// A size of 0 is symbolic.
    fn new(shape: &[usize]) -> Net {
        let dimension = |&size: &usize| {
            let value = match size {
                0 => dimension::Value::DimParam("n".into()),
                size => dimension::Value::DimValue(size as i64),
            };
            Dimension { value: Some(value), ..Default::default() }
        };
        let shape = Some(TensorShapeProto { dim: shape.iter().map(dimension).collect() });
        let tensor = type_proto::Value::TensorType(type_proto::Tensor { elem_type: DataType::Float as i32, shape });
        let r#type = Some(TypeProto { value: Some(tensor), ..Default::default() });
        let input = vec![ValueInfoProto { name: "x".into(), r#type, ..Default::default() }];
        Net { graph: GraphProto { input, ..Default::default() }, random: SmallRng::seed_from_u64(1) }
    }

    fn constant(&mut self, shape: &[usize], data_type: DataType, raw_data: &[u8]) -> String {
        let name = format!("constant{}", self.graph.initializer.len());
        let (dims, raw_data) = (shape.iter().map(|&size| size as i64).collect(), raw_data.to_vec());
        let tensor =
            TensorProto { name: name.clone(), dims, data_type: data_type as i32, raw_data, ..Default::default() };
        self.graph.initializer.push(tensor);
        name
    }

    fn integers(&mut self, values: &[i64]) -> String {
        self.constant(&[values.len()], DataType::Int64, bytemuck::cast_slice(values))
    }

    fn uniform(&mut self, shape: &[usize], low: f32, high: f32) -> String {
        let values: Vec<f32> = (0..shape.iter().product()).map(|_| self.random.random_range(low..high)).collect();
        self.constant(shape, DataType::Float, bytemuck::cast_slice(&values))
    }

    fn node(&mut self, operator: &str, inputs: &[&str], attribute: Vec<AttributeProto>) -> String {
        let name = format!("{operator}{}", self.graph.node.len());
        let (input, output) = (inputs.iter().map(|&input| input.into()).collect(), vec![name.clone()]);
        self.graph.node.push(NodeProto { op_type: operator.into(), input, output, attribute, ..Default::default() });
        name
    }

    /// `shape` is that of the weights: filters, channels, then taps.
    fn conv(&mut self, x: &str, shape: &[usize], attributes: Vec<AttributeProto>) -> String {
        let bound = (3.0 / shape[1..].iter().product::<usize>() as f32).sqrt();
        let (weights, bias) = (self.uniform(shape, -bound, bound), self.uniform(&shape[..1], -0.5, 0.5));
        self.node("Conv", &[x, &weights, &bias], attributes)
    }

    /// Three taps on each axis, keeping the size.
    fn same_conv(&mut self, x: &str, channels: usize, filters: usize) -> String {
        self.conv(x, &[filters, channels, 3, 3, 3], vec![ints("pads", &[1; 6])])
    }

    fn batch_norm(&mut self, x: &str, channels: usize) -> String {
        let [scale, shift, mean, variance] = [-1.0, -1.0, -1.0, 0.5].map(|low| self.uniform(&[channels], low, 1.5));
        self.node("BatchNormalization", &[x, &scale, &shift, &mean, &variance], vec![])
    }

    fn output(&mut self, name: &str) {
        self.graph.output.push(ValueInfoProto { name: name.into(), ..Default::default() });
    }

    fn bytes(&self) -> Vec<u8> {
        let mut net = self.clone();
        if net.graph.output.is_empty() {
            net.output(&self.graph.node.last().unwrap().output[0]);
        }
        let opset_import = vec![OperatorSetIdProto { domain: String::new(), version: 17 }];
        ModelProto { ir_version: 8, opset_import, graph: Some(net.graph), ..Default::default() }.encode_to_vec()
    }

    /// Checks every output against plain tract's on each instruction set, and gives the operators that ran.
    fn check(&self) -> Vec<String> {
        self.check_with(&Scheme::fastest)
    }

    fn check_with(&self, choose: Choose) -> Vec<String> {
        let typed = vet::read(self.bytes(), LIMIT_BYTES, None).unwrap();
        let shape = typed.input_fact(0).unwrap().shape.as_concrete().unwrap();
        let mut random = self.random.clone();
        let input: Vec<f32> = (0..shape.iter().product()).map(|_| random.random_range(-1.0..2.0)).collect();
        let plain = typed.clone().into_runnable().unwrap();
        let expected = plain.run(tvec![Tensor::from_shape(shape, &input).unwrap().into()]).unwrap();

        let mut operators = vec![];
        for isa in Isa::available() {
            let model = Model::prepare(typed.clone(), LIMIT_BYTES, isa, choose).unwrap();
            // What a run leaves in the arena must not reach the next.
            model.run(&[&vec![f32::NAN; input.len()]]).unwrap();
            operators.clear();
            let found = model.run_observed(&[&input], &mut |_, operator, _| operators.push(operator.to_owned()));
            for (found, expected) in found.unwrap().iter().zip(&expected) {
                let expected = expected.try_as_plain_ram().unwrap().as_slice::<f32>().unwrap();
                assert_eq!(found.len(), expected.len());
                let tolerance = 3e-5 * expected.iter().fold(1.0, |peak, value| value.abs().max(peak));
                for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
                    assert!(
                        (found - expected).abs() <= tolerance,
                        "{found} for {expected} at {at}: {isa:?}, {operators:?}"
                    );
                }
            }
        }
        operators.retain(|operator| operator != "Source");
        operators
    }
}

fn attribute(name: &str, kind: AttributeType) -> AttributeProto {
    AttributeProto { name: name.into(), r#type: kind as i32, ..Default::default() }
}

fn ints(name: &str, values: &[usize]) -> AttributeProto {
    AttributeProto { ints: values.iter().map(|&value| value as i64).collect(), ..attribute(name, AttributeType::Ints) }
}

fn int(name: &str, value: i64) -> AttributeProto {
    AttributeProto { i: value, ..attribute(name, AttributeType::Int) }
}

fn text(name: &str, value: &str) -> AttributeProto {
    AttributeProto { s: value.into(), ..attribute(name, AttributeType::String) }
}

fn cases(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config { cases, failure_persistence: None, ..Default::default() }
}

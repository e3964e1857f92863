//! A graph with its weights, run by libtorch.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use tch::{Device, Kind, Tensor};

use super::graph::{Graph, Layer, Op, volume};

pub const NORM_EPSILON: f64 = 1e-3;
const DROPOUT: f64 = 0.5;

/// Tensors by `LAYER.ROLE`.
pub type Weights = BTreeMap<String, Tensor>;

#[derive(Clone, Copy, Debug)]
pub enum Mode {
    /// Batch statistics and dropout. Running statistics move towards the batch's by `norm_momentum`.
    Train {
        norm_momentum: f64,
    },
    Score,
}

pub struct Model {
    pub graph: Graph,
    pub weights: Weights,
    pub device: Device,
}

impl Model {
    /// Starts from Glorot's uniform weights, drawn from libtorch's generator.
    pub fn new(graph: Graph, device: Device) -> Self {
        let mut weights = Weights::new();
        for layer in &graph.layers {
            for (role, tensor, trained) in initial(layer) {
                weights.insert(name(layer, role), tensor.to_device(device).set_requires_grad(trained));
            }
        }
        Self { graph, weights, device }
    }

    /// The sum of the input of `like`, weighted by `kernel`.
    pub fn linear(like: &Graph, kernel: &Tensor) -> Self {
        let model = Self::new(Graph { layers: Vec::new(), ..*like }.head(like.input), Device::Cpu);
        let mut weight = model.weight(&model.graph.layers[0], "kernel").shallow_clone();
        tch::no_grad(|| weight.copy_(&(kernel.view([1, -1]) / like.input.head_scale())));
        model
    }

    /// The model with a convolution of one tap after its last layer. `kernel` goes by filter and channel.
    pub fn with_projection(mut self, kernel: &Tensor, bias: &Tensor) -> Self {
        self.graph.projected(self.graph.output(), bias.size()[0]);
        let layer = self.graph.layers.last().expect("it was just added");
        self.weights.insert(name(layer, "kernel"), kernel.view([bias.size()[0], -1, 1, 1, 1]));
        self.weights.insert(name(layer, "bias"), bias.shallow_clone());
        self
    }

    /// The weights that gradients change.
    pub fn trained(&self) -> impl Iterator<Item = (&String, &Tensor)> {
        self.weights.iter().filter(|(_, tensor)| tensor.requires_grad())
    }

    pub fn weight(&self, layer: &Layer, role: &str) -> &Tensor {
        &self.weights[&name(layer, role)]
    }

    /// A copy of the weights in main memory.
    pub fn snapshot(&self) -> Weights {
        self.weights
            .iter()
            .map(|(name, tensor)| (name.clone(), tensor.detach().to_device(Device::Cpu).copy()))
            .collect()
    }

    pub fn load(&mut self, weights: &Weights) -> Result<()> {
        let _guard = tch::no_grad_guard();
        for (name, tensor) in &mut self.weights {
            let stored = weights.get(name).with_context(|| format!("the stored network has no weight {name}"))?;
            ensure!(stored.size() == tensor.size(), "the stored weight {name} has another shape");
            tensor.copy_(stored);
        }
        Ok(())
    }

    /// Starts the last layer afresh, for another label.
    pub fn reset_head(&mut self) {
        let head = self.graph.layers.last().expect("a graph ends in its head");
        for (role, tensor, _) in initial(head) {
            tch::no_grad(|| self.weight(head, role).shallow_clone().copy_(&tensor));
        }
    }

    /// The mean input, where the network subtracts one.
    pub fn centre(&self) -> Option<Tensor> {
        let layer = self.graph.layers.iter().find(|layer| matches!(layer.op, Op::Centre))?;
        Some(self.weight(layer, "mean").shallow_clone())
    }

    /// One logit for each scan of a batch of pooled maps. CUDA works in mixed precision.
    pub fn logits(&self, input: &Tensor, mode: Mode) -> Tensor {
        tch::autocast(self.device.is_cuda(), || self.forward(input, mode)).to_kind(Kind::Float)
    }

    /// The last layer's output, in the input's precision on every device.
    pub fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        let _guard = matches!(mode, Mode::Score).then(tch::no_grad_guard);
        let layers = &self.graph.layers;
        let mut uses = vec![0; layers.len() + 1];
        layers.iter().flat_map(|layer| &layer.inputs).for_each(|value| uses[value.id] += 1);

        let mut values = vec![Some(input.to_device(self.device))];
        for layer in layers {
            let take = |value: &super::graph::Value| {
                uses[value.id] -= 1;
                let slot = &mut values[value.id];
                if uses[value.id] == 0 { slot.take() } else { slot.as_ref().map(Tensor::shallow_clone) }
            };
            let inputs = layer.inputs.iter().map(take).collect::<Option<_>>().expect("inputs come first");
            values.push(Some(self.apply(layer, inputs, mode)));
        }
        values.pop().flatten().expect("a graph ends in its head")
    }

    fn apply(&self, layer: &Layer, mut inputs: Vec<Tensor>, mode: Mode) -> Tensor {
        let weight = |role| self.weight(layer, role);
        let (training, momentum) = match mode {
            Mode::Train { norm_momentum } => (true, norm_momentum),
            Mode::Score => (false, 0.0),
        };
        let x = &inputs[0];
        match layer.op {
            Op::Centre => x - weight("mean"),
            Op::Conv { stride, padding, bias, .. } => {
                let like_input = |role| weight(role).to_kind(x.kind());
                x.conv3d(&like_input("kernel"), bias.then(|| like_input("bias")), [stride; 3], padding, [1; 3], 1)
            }
            Op::BatchNorm => {
                let [scale, offset, mean, variance] = ["scale", "offset", "mean", "variance"].map(|r| Some(weight(r)));
                x.batch_norm(scale, offset, mean, variance, training, momentum, NORM_EPSILON, true)
            }
            Op::Relu => inputs[0].relu_(),
            Op::MaxPool => x.max_pool3d([3; 3], [2; 3], [0; 3], [1; 3], false),
            Op::Upsample => x.upsample_nearest3d(layer.output.dims, None, None, None),
            Op::Concat => Tensor::cat(&inputs, 1),
            Op::Residual { scale: 1.0 } => x + &inputs[1],
            Op::Residual { scale } => x + &inputs[1] * scale,
            Op::GlobalAverage => x.mean_dim([2, 3, 4].as_slice(), true, None),
            Op::Head => {
                let features = x.flatten(1, -1).dropout(DROPOUT, training) * layer.inputs[0].head_scale();
                features.linear(weight("kernel"), Some(weight("bias"))).squeeze_dim(1)
            }
        }
    }
}

fn name(layer: &Layer, role: &str) -> String {
    format!("{:03}.{role}", layer.output.id)
}

/// A layer's weights: role, first value, and whether gradients change it.
fn initial(layer: &Layer) -> Vec<(&'static str, Tensor, bool)> {
    let (input, filters) = (layer.inputs[0], layer.output.channels);
    let full = |shape: &[i64], value: f64| Tensor::full(shape, value, tch::kind::FLOAT_CPU);
    let glorot = |shape: &[i64], fans: i64| {
        let limit = (6.0 / fans as f64).sqrt();
        full(shape, 0.0).uniform_(-limit, limit)
    };
    match layer.op {
        Op::Centre => vec![("mean", full(&input.shape(1), 0.0), false)],
        Op::Conv { kernel, bias, .. } => {
            let shape = [filters, input.channels, kernel[0], kernel[1], kernel[2]];
            let mut weights = vec![("kernel", glorot(&shape, (filters + input.channels) * volume(kernel)), true)];
            weights.extend(bias.then(|| ("bias", full(&[filters], 0.0), true)));
            weights
        }
        Op::BatchNorm => [("scale", 1.0, false), ("offset", 0.0, true), ("mean", 0.0, false), ("variance", 1.0, false)]
            .map(|(role, value, trained)| (role, full(&[filters], value), trained))
            .into(),
        Op::Head => vec![("kernel", glorot(&[1, input.len()], input.len() + 1), true), ("bias", full(&[1], 0.0), true)],
        Op::Relu | Op::MaxPool | Op::Upsample | Op::Concat | Op::Residual { .. } | Op::GlobalAverage => Vec::new(),
    }
}

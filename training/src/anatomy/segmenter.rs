//! A U-Net with a last layer for each protocol.
//!
//! The two protocols share every feature, and differ only in the linear layer that reads them. So the network has
//! no need to tell made-up images from real ones, which it would if one layer had to give both kinds of label.

use anyhow::{Result, ensure};
use sulcus_anatomy::field::INPUT_CHANNELS;
use tch::{Device, Kind, Tensor};

use super::protocol::Protocol;
use super::role::Role;
use crate::network::{Mode, Model};

/// The last layer's weights for FreeSurfer's protocol, and what is added to them for MUSE's.
const KERNELS: [&str; 2] = ["head.kernel", "muse.kernel"];
const BIASES: [&str; 2] = ["head.bias", "muse.bias"];

pub struct Segmenter {
    pub role: Role,
    pub model: Model,
    /// Of the activations while it trains.
    pub precision: Kind,
}

impl Segmenter {
    pub fn new(role: Role, device: Device) -> Self {
        let mut model = Model::new(role.trunk(), device);
        // Without batch norm, the first weights must keep the signal's size through each ReLU (He et al. 2015).
        for kernel in model.weights.values_mut().filter(|weight| weight.dim() == 5) {
            let deviation = (2.0 / kernel.get(0).numel() as f64).sqrt();
            drop(tch::no_grad(|| kernel.normal_(0.0, deviation)));
        }
        let (features, outputs) = (model.graph.output().channels, role.output_channels());
        for (names, shape) in [(KERNELS, &[outputs, features][..]), (BIASES, &[outputs])] {
            for name in names {
                model.weights.insert(name.into(), Tensor::zeros(shape, (Kind::Float, device)).set_requires_grad(true));
            }
        }
        #[cfg(target_arch = "x86_64")]
        let has_bfloat = device.is_cuda() || is_x86_feature_detected!("avx512bf16");
        #[cfg(not(target_arch = "x86_64"))]
        let has_bfloat = device.is_cuda();
        Self { role, model, precision: if has_bfloat { Kind::BFloat16 } else { Kind::Float } }
    }

    fn last_layer(&self, protocol: Option<Protocol>) -> [Tensor; 2] {
        let weights = &self.model.weights;
        [KERNELS, BIASES].map(|[own, added]| &weights[own] + &weights[added] * self.role.protocol_weight(protocol))
    }

    /// The outputs, by cell and channel.
    pub fn outputs(&self, input: &[f32], protocol: Option<Protocol>, precision: Kind) -> Tensor {
        let [z, y, x] = self.model.graph.input.dims;
        // Channels stay last in memory, which is the order that libtorch's fastest convolutions work in.
        let input = Tensor::from_slice(input).to_kind(precision).view([1, z, y, x, INPUT_CHANNELS as i64]);
        let features = self.model.forward(&input.permute([0, 4, 1, 2, 3]), Mode::Train { norm_momentum: 0.0 });
        let [kernel, bias] = self.last_layer(protocol).map(|weight| weight.to_kind(precision));
        features.permute([0, 2, 3, 4, 1]).flatten(0, 3).linear(&kernel, Some(bias))
    }

    /// The ONNX file that is shipped, once the runtime's own engine has given libtorch's answer for `input`.
    pub fn to_checked_onnx(&self, input: &[f32]) -> Result<Vec<u8>> {
        /// How far a logit may lie from libtorch's.
        const TOLERANCE: f32 = 0.02;
        let _guard = tch::no_grad_guard();
        let mut on_cpu = Self::new(self.role, Device::Cpu);
        on_cpu.model.load(&self.model.weights)?;
        let expected = values(&on_cpu.outputs(input, None, Kind::Float));
        let [kernel, bias] = on_cpu.last_layer(None);
        let onnx = on_cpu.model.with_projection(&kernel, &bias).to_channels_last_onnx();

        let found = sulcus_inference::Model::load_for_few_runs(onnx.clone())?.run(&[input])?.remove(0);
        let agrees = found.iter().zip(&expected).all(|(found, expected)| (found - expected).abs() <= TOLERANCE);
        ensure!(agrees, "the exported network does not give libtorch's answer");
        Ok(onnx)
    }
}

/// A tensor's values in single precision.
pub fn values(tensor: &Tensor) -> Vec<f32> {
    Vec::try_from(tensor.detach().flatten(0, -1).to_device(Device::Cpu).to_kind(Kind::Float)).expect("a flat tensor")
}

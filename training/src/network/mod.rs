//! Networks: defined in `designs` as a [`Graph`], run by libtorch in `model`, and exported in `onnx`.

mod designs;
mod graph;
mod model;
mod onnx;

use serde::{Deserialize, Serialize};

pub use designs::u_net;
pub use graph::Graph;
pub use model::{Mode, Model, Weights};

use crate::data::maps;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// Four convolutions on 3 mm maps, for small cohorts and for the CPU
    Compact,
    /// The paper's network: 54 million weights
    InceptionResnetV2,
}

/// Which network.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Network {
    pub kind: Kind,
    /// The compact network's first layer has this many filters.
    pub width: u16,
}

impl Network {
    pub const COMPACT: Self = Self { kind: Kind::Compact, width: 16 };

    pub fn graph(self) -> Graph {
        let (channels, dims) = (maps::CHANNELS.len() as i64, maps::DIMS.map(|size| size as i64));
        match self.kind {
            Kind::Compact => designs::compact(channels, dims, self.width.into()),
            Kind::InceptionResnetV2 => designs::inception_resnet_v2(channels, dims),
        }
    }
}

impl std::fmt::Display for Network {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.kind {
            Kind::Compact => write!(f, "compact 3D network of width {}", self.width),
            Kind::InceptionResnetV2 => write!(f, "3D Inception-ResNet-v2"),
        }
    }
}

//! The three networks, and how they differ.

use serde::{Deserialize, Serialize};
use sulcus_anatomy::field::{self, CELL_VOXELS, Field, INPUT_CHANNELS, LOCATOR_CHANNELS};
use sulcus_anatomy::{CLASSES, COARSE_CLASSES, FINE_CLASSES, Structure};

use super::protocol::Protocol;
use crate::network::{Graph, u_net};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// Finds the head's pose, at 5 mm
    Locator,
    /// Segments the whole cranium, at 2 mm
    Coarse,
    /// Segments the deep grey matter and the medial temporal lobe, at 1 mm
    Fine,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Locator => "locator",
            Self::Coarse => "coarse",
            Self::Fine => "fine",
        }
    }

    pub fn field(self) -> &'static Field {
        match self {
            Self::Locator => &field::LOCATOR,
            Self::Coarse => &field::COARSE,
            Self::Fine => &field::FINE,
        }
    }

    /// The locator has none.
    pub fn classes(self) -> Option<&'static [Structure; CLASSES]> {
        match self {
            Self::Locator => None,
            Self::Coarse => Some(&COARSE_CLASSES),
            Self::Fine => Some(&FINE_CLASSES),
        }
    }

    pub fn output_channels(self) -> i64 {
        self.classes().map_or(LOCATOR_CHANNELS, |_| CELL_VOXELS * CLASSES) as i64
    }

    /// The network without its last layer.
    pub fn trunk(self) -> Graph {
        let [x, y, z] = self.field().cells().dims.map(|count| count as i64);
        let (widths, last): ([i64; 3], &[i64]) = match self {
            Self::Locator => ([16, 32, 64], &[16]),
            Self::Coarse => ([32, 64, 96], &[32]),
            Self::Fine => ([32, 64, 96], &[32, 64]),
        };
        u_net(INPUT_CHANNELS as i64, [z, y, x], widths, last)
    }

    /// How far the network's answer lies from FreeSurfer's protocol, at 0, toward MUSE's, at 1.
    /// `None` asks for the answer that is shipped.
    pub fn protocol_weight(self, protocol: Option<Protocol>) -> f64 {
        match (protocol, self) {
            (Some(Protocol::FreeSurfer), _) => 0.0,
            (Some(Protocol::Muse), _) => 1.0,
            // One protocol was learnt from sharp made-up images and the other from blurred real ones.
            (None, Self::Fine) => 0.5,
            // FreeSurfer's cavity reaches the skull, and MUSE's stops short of it.
            (None, Self::Locator | Self::Coarse) => 0.0,
        }
    }
}

//! Loads the networks, and runs one on a scan.

use multiversion::multiversion;
use rayon::prelude::*;
use sulcus_inference::Model;
use sulcus_volume::Volume;

use crate::field::{COARSE, FINE, Field, LOCATOR};
use crate::{CLASSES, softmax};

/// Each class's share of a voxel, in 255ths.
pub type Shares = [u8; CLASSES];

/// The shares as fractions.
#[inline(always)]
pub fn unpack(shares: Shares) -> [f32; CLASSES] {
    let mut fractions = [0.0; CLASSES];
    for class in 0..CLASSES {
        fractions[class] = f32::from(shares[class]) * (1.0 / 255.0);
    }
    fractions
}

/// The three networks, ready to run.
pub struct Networks {
    pub(crate) locator: Network,
    pub(crate) coarse: Network,
    pub(crate) fine: Network,
}

impl Networks {
    /// Loads the weights that are built into the program.
    pub fn shipped() -> Self {
        let locator = Network::new(&LOCATOR, include_bytes!("../assets/locator.onnx"));
        let (coarse, fine) = rayon::join(
            || Network::new(&COARSE, include_bytes!("../assets/coarse.onnx")),
            || Network::new(&FINE, include_bytes!("../assets/fine.onnx")),
        );
        Self { locator, coarse, fine }
    }
}

pub(crate) struct Network {
    field: &'static Field,
    model: Model,
}

impl Network {
    fn new(field: &'static Field, onnx: &[u8]) -> Self {
        Self { field, model: Model::load_for_few_runs(onnx.into()).expect("the embedded networks are valid") }
    }

    /// The outputs for an image on the field's voxels.
    pub fn run(&self, image: &Volume) -> Vec<f32> {
        self.model.run(&[&self.field.input(image)]).expect("the input fits the network").remove(0)
    }

    /// A segmenter's classes for an image on the field's voxels.
    pub fn segment(&self, image: &Volume) -> Volume<Shares> {
        let (outputs, [nx, ny, _]) = (self.run(image), self.field.dims);
        let mut shares = Volume::filled(image.grid, [0; CLASSES]);
        let slices = shares.data.par_chunks_mut(nx * ny).enumerate();
        slices.for_each(|(k, slice)| read_slice(self.field, outputs.as_chunks().0, k, slice));
        shares
    }
}

#[multiversion(targets = "simd")]
fn read_slice(field: &Field, logits: &[[f32; CLASSES]], k: usize, slice: &mut [Shares]) {
    for (j, row) in slice.chunks_mut(field.dims[0]).enumerate() {
        for (i, shares) in row.iter_mut().enumerate() {
            for (share, probability) in shares.iter_mut().zip(softmax(&logits[field.slot([i, j, k])])) {
                // Adding 2^23 rounds to a whole number in the lowest bits. A checked cast would not vectorise.
                *share = (probability * 255.0 + 8_388_608.0).to_bits() as u8;
            }
        }
    }
}

/// How sure a segmenter is of some of its classes: the mean probability that it gives them where it finds them.
/// It is 1 for sharp borders, and falls as they blur.
pub(crate) fn confidence<'a>(voxels: impl Iterator<Item = &'a Shares>, share: impl Fn(&Shares) -> u32) -> f64 {
    let add = |(sum, squares): (u64, u64), share: u32| (sum + u64::from(share), squares + u64::from(share * share));
    let (sum, squares) = voxels.map(share).fold((0, 0), add);
    squares as f64 / (255 * sum.max(1)) as f64
}

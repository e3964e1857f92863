//! The random numbers behind one training image.

use std::ops::Range;
use std::sync::LazyLock;

use nalgebra::{Matrix3, Vector3};
use rand::prelude::*;
use rand_distr::StandardNormal;
use sulcus_volume::{Affine, Grid, Volume};

/// The side of the cubes of noise. A power of two, so that an index wraps by a mask.
const SIDE: usize = 128;

/// Cubes of noise with a standard deviation of 1: white, fine-grained and blotchy. Reading them from a random
/// place is much faster than drawing and smoothing new noise for each image.
static NOISE: LazyLock<[Vec<f32>; 3]> = LazyLock::new(|| {
    let grid: Grid = Grid { dims: [SIDE; 3], to_world: Affine::new(Matrix3::identity(), Vector3::zeros()) };
    let mut random = Random::new(&[]);
    [0.0, 1.2, 4.0].map(|sigma| {
        let noise =
            Volume::new(grid, (0..grid.voxels()).map(|_| random.normal(1.0)).collect()).blurred([sigma; 3]).data;
        let variance = noise.iter().map(|&value| f64::from(value * value)).sum::<f64>() / noise.len() as f64;
        noise.iter().map(|value| value / variance.sqrt() as f32).collect()
    })
});

/// The size of a texture's features.
#[derive(Clone, Copy)]
pub enum Grain {
    White,
    Fine,
    Blotchy,
}

/// Noise that repeats through all of space.
#[derive(Clone, Copy)]
pub struct Texture {
    cube: &'static [f32],
    start: [usize; 3],
}

impl Texture {
    #[inline(always)]
    pub fn at(&self, [i, j, k]: [usize; 3]) -> f32 {
        let wrap = |index: usize, axis: usize| (index + self.start[axis]) % SIDE;
        self.cube[(wrap(k, 2) * SIDE + wrap(j, 1)) * SIDE + wrap(i, 0)]
    }
}

pub struct Random(StdRng);

impl Random {
    /// The same keys, of which there may be four, always give the same numbers.
    pub fn new(keys: &[u64]) -> Self {
        let mut seed = [0; 32];
        seed.chunks_mut(8).zip(keys).for_each(|(part, key)| part.copy_from_slice(&key.to_le_bytes()));
        Self(StdRng::from_seed(seed))
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.0.random_bool(probability)
    }

    pub fn uniform(&mut self, range: Range<f32>) -> f32 {
        self.0.random_range(range)
    }

    /// Uniform in the logarithm.
    pub fn ratio(&mut self, range: Range<f32>) -> f32 {
        self.uniform(range.start.ln()..range.end.ln()).exp()
    }

    /// From 0 to `limit`, and mostly small.
    pub fn mostly_small(&mut self, limit: f32) -> f32 {
        limit * self.uniform(0.0..1.0).powi(2)
    }

    pub fn normal(&mut self, deviation: f32) -> f32 {
        deviation * self.0.sample::<f32, _>(StandardNormal)
    }

    pub fn below(&mut self, count: usize) -> usize {
        self.0.random_range(0..count)
    }

    pub fn one_of<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len())]
    }

    pub fn vector(&mut self, deviation: f32) -> Vector3<f64> {
        Vector3::from_fn(|_, _| self.normal(deviation).into())
    }

    pub fn direction(&mut self) -> Vector3<f64> {
        self.vector(1.0).normalize()
    }

    pub fn texture(&mut self, grain: Grain) -> Texture {
        Texture { cube: &NOISE[grain as usize], start: [(); 3].map(|()| self.below(SIDE)) }
    }
}

//! The layers that take over from tract's: threaded, vectorised, on channels-last volumes.
//!
//! Every `unsafe fn` here has one contract: each [`Volume`] and pointer is valid for the sizes that the layer was
//! built for, no other thread uses what is written, and the [`Isa`] is one that this processor has.
#![allow(unsafe_op_in_unsafe_fn, clippy::needless_range_loop)]

#[macro_use]
mod simd;

mod convolution;
mod direct;
mod kernel;
mod pointwise;
mod pool;
mod prefetch;
mod scheme;
mod toom_cook;
mod transpose;
mod winograd;

use std::cell::RefCell;
use std::ops::Range;

pub use convolution::Convolution;
pub use pointwise::{Finish, Pointwise};
pub use pool::{Pool, Statistic};
pub use scheme::{Problem, Scheme};
pub use simd::Isa;
use simd::MAX_LANES;
pub use transpose::transpose;

/// Depth, height and width.
pub type Size = [usize; 3];

/// A pointer that threads share, each writing its own part.
#[derive(Clone, Copy)]
pub struct Shared(pub *mut f32);

// SAFETY: only the module's unsafe functions go through the pointer, under the contract above.
unsafe impl Send for Shared {}
// SAFETY: as for `Send`.
unsafe impl Sync for Shared {}

impl Shared {
    pub fn at(self, offset: usize) -> *mut f32 {
        self.0.wrapping_add(offset)
    }
}

/// Voxels in row-major order, each a run of channels.
#[derive(Clone, Copy)]
pub struct Volume {
    pub data: Shared,
    pub size: Size,
    pub channels: usize,
    /// Floats from one voxel to the next: more than `channels` inside a concatenation.
    pub pitch: usize,
}

impl Volume {
    fn voxel(&self, index: usize) -> *mut f32 {
        self.data.at(index * self.pitch)
    }

    /// The address of a voxel, or null in the padding.
    #[inline(always)]
    fn at(&self, position: [isize; 3]) -> *const f32 {
        let [d, h, w] = position.map(|p| p as usize);
        let inside = d < self.size[0] && h < self.size[1] && w < self.size[2];
        if inside { self.voxel(index(self.size, [d, h, w])) } else { std::ptr::null() }
    }
}

/// How a filter slides over a volume.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub taps: Size,
    pub stride: Size,
    pub dilation: Size,
    pub pad_before: Size,
    pub pad_after: Size,
}

impl Window {
    /// One tap, which leaves a volume as it is.
    pub const POINT: Window =
        Window { taps: [1; 3], stride: [1; 3], dilation: [1; 3], pad_before: [0; 3], pad_after: [0; 3] };

    /// Where the first tap of an output voxel falls in the input.
    #[inline(always)]
    fn origin(&self, output: Size) -> [isize; 3] {
        std::array::from_fn(|axis| (output[axis] * self.stride[axis]) as isize - self.pad_before[axis] as isize)
    }

    /// The part of an input's axis that some outputs read.
    #[inline(always)]
    fn reach(&self, axis: usize, outputs: Range<usize>, input: usize) -> Range<usize> {
        let start = outputs.start * self.stride[axis];
        let end = (outputs.end - 1) * self.stride[axis] + (self.taps[axis] - 1) * self.dilation[axis] + 1;
        start.saturating_sub(self.pad_before[axis]).min(input)..end.saturating_sub(self.pad_before[axis]).min(input)
    }
}

pub fn count(size: Size) -> usize {
    size[0] * size[1] * size[2]
}

#[inline(always)]
fn index(size: Size, [d, h, w]: Size) -> usize {
    (d * size[1] + h) * size[2] + w
}

#[inline(always)]
fn position(size: Size, index: usize) -> Size {
    [index / size[2] / size[1], index / size[2] % size[1], index % size[2]]
}

#[inline(always)]
fn shifted(origin: [isize; 3], by: Size) -> [isize; 3] {
    std::array::from_fn(|axis| origin[axis] + by[axis] as isize)
}

/// Aligned space of this thread's own, valid until the next call.
fn workspace(floats: usize) -> *mut f32 {
    thread_local!(static SPACE: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) });
    SPACE.with_borrow_mut(|space| {
        space.resize(space.len().max(floats + MAX_LANES), 0.0);
        space.as_mut_ptr().wrapping_add(space.as_ptr().align_offset(MAX_LANES * size_of::<f32>()))
    })
}

fn positions(size: Size) -> impl Iterator<Item = Size> {
    (0..count(size)).map(move |index| position(size, index))
}

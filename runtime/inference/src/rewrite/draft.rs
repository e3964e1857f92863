//! A region while it is being gathered: steps that later nodes can still be fused into.

use tract_onnx::tract_core::internal::*;

use super::Options;
use super::region::{Layer, Place, Region, Step};
use crate::layers::{Convolution, Finish, Isa, Pointwise, Pool, Problem, Scheme, Size, count};
use crate::memory::place;

const CACHE_LINE_FLOATS: usize = 16;

/// An index into [`Draft::volumes`].
pub type VolumeId = usize;

#[derive(Default)]
pub struct Draft {
    volumes: Vec<Shape>,
    steps: Vec<DraftStep>,
}

struct Shape {
    size: Size,
    channels: usize,
    /// The concatenation that it is written straight into, and its first channel there.
    within: Option<(VolumeId, usize)>,
}

pub enum Work {
    /// From the region's next input, whose strides go by depth, height, width and channel.
    Import([usize; 4]),
    /// To the region's next output, of this shape and these strides.
    Export(TVec<usize>, [usize; 4]),
    Pool(Pool),
    Convolve(Problem, Arc<Tensor>),
    Copy,
}

/// After convolving or copying: `rectify(scale * x + bias + residual)`.
pub struct Tail {
    pub scale: Vec<f32>,
    pub bias: Vec<f32>,
    pub residual: Option<VolumeId>,
    pub negative_slope: f32,
}

/// The parts of a [`Tail`], in the order in which they apply.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Stage {
    Affine,
    Residual,
    Activation,
}

struct DraftStep {
    name: String,
    work: Work,
    input: VolumeId,
    output: VolumeId,
    tail: Tail,
}

impl Draft {
    pub fn volume(&mut self, size: Size, channels: usize) -> VolumeId {
        self.volumes.push(Shape { size, channels, within: None });
        self.volumes.len() - 1
    }

    pub fn shape(&self, volume: VolumeId) -> (Size, usize) {
        (self.volumes[volume].size, self.volumes[volume].channels)
    }

    /// An import or an export names its one volume twice.
    pub fn push(&mut self, name: &str, work: Work, input: VolumeId, output: VolumeId) -> &mut Tail {
        let channels = self.volumes[output].channels;
        let tail = Tail { scale: vec![1.0; channels], bias: vec![0.0; channels], residual: None, negative_slope: 1.0 };
        &mut self.steps.push_mut(DraftStep { name: name.into(), work, input, output, tail }).tail
    }

    /// The step that writes `volume`, if `stage` can still be added to it.
    pub fn open_step(&self, volume: VolumeId, stage: Stage) -> Option<usize> {
        let index = self.steps.iter().rposition(|step| step.output == volume)?;
        let DraftStep { work, tail, .. } = &self.steps[index];
        let open = tail.negative_slope == 1.0 && (tail.residual.is_none() || stage == Stage::Activation);
        (open && matches!(work, Work::Convolve(..) | Work::Copy)).then_some(index)
    }

    /// A tail in which to apply `stage` to `volume`, and the volume that results: the same one if nothing else
    /// reads it and its step is open, and otherwise a copy.
    pub fn extend(&mut self, name: &str, volume: VolumeId, exclusive: bool, stage: Stage) -> (&mut Tail, VolumeId) {
        if exclusive && let Some(index) = self.open_step(volume, stage) {
            // Last, because a residual may have been computed since.
            let step = self.steps.remove(index);
            return (&mut self.steps.push_mut(step).tail, volume);
        }
        let copy = self.volume(self.volumes[volume].size, self.volumes[volume].channels);
        (self.push(name, Work::Copy, volume, copy), copy)
    }

    /// Joins channels. Only a part that already lies in another concatenation is copied.
    pub fn concatenate(&mut self, name: &str, parts: &[VolumeId]) -> VolumeId {
        let whole = self.volume(self.volumes[parts[0]].size, 0);
        for &part in parts {
            let free = self.volumes[part].within.is_none();
            let part = if free { part } else { self.extend(name, part, false, Stage::Affine).1 };
            self.volumes[part].within = Some((whole, self.volumes[whole].channels));
            self.volumes[whole].channels += self.volumes[part].channels;
        }
        whole
    }

    /// The outermost concatenation that holds a volume, and the volume's first channel in it.
    fn root(&self, mut volume: VolumeId) -> (VolumeId, usize) {
        let mut channel = 0;
        while let Some((whole, first)) = self.volumes[volume].within {
            (volume, channel) = (whole, channel + first);
        }
        (volume, channel)
    }

    /// Lays out in one arena the volumes and each step's scratch space, and gives the arena's size. All in floats.
    fn lay_out(&self, scratch: &[usize]) -> (Vec<Place>, Vec<usize>, usize) {
        let mut blocks = vec![(0, 0..0); self.volumes.len()];
        for (index, step) in self.steps.iter().enumerate() {
            for volume in [step.input, step.output].into_iter().chain(step.tail.residual) {
                let root = self.root(volume).0;
                let Shape { size, channels, .. } = self.volumes[root];
                let born = if blocks[root].1.is_empty() { index } else { blocks[root].1.start };
                blocks[root] = ((count(size) * channels).next_multiple_of(CACHE_LINE_FLOATS), born..index + 1);
            }
        }
        blocks.extend(scratch.iter().enumerate().map(|(index, &floats)| (floats, index..index + 1)));
        let offsets = place(&blocks);
        let locate = |(volume, &Shape { size, channels, .. })| {
            let (root, channel) = self.root(volume);
            Place { offset: offsets[root] + channel, size, channels, pitch: self.volumes[root].channels }
        };
        let floats = offsets.iter().zip(&blocks).map(|(offset, block)| offset + block.0).max().unwrap_or(0);
        (self.volumes.iter().enumerate().map(locate).collect(), offsets[self.volumes.len()..].to_vec(), floats)
    }

    /// Chooses a scheme for each convolution, packs its weights and lays out the arena.
    pub fn finish(self, options: &mut Options) -> TractResult<Region> {
        let problem = |step: &DraftStep| if let Work::Convolve(problem, _) = step.work { Some(problem) } else { None };
        let problems: Vec<Problem> = self.steps.iter().filter_map(problem).collect();
        let schemes = (options.choose)(&problems, options.isa, options.spare_bytes.saturating_sub(options.extra_bytes));
        options.extra_bytes += schemes.iter().map(Scheme::extra_bytes).sum::<usize>();
        let mut schemes = schemes.into_iter();
        let layers =
            self.steps.iter().map(|step| step.build(options.isa, &mut schemes)).collect::<TractResult<Vec<_>>>()?;
        let scratch =
            |(_, layer): &(_, Layer)| if let Layer::Convolution(layer) = layer { layer.scratch_floats() } else { 0 };
        let (places, scratch, floats) = self.lay_out(&layers.iter().map(scratch).collect::<Vec<_>>());
        let steps = self.steps.into_iter().zip(layers).zip(scratch).map(|((step, (operator, layer)), scratch)| {
            let (input, output) = (places[step.input], places[step.output]);
            let residual = step.tail.residual.map(|volume| places[volume]);
            Step { name: step.name, operator, layer, input, residual, output, scratch }
        });
        Ok(Region { steps: steps.collect(), arena_floats: floats })
    }
}

impl DraftStep {
    /// The layer, with a name for its operator.
    fn build(&self, isa: Isa, schemes: &mut impl Iterator<Item = Scheme>) -> TractResult<(String, Layer)> {
        let Tail { scale, bias, negative_slope, .. } = &self.tail;
        let finish = Finish::new(bias, *negative_slope);
        Ok(match &self.work {
            Work::Import(strides) => ("To channels-last".into(), Layer::Import(*strides)),
            Work::Export(shape, strides) => ("From channels-last".into(), Layer::Export(shape.clone(), *strides)),
            Work::Pool(pool) => (format!("Pool, {:?}", pool.statistic), Layer::Pool(*pool)),
            Work::Copy => ("Pointwise".into(), Layer::Pointwise(Pointwise::new(isa, scale, finish))),
            Work::Convolve(_, weights) => {
                let scheme = schemes.next().context("a convolution has no scheme")?;
                let layer = Convolution::new(scheme, weights.try_as_plain_ram()?.as_slice()?, scale, finish)?;
                (scheme.operator(), Layer::Convolution(Box::new(layer)))
            }
        })
    }
}

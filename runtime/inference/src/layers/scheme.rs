//! The ways to compute a convolution, what each costs, and the layout of its work.

use super::kernel::Kernel;
use super::simd::MAX_LANES;
use super::toom_cook::{RULES, Rule};
use super::{Isa, Size, Window, count, position};

/// Allows tiles of 4 x 4 x 4, whose error is about 1e-5 of a typical output.
const MAX_ERROR_GROWTH: f32 = 30.0;

/// What the transformed weights of a region may add to its memory. Past this they save little time.
const MAX_EXTRA_BYTES: usize = 96 << 20;
/// The cost of reading a byte of weights from main memory once a run, and from the last cache once a block.
const MEMORY_CYCLES_PER_BYTE: f64 = 0.25;
const CACHE_CYCLES_PER_BYTE: f64 = 0.03;
/// The cost of making a byte of transformed weights, page faults included.
const TRANSFORM_CYCLES_PER_BYTE: f64 = 2.5;
/// The packed inputs of a block take half the size of the weights, within these bounds.
const BLOCK_BYTES: [usize; 2] = [256 << 10, 16 << 20];
/// Each panel of weights that is read serves at least this many groups.
const MIN_BLOCK_GROUPS: usize = 4;

/// The sizes of a convolution.
#[derive(Clone, Copy, Debug)]
pub struct Problem {
    pub window: Window,
    pub output: Size,
    pub channels: usize,
    pub filters: usize,
}

/// One way to compute a convolution. The output is cut into tiles, tiles go through the matrix kernel in groups,
/// and groups go through the caches in blocks.
#[derive(Clone, Copy, Debug)]
pub struct Scheme {
    pub(super) problem: Problem,
    pub(super) isa: Isa,
    pub(super) kernel: Kernel,
    /// Winograd's rule for each axis. Without them a tile is one voxel, and its window is one long product.
    pub(super) rules: Option<[&'static Rule; 3]>,
}

/// How the tiles are shared out, and where a block's values lie in its scratch memory. Sizes are in floats.
#[derive(Clone, Copy)]
pub(super) struct Blocking {
    pub block_groups: usize,
    /// Threads that each take whole blocks. With none, all threads work on one block at a time.
    pub workers: usize,
    /// From one product's packed groups to the next's.
    pub slot: usize,
    /// Where the packed groups start. The sums start at 0.
    pub packed: usize,
    pub block_floats: usize,
    /// The scheme's figures of the same names, which the innermost loop should not compute again.
    pub depth: usize,
    pub group_floats: usize,
    pub panel_floats: usize,
    pub sum_pitch: usize,
}

impl Blocking {
    pub fn scratch_floats(&self) -> usize {
        self.block_floats * self.workers.max(1)
    }
}

impl Scheme {
    /// Every scheme that computes the problem accurately.
    pub fn all(problem: Problem, isa: Isa) -> Vec<Scheme> {
        let Window { taps, stride, dilation, .. } = problem.window;
        let fitting = |axis: usize| {
            let fits = move |rule: &&Rule| rule.taps == 1 || (rule.stride == stride[axis] && dilation[axis] == 1);
            RULES.iter().filter(move |rule| rule.taps == taps[axis]).filter(fits)
        };
        let tilings = fitting(0).flat_map(|d| fitting(1).flat_map(move |h| fitting(2).map(move |w| [d, h, w])));
        let accurate =
            |rules: &[&Rule; 3]| rules.iter().map(|rule| rule.error_growth()).product::<f32>() < MAX_ERROR_GROWTH;
        let tilings = tilings.filter(|_| count(taps) > 1).filter(accurate).map(Some).chain([None]);
        tilings.flat_map(|rules| isa.kernels().map(move |kernel| Scheme { problem, isa, kernel, rules })).collect()
    }

    /// The fastest schemes for a region's convolutions that fit in `spare_bytes`. Weights are charged a price by the
    /// byte, which rises until they do.
    pub fn fastest(problems: &[Problem], isa: Isa, spare_bytes: usize) -> Vec<Scheme> {
        Scheme::cheapest(problems, isa, spare_bytes, MEMORY_CYCLES_PER_BYTE)
    }

    /// As [`Scheme::fastest`], counting the time to transform the weights against two runs.
    pub fn soonest(problems: &[Problem], isa: Isa, spare_bytes: usize) -> Vec<Scheme> {
        Scheme::cheapest(problems, isa, spare_bytes, MEMORY_CYCLES_PER_BYTE + TRANSFORM_CYCLES_PER_BYTE / 2.0)
    }

    fn cheapest(problems: &[Problem], isa: Isa, spare_bytes: usize, mut price: f64) -> Vec<Scheme> {
        let costed = |&problem| {
            Scheme::all(problem, isa)
                .into_iter()
                .map(|scheme| (scheme, scheme.cycles(), scheme.extra_bytes()))
                .collect()
        };
        let candidates: Vec<Vec<(Scheme, f64, usize)>> = problems.iter().map(costed).collect();
        loop {
            let cost = |&(_, cycles, bytes): &(Scheme, f64, usize)| cycles + price * bytes as f64;
            let cheapest =
                candidates.iter().filter_map(|schemes| schemes.iter().min_by(|a, b| cost(a).total_cmp(&cost(b))));
            let schemes: Vec<Scheme> = cheapest.map(|candidate| candidate.0).collect();
            let extra_bytes: usize = schemes.iter().map(Scheme::extra_bytes).sum();
            let scratch_floats = schemes.iter().map(|scheme| scheme.blocking().scratch_floats()).max().unwrap_or(0);
            let fits = extra_bytes <= MAX_EXTRA_BYTES && extra_bytes + scratch_floats * size_of::<f32>() <= spare_bytes;
            if fits || price > 1e6 {
                return schemes;
            }
            price *= 1.2;
        }
    }

    /// What the packed weights take beyond the plain ones.
    pub fn extra_bytes(&self) -> usize {
        let Problem { window, channels, filters, .. } = self.problem;
        (self.panels() * self.panel_floats() - count(window.taps) * channels * filters) * size_of::<f32>()
    }

    /// A name for the table of layers.
    pub fn operator(&self) -> String {
        let [d, h, w] = self.problem.window.taps;
        let strided = if count(self.problem.window.stride) > 1 { " strided" } else { "" };
        match self.rules.map(|rules| rules.map(|rule| rule.outputs)) {
            Some([td, th, tw]) => format!("Conv {d}x{h}x{w}{strided}, Winograd {td}x{th}x{tw}"),
            None => format!("Conv {d}x{h}x{w}{strided}"),
        }
    }

    /// An estimate of the time on one core.
    fn cycles(&self) -> f64 {
        let (products, points) = (count(self.products()), count(self.points()));
        let Kernel { step_cycles, call_cycles, group, .. } = self.kernel;
        let multiply = self.panels() * (products * self.depth() * step_cycles + points * call_cycles);
        let (packed, sums) = (products * self.group_floats(), points * group * self.sum_pitch());
        let [cycles_in, cycles_out] = if self.rules.is_some() { [12, 8] } else { [3, 3] };
        let transform = (cycles_in * packed + cycles_out * sums) / self.isa.lanes();
        let weight_bytes = (self.panels() * self.panel_floats() * size_of::<f32>()) as f64;
        let blocks = self.groups().div_ceil(2 * self.cached_groups()) as f64;
        self.groups() as f64 * (multiply + transform) as f64 + weight_bytes * blocks * CACHE_CYCLES_PER_BYTE
    }

    fn per_axis(&self, size: impl Fn(&Rule) -> usize) -> Size {
        self.rules.map_or([1; 3], |rules| rules.map(size))
    }

    pub(super) fn tile(&self) -> Size {
        self.per_axis(|rule| rule.outputs)
    }

    pub(super) fn products(&self) -> Size {
        self.per_axis(|rule| rule.length)
    }

    pub(super) fn points(&self) -> Size {
        self.per_axis(|rule| rule.points)
    }

    pub(super) fn filter_rows(&self) -> Size {
        self.per_axis(|rule| rule.filter_rows)
    }

    pub(super) fn tiles(&self) -> Size {
        let tile = self.tile();
        std::array::from_fn(|axis| self.problem.output[axis].div_ceil(tile[axis]))
    }

    /// The first output voxel of a tile.
    pub(super) fn corner(&self, tile: usize) -> Size {
        let (at, size) = (position(self.tiles(), tile), self.tile());
        std::array::from_fn(|axis| at[axis] * size[axis])
    }

    pub(super) fn groups(&self) -> usize {
        count(self.tiles()).div_ceil(self.kernel.group)
    }

    pub(super) fn panels(&self) -> usize {
        self.problem.filters.div_ceil(self.kernel.panel)
    }

    /// The length of the sum in one product.
    pub(super) fn depth(&self) -> usize {
        self.problem.channels * if self.rules.is_some() { 1 } else { count(self.problem.window.taps) }
    }

    pub(super) fn panel_floats(&self) -> usize {
        count(self.filter_rows()) * self.depth() * self.kernel.panel
    }

    /// One product of one group, with room for the last vectors that packing writes.
    pub(super) fn group_floats(&self) -> usize {
        let lanes = self.isa.lanes();
        let overhang = if self.rules.is_some() { 0 } else { lanes };
        (self.depth().next_multiple_of(lanes) + overhang) * self.kernel.group
    }

    /// From one tile's sums to the next's.
    pub(super) fn sum_pitch(&self) -> usize {
        self.panels() * self.kernel.panel
    }

    fn slot_floats_per_group(&self) -> usize {
        self.group_floats().max(self.kernel.group * self.sum_pitch())
    }

    /// A block is small enough for the caches, unless reading all the weights for each would cost more.
    fn cached_groups(&self) -> usize {
        let group_bytes = count(self.products()) * self.slot_floats_per_group() * size_of::<f32>();
        let weight_bytes = self.panels() * self.panel_floats() * size_of::<f32>();
        ((weight_bytes / 2).clamp(BLOCK_BYTES[0], BLOCK_BYTES[1]) / group_bytes).max(MIN_BLOCK_GROUPS)
    }

    pub(super) fn blocking(&self) -> Blocking {
        let (threads, groups) = (rayon::current_num_threads(), self.groups());
        let together = threads > 1 && groups.div_ceil(self.cached_groups()) < 2 * threads;
        let blocks = match together {
            true => groups.div_ceil((2 * self.cached_groups()).max(threads)),
            false => groups.div_ceil(self.cached_groups()).next_multiple_of(threads),
        };
        let block_groups = groups.div_ceil(blocks);
        // An odd number of cache lines keeps the slots out of each other's cache sets.
        let slot = ((block_groups * self.slot_floats_per_group()).div_ceil(MAX_LANES) | 1) * MAX_LANES;
        // A thread on its own writes each sum over the product that it has just used, which is still in its cache.
        let packed = if together { count(self.products()) * slot } else { slot };
        let block_floats = packed + count(self.products()) * slot + MAX_LANES;
        Blocking {
            block_groups,
            workers: if together { 0 } else { threads },
            slot,
            packed,
            block_floats,
            depth: self.depth(),
            group_floats: self.group_floats(),
            panel_floats: self.panel_floats(),
            sum_pitch: self.sum_pitch(),
        }
    }
}

//! Asks for memory between calls of the matrix kernel, so that it arrives while the core multiplies.

use std::ops::Range;

use super::convolution::Job;
use super::{Volume, Window, index};

const LINE_FLOATS: usize = 16;
/// More requests at once would stall the core.
const MAX_LINES_PER_STEP: usize = 64;

/// Runs of memory that will be used soon, asked for in equal shares.
#[derive(Default)]
pub struct Ahead {
    /// Addresses and cache lines still to ask for, the next one last.
    runs: Vec<(*const f32, usize)>,
    share: usize,
}

impl Ahead {
    /// Plans to ask, over so many steps, for what finishing `tiles` and packing `next` will touch.
    pub fn plan(&mut self, job: &Job, tiles: Range<usize>, next: Range<usize>, steps: usize) {
        self.runs.clear();
        for volume in job.residual.iter().chain([&job.output]) {
            self.add(job, volume, &Window::POINT, tiles.clone());
        }
        self.add(job, &job.input, &job.scheme.problem.window, next);
        self.runs.reverse();
        self.share = self.runs.iter().map(|run| run.1).sum::<usize>().div_ceil(steps).min(MAX_LINES_PER_STEP);
    }

    fn add(&mut self, job: &Job, volume: &Volume, window: &Window, mut tiles: Range<usize>) {
        let tile = job.scheme.tile();
        while !tiles.is_empty() {
            let corner = job.scheme.corner(tiles.start);
            let in_row = tiles.len().min((job.output.size[2] - corner[2]).div_ceil(tile[2]));
            let reach = |axis: usize, tiles: usize| {
                window.reach(axis, corner[axis]..corner[axis] + tiles * tile[axis], volume.size[axis])
            };
            let widths = reach(2, in_row);
            let (runs, voxels) = if volume.pitch == volume.channels { (1, widths.len()) } else { (widths.len(), 1) };
            let lines = (voxels * volume.channels).div_ceil(LINE_FLOATS);
            for d in reach(0, 1) {
                for h in reach(1, 1) {
                    let first = index(volume.size, [d, h, widths.start]);
                    self.runs.extend((first..first + runs).map(|voxel| (volume.voxel(voxel).cast_const(), lines)));
                }
            }
            tiles.start += in_row;
        }
    }

    #[inline]
    pub fn step(&mut self) {
        let mut left = self.share;
        while left > 0
            && let Some((start, lines)) = self.runs.last_mut()
        {
            let now = left.min(*lines);
            (0..now).for_each(|line| prefetch(start.wrapping_add(line * LINE_FLOATS)));
            (*start, *lines, left) = (start.wrapping_add(now * LINE_FLOATS), *lines - now, left - now);
            if *lines == 0 {
                self.runs.pop();
            }
        }
    }
}

#[inline(always)]
fn prefetch(_address: *const f32) {
    // SAFETY: a prefetch reads nothing, whatever the address, and every x86-64 has the instruction.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address.cast());
    }
}

//! A grid with a value in each voxel.

use nalgebra::{Matrix3, Vector3};
use rayon::prelude::*;

use crate::{Affine, Grid, Point, Scanner};

/// The most voxels that a reader accepts in one image: a whole head at 0.45 mm.
pub const MAX_VOXELS: usize = 512 * 512 * 512;

/// Values of type `T` on a grid in space `S`.
#[derive(Clone, Debug, PartialEq)]
pub struct Volume<T = f32, S = Scanner> {
    /// Where the voxels lie.
    pub grid: Grid<S>,
    /// One value for each voxel, the first index running fastest.
    pub data: Vec<T>,
}

impl<T: Copy + Send + Sync, S: Sync> Volume<T, S> {
    /// Pairs a grid with its values.
    ///
    /// # Panics
    /// If there is not exactly one value for each voxel.
    pub fn new(grid: Grid<S>, data: Vec<T>) -> Self {
        assert_eq!(grid.voxels(), data.len(), "one value for each voxel");
        Self { grid, data }
    }

    /// The same value everywhere.
    pub fn filled(grid: Grid<S>, value: T) -> Self {
        Self::new(grid, vec![value; grid.voxels()])
    }

    /// Computes each voxel from its indices, on all threads.
    pub fn from_fn(grid: Grid<S>, value: impl Fn([usize; 3]) -> T + Sync) -> Self
    where
        T: Default,
    {
        let [nx, ny, _] = grid.dims;
        let mut volume = Self::filled(grid, T::default());
        volume.data.par_chunks_mut(nx).enumerate().with_min_len(ny).for_each(|(row, out)| {
            for (i, out) in out.iter_mut().enumerate() {
                *out = value([i, row % ny, row / ny]);
            }
        });
        volume
    }

    /// The value of one voxel.
    #[inline]
    pub fn at(&self, voxel: [usize; 3]) -> T {
        self.data[self.grid.index(voxel)]
    }

    /// Applies a function to each value, on all threads.
    pub fn map<U: Copy + Send + Sync>(&self, function: impl Fn(T) -> U + Sync) -> Volume<U, S> {
        Volume::new(self.grid, self.data.par_iter().map(|&value| function(value)).collect())
    }

    /// Combines two volumes on the same grid voxel by voxel, on all threads.
    pub fn zip<U: Copy + Sync, V: Copy + Send + Sync>(
        &self,
        other: &Volume<U, S>,
        function: impl Fn(T, U) -> V + Sync,
    ) -> Volume<V, S> {
        Volume::new(self.grid, self.data.par_iter().zip_eq(&other.data).map(|(&a, &b)| function(a, b)).collect())
    }

    /// The box of `dims` voxels that starts at `first`; zero where it overhangs.
    pub fn window(&self, first: [isize; 3], dims: [usize; 3]) -> Self
    where
        T: Default,
    {
        let shift = Affine::new(Matrix3::identity(), first.map(|index| index as f64).into());
        let mut out = Self::filled(Grid { dims, to_world: shift.then(&self.grid.to_world) }, T::default());
        let [xs, ys, zs] = [0, 1, 2].map(|axis| {
            let limit = |index: isize| index.clamp(0, self.grid.dims[axis] as isize) as usize;
            limit(first[axis])..limit(first[axis] + dims[axis] as isize)
        });
        for (j, k) in zs.flat_map(|k| ys.clone().map(move |j| (j, k))).filter(|_| !xs.is_empty()) {
            let source = [xs.start, j, k];
            let target = out.grid.index([0, 1, 2].map(|axis| (source[axis] as isize - first[axis]) as usize));
            out.data[target..][..xs.len()].copy_from_slice(&self.data[self.grid.index(source)..][..xs.len()]);
        }
        out
    }

    /// The box of voxels that holds `points`, and a margin around them; zero where it overhangs.
    pub fn around(&self, points: &[Point<S>], margin_mm: f64) -> Self
    where
        T: Default,
    {
        let to_voxel = self.grid.to_world.inverse();
        let spans = [0, 1, 2].map(|axis| {
            let places = points.iter().map(|&point| to_voxel.apply(point).xyz[axis]);
            let margin = margin_mm / self.grid.spacing_mm()[axis];
            let first = places.clone().fold(f64::MAX, f64::min) - margin;
            let last = places.fold(f64::MIN, f64::max) + margin;
            (first.floor() as isize, (last - first) as usize + 2)
        });
        self.window(spans.map(|(first, _)| first), spans.map(|(_, length)| length))
    }

    /// The same values, declared to lie in space `R`.
    pub fn assume_space<R: Sync>(self) -> Volume<T, R> {
        Volume::new(self.grid.assume_space(), self.data)
    }

    /// The same image with its axes swapped and flipped to run as nearly as they can to the right,
    /// the front and the top. No value is interpolated.
    pub fn into_ras(self) -> Self
    where
        T: Default,
    {
        let (linear, spacing) = (self.grid.to_world.linear, self.grid.spacing_mm());
        let alignment =
            |order: &[usize; 3]| (0..3).map(|w| linear[(w, order[w])].abs() / spacing[order[w]]).sum::<f64>();
        let order = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]]
            .into_iter()
            .fold([0, 1, 2], |best, order| if alignment(&order) > alignment(&best) { order } else { best });
        let flipped = [0, 1, 2].map(|w| linear[(w, order[w])] < 0.0);
        if order == [0, 1, 2] && flipped == [false; 3] {
            return self;
        }

        let dims = order.map(|axis| self.grid.dims[axis]);
        let old_strides = [1, self.grid.dims[0], self.grid.dims[0] * self.grid.dims[1]];
        let mut to_old = Affine::new(Matrix3::zeros(), Vector3::zeros());
        let (mut first, mut strides) = (0, [0; 3]);
        for w in 0..3 {
            let (step, start) = if flipped[w] { (-1, dims[w] - 1) } else { (1, 0) };
            to_old.linear[(order[w], w)] = step as f64;
            to_old.offset[order[w]] = start as f64;
            first += (start * old_strides[order[w]]) as isize;
            strides[w] = step * old_strides[order[w]] as isize;
        }
        let grid = Grid { dims, to_world: to_old.then(&self.grid.to_world) };
        Self::from_fn(grid, |[i, j, k]| {
            self.data[(first + i as isize * strides[0] + j as isize * strides[1] + k as isize * strides[2]) as usize]
        })
    }
}

impl<S> Volume<f32, S> {
    /// The sum of the values times the volume of a voxel: the size of a tissue, from its fractions.
    pub fn integral_ml(&self) -> f64 {
        let rows = self.data.chunks(self.grid.dims[0]);
        rows.map(|row| f64::from(row.iter().sum::<f32>())).sum::<f64>() * self.grid.voxel_ml()
    }
}

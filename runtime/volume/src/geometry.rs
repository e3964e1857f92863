//! Coordinate spaces, the maps between them, and grids.

use std::marker::PhantomData;

use nalgebra::{Matrix3, Vector3};

/// Indices into a grid; a voxel's centre has whole coordinates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Voxel {}

/// The scanner's millimetres, growing to the patient's right, front and top (RAS).
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scanner {}

/// Millimetres in SPM's standard space (RAS).
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Template {}

/// A position in space `S`.
#[derive(Debug, PartialEq)]
pub struct Point<S> {
    /// The coordinates.
    pub xyz: [f64; 3],
    space: PhantomData<S>,
}

impl<S> Point<S> {
    /// The position with these coordinates.
    pub const fn new(xyz: [f64; 3]) -> Self {
        Self { xyz, space: PhantomData }
    }
}

/// An affine map from space `A` to space `B`.
#[derive(Debug, PartialEq)]
pub struct Affine<A, B> {
    /// Column `i` is the image of a unit step along axis `i`.
    pub linear: Matrix3<f64>,
    /// The image of the origin.
    pub offset: Vector3<f64>,
    spaces: PhantomData<(A, B)>,
}

impl<A, B> Affine<A, B> {
    /// The map `x -> linear * x + offset`.
    pub fn new(linear: Matrix3<f64>, offset: Vector3<f64>) -> Self {
        Self { linear, offset, spaces: PhantomData }
    }

    /// The map with these top three rows of a homogeneous matrix.
    pub fn from_rows(rows: [[f64; 4]; 3]) -> Self {
        Self::new(Matrix3::from_fn(|r, c| rows[r][c]), Vector3::from_fn(|r, _| rows[r][3]))
    }

    /// The top three rows of the homogeneous matrix.
    pub fn rows(&self) -> [[f64; 4]; 3] {
        [0, 1, 2].map(|r| [self.linear[(r, 0)], self.linear[(r, 1)], self.linear[(r, 2)], self.offset[r]])
    }

    /// Where a point goes.
    pub fn apply(&self, point: Point<A>) -> Point<B> {
        Point::new((self.linear * Vector3::from(point.xyz) + self.offset).into())
    }

    /// The map back; all NaN where there is none.
    pub fn inverse(&self) -> Affine<B, A> {
        let linear = self.linear.try_inverse().unwrap_or(Matrix3::repeat(f64::NAN));
        Affine::new(linear, -linear * self.offset)
    }

    /// This map followed by `next`.
    pub fn then<C>(&self, next: &Affine<B, C>) -> Affine<A, C> {
        Affine::new(next.linear * self.linear, next.linear * self.offset + next.offset)
    }

    /// Whether every entry is finite and the map can be undone.
    pub fn is_regular(&self) -> bool {
        self.rows().as_flattened().iter().all(|v| v.is_finite()) && self.linear.determinant().abs() > 1e-12
    }
}

/// A box of voxels placed in space `S`. The first index runs fastest in memory.
#[derive(Debug, PartialEq)]
pub struct Grid<S = Scanner> {
    /// Voxels along each axis.
    pub dims: [usize; 3],
    /// From indices to millimetres.
    pub to_world: Affine<Voxel, S>,
}

impl<S> Grid<S> {
    /// The number of voxels.
    pub fn voxels(&self) -> usize {
        self.dims.iter().product()
    }

    /// The place in memory of a voxel.
    #[inline]
    pub fn index(&self, [i, j, k]: [usize; 3]) -> usize {
        (k * self.dims[1] + j) * self.dims[0] + i
    }

    /// The voxel at a place in memory.
    #[inline]
    pub fn voxel(&self, index: usize) -> [usize; 3] {
        let row = index / self.dims[0];
        [index % self.dims[0], row % self.dims[1], row / self.dims[1]]
    }

    /// Where a voxel's centre lies.
    pub fn position(&self, voxel: [usize; 3]) -> Point<S> {
        self.to_world.apply(Point::new(voxel.map(|v| v as f64)))
    }

    /// The distance between neighbours along each axis.
    pub fn spacing_mm(&self) -> [f64; 3] {
        [0, 1, 2].map(|axis| self.to_world.linear.column(axis).norm())
    }

    /// The centres of the eight corner voxels.
    pub fn corners(&self) -> [Point<S>; 8] {
        std::array::from_fn(|number| self.position([0, 1, 2].map(|axis| (number >> axis & 1) * (self.dims[axis] - 1))))
    }

    /// How many voxels along each axis fit into a block of `block_mm`; at least one.
    pub fn block_factors(&self, block_mm: f64) -> [usize; 3] {
        // The allowance keeps a header's rounding from changing the factor.
        self.spacing_mm().map(|spacing| ((block_mm / spacing + 1e-3) as usize).max(1))
    }

    /// The volume of one voxel.
    pub fn voxel_ml(&self) -> f64 {
        self.to_world.linear.determinant().abs() / 1000.0
    }

    /// Whether the two grids have the same voxels, to within what a file's header can store.
    pub fn matches(&self, other: &Self) -> bool {
        const TOLERANCE_MM: f64 = 1e-3;
        self.dims == other.dims
            && (self.to_world.linear - other.to_world.linear).amax() < TOLERANCE_MM
            && (self.to_world.offset - other.to_world.offset).amax() < TOLERANCE_MM
    }

    /// The same grid, declared to lie in space `T`.
    pub fn assume_space<T>(&self) -> Grid<T> {
        Grid { dims: self.dims, to_world: Affine::new(self.to_world.linear, self.to_world.offset) }
    }
}

/// SPM's grid for normalised maps: 121 x 145 x 121 voxels of 1.5 mm, the first axis running right to left.
pub fn spm_grid() -> Grid<Template> {
    let rows = [[-1.5, 0.0, 0.0, 90.0], [0.0, 1.5, 0.0, -126.0], [0.0, 0.0, 1.5, -72.0]];
    Grid { dims: [121, 145, 121], to_world: Affine::from_rows(rows) }
}

/// `derive` would ask the space markers for `Copy`, which generic callers should not have to promise.
macro_rules! copy_in_any_space {
    ($($name:ident<$($space:ident),+>),+) => {$(
        impl<$($space),+> Copy for $name<$($space),+> {}
        impl<$($space),+> Clone for $name<$($space),+> {
            fn clone(&self) -> Self {
                *self
            }
        }
    )+};
}
copy_in_any_space!(Point<S>, Affine<A, B>, Grid<S>);

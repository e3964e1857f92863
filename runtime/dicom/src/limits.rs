//! The sizes past which input is refused, before memory is spent on it.

pub use sulcus_volume::MAX_VOXELS;

/// Voxels in all the volumes of a stack together.
pub const MAX_STACK_VOXELS: usize = 2 * MAX_VOXELS;
/// One instance, after gzip, zip or deflate is undone.
pub const MAX_INSTANCE_BYTES: u64 = 1 << 30;
/// What stands before an instance's pixels.
pub const MAX_HEADER_BYTES: usize = 64 << 20;
/// Attributes in one data set, or items in one sequence.
pub const MAX_ELEMENTS: usize = 100_000;
/// Sequences within sequences.
pub const MAX_NESTING: usize = 32;
/// Frames in one instance.
pub const MAX_FRAMES: usize = 50_000;
/// Instances in one series.
pub const MAX_SERIES_FILES: usize = 50_000;
/// Entries in a zip file.
pub const MAX_ZIP_ENTRIES: usize = 100_000;
/// All the entries of a zip file, decompressed.
pub const MAX_ZIP_BYTES: u64 = 16 << 30;

//! Memory for weights and activations.

use std::io;
use std::ops::{Deref, DerefMut, Range};
use std::sync::Mutex;

use memmap2::MmapMut;

/// Floats on pages of their own: aligned for any vector, and given back to the system when dropped.
pub struct Floats(MmapMut);

impl Floats {
    pub fn zeroed(count: usize) -> io::Result<Floats> {
        let map = MmapMut::map_anon(count.max(1) * size_of::<f32>())?;
        // Only a hint, which kernels without huge pages refuse.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Floats(map))
    }
}

impl Deref for Floats {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        bytemuck::cast_slice(&self.0)
    }
}

impl DerefMut for Floats {
    fn deref_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

/// Lends at least `count` floats, with stale contents. All models share them, so the members of an ensemble need
/// one arena between them, and only the first run pays for page faults.
pub fn with_arena<T>(count: usize, work: impl FnOnce(&mut [f32]) -> T) -> io::Result<T> {
    static IDLE: Mutex<Vec<Floats>> = Mutex::new(Vec::new());
    let idle = || IDLE.lock().expect("nothing panics while the lock is held");
    let found = idle().pop().filter(|arena| arena.len() >= count);
    let mut arena = found.map_or_else(|| Floats::zeroed(count), Ok)?;
    let result = work(&mut arena);
    idle().push(arena);
    Ok(result)
}

/// Gives each block, a size and the steps during which it is alive, an offset at which it overlaps no other.
/// Largest first, each into the lowest gap that fits.
pub fn place(blocks: &[(usize, Range<usize>)]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..blocks.len()).collect();
    order.sort_by_key(|&block| std::cmp::Reverse(blocks[block].0));
    let mut offsets = vec![0; blocks.len()];
    for (placed, &block) in order.iter().enumerate() {
        let (size, life) = &blocks[block];
        let rivals = order[..placed].iter().filter(|&&b| blocks[b].1.start < life.end && life.start < blocks[b].1.end);
        let mut taken: Vec<_> = rivals.map(|&rival| (offsets[rival], offsets[rival] + blocks[rival].0)).collect();
        taken.sort();
        offsets[block] =
            taken.into_iter().fold(0, |at, (start, end)| if at + size <= start { at } else { at.max(end) });
    }
    offsets
}

/// Loading leaves two freed copies of the weights inside the heap, which glibc would keep resident.
pub fn release_freed() {
    // SAFETY: the function has no preconditions.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0);
    }
}

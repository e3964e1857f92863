//! Tract's matrix kernels, called one tile at a time on operands that are already packed.

use tract_linalg::mmm::{DynKernel, FusedKerSpec, MatMatMulKer, OutputStoreKer};

use super::Isa;
use super::prefetch::Ahead;

/// The most products that one call sums: two phases on each axis of a strided convolution.
const MAX_TERMS: usize = 8;

/// Multiplies a panel of filters by a group of voxels.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    entry: unsafe fn(&[FusedKerSpec<f32>]) -> isize,
    /// Filters in a panel.
    pub panel: usize,
    /// Voxels in a group.
    pub group: usize,
    /// Cycles for each step of the sum, on a core that starts two multiply-adds a cycle.
    pub step_cycles: usize,
    /// Cycles to enter the kernel and store its tile.
    pub call_cycles: usize,
}

impl Isa {
    /// The kernels that run here and take groups as this instruction set packs them.
    pub(super) fn kernels(self) -> impl Iterator<Item = Kernel> {
        #[cfg(target_arch = "x86_64")]
        use tract_linalg::x86_64::mmm::*;
        let generic = || Kernel::new(&tract_linalg::generic::mmm::generic_f32_4x4, 8, 50);
        let kernels = match self {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => {
                let wide = Kernel::new(&avx512_mmm_f32_32x6, 6, 130);
                [wide, wide.and(Kernel::new(&fma_mmm_f32_16x6, 6, 50))]
            }
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => [Kernel::new(&fma_mmm_f32_16x6, 6, 50), None],
            #[cfg(target_arch = "x86_64")]
            Isa::Portable => [Kernel::new(&avx_mmm_f32_24x4, 12, 150), generic()],
            #[cfg(target_arch = "aarch64")]
            Isa::Portable => [Kernel::new(&tract_linalg::arm64::arm64simd_mmm_f32_16x4_gen, 8, 50), generic()],
            #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
            Isa::Portable => [generic(), None],
        };
        kernels.into_iter().flatten()
    }
}

impl Kernel {
    fn new<const PANEL: usize, const GROUP: usize>(
        kernel: &DynKernel<PANEL, GROUP, f32>,
        step_cycles: usize,
        call_cycles: usize,
    ) -> Option<Kernel> {
        kernel.runnable().then_some(Kernel {
            entry: kernel.kernel,
            panel: PANEL,
            group: GROUP,
            step_cycles,
            call_cycles,
        })
    }

    /// For each of `groups` groups, `group_floats` apart: sums over `terms` the product of a panel (`depth` by
    /// `panel`, aligned to a vector) and the group (`depth` by `group`). Voxels go to `to`, `pitch` floats apart.
    /// The kernels may read one step past either operand.
    #[inline]
    pub unsafe fn multiply(
        &self,
        terms: impl Iterator<Item = (*const f32, *const f32)>,
        depth: usize,
        (groups, group_floats): (usize, usize),
        (to, pitch): (*mut f32, usize),
        ahead: &mut Ahead,
    ) {
        const FLOAT: usize = size_of::<f32>();
        let mut program = [FusedKerSpec::Done; MAX_TERMS + 3];
        program[0] = FusedKerSpec::Clear;
        let mut store = 1;
        for (panel, group) in terms {
            program[store] = FusedKerSpec::AddMatMul { k: depth, pa: panel.cast(), pb: group.cast(), packing: 0 };
            store += 1;
        }
        for group in 0..groups {
            ahead.step();
            program[store] = FusedKerSpec::Store(OutputStoreKer {
                ptr: to.add(group * self.group * pitch).cast(),
                row_byte_stride: FLOAT as isize,
                col_byte_stride: (pitch * FLOAT) as isize,
                item_size: FLOAT,
            });
            assert_eq!((self.entry)(&program[..store + 2]), 0, "a matrix kernel refused its program");
            for step in &mut program[1..store] {
                if let FusedKerSpec::AddMatMul { pb, .. } = step {
                    *pb = pb.wrapping_add(group_floats * FLOAT);
                }
            }
        }
    }
}

//! Vectors of f32 for each instruction set, and the choice between them at run time.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

/// The most voxels in a group, on any instruction set.
pub const MAX_GROUP: usize = 6;
/// The most floats in a vector.
pub const MAX_LANES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isa {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    Portable,
}

impl Isa {
    /// What this processor runs, best first. Tract's probe decides, so `TRACT_CPU_ISA=-avx512f` is obeyed.
    pub fn available() -> Vec<Isa> {
        #[cfg(target_arch = "x86_64")]
        let all = [Isa::Avx512, Isa::Avx2, Isa::Portable];
        #[cfg(not(target_arch = "x86_64"))]
        let all = [Isa::Portable];
        all.into_iter().filter(|isa| isa.kernels().next().is_some()).collect()
    }

    pub(super) fn lanes(self) -> usize {
        match self {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => __m512::LANES,
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => __m256::LANES,
            Isa::Portable => <[f32; 4]>::LANES,
        }
    }
}

/// Compiles a function once for each instruction set, with `V` as its vector. The result takes an [`Isa`] first.
/// A closure in the body would not inherit the instruction set.
macro_rules! vectorized {
    ($(#[$doc:meta])* $vis:vis unsafe fn $name:ident<V $(, const $n:ident)*>($($arg:ident: $type:ty),* $(,)?) $body:block) => {
        $(#[$doc])*
        $vis unsafe fn $name<$(const $n: usize),*>(isa: $crate::layers::Isa, $($arg: $type),*) {
            #[inline(always)]
            unsafe fn generic<V: $crate::layers::simd::Vector, $(const $n: usize),*>($($arg: $type),*) $body

            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx512f")]
            unsafe fn avx512<$(const $n: usize),*>($($arg: $type),*) {
                generic::<std::arch::x86_64::__m512, $($n),*>($($arg),*)
            }

            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,fma")]
            unsafe fn avx2<$(const $n: usize),*>($($arg: $type),*) {
                generic::<std::arch::x86_64::__m256, $($n),*>($($arg),*)
            }

            match isa {
                #[cfg(target_arch = "x86_64")]
                $crate::layers::Isa::Avx512 => avx512::<$($n),*>($($arg),*),
                #[cfg(target_arch = "x86_64")]
                $crate::layers::Isa::Avx2 => avx2::<$($n),*>($($arg),*),
                $crate::layers::Isa::Portable => generic::<[f32; 4], $($n),*>($($arg),*),
            }
        }
    };
}

pub trait Vector: Copy {
    const LANES: usize;
    /// The voxels that one call of a matrix kernel takes.
    const GROUP: usize;

    unsafe fn splat(value: f32) -> Self;
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn mul(self, other: Self) -> Self;
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self;
    /// Gives `other` if either is NaN.
    unsafe fn max(self, other: Self) -> Self;
    /// Reads the lanes in `start..end`, which lies within the vector, and leaves the rest zero.
    unsafe fn load_part(from: *const f32, start: usize, end: usize) -> Self;
    unsafe fn store_part(self, to: *mut f32, count: usize);
    /// Transposes `GROUP` vectors: lane 0 of each, then lane 1 of each, and so on.
    unsafe fn interleave(vectors: [Self; MAX_GROUP]) -> [Self; MAX_GROUP];

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        from.cast::<Self>().read_unaligned()
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        to.cast::<Self>().write_unaligned(self)
    }

    #[inline(always)]
    unsafe fn load_at_most(from: *const f32, count: usize) -> Self {
        if count >= Self::LANES { Self::load(from) } else { Self::load_part(from, 0, count) }
    }

    #[inline(always)]
    unsafe fn store_at_most(self, to: *mut f32, count: usize) {
        if count >= Self::LANES { self.store(to) } else { self.store_part(to, count) }
    }

    /// Writes the first `count` lanes of a group's vectors in the order that tract's kernels read: the voxel varies
    /// fastest. May write as much as `GROUP` vectors.
    #[inline(always)]
    unsafe fn pack(vectors: [Self; MAX_GROUP], count: usize, to: *mut f32) {
        let vectors = Self::interleave(vectors);
        for i in 0..Self::GROUP {
            if i * Self::LANES < count * Self::GROUP {
                vectors[i].store(to.add(i * Self::LANES));
            }
        }
    }
}

/// Defines the methods of [`Vector`] that are one expression.
macro_rules! methods {
    ($($name:ident($($arg:tt)*) $(-> $result:ty)? = $body:expr;)*) => {
        $(#[inline(always)] unsafe fn $name($($arg)*) $(-> $result)? { $body })*
    };
}

impl Vector for [f32; 4] {
    const LANES: usize = 4;
    const GROUP: usize = 4;

    methods! {
        splat(value: f32) -> Self = [value; 4];
        add(self, other: Self) -> Self = std::array::from_fn(|i| self[i] + other[i]);
        mul(self, other: Self) -> Self = std::array::from_fn(|i| self[i] * other[i]);
        mul_add(self, factor: Self, term: Self) -> Self = self.mul(factor).add(term);
        max(self, other: Self) -> Self = std::array::from_fn(|i| if self[i] > other[i] { self[i] } else { other[i] });
        load_part(from: *const f32, start: usize, end: usize) -> Self =
            std::array::from_fn(|i| if (start..end).contains(&i) { *from.wrapping_add(i) } else { 0.0 });
        store_part(self, to: *mut f32, count: usize) = to.copy_from_nonoverlapping(self.as_ptr(), count);
        interleave(vectors: [Self; MAX_GROUP]) -> [Self; MAX_GROUP] =
            std::array::from_fn(|lane| std::array::from_fn(|i| vectors[i][lane % 4]));
    }
}

#[cfg(target_arch = "x86_64")]
impl Vector for __m256 {
    const LANES: usize = 8;
    const GROUP: usize = 6;

    methods! {
        splat(value: f32) -> Self = _mm256_set1_ps(value);
        add(self, other: Self) -> Self = _mm256_add_ps(self, other);
        mul(self, other: Self) -> Self = _mm256_mul_ps(self, other);
        mul_add(self, factor: Self, term: Self) -> Self = _mm256_fmadd_ps(self, factor, term);
        max(self, other: Self) -> Self = _mm256_max_ps(self, other);
        load_part(from: *const f32, start: usize, end: usize) -> Self =
            _mm256_maskload_ps(from, _mm256_andnot_si256(first_lanes(start), first_lanes(end)));
        store_part(self, to: *mut f32, count: usize) = _mm256_maskstore_ps(to, first_lanes(count), self);
    }

    #[inline(always)]
    unsafe fn interleave([a, b, c, d, e, f]: [Self; MAX_GROUP]) -> [Self; MAX_GROUP] {
        #[inline(always)]
        unsafe fn weave(ab: __m256, cd: __m256, ef: __m256) -> [__m256; 3] {
            [_mm256_shuffle_ps::<0x44>(ab, cd), _mm256_shuffle_ps::<0xe4>(ef, ab), _mm256_shuffle_ps::<0xee>(cd, ef)]
        }
        let [p, q, r] = weave(_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d), _mm256_unpacklo_ps(e, f));
        let [s, t, u] = weave(_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d), _mm256_unpackhi_ps(e, f));
        let (low, high) = (_mm256_permute2f128_ps::<0x20>, _mm256_permute2f128_ps::<0x31>);
        [low(p, q), low(r, s), low(t, u), high(p, q), high(r, s), high(t, u)]
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn first_lanes(count: usize) -> __m256i {
    _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
}

#[cfg(target_arch = "x86_64")]
impl Vector for __m512 {
    const LANES: usize = 16;
    const GROUP: usize = 6;

    methods! {
        splat(value: f32) -> Self = _mm512_set1_ps(value);
        add(self, other: Self) -> Self = _mm512_add_ps(self, other);
        mul(self, other: Self) -> Self = _mm512_mul_ps(self, other);
        mul_add(self, factor: Self, term: Self) -> Self = _mm512_fmadd_ps(self, factor, term);
        max(self, other: Self) -> Self = _mm512_max_ps(self, other);
        load_part(from: *const f32, start: usize, end: usize) -> Self =
            _mm512_maskz_loadu_ps(((1u32 << end) - (1 << start)) as u16, from);
        store_part(self, to: *mut f32, count: usize) = _mm512_mask_storeu_ps(to, (1 << count) - 1, self);
    }

    #[inline(always)]
    unsafe fn interleave([a, b, c, d, e, f]: [Self; MAX_GROUP]) -> [Self; MAX_GROUP] {
        #[inline(always)]
        unsafe fn zip(x: __m512, y: __m512, first: i32) -> __m512d {
            let lanes = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            _mm512_castps_pd(_mm512_permutex2var_ps(x, _mm512_add_epi32(lanes, _mm512_set1_epi32(first)), y))
        }
        #[inline(always)]
        unsafe fn weave(ab: __m512d, cd: __m512d, ef: __m512d) -> [__m512; 3] {
            const PAIRS: [[i64; 8]; 3] =
                [[0, 8, 0, 1, 9, 1, 2, 10], [2, 3, 11, 3, 4, 12, 4, 5], [13, 5, 6, 14, 6, 7, 15, 7]];
            const FROM_EF: [u8; 3] = [0b0010_0100, 0b0100_1001, 0b1001_0010];
            let mut woven = [_mm512_setzero_ps(); 3];
            for i in 0..3 {
                let pairs = _mm512_loadu_epi64(PAIRS[i].as_ptr());
                let abcd = _mm512_permutex2var_pd(ab, pairs, cd);
                woven[i] = _mm512_castpd_ps(_mm512_mask_permutexvar_pd(abcd, FROM_EF[i], pairs, ef));
            }
            woven
        }
        let [p, q, r] = weave(zip(a, b, 0), zip(c, d, 0), zip(e, f, 0));
        let [s, t, u] = weave(zip(a, b, 8), zip(c, d, 8), zip(e, f, 8));
        [p, q, r, s, t, u]
    }
}

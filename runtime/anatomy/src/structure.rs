//! The structures that the networks tell apart.

/// A half of the brain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Side {
    Right,
    Left,
}

impl Side {
    /// Both, in the order of their discriminants.
    pub const BOTH: [Self; 2] = [Self::Right, Self::Left];
}

/// What a voxel holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Structure {
    /// Anything outside the cranial cavity.
    #[default]
    Outside,
    /// The CSF around the brain, with its membranes and small vessels.
    Csf,
    Cortex,
    /// Cerebral white matter, with its lesions.
    White,
    LateralVentricle,
    TemporalHorn,
    ThirdVentricle,
    FourthVentricle,
    Hippocampus,
    Amygdala,
    Thalamus,
    Caudate,
    Putamen,
    Pallidum,
    Accumbens,
    VentralDiencephalon,
    Brainstem,
    CerebellarCortex,
    CerebellarWhite,
    /// A deep structure of the other side, which reaches into the fine network's field of view.
    Contralateral,
}

/// How many classes each segmenter has: one vector of AVX-512, or two of AVX2.
pub const CLASSES: usize = 16;

/// The coarse network's classes. Its hippocampus includes the amygdala, and its putamen the caudate and accumbens.
pub const COARSE_CLASSES: [Structure; CLASSES] = {
    use Structure::*;
    [
        Outside,
        Csf,
        Cortex,
        White,
        LateralVentricle,
        TemporalHorn,
        ThirdVentricle,
        FourthVentricle,
        Hippocampus,
        Thalamus,
        Putamen,
        Pallidum,
        VentralDiencephalon,
        Brainstem,
        CerebellarCortex,
        CerebellarWhite,
    ]
};

/// The fine network's classes. Its CSF includes the fourth ventricle and all that is outside the cavity, and its
/// cortex and white matter include the cerebellum's.
pub const FINE_CLASSES: [Structure; CLASSES] = {
    use Structure::*;
    [
        Csf,
        Cortex,
        White,
        Contralateral,
        Brainstem,
        VentralDiencephalon,
        LateralVentricle,
        ThirdVentricle,
        TemporalHorn,
        Hippocampus,
        Amygdala,
        Thalamus,
        Caudate,
        Putamen,
        Pallidum,
        Accumbens,
    ]
};

impl Structure {
    /// Its place among [`COARSE_CLASSES`], where it must have one.
    pub const fn coarse(self) -> usize {
        self.place(&COARSE_CLASSES)
    }

    /// Its place among [`FINE_CLASSES`], where it must have one.
    pub const fn fine(self) -> usize {
        self.place(&FINE_CLASSES)
    }

    const fn place(self, classes: &[Self; CLASSES]) -> usize {
        let mut class = 0;
        while classes[class] as u8 != self as u8 {
            class += 1;
        }
        class
    }
}

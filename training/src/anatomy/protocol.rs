//! The numbers in label maps, and the networks' classes for them.

use sulcus_anatomy::{CLASSES, Side, Structure};

/// FreeSurfer's numbers for tissues outside the brain start at 500. This is taken off them, so that they fit a byte.
pub const EXTRACRANIAL_OFFSET: f32 = 300.0;
/// Numbers of our own, for parts of FreeSurfer's labels that look unlike the rest.
pub const DURA: u8 = 240;
pub const LEFT_LATERAL_THALAMUS: u8 = 241;
pub const RIGHT_LATERAL_THALAMUS: u8 = 242;

/// Whose rules a label map follows. They draw the same structures with different borders.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    FreeSurfer,
    Muse,
}

impl Protocol {
    /// What a number stands for, and its side where the structure is a deep one with a twin.
    pub fn structure(self, number: u8) -> (Structure, Option<Side>) {
        use Structure::*;
        let (paired, unpaired): (&[(u8, u8, Structure)], _) = match self {
            Self::FreeSurfer => (
                &[
                    (43, 4, LateralVentricle),
                    // The choroid plexus in the body of the ventricle.
                    (163, 136, LateralVentricle),
                    (44, 5, TemporalHorn),
                    (49, 10, Thalamus),
                    (RIGHT_LATERAL_THALAMUS, LEFT_LATERAL_THALAMUS, Thalamus),
                    (50, 11, Caudate),
                    (51, 12, Putamen),
                    (52, 13, Pallidum),
                    (53, 17, Hippocampus),
                    (54, 18, Amygdala),
                    (58, 26, Accumbens),
                    (60, 28, VentralDiencephalon),
                ],
                match number {
                    2 | 41 | 25 | 57 | 30 | 62 | 85 => White,
                    3 | 42 => Cortex,
                    7 | 46 => CerebellarWhite,
                    8 | 47 => CerebellarCortex,
                    14 => ThirdVentricle,
                    15 => FourthVentricle,
                    16 => Brainstem,
                    1..200 | DURA => Csf,
                    _ => Outside,
                },
            ),
            Self::Muse => (
                &[
                    (51, 52, LateralVentricle),
                    (49, 50, TemporalHorn),
                    (59, 60, Thalamus),
                    (36, 37, Caudate),
                    (57, 58, Putamen),
                    (55, 56, Pallidum),
                    (47, 48, Hippocampus),
                    (31, 32, Amygdala),
                    (23, 30, Accumbens),
                    (61, 62, VentralDiencephalon),
                ],
                match number {
                    0 => Outside,
                    4 => ThirdVentricle,
                    11 => FourthVentricle,
                    35 => Brainstem,
                    38 | 39 | 71..=73 => CerebellarCortex,
                    40 | 41 => CerebellarWhite,
                    81..=95 => White,
                    75 | 76 | 100.. => Cortex,
                    _ => Csf,
                },
            ),
        };
        match paired.iter().find(|&&(right, left, _)| number == right || number == left) {
            Some(&(right, _, structure)) => (structure, Some(if number == right { Side::Right } else { Side::Left })),
            None => (unpaired, None),
        }
    }

    /// A value for each number, from its structure.
    pub fn table<T>(self, value: impl Fn(Structure) -> T) -> [T; 256] {
        std::array::from_fn(|number| value(self.structure(number as u8).0))
    }

    /// Each number's place among a network's `classes`, when it looks at this side.
    pub fn classes(self, classes: &[Structure; CLASSES], side: Side) -> [usize; 256] {
        use Structure::*;
        let place = |structure| classes.iter().position(|&class| class == structure);
        std::array::from_fn(|number| {
            let (structure, own_side) = self.structure(number as u8);
            let merged = match structure {
                Amygdala => Hippocampus,
                Caudate | Accumbens => Putamen,
                CerebellarCortex => Cortex,
                CerebellarWhite => White,
                _ => Csf,
            };
            let contralateral = place(Contralateral).filter(|_| own_side.is_some_and(|own| own != side));
            contralateral.or(place(structure)).or(place(merged)).expect("every structure has a class")
        })
    }
}

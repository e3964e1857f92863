//! Minimal filtering along one axis (Winograd 1980; Lavin and Gray 2016), by the Toom-Cook construction.
//!
//! A tile of outputs is `backward · ((filter · taps) ⊙ (forward · inputs))`. At stride 2 the even and the odd inputs
//! are two convolutions. Evaluated at the same points, their products can be summed before the backward transform.

use super::Isa;

/// The most inputs or products that a rule has.
pub const MAX_LENGTH: usize = 10;

type Matrix = [[f32; MAX_LENGTH]; MAX_LENGTH];

/// How one axis is tiled and transformed.
pub struct Rule {
    pub outputs: usize,
    pub taps: usize,
    pub stride: usize,
    /// Inputs in a tile, and as many products.
    pub length: usize,
    /// Sums that the backward transform takes. Product `i` goes into sum `i % points`.
    pub points: usize,
    /// Transformed taps. Product `i` uses number `i.min(filter_rows - 1)`.
    pub filter_rows: usize,
    pub filter: Matrix,
    forward: Matrix,
    backward: Matrix,
    pub apply_forward: unsafe fn(Isa, Pass),
    pub apply_backward: unsafe fn(Isa, Pass),
}

pub static RULES: &[Rule] = &[
    Rule::new::<1, 1, 1>(),
    Rule::new::<2, 3, 1>(),
    Rule::new::<3, 3, 1>(),
    Rule::new::<4, 3, 1>(),
    Rule::new::<6, 3, 1>(),
    Rule::new::<2, 5, 1>(),
    Rule::new::<4, 5, 1>(),
    Rule::new::<2, 7, 1>(),
    Rule::new::<3, 7, 1>(),
    Rule::new::<4, 7, 1>(),
    Rule::new::<2, 3, 2>(),
    Rule::new::<3, 3, 2>(),
    Rule::new::<4, 3, 2>(),
];

/// The points besides infinity: the short binary fractions that give the least [`Rule::error_growth`].
/// For four outputs of three taps it is half that of the usual 0, ±1, ±2, so an eighth in three dimensions.
const fn finite_points(count: usize) -> &'static [f64] {
    match count {
        0 => &[],
        2 => &[1.0, -1.0],
        3 => &[0.0, 1.0, -1.0],
        4 => &[0.375, -0.375, 1.25, -1.25],
        5 => &[0.0, 0.625, -0.625, 1.625, -1.625],
        7 => &[0.0, 0.5, -0.5, 1.0, -1.0, 2.0, -2.0],
        8 => &[0.25, -0.25, 0.75, -0.75, 1.125, -1.125, 2.0, -2.0],
        9 => &[0.0, 0.375, -0.375, 0.875, -0.875, 1.25, -1.25, 2.0, -2.0],
        _ => panic!("no points for this length"),
    }
}

/// The coefficients, lowest first, of the monic polynomial that vanishes at every point but number `skip`,
/// and its value there.
const fn vanishing(points: &[f64], skip: usize) -> ([f64; MAX_LENGTH], f64) {
    let (mut coefficients, mut value) = ([0.0; MAX_LENGTH], 1.0);
    coefficients[0] = 1.0;
    let mut i = 0;
    while i < points.len() {
        if i != skip {
            let mut power = MAX_LENGTH - 1;
            while power > 0 {
                coefficients[power] = coefficients[power - 1] - points[i] * coefficients[power];
                power -= 1;
            }
            coefficients[0] *= -points[i];
            value *= if skip < points.len() { points[skip] - points[i] } else { 1.0 };
        }
        i += 1;
    }
    (coefficients, value)
}

/// The filter, forward and backward matrices.
const fn matrices(outputs: usize, taps: usize, stride: usize) -> [Matrix; 3] {
    assert!(stride == 1 || (stride == 2 && taps == 3));
    let [mut filter, mut forward, mut backward] = [[[0.0; MAX_LENGTH]; MAX_LENGTH]; 3];
    let even_taps = taps.div_ceil(stride);
    let points = finite_points(outputs + even_taps - 2);
    let infinity = points.len();
    let mut i = 0;
    while i <= infinity {
        let (coefficients, value) = vanishing(points, i);
        let (mut j, mut power) = (0, 1.0);
        while j <= infinity {
            forward[i][j * stride] = coefficients[j] as f32;
            if i < infinity {
                if j < even_taps {
                    filter[i][j * stride] = (power / value) as f32;
                }
                if j < outputs {
                    backward[j][i] = power as f32;
                }
                // The one odd tap needs no product at infinity. With its scale on the inputs, all points share it.
                if stride == 2 && j < outputs {
                    forward[infinity + 1 + i][2 * j + 1] = (coefficients[j] / value) as f32;
                }
                power *= points[i];
            }
            j += 1;
        }
        i += 1;
    }
    filter[infinity][taps - 1] = 1.0;
    backward[outputs - 1][infinity] = 1.0;
    if stride == 2 {
        filter[infinity + 1][1] = 1.0;
    }
    [filter, forward, backward]
}

impl Rule {
    const fn new<const OUTPUTS: usize, const TAPS: usize, const STRIDE: usize>() -> Rule {
        let [filter, forward, backward] = matrices(OUTPUTS, TAPS, STRIDE);
        let points = OUTPUTS + TAPS.div_ceil(STRIDE) - 1;
        Rule {
            outputs: OUTPUTS,
            taps: TAPS,
            stride: STRIDE,
            length: (OUTPUTS - 1) * STRIDE + TAPS,
            points,
            filter_rows: points + STRIDE - 1,
            filter,
            forward,
            backward,
            apply_forward: apply::<OUTPUTS, TAPS, STRIDE, FORWARD>,
            apply_backward: apply::<OUTPUTS, TAPS, STRIDE, BACKWARD>,
        }
    }

    /// The products that go into a sum, each with its row of `filter`.
    pub fn terms(&self, point: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
        (point..self.length).step_by(self.points).map(|product| (product, product.min(self.filter_rows - 1)))
    }

    /// How many times larger than a plain sum's the rounding error is, at the worst output, for random data.
    pub fn error_growth(&self) -> f32 {
        let energy = |row: &[f32]| row.iter().map(|x| x * x).sum::<f32>();
        let sum =
            |point| self.terms(point).map(|(i, row)| energy(&self.forward[i]) * energy(&self.filter[row])).sum::<f32>();
        let output =
            |row: &[f32; MAX_LENGTH]| (0..self.points).map(|point| row[point].powi(2) * sum(point)).sum::<f32>();
        (self.backward.iter().map(output).fold(0.0, f32::max) / self.taps as f32).sqrt()
    }
}

impl std::fmt::Debug for Rule {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} outputs of {} taps at stride {}", self.outputs, self.taps, self.stride)
    }
}

/// Floats between the elements of a line, and between lines.
#[derive(Clone, Copy)]
pub struct Lines {
    pub data: *mut f32,
    pub along: usize,
    pub across: usize,
}

/// A transform of `lines` lines whose elements are `width` floats, a whole number of vectors. It may be in place.
#[derive(Clone, Copy)]
pub struct Pass {
    pub from: Lines,
    pub to: Lines,
    pub lines: usize,
    pub width: usize,
}

const FORWARD: usize = 1;
const BACKWARD: usize = 2;

/// Unrolls in the source, so that the matrix's zeros and ones are certain to be folded.
macro_rules! for_each {
    ($i:ident < $end:expr => $body:expr) => { for_each!($i, $end, $body, 0 1 2 3 4 5 6 7 8 9) };
    ($i:ident, $end:expr, $body:expr, $($n:literal)*) => { $(if $n < $end { let $i: usize = $n; $body })* };
}

vectorized! {
    unsafe fn apply<V, const OUTPUTS, const TAPS, const STRIDE, const DIRECTION>(pass: Pass) {
        let matrix = const { &matrices(OUTPUTS, TAPS, STRIDE)[DIRECTION] };
        let length = (OUTPUTS - 1) * STRIDE + TAPS;
        let (rows, columns) = match DIRECTION {
            FORWARD => (length, length),
            _ => (OUTPUTS, OUTPUTS + TAPS.div_ceil(STRIDE) - 1),
        };
        for line in 0..pass.lines {
            for vector in 0..pass.width / V::LANES {
                let from = pass.from.data.add(line * pass.from.across + vector * V::LANES);
                let to = pass.to.data.add(line * pass.to.across + vector * V::LANES);
                let mut x = [V::splat(0.0); MAX_LENGTH];
                for_each!(j < columns => x[j] = V::load(from.add(j * pass.from.along)));
                for_each!(i < rows => dot(&matrix[i], &x).store(to.add(i * pass.to.along)));
            }
        }
    }
}

#[inline(always)]
unsafe fn dot<V: super::simd::Vector>(row: &[f32; MAX_LENGTH], x: &[V; MAX_LENGTH]) -> V {
    let mut sum: Option<V> = None;
    for_each!(j < MAX_LENGTH => if row[j] == 1.0 {
        sum = Some(match sum { Some(sum) => sum.add(x[j]), None => x[j] });
    });
    for_each!(j < MAX_LENGTH => if row[j] != 1.0 && row[j] != 0.0 {
        let factor = V::splat(row[j]);
        sum = Some(match sum { Some(sum) => x[j].mul_add(factor, sum), None => x[j].mul(factor) });
    });
    sum.unwrap_or(V::splat(0.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_pairs_every_output_with_its_taps_and_nothing_else() {
        for rule in RULES {
            for (output, tap, input) in super::super::positions([rule.outputs, rule.taps, rule.length]).map(Into::into)
            {
                let sum = |point| {
                    rule.terms(point).map(|(i, row)| rule.filter[row][tap] * rule.forward[i][input]).sum::<f32>()
                };
                let weight: f32 = (0..rule.points).map(|point| rule.backward[output][point] * sum(point)).sum();
                let expected = f32::from(input == output * rule.stride + tap);
                assert!(
                    (weight - expected).abs() < 1e-5,
                    "{rule:?}: output {output}, tap {tap}, input {input}: {weight}"
                );
            }
        }
    }
}

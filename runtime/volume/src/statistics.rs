//! Summaries of voxel values. Each adds in a fixed order, so no result depends on the number of threads.

/// The least-squares line from one list of values to another.
pub struct Line {
    means: (f64, f64),
    spread_ratio: f64,
    /// Pearson's; 0 where either list is constant.
    pub correlation: f64,
}

impl Line {
    /// Fits it to pairs of values.
    pub fn through(from: &[f32], to: &[f32]) -> Self {
        let [x, y, xx, xy, yy] = (from.iter().zip(to))
            .map(|(&x, &y)| (f64::from(x), f64::from(y)))
            .fold([0.0; 5], |sums, (x, y)| {
                [sums[0] + x, sums[1] + y, sums[2] + x * x, sums[3] + x * y, sums[4] + y * y]
            })
            .map(|sum| sum / from.len().max(1) as f64);
        let (variance_x, variance_y) = ((xx - x * x).max(1e-12), (yy - y * y).max(1e-12));
        let correlation = (xy - x * y) / (variance_x * variance_y).sqrt();
        Self { means: (x, y), spread_ratio: (variance_y / variance_x).sqrt(), correlation }
    }

    /// The line's gain and offset, as they would be if the correlation were no less than this.
    pub fn at_least(&self, correlation: f64) -> (f32, f32) {
        let gain = self.correlation.max(correlation) * self.spread_ratio;
        (gain as f32, (self.means.1 - gain * self.means.0) as f32)
    }
}

/// The value that this fraction of `values` lies under; 0 if there are none.
pub fn quantile(values: &mut [f32], fraction: f32) -> f32 {
    match values.len() {
        0 => 0.0,
        length => *values.select_nth_unstable_by(((length - 1) as f32 * fraction) as usize, f32::total_cmp).1,
    }
}

/// The standard deviation about `centre`, from the median deviation so that outliers do not count.
pub fn spread(values: &[f32], centre: f32) -> f32 {
    1.4826 * quantile(&mut values.iter().map(|value| (value - centre).abs()).collect::<Vec<_>>(), 0.5)
}

/// The peak of the values' density nearest `start`, by mean shift with a biweight kernel of this half-width.
pub fn mode(values: &[f32], start: f32, half_width: f32) -> f32 {
    let (mut weights, mut moments) = (vec![0.0; values.len()], vec![0.0; values.len()]);
    (0..12).fold(start, |centre, _| {
        for ((weight, moment), value) in weights.iter_mut().zip(&mut moments).zip(values) {
            *weight = (1.0 - ((value - centre) / half_width).powi(2)).max(0.0).powi(2);
            *moment = *weight * (value - centre);
        }
        centre + (sum(&moments) / sum(&weights).max(1e-6)) as f32
    })
}

/// 0 up to `from`, 1 from `to`, and straight between.
#[inline(always)]
pub fn ramp(value: f32, from: f32, to: f32) -> f32 {
    ((value - from) / (to - from)).clamp(0.0, 1.0)
}

/// The values at the voxels that `keep` chooses by their value in `mask`.
pub fn select<T: Copy>(values: &[f32], mask: &[T], keep: impl Fn(T) -> bool) -> Vec<f32> {
    values.iter().zip(mask).filter(|(_, mask)| keep(**mask)).map(|(value, _)| *value).collect()
}

/// The sum, in an order that vector instructions can follow.
#[inline(always)]
pub fn sum(values: &[f32]) -> f64 {
    let (chunks, rest) = values.as_chunks::<16>();
    let lanes = chunks.iter().fold([0.0; 16], |sums, chunk| std::array::from_fn(|lane| sums[lane] + chunk[lane]));
    lanes.iter().chain(rest).copied().map(f64::from).sum()
}

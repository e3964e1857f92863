//! How a region changes with age in a reference far larger than any one site's sample.

use serde::{Deserialize, Serialize};

/// The ages at which a shape is given.
pub const SHAPE_YEARS: [f64; KNOTS] = [21.0, 30.0, 39.0, 48.0, 57.0, 63.0, 69.0, 75.0, 81.0, 87.0, 93.0];
const KNOTS: usize = 11;

/// A region's course through adult life, without its level. The default is flat.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    /// What is added to the logarithm of the median volume, at each of [`SHAPE_YEARS`].
    pub log_ml: [f64; KNOTS],
    /// What is added to the logarithm of the spread.
    pub log_spread: [f64; KNOTS],
    /// Added to a volume before its logarithm is taken, for a region that can be all but empty in health.
    pub offset_ml: f64,
}

impl Shape {
    /// The two additions at an age, or none where the age is unknown. Beyond the first and last age the median
    /// goes on straight, and the spread stays as it is.
    pub(super) fn at(&self, age_years: Option<f64>) -> [f64; 2] {
        let Some(age) = age_years else { return [0.0; 2] };
        let next = SHAPE_YEARS.partition_point(|&years| years <= age).clamp(1, KNOTS - 1);
        let share = (age - SHAPE_YEARS[next - 1]) / (SHAPE_YEARS[next] - SHAPE_YEARS[next - 1]);
        let between = |values: &[f64; KNOTS], share: f64| values[next - 1] + share * (values[next] - values[next - 1]);
        [between(&self.log_ml, share), between(&self.log_spread, share.clamp(0.0, 1.0))]
    }
}

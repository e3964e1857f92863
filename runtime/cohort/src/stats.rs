//! Small statistics. An empty sample gives NaN.

/// The arithmetic mean.
pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The sample standard deviation.
pub fn sd(values: &[f64]) -> f64 {
    let mean = mean(values);
    (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len() as f64 - 1.0)).sqrt()
}

/// The value that a share of the sample lies under, interpolated linearly.
pub fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let Some(last) = sorted.len().checked_sub(1) else { return f64::NAN };
    let position = share * last as f64;
    let (below, above) = (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
    below + (above - below) * position.fract()
}

/// The standard deviation of residuals about 0, from their median size, so that outliers do not count.
pub fn robust_sd(residuals: &[f64]) -> f64 {
    1.4826 * quantile(&residuals.iter().map(|residual| residual.abs()).collect::<Vec<_>>(), 0.5)
}

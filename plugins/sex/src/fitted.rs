// Written by scripts/remake-models.
const INTERCEPT: f64 = -129.23996;
const HEAD_SIZE_WEIGHT: f64 = 19.35394;
const REGION_WEIGHTS: &[(&str, f64)] = &[
    ("amygdala", 1.01843),
    ("entorhinal", 0.51043),
    ("hippocampus", 0.51120),
];
const NETWORK_WEIGHT: Option<f64> = None;
const CONFIDENT: f64 = 0.97;
const COVERED_YEARS: [f64; 2] = [18.0, 93.0];

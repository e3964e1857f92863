// Written by scripts/remake-models.
const INTERCEPT: f64 = -241.31887;
const HEAD_SIZE_WEIGHT: f64 = 34.01122;
const REGION_WEIGHTS: &[(&str, f64)] = &[
];
const MODEL_WEIGHTS: &[(&str, f64)] = &[
    ("voxels", 1.00000),
];
const CONFIDENT: f64 = 0.97;
const COVERED_YEARS: [f64; 2] = [19.0, 82.0];

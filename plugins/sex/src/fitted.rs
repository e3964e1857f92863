// Written by scripts/remake-models.
const INTERCEPT: f64 = -227.23072;
const HEAD_SIZE_WEIGHT: f64 = 31.48132;
const REGION_WEIGHTS: &[(&str, f64)] = &[
];
const MODEL_WEIGHTS: &[(&str, f64)] = &[
    ("voxels", 1.00000),
];
const CONFIDENT: f64 = 0.99;
const COVERED_YEARS: [f64; 2] = [19.0, 82.0];

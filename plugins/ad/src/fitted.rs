// Written by scripts/remake-models.
const WEIGHTS: &[(&str, f64)] = &[
    ("hippocampus", -0.34509),
    ("amygdala", -0.34572),
    ("entorhinal", -0.30919),
];
const SLOPE: f64 = 0.94447;
const SCALES: [[Scale; 2]; 2] = [
    [
        Scale {
            cut: 2.13939,
            sd: 0.89435,
        },
        Scale {
            cut: 2.15735,
            sd: 0.91197,
        },
    ],
    [
        Scale {
            cut: 0.92729,
            sd: 0.71967,
        },
        Scale {
            cut: 0.92967,
            sd: 0.71923,
        },
    ],
];
const COVERED_YEARS: [f64; 2] = [60.0, 93.0];

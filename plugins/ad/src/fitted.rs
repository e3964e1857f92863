// Written by scripts/remake-models.
const WEIGHTS: &[(&str, f64)] = &[
    ("hippocampus", -0.34509),
    ("amygdala", -0.34572),
    ("entorhinal", -0.30919),
];
const SLOPE: f64 = 1.14247;
const SCALES: [[[Scale; 2]; 2]; 2] = [
    [[Scale { cut: 0.81627, sd: 0.75594 }, Scale { cut: 1.64613, sd: 0.92940 }], [Scale { cut: 0.80759, sd: 0.75028 }, Scale { cut: 1.66009, sd: 0.93285 }]],
    [[Scale { cut: 1.03327, sd: 0.80924 }, Scale { cut: 0.97129, sd: 0.79822 }], [Scale { cut: 1.04274, sd: 0.80636 }, Scale { cut: 0.95683, sd: 0.78707 }]],
];
const BLEND_YEARS: [f64; 2] = [50.0, 65.0];
const COVERED_YEARS: [f64; 2] = [60.0, 82.0];

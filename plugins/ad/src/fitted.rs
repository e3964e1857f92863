// Written by scripts/remake-models.
const WEIGHTS: &[(&str, f64)] = &[
    ("hippocampus", -0.34362),
    ("amygdala", -0.34966),
    ("entorhinal", -0.30672),
];
const SLOPE: f64 = 1.14340;
const SCALES: [[[Scale; 2]; 2]; 2] = [
    [[Scale { cut: 0.81606, sd: 0.75594 }, Scale { cut: 1.64778, sd: 0.93013 }], [Scale { cut: 0.80738, sd: 0.75027 }, Scale { cut: 1.66179, sd: 0.93361 }]],
    [[Scale { cut: 1.03442, sd: 0.80934 }, Scale { cut: 0.96021, sd: 0.79577 }], [Scale { cut: 1.04400, sd: 0.80655 }, Scale { cut: 0.94549, sd: 0.78448 }]],
];
const BLEND_YEARS: [f64; 2] = [50.0, 65.0];
const COVERED_YEARS: [f64; 2] = [60.0, 82.0];

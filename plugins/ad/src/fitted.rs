// Written by scripts/remake-models.
const WEIGHTS: &[(&str, f64)] = &[
    ("hippocampus", -0.34362),
    ("amygdala", -0.34966),
    ("entorhinal", -0.30672),
];
const SLOPE: f64 = 1.14340;
const SCALES: [[[Scale; 2]; 2]; 2] = [
    [[Scale { cut: 0.81975, sd: 0.75729 }, Scale { cut: 1.63802, sd: 0.92634 }], [Scale { cut: 0.81072, sd: 0.75158 }, Scale { cut: 1.65388, sd: 0.93052 }]],
    [[Scale { cut: 1.03592, sd: 0.80856 }, Scale { cut: 0.96380, sd: 0.79300 }], [Scale { cut: 1.04658, sd: 0.80606 }, Scale { cut: 0.94758, sd: 0.78060 }]],
];
const BLEND_YEARS: [f64; 2] = [50.0, 65.0];
const COVERED_YEARS: [f64; 2] = [60.0, 82.0];

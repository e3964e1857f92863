// Written by scripts/remake-models.
const WEIGHTS: &[(&str, f64)] = &[
    ("hippocampus", -0.26307),
    ("amygdala", -0.29517),
    ("inferior_lateral_ventricle", 0.44177),
];
const SLOPE: f64 = 1.46129;
const SCALES: [[[Scale; 2]; 2]; 2] = [
    [[Scale { cut: 0.42102, sd: 0.48823 }, Scale { cut: 1.87606, sd: 0.93055 }], [Scale { cut: 0.42363, sd: 0.49036 }, Scale { cut: 1.88513, sd: 0.93462 }]],
    [[Scale { cut: 0.72427, sd: 0.54365 }, Scale { cut: 0.99163, sd: 0.72466 }], [Scale { cut: 0.73141, sd: 0.54754 }, Scale { cut: 1.00019, sd: 0.72973 }]],
];
const BLEND_YEARS: [f64; 2] = [50.0, 65.0];
const COVERED_YEARS: [f64; 2] = [60.0, 93.0];

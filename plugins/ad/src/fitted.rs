// Written by scripts/remake-models.
const WEIGHTS: &[(&str, f64)] = &[
    ("hippocampus", -0.26307),
    ("amygdala", -0.29517),
    ("inferior_lateral_ventricle", 0.44177),
];
const SLOPE: f64 = 1.46129;
const SCALES: [[[Scale; 2]; 2]; 2] = [
    [[Scale { cut: 0.43509, sd: 0.48943 }, Scale { cut: 1.81118, sd: 0.92219 }], [Scale { cut: 0.43980, sd: 0.49331 }, Scale { cut: 1.82549, sd: 0.92936 }]],
    [[Scale { cut: 0.73723, sd: 0.54979 }, Scale { cut: 0.91081, sd: 0.71481 }], [Scale { cut: 0.74512, sd: 0.55420 }, Scale { cut: 0.91967, sd: 0.72087 }]],
];
const BLEND_YEARS: [f64; 2] = [50.0, 65.0];
const COVERED_YEARS: [f64; 2] = [60.0, 93.0];

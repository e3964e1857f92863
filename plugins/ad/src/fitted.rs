// Written by scripts/remake-models.
const WEIGHTS: &[(&str, f64)] = &[
    ("hippocampus", -0.26307),
    ("amygdala", -0.29517),
    ("inferior_lateral_ventricle", 0.44177),
];
const SLOPE: f64 = 1.46129;
const SCALES: [[[Scale; 2]; 2]; 2] = [
    [[Scale { cut: 0.43947, sd: 0.49491 }, Scale { cut: 1.81616, sd: 0.92589 }], [Scale { cut: 0.44438, sd: 0.49890 }, Scale { cut: 1.83106, sd: 0.93327 }]],
    [[Scale { cut: 0.74647, sd: 0.55660 }, Scale { cut: 0.91767, sd: 0.71889 }], [Scale { cut: 0.75581, sd: 0.56184 }, Scale { cut: 0.92818, sd: 0.72602 }]],
];
const BLEND_YEARS: [f64; 2] = [50.0, 65.0];
const COVERED_YEARS: [f64; 2] = [60.0, 93.0];

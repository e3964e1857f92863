// Written by scripts/remake-models.
const WEIGHTS: &[(&str, f64)] = &[
    ("hippocampus", -0.34509),
    ("amygdala", -0.34572),
    ("entorhinal", -0.30919),
];
const SLOPE: f64 = 1.14247;
const SCALES: [[[Scale; 2]; 2]; 2] = [
    [[Scale { cut: 0.99406, sd: 0.76769 }, Scale { cut: 0.93255, sd: 0.75455 }], [Scale { cut: 0.98562, sd: 0.76108 }, Scale { cut: 0.93211, sd: 0.75187 }]],
    [[Scale { cut: 1.06326, sd: 0.76604 }, Scale { cut: 0.99424, sd: 0.75287 }], [Scale { cut: 1.07298, sd: 0.76097 }, Scale { cut: 0.98948, sd: 0.74588 }]],
];
const BLEND_YEARS: [f64; 2] = [50.0, 65.0];
const COVERED_YEARS: [f64; 2] = [60.0, 82.0];

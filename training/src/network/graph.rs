//! A network as a list of layers. Training and export both read it.

/// Sizes along z, y and x, which is how maps lie in memory.
pub type Dims = [i64; 3];

/// A layer's output.
#[derive(Clone, Copy, Debug)]
pub struct Value {
    /// 0 for the network's input, and `n + 1` for the output of layer `n`.
    pub id: usize,
    pub channels: i64,
    pub dims: Dims,
}

#[derive(Clone, Copy, Debug)]
pub enum Op {
    /// Subtracts the training set's mean input.
    Centre,
    Conv {
        kernel: Dims,
        stride: i64,
        padding: Dims,
        bias: bool,
    },
    /// With an offset and no scale.
    BatchNorm,
    Relu,
    /// The largest of each 3 x 3 x 3, at stride 2.
    MaxPool,
    /// Repeats each voxel twice along each axis.
    Upsample,
    Concat,
    /// The first input plus `scale` times the second.
    Residual {
        scale: f64,
    },
    GlobalAverage,
    /// Dropout, then one unit over every channel and position: the logit.
    Head,
}

#[derive(Clone, Debug)]
pub struct Layer {
    pub op: Op,
    pub inputs: Vec<Value>,
    pub output: Value,
}

/// How a convolution meets the edge.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Same,
    Valid,
    /// Stride 2, without padding.
    Halve,
    /// Stride 2, padded.
    HalveSame,
}

#[derive(Clone, Debug)]
pub struct Graph {
    /// The maps are averaged over cubes of this many voxels before the first layer.
    pub pool: usize,
    pub input: Value,
    pub layers: Vec<Layer>,
}

impl Graph {
    pub fn new(channels: i64, dims: Dims, pool: usize) -> Self {
        Self { pool, input: Value { id: 0, channels, dims: dims.map(|size| size / pool as i64) }, layers: Vec::new() }
    }

    /// Adds a layer that keeps the shape of its first input.
    pub fn push(&mut self, op: Op, inputs: &[Value]) -> Value {
        self.reshaping(op, inputs, inputs[0].channels, inputs[0].dims)
    }

    fn reshaping(&mut self, op: Op, inputs: &[Value], channels: i64, dims: Dims) -> Value {
        let output = Value { id: self.layers.len() + 1, channels, dims };
        self.layers.push(Layer { op, inputs: inputs.to_vec(), output });
        output
    }

    /// Convolution, batch norm and ReLU for each of `units`: filters, the kernel along x, y and z, and step.
    pub fn units(&mut self, input: Value, units: &[(i64, [i64; 3], Step)]) -> Value {
        units.iter().fold(input, |x, &(filters, [kx, ky, kz], step)| {
            let kernel = [kz, ky, kx];
            let stride = if matches!(step, Step::Halve | Step::HalveSame) { 2 } else { 1 };
            let padding = if matches!(step, Step::Same | Step::HalveSame) { kernel.map(|k| k / 2) } else { [0; 3] };
            let dims = std::array::from_fn(|n| (x.dims[n] + 2 * padding[n] - kernel[n]) / stride + 1);
            let x = self.reshaping(Op::Conv { kernel, stride, padding, bias: false }, &[x], filters, dims);
            let x = self.push(Op::BatchNorm, &[x]);
            self.push(Op::Relu, &[x])
        })
    }

    /// A biased convolution of 3 x 3 x 3 and a ReLU for each of `units`: filters and stride.
    pub fn plain_units(&mut self, input: Value, units: &[(i64, i64)]) -> Value {
        units.iter().fold(input, |x, &(filters, stride)| {
            let convolution = Op::Conv { kernel: [3; 3], stride, padding: [1; 3], bias: true };
            let x = self.reshaping(convolution, &[x], filters, x.dims.map(|size| size / stride));
            self.push(Op::Relu, &[x])
        })
    }

    /// A biased convolution of one tap.
    pub fn projected(&mut self, x: Value, filters: i64) -> Value {
        self.reshaping(Op::Conv { kernel: [1; 3], stride: 1, padding: [0; 3], bias: true }, &[x], filters, x.dims)
    }

    /// Adds a projection of `x` to `skip`, which is twice as large.
    pub fn upsampled_onto(&mut self, x: Value, skip: Value) -> Value {
        let x = self.projected(x, skip.channels);
        let x = self.reshaping(Op::Upsample, &[x], skip.channels, skip.dims);
        self.push(Op::Residual { scale: 1.0 }, &[x, skip])
    }

    pub fn output(&self) -> Value {
        self.layers.last().map_or(self.input, |layer| layer.output)
    }

    /// Branches of [`Graph::units`] side by side. An empty branch is a max pool.
    pub fn branches(&mut self, x: Value, branches: &[&[(i64, [i64; 3], Step)]]) -> Value {
        let branch = |units: &&[_]| match units {
            [] => self.reshaping(Op::MaxPool, &[x], x.channels, x.dims.map(|size| (size - 3) / 2 + 1)),
            _ => self.units(x, units),
        };
        let ends: Vec<Value> = branches.iter().map(branch).collect();
        self.reshaping(Op::Concat, &ends, ends.iter().map(|end| end.channels).sum(), ends[0].dims)
    }

    /// Adds `scale` times a biased projection of the branches to the input.
    pub fn residual(&mut self, x: Value, scale: f64, branches: &[&[(i64, [i64; 3], Step)]]) -> Value {
        let mixed = self.branches(x, branches);
        let projected = self.projected(mixed, x.channels);
        self.push(Op::Residual { scale }, &[x, projected])
    }

    pub fn global_average(&mut self, x: Value) -> Value {
        self.reshaping(Op::GlobalAverage, &[x], x.channels, [1; 3])
    }

    pub fn head(mut self, x: Value) -> Self {
        self.reshaping(Op::Head, &[x], 1, [1; 3]);
        self
    }

    /// The work of the convolutions for one scan, a multiply and an add counting as two.
    pub fn gflop(&self) -> f64 {
        let work = |layer: &Layer| match layer.op {
            Op::Conv { kernel, .. } => 2 * layer.inputs[0].channels * volume(kernel) * layer.output.len(),
            _ => 0,
        };
        self.layers.iter().map(work).sum::<i64>() as f64 / 1e9
    }
}

impl Value {
    /// How many numbers it holds for one scan.
    pub fn len(&self) -> i64 {
        self.channels * volume(self.dims)
    }

    /// Its tensor's shape for a batch.
    pub fn shape(&self, scans: i64) -> [i64; 5] {
        [scans, self.channels, self.dims[0], self.dims[1], self.dims[2]]
    }

    /// The head's input is multiplied by this, so that its steps are as large as after a global average.
    pub fn head_scale(&self) -> f64 {
        1.0 / (volume(self.dims) as f64).sqrt()
    }
}

pub fn volume(dims: Dims) -> i64 {
    dims.iter().product()
}

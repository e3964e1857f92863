//! What `sulcus plugin bench` measures and prints.

use std::fmt;
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::{Error, Model};

const MIN_RUNS: usize = 3;
const MAX_RUNS: usize = 200;
const ENOUGH: Duration = Duration::from_secs(1);
const LAYERS_SHOWN: usize = 25;

/// A model's speed on inputs of all 0.5. `Display` gives a table of the slowest layers.
#[derive(Debug, Serialize)]
pub struct Bench {
    /// The median time of a run.
    pub median_seconds: f64,
    /// The values of all outputs, one after another.
    pub output: Vec<f32>,
    /// The time to vet and prepare the model.
    pub load_seconds: f64,
    /// How many runs were timed, after one to warm up.
    pub runs: usize,
    /// How many threads a run uses.
    pub threads: usize,
    /// The steps of a run in order, after fusion.
    pub layers: Vec<LayerTime>,
}

/// One step of a run.
#[derive(Debug, Serialize)]
pub struct LayerTime {
    /// The name of the ONNX node that it came from.
    pub name: String,
    /// The operator that computes it.
    pub operator: String,
    /// Its median time.
    pub seconds: f64,
}

/// Loads a model as [`Model::load`] does, and runs it at least three times and for about a second.
pub fn bench(onnx: Vec<u8>, memory_limit_bytes: u64) -> Result<Bench, Error> {
    let start = Instant::now();
    let model = Model::load(onnx, memory_limit_bytes)?;
    let load_seconds = start.elapsed().as_secs_f64();

    let inputs: Vec<Vec<f32>> = model.inputs().iter().map(|port| vec![0.5; port.volume()]).collect();
    let inputs: Vec<&[f32]> = inputs.iter().map(Vec::as_slice).collect();
    let mut layers = vec![];
    let mut name_layer = |name: &str, operator: &str, _| {
        layers.push(LayerTime { name: name.into(), operator: operator.into(), seconds: 0.0 })
    };
    let output = model.run_observed(&inputs, &mut name_layer)?.concat();

    let (mut runs, mut steps) = (vec![], vec![]);
    while runs.len() < MIN_RUNS || (runs.len() < MAX_RUNS && runs.iter().sum::<Duration>() < ENOUGH) {
        let start = Instant::now();
        model.run_observed(&inputs, &mut |_, _, time| steps.push(time))?;
        runs.push(start.elapsed());
    }
    let count = layers.len();
    for (index, layer) in layers.iter_mut().enumerate() {
        layer.seconds = median_seconds(steps[index..].iter().step_by(count).copied().collect());
    }
    let threads = rayon::current_num_threads();
    Ok(Bench { runs: runs.len(), median_seconds: median_seconds(runs), output, load_seconds, threads, layers })
}

fn median_seconds(mut times: Vec<Duration>) -> f64 {
    times.sort();
    (times[(times.len() - 1) / 2] + times[times.len() / 2]).as_secs_f64() / 2.0
}

impl fmt::Display for Bench {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Bench { median_seconds, output, load_seconds, runs, threads, layers } = self;
        let mut slowest: Vec<&LayerTime> = layers.iter().collect();
        slowest.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        let (shown, rest) = slowest.split_at(slowest.len().min(LAYERS_SHOWN));

        writeln!(f, "{:>9}  {:>5}  {:<38}  layer", "ms", "%", "operator")?;
        let mut row = |seconds: f64, operator: &str, name: &str| {
            writeln!(f, "{:>9.2}  {:>5.1}  {operator:<38}  {name}", seconds * 1e3, seconds / median_seconds * 100.0)
        };
        for layer in shown {
            row(layer.seconds, &layer.operator, &layer.name.escape_debug().to_string())?;
        }
        if !rest.is_empty() {
            row(rest.iter().map(|layer| layer.seconds).sum(), "", &format!("{} more (--json lists all)", rest.len()))?;
        }
        writeln!(
            f,
            "\nmedian {median_seconds:.4} s of {runs} runs on {threads} threads; loaded in {load_seconds:.2} s"
        )?;
        let more = if output.len() > 8 { format!(" and {} more", output.len() - 8) } else { String::new() };
        write!(f, "output {:?}{more}", &output[..output.len().min(8)])
    }
}

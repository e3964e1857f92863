//! The commands that serve benchmarks.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use sulcus_cohort::results;
use tch::{Device, Tensor};

use crate::data::{Loader, Sample};
use crate::network::{Kind, Mode, Model, Network};

#[derive(clap::Args)]
pub struct ExportArgs {
    /// Which network
    #[arg(long, value_enum)]
    network: Kind,
    /// Filters in the compact network's first layer
    #[arg(long, value_name = "N", default_value_t = Network::COMPACT.width, value_parser = clap::value_parser!(u16).range(1..=512))]
    width: u16,
    /// The ONNX file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

pub fn export(args: ExportArgs) -> Result<()> {
    tch::manual_seed(0);
    let model = Model::new(Network { kind: args.network, width: args.width }.graph(), Device::Cpu);
    // Without batch statistics the signal would fade to nothing, and any engine would agree on the output.
    let noise = Tensor::rand(model.graph.input.shape(1), tch::kind::FLOAT_CPU);
    drop(tch::no_grad(|| model.logits(&noise, Mode::Train { norm_momentum: 1.0 })));
    std::fs::write(&args.out, model.to_onnx())?;
    println!("Wrote {}: {:.2} GFLOP, untrained.", args.out.display(), model.graph.gflop());
    Ok(())
}

#[derive(clap::Args)]
pub struct BenchArgs {
    /// The output of `sulcus run`
    #[arg(long, value_name = "DIR")]
    results: PathBuf,
}

pub fn bench_loader(args: BenchArgs) -> Result<()> {
    let samples = results::scans(&args.results)?.map(|scan| Ok(Sample { folder: scan?.folder, ..Sample::default() }));
    let samples = samples.collect::<Result<Vec<_>>>()?;
    for kind in [Kind::InceptionResnetV2, Kind::Compact] {
        let network = Network { kind, ..Network::COMPACT };
        let loader = Loader::new(&network.graph(), &std::env::temp_dir())?;
        for epoch in ["first", "later"] {
            let started = Instant::now();
            loader.stream(&samples.iter().collect::<Vec<_>>(), crate::fit::BATCH.into(), Device::Cpu, |_, _| Ok(()))?;
            println!("{network}, {epoch} epoch: {:.0} scans/s", samples.len() as f64 / started.elapsed().as_secs_f64());
        }
    }
    Ok(())
}

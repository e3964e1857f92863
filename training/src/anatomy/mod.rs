//! `sulcus-train anatomy`: trains the networks of `sulcus-anatomy`.
//!
//! - `heads` reads label maps and scans, whose numbers `protocol` explains.
//! - `example` makes a training example from one, with `paint`, `artefacts` and `random`.
//! - `role` describes each network, and `segmenter` is the one being trained, by `loss` and `muon`.
//! - `checkpoint` lets a run go on after an interruption.

mod artefacts;
mod checkpoint;
mod example;
mod heads;
mod loss;
mod muon;
mod paint;
mod protocol;
mod random;
mod role;
mod segmenter;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use sulcus_anatomy::{CLASSES, Side};
use sulcus_volume::Volume;
use tch::{Device, Kind, Tensor};

use checkpoint::Checkpoint;
use example::Example;
use heads::{Head, Heads, Labels};
use muon::Muon;
use random::Random;
use role::Role;
use segmenter::{Segmenter, values};

use crate::run::replace;

const EXAMPLES_PER_STEP: u64 = 2;
const WARM_UP_STEPS: f64 = 60.0;
/// The learning rate is steady for this share of the steps, and then falls to nothing.
const STEADY_SHARE: f64 = 0.5;
const STEPS_PER_CHECKPOINT: u64 = 500;
const VALIDATION_EXAMPLES: u64 = 12;

#[derive(clap::Args)]
pub struct Args {
    /// Which network
    #[arg(value_enum)]
    network: Role,
    /// The folder with anatomy/ and cohort/
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// The folder for NETWORK.onnx and the checkpoint. A run that was interrupted goes on
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Steps of two images each. It may be changed until half of them are done
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(2..))]
    steps: u64,
    /// Stop after this step, as a job with a time limit must. The same command without it goes on
    #[arg(long, value_name = "N")]
    pause_at: Option<u64>,
    /// The seed of the first weights and of every image
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

pub fn run(args: Args) -> Result<()> {
    let (role, device) = (args.network, Device::cuda_if_available());
    std::fs::create_dir_all(&args.out).with_context(|| format!("cannot make {}", args.out.display()))?;
    let (path, steady_steps) = (args.out.join(role.name()), (args.steps as f64 * STEADY_SHARE) as u64);
    tch::manual_seed(args.seed as i64);
    let (mut network, mut muon) = (Segmenter::new(role, device), Muon::default());
    let mut checkpoint = Checkpoint::resume(&path.with_extension("safetensors"), &args, &mut network, &mut muon)?;
    let mut heads = prepared(Heads::read(&args.data)?, role);
    eprintln!("Training {:.1} GFLOP on {device:?}, from step {}.", role.trunk().gflop(), checkpoint.step());

    let (mut started, mut self_labelled) = (Instant::now(), false);
    let last_step = args.pause_at.unwrap_or(u64::MAX).min(args.steps);
    for step in checkpoint.step()..last_step {
        if role == Role::Fine && step >= steady_steps && !self_labelled {
            let teacher = checkpoint.teacher(&network)?;
            heads.unlabelled.iter_mut().for_each(|head| head.labels = own_labels(&teacher, head));
            self_labelled = true;
        }
        let example = |number| {
            let mut random = Random::new(&[args.seed, 1, step, number]);
            Example::new(role, choose(&heads, number, self_labelled, &mut random), &mut random)
        };
        for example in (0..EXAMPLES_PER_STEP).into_par_iter().map(example).collect::<Vec<_>>() {
            let outputs = network.outputs(&example.input, example.protocol, network.precision);
            let mut gradient = values(&outputs);
            loss::gradient(&mut gradient, &example.target);
            let gradient = Tensor::from_slice(&gradient).to_kind(network.precision).to_device(device);
            outputs.flatten(0, -1).dot(&gradient).backward();
        }
        let warm_up = ((step + 1) as f64 / WARM_UP_STEPS).min(1.0);
        let decay = ((args.steps - step) as f64 / (args.steps - steady_steps) as f64).min(1.0);
        muon.step(&network.model, step, warm_up * decay, network.precision);

        if (step + 1) % STEPS_PER_CHECKPOINT == 0 || step + 1 == last_step {
            eprintln!("Step {} of {}, after {:.0} s.", step + 1, args.steps, started.elapsed().as_secs_f64());
            validate(&network, "made-up", &heads.held_out_maps)?;
            validate(&network, "real", &heads.held_out_labelled)?;
            checkpoint.write(step + 1, &network, &muon)?;
            started = Instant::now();
        }
    }
    let onnx = network.to_checked_onnx(&Example::new(role, &heads.maps[0], &mut Random::new(&[])).input)?;
    replace(&path.with_extension("onnx"), |unfinished| Ok(std::fs::write(unfinished, onnx)?))
}

/// Cuts the heads down to what a network sees of them, and gives the fine one more degrees of atrophy.
fn prepared(mut heads: Heads, role: Role) -> Heads {
    let each = |heads: &mut Vec<Head>, change: &(dyn Fn(Head) -> Head + Sync)| {
        *heads = std::mem::take(heads).into_par_iter().map(change).collect();
    };
    let Heads { maps, labelled, unlabelled, held_out_maps, held_out_labelled } = &mut heads;
    match role {
        Role::Locator => [maps, held_out_maps].into_iter().for_each(|maps| each(maps, &Head::decimated)),
        Role::Coarse => {}
        Role::Fine => {
            for heads in [&mut *maps, labelled, unlabelled, held_out_maps, held_out_labelled] {
                each(heads, &|head| head.cropped(role.field()));
            }
            let atrophied = |loss| maps.par_iter().map(|head| head.atrophied(loss)).collect::<Vec<_>>();
            *maps = [maps.clone(), maps.clone(), atrophied(0.1), atrophied(0.25)].concat();
        }
    }
    heads
}

/// A step's first image is made up. Its second is mostly real.
fn choose<'a>(heads: &'a Heads, number: u64, self_labelled: bool, random: &mut Random) -> &'a Head {
    if number == 0 || random.chance(0.15) {
        random.one_of(&heads.maps)
    } else if self_labelled && random.chance(0.4) {
        random.one_of(&heads.unlabelled)
    } else {
        random.one_of(&heads.labelled)
    }
}

/// What the network finds in an unaltered scan. It is then asked for the same after every kind of alteration.
fn own_labels(network: &Segmenter, head: &Head) -> Labels {
    let (_guard, field) = (tch::no_grad_guard(), network.role.field());
    Labels::Own(Side::BOTH.map(|side| {
        let image = head.scan.as_ref().expect("a real scan").resampled(field.placed(side, &head.pose));
        let logits = network.outputs(&field.input(&image), None, Kind::Float);
        let classes = values(&logits.view([-1, CLASSES as i64]).argmax(1, false));
        Volume::from_fn(image.grid, |voxel| classes[field.slot(voxel)] as u8)
    }))
}

/// Prints the mean of the loss's figures over altered images of heads that are not trained on.
fn validate(network: &Segmenter, kind: &str, heads: &[Head]) -> Result<()> {
    let _guard = tch::no_grad_guard();
    let measure = |number: u64| {
        let example =
            Example::new(network.role, &heads[number as usize % heads.len()], &mut Random::new(&[0, 2, number]));
        loss::gradient(
            &mut values(&network.outputs(&example.input, example.protocol, network.precision)),
            &example.target,
        )
    };
    let figures: Vec<Vec<f32>> = (0..VALIDATION_EXAMPLES).map(measure).collect();
    ensure!(figures.iter().flatten().all(|figure| figure.is_finite()), "training has diverged");
    let names: Vec<String> = match network.role.classes() {
        Some(classes) => classes.iter().map(|class| format!("{class:?}")).collect(),
        None => vec!["Cavity".into(), "error in mm".into()],
    };
    let mean = |index: usize| figures.iter().map(|figures| figures[index]).sum::<f32>() / figures.len() as f32;
    let means: Vec<String> =
        names.iter().enumerate().map(|(index, name)| format!("{name} {:.3}", mean(index))).collect();
    eprintln!("  Soft Dice on {kind} images: {}", means.join(", "));
    Ok(())
}

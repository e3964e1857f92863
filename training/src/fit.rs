//! `sulcus-train fit`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use sulcus_cohort::Table;
use tch::Device;

use crate::data::folds::{self, Fold};
use crate::data::{Cohort, Label, Loader, Sample};
use crate::network::{Kind, Model, Network};
use crate::report::{Evaluation, Scored};
use crate::run::Run;
use crate::train::{Recipe, Trainer};
use crate::{occlusion, plugin};

pub const BATCH: u16 = 24;
/// A small cohort needs more steps than ten epochs of the paper's batches give.
pub const COMPACT_BATCH: u16 = 8;
pub const RATE: f64 = 0.01;
/// The paper's rate when the full network is transferred.
const TRANSFER_RATE: f64 = 0.0003;
/// With fewer sites than this, folds are random unless `--group` says otherwise.
const MIN_GROUPS: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// The output of `sulcus run`
    #[arg(long, value_name = "DIR")]
    results: PathBuf,
    /// A table with participant_id or file, and the label
    #[arg(long, value_name = "FILE")]
    participants: PathBuf,
    #[command(flatten)]
    label: Label,
    /// The plugin's name
    #[arg(long, value_parser = plugin::name)]
    name: String,
    /// The folder for the plugin, the report and checkpoints. The same command goes on from them
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Which network [default: that of --from, or compact]
    #[arg(long, value_enum)]
    network: Option<Kind>,
    /// Filters in the compact network's first layer [default: 16]
    #[arg(long, value_name = "N", conflicts_with = "from", value_parser = value_parser!(u16).range(1..=512))]
    width: Option<u16>,
    /// Start from the network that an earlier `fit` left here, with a new head
    #[arg(long, value_name = "DIR")]
    from: Option<PathBuf>,
    /// How many folds, and so how many networks in the plugin
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u16).range(2..=20))]
    folds: u16,
    /// Keep each value of this column in one fold; `person` makes random folds [default: dataset or site,
    /// where there are five or more]
    #[arg(long, value_name = "COLUMN")]
    group: Option<String>,
    /// Never test on this many of the largest groups
    #[arg(long, value_name = "N", default_value_t = 0)]
    always_train: usize,
    /// Passes over the training set. The one with the lowest validation loss is kept
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u16).range(1..))]
    epochs: u16,
    /// Scans in each step [default: 24; 8 for the compact network]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    batch: Option<u16>,
    /// Scans in memory at once [default: the batch; for the full network, 8 on CUDA and 2 on the CPU]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    pass: Option<u16>,
    /// The first learning rate [default: 0.01; 0.0003 when the full network is transferred]
    #[arg(long)]
    rate: Option<f64>,
    /// Decides folds, first weights, order and dropout
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Keep the scans that correlate poorly with the cohort's mean
    #[arg(long)]
    keep_outliers: bool,
    /// Make the group occlusion map from this many test scans. Each is scored up to 4,000 times
    #[arg(long, value_name = "SCANS", default_value_t = 0)]
    occlusion: usize,
    /// Credits and terms of the data, for the plugin's card
    #[arg(long, value_name = "TEXT")]
    credit: Option<String>,
}

pub fn run(args: Args) -> Result<()> {
    let device = Device::cuda_if_available();
    let source = args.from.as_deref().map(Run::read).transpose()?;
    let recipe = args.recipe(source.as_ref(), device)?;
    let table = Table::read(&args.participants)?;
    let label = args.label.settled(&table)?;
    let group = args.group_column(&table);
    let mut cohort = Cohort::read(&args.results, &table, &label, group)?;

    std::fs::create_dir_all(&args.out).with_context(|| format!("cannot make {}", args.out.display()))?;
    let loader = Loader::new(&recipe.network.graph(), &args.out)?;
    if !args.keep_outliers {
        cohort.drop_outliers(&loader)?;
    }
    let labelled = cohort.labelled();
    let folds = match group {
        Some(_) => folds::by_group(&labelled, args.folds.into(), args.always_train, args.seed)?,
        None => folds::by_person(&labelled, args.folds.into(), args.seed)?,
    };
    let run = Run::new(label, recipe, &folds, source.as_ref());
    let _lock = run.claim(&args.out)?;
    let method = args.method(&run, source.as_ref(), group, &labelled);
    method.iter().chain(&cohort.notes).for_each(|line| eprintln!("{line}"));
    eprintln!("Training on {}.", if device.is_cuda() { "CUDA, in mixed precision" } else { "the CPU" });

    let from = source.zip(args.from.as_ref()).map(|(source, folder)| source.best_of_all(folder)).transpose()?;
    let trainer = Trainer { recipe, epochs: args.epochs.into(), device, loader: &loader, from: from.as_ref() };
    let train = |(n, fold)| trainer.train(&format!("Fold {}", n + 1), fold, &Run::checkpoint(&args.out, n));
    let (models, losses): (Vec<_>, _) = folds.iter().enumerate().map(train).collect::<Result<_>>()?;

    let scored = score_held_out(&cohort, &run, &folds, &models, &loader)?;
    let mut evaluation = Evaluation {
        name: &args.name,
        label: &run.label,
        method,
        notes: &cohort.notes,
        scored,
        losses,
        occlusion: None,
    };
    let bundle = args.out.join(format!("{}.sulcus", args.name));
    plugin::write(&bundle, &evaluation, &run, &cohort, &models, args.credit.as_deref())?;
    println!("Plugin: {}", bundle.display());
    evaluation.occlusion = occlusion::map(&evaluation.scored, args.occlusion, &models, &loader, recipe.pass)?;
    evaluation.write(&args.out)
}

/// Scores each scan with networks that never saw its person.
fn score_held_out<'a>(
    cohort: &'a Cohort,
    run: &Run,
    folds: &[Fold<'a>],
    models: &[Model],
    loader: &Loader,
) -> Result<Vec<Scored<'a>>> {
    let others = |seen: Option<Option<usize>>| {
        let neither_class = cohort.samples.iter().filter(|sample| sample.class.truth().is_none());
        neither_class.filter(move |sample| run.people.get(&sample.person).copied() == seen)
    };
    let mut scored = Vec::new();
    for (n, fold) in folds.iter().enumerate() {
        let samples: Vec<_> = fold.test.iter().copied().chain(others(Some(Some(n)))).collect();
        scored.extend(Scored::by(models, Some(n), &samples, loader, run.recipe.pass)?);
    }
    scored.extend(Scored::by(models, None, &others(None).collect::<Vec<_>>(), loader, run.recipe.pass)?);
    Ok(scored)
}

impl Args {
    fn recipe(&self, source: Option<&Run>, device: Device) -> Result<Recipe> {
        let network = match source.map(|run| run.recipe.network) {
            Some(network) => {
                ensure!(
                    self.network.is_none_or(|kind| kind == network.kind),
                    "--from holds a {network}; leave out --network"
                );
                network
            }
            None => Network {
                kind: self.network.unwrap_or(Kind::Compact),
                width: self.width.unwrap_or(Network::COMPACT.width),
            },
        };
        let full = network.kind == Kind::InceptionResnetV2;
        let rate = self.rate.unwrap_or(if full && source.is_some() { TRANSFER_RATE } else { RATE });
        ensure!(rate > 0.0 && rate.is_finite(), "--rate must be above 0");
        let batch = self.batch.unwrap_or(if full { BATCH } else { COMPACT_BATCH });
        let pass = self.pass.unwrap_or(if full { default_full_pass(device) } else { batch });
        Ok(Recipe { network, rate, batch: batch.into(), pass: pass.into(), seed: self.seed })
    }

    fn group_column<'a>(&'a self, table: &Table) -> Option<&'a str> {
        let has_enough = |name: &&str| {
            let values = |column| table.rows().iter().filter_map(|row| row.text(column)).collect::<BTreeSet<_>>();
            let needed = MIN_GROUPS.max(usize::from(self.folds) + self.always_train);
            table.column(name).is_ok_and(|column| values(column).len() >= needed)
        };
        match self.group.as_deref() {
            Some("person") => None,
            Some(column) => Some(column),
            None => ["dataset", "site"].into_iter().find(has_enough),
        }
    }

    /// What was done, in sentences for the report and the card.
    fn method(&self, run: &Run, source: Option<&Run>, group: Option<&str>, labelled: &[&Sample]) -> Vec<String> {
        let (Recipe { network, rate, batch, seed, .. }, [negative, positive]) = (run.recipe, run.label.names());
        let positives = labelled.iter().filter(|sample| sample.is_positive()).count();
        let split = match (group, self.always_train) {
            (None, _) => "at random by person".to_owned(),
            (Some(column), 0) => format!("by {column}"),
            (Some(column), largest) => format!("by {column}, with the {largest} largest always in training"),
        };
        let mut lines = vec![
            format!(
                "Data: {} scans of {} people; {positives} are {positive}, and {} {negative}.",
                labelled.len(),
                run.people.len(),
                labelled.len() - positives
            ),
            format!("Network: {network}, on grey-matter density and volume maps."),
            format!("Training: SGD from rate {rate}, batch {batch}, the best of {} epochs, seed {seed}.", self.epochs),
            format!("Folds: {}, {split}. Each figure is from networks that did not train on that person.", run.folds),
        ];
        lines.extend(source.map(|source| {
            let shared = run.people.keys().filter(|person| source.people.contains_key(*person)).count();
            format!("Transferred from a network for {}, whose data held {shared} of these people.", source.label.column)
        }));
        lines
    }
}

/// The full network needs about 4 GB for each scan in a pass, in single precision.
fn default_full_pass(device: Device) -> u16 {
    if device.is_cuda() { 8 } else { 2 }
}

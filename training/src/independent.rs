//! `sulcus-train test`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use sulcus_cohort::Table;
use tch::Device;

use crate::data::{Cohort, Label, Loader};
use crate::occlusion;
use crate::report::{Evaluation, Scored};
use crate::run::Run;

#[derive(clap::Args)]
pub struct Args {
    /// The output of `sulcus-train fit`
    #[arg(long, value_name = "DIR")]
    model: PathBuf,
    /// The output of `sulcus run` on people that the model has not seen
    #[arg(long, value_name = "DIR")]
    results: PathBuf,
    /// A table with participant_id or file, and the label
    #[arg(long, value_name = "FILE")]
    participants: PathBuf,
    /// The label's column [default: as in training]
    #[arg(long, value_name = "COLUMN")]
    label: Option<String>,
    /// The values that should score high [default: as in training]
    #[arg(long, value_name = "VALUE", value_delimiter = ',')]
    positive: Vec<String>,
    /// The values that should score low [default: as in training]. Any third value is reported by itself
    #[arg(long, value_name = "VALUE", value_delimiter = ',')]
    negative: Vec<String>,
    /// The folder for the report
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Make the group occlusion map from this many scans. Each is scored up to 4,000 times
    #[arg(long, value_name = "SCANS", default_value_t = 0)]
    occlusion: usize,
}

pub fn run(args: Args) -> Result<()> {
    let run = Run::read(&args.model)?;
    ensure!(Run::read(&args.out).is_err(), "--out holds a trained model, whose report would be lost");
    let column = args.label.unwrap_or_else(|| run.label.column.clone());
    let label = Label { column, ..run.label.clone() }.with_values(&args.positive, &args.negative);
    let cohort = Cohort::read(&args.results, &Table::read(&args.participants)?, &label, None)?;
    if let Some(seen) = cohort.samples.iter().find(|sample| run.people.contains_key(&sample.person)) {
        bail!(
            "participant {} was in the model's training data, so the test would not be independent; \
             remove the row, or change the id if this is someone else",
            seen.person
        );
    }
    cohort.notes.iter().for_each(|line| eprintln!("{line}"));

    std::fs::create_dir_all(&args.out).with_context(|| format!("cannot make {}", args.out.display()))?;
    let loader = Loader::new(&run.recipe.network.graph(), &args.out)?;
    let models = run.models(&args.model, Device::cuda_if_available())?;
    let scored = Scored::by(&models, None, &cohort.samples.iter().collect::<Vec<_>>(), &loader, run.recipe.pass)?;
    let method = vec![
        format!("An independent test on {} scans. None of their people was in the training data.", scored.len()),
        format!(
            "Model: the mean of {} folds of a {}, from {} people.",
            run.folds,
            run.recipe.network,
            run.people.len()
        ),
    ];
    let occlusion = occlusion::map(&scored, args.occlusion, &models, &loader, run.recipe.pass)?;
    Evaluation {
        name: &label.column,
        label: &label,
        method,
        notes: &cohort.notes,
        scored,
        losses: Vec::new(),
        occlusion,
    }
    .write(&args.out)
}

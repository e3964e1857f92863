//! The evaluation: `evaluation.html`, `evaluation.json`, `scores.csv` and the occlusion maps.

mod page;
mod plot;
mod slices;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;
use sulcus_volume::nifti::{self, Storage};

use crate::data::{Class, Label, Loader, Sample};
use crate::metrics::{self, Case, Estimate, Summary};
use crate::network::Model;
use crate::occlusion::Occlusion;
use crate::train::{self, Epoch};

pub const THRESHOLD: f64 = 0.5;
pub const SCREENING_THRESHOLD: f64 = 0.3;
const FORMAT: u32 = 1;

/// A scan with its score.
pub struct Scored<'a> {
    pub sample: &'a Sample,
    /// The fold whose network scored it; `None` for the mean of all.
    pub fold: Option<usize>,
    pub score: f64,
}

impl<'a> Scored<'a> {
    pub fn models(all: &[Model], fold: Option<usize>) -> &[Model] {
        fold.map_or(all, |fold| &all[fold..=fold])
    }

    pub fn by(
        all: &[Model],
        fold: Option<usize>,
        samples: &[&'a Sample],
        loader: &Loader,
        pass: usize,
    ) -> Result<Vec<Self>> {
        let models = Self::models(all, fold);
        let mut scored: Vec<_> = samples.iter().map(|sample| Self { sample, fold, score: 0.0 }).collect();
        for model in models {
            for (scored, logit) in scored.iter_mut().zip(train::logits(model, loader, samples, pass)?) {
                scored.score += metrics::sigmoid(logit) / models.len() as f64;
            }
        }
        Ok(scored)
    }

    fn case(&self, positive: Option<bool>) -> Option<Case<'a>> {
        Some(Case { person: &self.sample.person, positive: positive?, score: self.score })
    }
}

pub struct Evaluation<'a> {
    pub name: &'a str,
    pub label: &'a Label,
    /// What was done, and what was left out.
    pub method: Vec<String>,
    pub notes: &'a [String],
    pub scored: Vec<Scored<'a>>,
    /// For each fold. An independent test has none.
    pub losses: Vec<Vec<Epoch>>,
    pub occlusion: Option<Occlusion>,
}

/// What both the page and the JSON file show.
#[derive(serde::Serialize)]
struct Figures {
    overall: Summary,
    /// Rows by fold, data set and site.
    parts: Vec<(String, Summary)>,
    /// For each value of the label outside the two classes: its scans, and the share under the threshold.
    specificity_in_others: Vec<(String, usize, Estimate)>,
    /// Converters as the positives, with Cohen's d.
    conversion: Option<(Summary, f64)>,
    spearman_mmse: Option<Estimate>,
}

impl<'a> Evaluation<'a> {
    pub fn overall(&self) -> Summary {
        Summary::new(&self.cases(), THRESHOLD)
    }

    pub fn write(&self, out: &Path) -> Result<()> {
        let figures = self.figures();
        let json = json!({"format": FORMAT, "threshold": THRESHOLD, "figures": figures, "losses": self.losses});
        let write = || -> Result<()> {
            std::fs::write(out.join("evaluation.json"), serde_json::to_vec_pretty(&json)?)?;
            std::fs::write(out.join("evaluation.html"), page::html(self, &figures).into_string())?;
            self.write_scores(&out.join("scores.csv"))?;
            if let Some(occlusion) = &self.occlusion {
                nifti::write(&out.join("occlusion.nii.gz"), &occlusion.accuracy_lost, Storage::F32)?;
                nifti::write(&out.join("occlusion-score.nii.gz"), &occlusion.score_lost, Storage::F32)?;
            }
            Ok(())
        };
        write().with_context(|| format!("cannot write the evaluation in {}", out.display()))?;
        println!("Balanced accuracy {}, AUC {}.", figures.overall.balanced_accuracy, figures.overall.auc);
        println!("Report: {}", out.join("evaluation.html").display());
        Ok(())
    }

    /// The scans of the two classes.
    fn cases(&self) -> Vec<Case<'a>> {
        self.scored.iter().filter_map(|scored| scored.case(scored.sample.class.truth())).collect()
    }

    fn cases_by<K: Ord>(&self, key: impl Fn(&Scored<'a>) -> Option<K>) -> BTreeMap<K, Vec<Case<'a>>> {
        let mut parts = BTreeMap::<_, Vec<_>>::new();
        for (key, case) in self.scored.iter().filter_map(|s| key(s).zip(s.case(s.sample.class.truth()))) {
            parts.entry(key).or_default().push(case);
        }
        parts
    }

    /// Scans of neither class, so that controls marked "not converted" do not count as stable MCI.
    fn conversion_cases(&self) -> Vec<Case<'a>> {
        let unlabelled = self.scored.iter().filter(|scored| scored.sample.class.truth().is_none());
        unlabelled.filter_map(|scored| scored.case(scored.sample.converted)).collect()
    }

    fn mmse_pairs(&self) -> Vec<(f64, f64)> {
        self.scored.iter().filter_map(|scored| Some((scored.sample.mmse?, scored.score))).collect()
    }

    fn figures(&self) -> Figures {
        let folds =
            self.cases_by(|scored| scored.fold).into_iter().map(|(n, cases)| (format!("Fold {}", n + 1), cases));
        let sets = self.cases_by(|scored| Some(format!("Data set {}", scored.sample.dataset.as_ref()?)));
        let sites = self.cases_by(|scored| Some(format!("Site {}", scored.sample.site.as_ref()?)));
        let parts = folds.chain(sets).chain(sites).map(|(name, cases)| (name, Summary::new(&cases, THRESHOLD)));

        let mut others = BTreeMap::<&String, Vec<_>>::new();
        for Scored { sample, score, .. } in &self.scored {
            if let Class::Other(value) = &sample.class {
                others.entry(value).or_default().push((sample.person.as_str(), *score < THRESHOLD));
            }
        }
        others.remove(&String::new());
        let specificity =
            |(value, scans): (&String, Vec<_>)| (value.clone(), scans.len(), metrics::share(scans.into_iter()));

        let converters = self.conversion_cases();
        let rated = self.scored.iter().filter(|scored| scored.sample.mmse.is_some());
        let rated = rated.map(|scored| &scored.sample.person).collect::<std::collections::BTreeSet<_>>().len();
        Figures {
            overall: self.overall(),
            parts: parts.collect(),
            specificity_in_others: others.into_iter().map(specificity).collect(),
            conversion: (!converters.is_empty())
                .then(|| (Summary::new(&converters, THRESHOLD), metrics::cohens_d(&converters))),
            spearman_mmse: (rated > 0).then(|| metrics::spearman(&self.mmse_pairs(), rated)),
        }
    }

    fn write_scores(&self, path: &Path) -> Result<()> {
        // A spreadsheet would run a cell that starts like a formula.
        let text = |text: &str| if text.starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text.into() };
        let mut table = csv::Writer::from_path(path)?;
        table.write_record(["result", "participant_id", "site", "fold", "positive", "score"])?;
        for Scored { sample, fold, score } in &self.scored {
            table.write_record([
                text(&sample.id()),
                text(sample.participant_id.as_deref().unwrap_or_default()),
                text(sample.site.as_deref().unwrap_or_default()),
                fold.map(|fold| (fold + 1).to_string()).unwrap_or_default(),
                sample.class.truth().map(|positive| u8::from(positive).to_string()).unwrap_or_default(),
                format!("{score:.6}"),
            ])?;
        }
        Ok(table.flush()?)
    }
}

//! `evaluation.html`: one file, with nothing to fetch.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use sulcus_cohort::stats;

use super::plot::{Axis, Series, Style, plot};
use super::{Evaluation, Figures, SCREENING_THRESHOLD, THRESHOLD, slices};
use crate::metrics::{self, Case, Summary};
use crate::train::{Epoch, best_epoch};

const BINS: usize = 10;

pub fn html(evaluation: &Evaluation, figures: &Figures) -> Markup {
    let (cases, [negative, positive]) = (evaluation.cases(), evaluation.label.names());
    let thresholds = (1..10).map(|tenths| f64::from(tenths) / 10.0);
    let sweep: Vec<_> = thresholds.map(|threshold| (threshold, Summary::new(&cases, threshold))).collect();
    html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width";
            title { "Evaluation of " (evaluation.name) }
            style { (PreEscaped(include_str!("page.css"))) }
            h1 { "Evaluation of " (evaluation.name) }
            p { "A score of " (THRESHOLD) " or more means " b { (positive) } ", and a lower one " b { (negative) } ". "
                "Intervals are 95%, and count people, not scans. For research use; not a medical device." }
            ul {
                @for line in &evaluation.method { li { (line) } }
                @for line in evaluation.notes { li.note { (line) } }
            }

            h2 { "Overall, by fold and by site" }
            div.scroll { table {
                tr { @for heading in ["", "Scans", "Positive", "Accuracy", "Balanced accuracy", "AUC", "Sensitivity", "Specificity"] {
                    th { (heading) }
                } }
                tr.main { (summary_cells("All", &figures.overall)) }
                @for (name, summary) in &figures.parts { tr { (summary_cells(name, summary)) } }
            } }

            h2 { "Curves" }
            div.plots {
                (roc_plot(evaluation, &cases))
                (score_plot(&cases, [&negative, &positive]))
                (calibration_plot(&cases))
                (sweep_plot(&cases))
                @if !evaluation.losses.is_empty() { (loss_plot(&evaluation.losses)) }
            }

            h2 { "Threshold sweep" }
            div.scroll { table {
                tr { @for heading in ["Threshold", "Sensitivity", "Specificity", "Balanced accuracy"] { th { (heading) } } }
                @for (threshold, at) in &sweep {
                    tr.main[[THRESHOLD, SCREENING_THRESHOLD].contains(threshold)] {
                        td { (threshold) } td { (at.sensitivity) } td { (at.specificity) } td { (at.balanced_accuracy) }
                    }
                }
            } }
            (clinical_sections(evaluation, figures))
            (occlusion_section(evaluation))
        }
    }
}

fn summary_cells(name: &str, summary: &Summary) -> Markup {
    let Summary { scans, positives, accuracy, balanced_accuracy, auc, sensitivity, specificity, .. } = summary;
    html! {
        td { (name) } td { (scans) } td { (positives) }
        @for estimate in [accuracy, balanced_accuracy, auc, sensitivity, specificity] { td { (estimate) } }
    }
}

fn clinical_sections(evaluation: &Evaluation, figures: &Figures) -> Markup {
    html! {
        h2 { "Specificity in other groups" }
        @if figures.specificity_in_others.is_empty() {
            p.note { "Not measured: the label has no value outside the two classes." }
        } @else {
            table {
                tr { th { "Group" } th { "Scans" } th { "Share under " (THRESHOLD) } }
                @for (name, scans, share) in &figures.specificity_in_others { tr { td { (name) } td { (scans) } td { (share) } } }
            }
        }

        h2 { "Converters against stable MCI" }
        @if let Some((summary, d)) = &figures.conversion {
            p { "Of " (summary.positives) " scans of converters, " (summary.sensitivity) " score " (THRESHOLD) " or more. "
                "Of " (summary.scans - summary.positives) " of stable people, " (summary.specificity) " score less. "
                "AUC " (summary.auc) "; Cohen's d " (format!("{d:.2}")) "." }
            div.plots { (score_plot(&evaluation.conversion_cases(), ["stable", "converters"])) }
        } @else {
            p.note { "Not measured: it needs a " code { "converted" } " column, for scans outside the two classes." }
        }

        h2 { "Score against MMSE" }
        @if let Some(spearman) = figures.spearman_mmse {
            @let pairs = evaluation.mmse_pairs();
            p { "Spearman's correlation is " (spearman) ", over " (pairs.len()) " scans." }
            div.plots { (plot("Each scan", Axis("MMSE", 30.0), Axis("Score", 1.0), &[Series::new("", 0, Style::Dots, pairs)])) }
        } @else {
            p.note { "Not measured: it needs an " code { "mmse" } " column." }
        }
    }
}

fn occlusion_section(evaluation: &Evaluation) -> Markup {
    html! {
        h2 { "Group occlusion map" }
        @if let Some(occlusion) = &evaluation.occlusion {
            @let peak = |values: &[f32]| format!("{:.3}", values.iter().copied().fold(0.0, f32::max));
            p { "An 18 mm cube was set to zero at 9 mm steps in " (occlusion.scans) " test scans. The accuracy lost is in "
                a href="occlusion.nii.gz" { "occlusion.nii.gz" } " (at most " (peak(&occlusion.accuracy_lost.data)) "), "
                "and the fall in the true class's score in " a href="occlusion-score.nii.gz" { "occlusion-score.nii.gz" }
                " (at most " (peak(&occlusion.score_lost.data)) "). The picture shows the second, "
                "with the patient's right on the left." }
            img src=(slices::picture(occlusion)) alt="Axial slices of the occlusion map";
        } @else {
            p.note { "Not made. Repeat the command with " code { "--occlusion SCANS" } "; training is not repeated." }
        }
    }
}

/// From the highest threshold to the lowest: the threshold, and the shares of negatives and positives that reach it.
fn operating_points(cases: &[Case]) -> Vec<(f64, [f64; 2])> {
    let totals = [false, true].map(|class| cases.iter().filter(|case| case.positive == class).count() as f64);
    let (mut points, mut counts) = (vec![(1.0, [0.0; 2])], [0.0; 2]);
    for tied in metrics::by_score(cases).chunk_by(|a, b| a.score == b.score).rev() {
        tied.iter().for_each(|case| counts[usize::from(case.positive)] += 1.0);
        points.push((tied[0].score, [0, 1].map(|class| counts[class] / totals[class])));
    }
    points
}

fn roc_plot(evaluation: &Evaluation, cases: &[Case]) -> Markup {
    let curve = |cases: &[Case]| operating_points(cases).into_iter().map(|(_, [x, y])| (x, y));
    let mut series = vec![Series::diagonal(), Series::new("all", 0, Style::Line, curve(cases))];
    for (fold, cases) in evaluation.cases_by(|scored| scored.fold) {
        series.push(Series::new(if fold == 0 { "each fold" } else { "" }, 1, Style::Faint, curve(&cases)));
    }
    plot("ROC", Axis("1 - specificity", 1.0), Axis("Sensitivity", 1.0), &series)
}

fn sweep_plot(cases: &[Case]) -> Markup {
    let mut points = operating_points(cases);
    points.push((0.0, [1.0; 2]));
    let steps = || points.windows(2).flat_map(|pair| [pair[0], (pair[1].0, pair[0].1)]);
    let series = [
        Series::new("sensitivity", 1, Style::Line, steps().map(|(threshold, [_, hit])| (threshold, hit))),
        Series::new("specificity", 0, Style::Line, steps().map(|(threshold, [miss, _])| (threshold, 1.0 - miss))),
    ];
    plot("By threshold", Axis("Threshold", 1.0), Axis("Share", 1.0), &series)
}

fn score_plot(cases: &[Case], names: [&str; 2]) -> Markup {
    let histogram = |class: usize| {
        let (mut counts, members) = ([0.0; BINS], cases.iter().filter(|case| usize::from(case.positive) == class));
        members.for_each(|case| counts[((case.score * BINS as f64) as usize).min(BINS - 1)] += 1.0);
        let total: f64 = counts.iter().sum();
        let steps =
            (0..BINS).flat_map(|bin| [bin, bin + 1].map(|edge| (edge as f64 / BINS as f64, counts[bin] / total)));
        Series::new(names[class], class, Style::Line, steps)
    };
    let series = [0, 1].map(histogram);
    plot("Scores", Axis("Score", 1.0), Axis("Share of the group", highest(&series)), &series)
}

fn calibration_plot(cases: &[Case]) -> Markup {
    let mean = |bin: &[Case], of: fn(&Case) -> f64| stats::mean(&bin.iter().map(of).collect::<Vec<_>>());
    let point = |bin: &[Case]| (mean(bin, |case| case.score), mean(bin, |case| f64::from(case.positive)));
    let points: Vec<_> = metrics::by_score(cases).chunks(cases.len().div_ceil(BINS).max(1)).map(point).collect();
    let series = [
        Series::diagonal(),
        Series::new("", 0, Style::Faint, points.clone()),
        Series::new("tenths of the scans", 0, Style::Dots, points),
    ];
    plot("Calibration", Axis("Mean score", 1.0), Axis("Share positive", 1.0), &series)
}

fn loss_plot(losses: &[Vec<Epoch>]) -> Markup {
    let mut series = Vec::new();
    for (fold, epochs) in losses.iter().enumerate() {
        let curve = |of: fn(&Epoch) -> f64| (1..).map(f64::from).zip(epochs.iter().map(of));
        let kept = best_epoch(epochs).and_then(|best| curve(|epoch| epoch.validation_loss).nth(best));
        series.extend([
            Series::new("", fold, Style::Dashed, curve(|epoch| epoch.training_loss)),
            Series::new(&format!("fold {}", fold + 1), fold, Style::Line, curve(|epoch| epoch.validation_loss)),
            Series::new("", fold, Style::Dots, kept),
        ]);
    }
    let epochs = losses.iter().map(Vec::len).max().unwrap_or_default().max(5) as f64;
    let y = Axis("Validation (solid), training (dashed)", highest(&series));
    plot("Loss, with a dot on the epoch kept", Axis("Epoch", epochs), y, &series)
}

fn highest(series: &[Series]) -> f64 {
    series.iter().flat_map(|series| &series.points).map(|point| point.1).fold(0.0, f64::max)
}

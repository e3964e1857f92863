//! What each plugin answered. Nothing here knows one plugin from another.

use maud::{Markup, html};
use sulcus_host::{PluginResult, Status};

use super::{number, percent};
use crate::record::Record;

/// Flags that the head of the report has already made plain.
const SAID_ABOVE: [&str; 3] = ["no_age", "no_sex", "age_unknown"];

pub fn section(record: &Record) -> Markup {
    html! {
        @if !record.plugins.is_empty() {
            section {
                h2 { "Scores" }
                .scores { @for (name, result) in &record.plugins { (tile(name, result)) } }
            }
        }
    }
}

pub fn title<'a>(name: &'a str, result: &'a PluginResult) -> &'a str {
    if result.title.is_empty() { name } else { &result.title }
}

fn tile(name: &str, result: &PluginResult) -> Markup {
    html! {
        article.score data-plugin=(name) {
            h3 { (title(name, result)) }
            @match result.status {
                Status::Done => (answer(result)),
                Status::NotApplicable => p.absent { "Not applicable" },
                Status::Failed => p.absent.failed { "Failed" },
            }
            @if let Some(reason) = &result.reason { p { (reason.message) " " code { (reason.code) } } }
            @if let Some(description) = &result.description { p.note { (description) } }
            @for flag in &result.flags {
                p class=(if SAID_ABOVE.contains(&flag.code.as_str()) { "note" } else { "caution" }) { (flag.message) }
            }
            @if !result.findings.is_empty() {
                ul.findings {
                    @for finding in &result.findings {
                        li {
                            span { (finding.text) }
                            @if let Some(value) = finding.value {
                                b { (number(value)) @if let Some(unit) = &finding.unit { " " (unit) } }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn answer(result: &PluginResult) -> Markup {
    let thresholds = [result.threshold, result.screening_threshold];
    html! {
        p.answer {
            @if let Some(score) = result.score { b { (score_text(score, thresholds)) } }
            @if let Some(measurement) = result.measurement {
                b { (number(measurement)) @if let Some(unit) = &result.unit { small { " " (unit) } } }
            }
            @if let Some(label) = &result.label { span { (label) } }
        }
        @if let Some(score) = result.score { (gauge(score, result)) }
        @if let Some(threshold) = result.threshold {
            p.thresholds {
                "Threshold " (number(threshold))
                @if let Some(screening) = result.screening_threshold { ", or " (number(screening)) " for screening" }
            }
        }
    }
}

/// Two decimals, or more where rounding would carry the score up to a threshold that it is under.
pub fn score_text(score: f64, thresholds: [Option<f64>; 2]) -> String {
    let misleads = |text: &String| {
        thresholds.iter().flatten().any(|&level| score < level && text.parse().is_ok_and(|shown: f64| shown >= level))
    };
    (2..8).map(|places| format!("{score:.places$}")).find(|text| !misleads(text)).unwrap_or_else(|| score.to_string())
}

fn gauge(score: f64, result: &PluginResult) -> Markup {
    html! {
        svg.gauge height="20" role="img" aria-label="The score on its scale from 0 to 1" {
            rect.track y="6" width="100%" height="8" rx="2" {}
            @if let Some(threshold) = result.threshold {
                rect.above x=(percent(threshold)) y="6" width=(percent(1.0 - threshold)) height="8" {}
                line.threshold x1=(percent(threshold)) x2=(percent(threshold)) y1="0" y2="20" {}
            }
            @if let Some(screening) = result.screening_threshold {
                line.screening x1=(percent(screening)) x2=(percent(screening)) y1="0" y2="20" {}
            }
            circle cx=(percent(score)) cy="10" r="6.5" {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_carries_a_score_over_a_threshold() {
        let text = |score| score_text(score, [Some(0.5), Some(0.3)]);
        assert_eq!([0.934, 0.5, 0.4981, 0.29996].map(text), ["0.93", "0.50", "0.498", "0.29996"]);
    }
}

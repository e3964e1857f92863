//! Which scan it is, what to be careful of, its tissue volumes and where the figures come from.

use maud::{Markup, html};
use sulcus_vbm::{METHOD_VERSION, Origin};

use super::{number, words};
use crate::config::Config;
use crate::record::{Record, Sex, Status, Subject};

pub fn facts(record: &Record) -> Markup {
    let Record { source, subject, .. } = record;
    let sex = subject.sex.map_or("Unknown", |sex| if sex == Sex::Male { "Male" } else { "Female" });
    html! {
        dl.facts {
            .wide { dt { "Source" } dd { (source.path) } }
            @if let Some(description) = &source.series_description { div { dt { "Series" } dd { (description) } } }
            div { dt { "Age" } dd { (subject.age.map_or("Unknown".into(), |age| format!("{} years", age.floor()))) } }
            div { dt { "Recorded sex" } dd { (sex) } }
            div { dt { "Processed" } dd { (record.provenance.finished.strftime("%Y-%m-%d %H:%M UTC")) } }
        }
    }
}

/// A headline and a sentence, for a scan that was scored with no age or no sex.
pub fn unknown_subject(record: &Record) -> Option<[&'static str; 2]> {
    let headline = match record.subject {
        Subject { age: None, sex: None } => "Age and sex unknown.",
        Subject { age: None, .. } => "Age unknown.",
        Subject { sex: None, .. } => "Sex unknown.",
        _ => return None,
    };
    let sentence = "Scores and z-scores come from less exact models that do without, and they assume an adult.";
    (record.status == Status::Done).then_some([headline, sentence])
}

pub fn cautions(record: &Record) -> Markup {
    html! {
        @if let Some(id) = &record.superseded_by {
            p.caution { strong { "Superseded." } " This scan arrived again in a changed form. See result " (id) "." }
        }
        @if record.status == Status::Done && record.provenance.method != METHOD_VERSION {
            p.caution {
                strong { "Measured by method " (record.provenance.method) "." }
                " Its volumes cannot be compared with those of method " (METHOD_VERSION) ". Run the scan again to get those."
            }
        }
        @for flag in &record.qc.flags { p.caution { strong { (words(&flag.code)) "." } " " (flag.message) } }
        @if let Some([headline, sentence]) = unknown_subject(record) { p.caution { strong { (headline) } " " (sentence) } }
        @if record.provenance.maps == Some(Origin::FinishedMaps) {
            p.caution {
                strong { "Another tool's maps." }
                " Sulcus did not see the scan, so it has not checked the segmentation and gives no z-scores."
            }
        }
    }
}

pub fn volumes(record: &Record) -> Markup {
    let Some(ml) = record.volumes_ml else { return html! {} };
    let rows = [("Grey matter", Some(ml.gm)), ("White matter", ml.wm), ("CSF", ml.csf), ("Intracranial", ml.tiv)];
    html! {
        section.volumes {
            h2 { "Tissue volumes" }
            table {
                thead { tr { th {} th.number { "ml" } @if ml.tiv.is_some() { th.number { "Share" } } } }
                @for (name, volume) in rows {
                    @if let Some(volume) = volume {
                        tr {
                            th scope="row" { (name) }
                            td.number { (format!("{volume:.0}")) }
                            @if let Some(tiv) = ml.tiv { td.number { (format!("{:.1}%", 100.0 * volume / tiv)) } }
                        }
                    }
                }
            }
            @for note in &record.qc.notes { p.note { (note.message) } }
        }
    }
}

pub fn quality(record: &Record) -> Markup {
    html! {
        @if !record.qc.measures.is_empty() {
            section {
                h2 {
                    "Quality control"
                    @if record.status == Status::Done && record.qc.flags.is_empty() { small { "Passed with no flag" } }
                }
                dl.measures {
                    @for (name, &value) in &record.qc.measures { div { dt { (words(name)) } dd { (number(value)) } } }
                }
            }
        }
    }
}

pub fn provenance(record: &Record, config: &Config) -> Markup {
    let (made, source) = (&record.provenance, &record.source);
    let norms = crate::norms::load(config).ok().filter(|loaded| Some(&loaded.name) == made.norms.as_ref());
    html! {
        footer {
            p {
                "Sulcus " (made.sulcus) ", method " (made.method) ", revision " (made.revision) "."
                @if let Some(uid) = &source.study_uid { " Study " (uid) "." }
                @if let Some(uid) = &source.series_uid { " Series " (uid) "." }
                @if let Some(id) = &record.supersedes { " Supersedes " (id) "." }
                @for path in &source.other_paths { " Also received as " (path) "." }
            }
            @if let Some(name) = &made.norms {
                p {
                    "Norms: " (name)
                    @if let Some(norms) = norms.map(|loaded| loaded.norms) {
                        (format!(", {} people aged {:.0} to {:.0}. ", norms.people, norms.ages_years[0], norms.ages_years[1]))
                        (norms.source)
                    }
                }
            }
            @if !record.regions.is_empty() {
                p { "Template and regions: ICBM152 2009 and CerebrA, McConnell Brain Imaging Centre, Montreal Neurological Institute." }
            }
            p { (record.notice) }
        }
    }
}

//! The glue between [`Plugin`] and the WIT interface.

use crate::{Error, Finding, Flag, Origin, Output, Plugin, Region, Scan, Sex, Volumes};

#[allow(clippy::undocumented_unsafe_blocks)]
pub mod bindings {
    wit_bindgen::generate!({ path: "wit", pub_export_macro: true, export_macro_name: "export_component" });
}

pub use bindings::exports::sulcus::plugin::classifier::Guest;
pub use bindings::sulcus::plugin::{host, types as wit};

pub fn score<P: Plugin>(given: wit::Scan) -> wit::Answer {
    // A panic is a bare trap in WebAssembly. The host quotes the last line logged.
    std::panic::set_hook(Box::new(|panic| crate::log(&panic.to_string())));

    let mut scan = Scan::default();
    scan.origin = match given.origin {
        wit::Origin::Sulcus => Origin::Sulcus,
        wit::Origin::FinishedMaps => Origin::FinishedMaps,
    };
    scan.age = given.age;
    scan.sex = given.sex.map(|sex| match sex {
        wit::Sex::Female => Sex::Female,
        wit::Sex::Male => Sex::Male,
    });
    scan.threshold = given.threshold;
    scan.screening_threshold = given.screening_threshold;
    scan.volumes = given.volumes.map(|wit::Volumes { gm, wm, csf, tiv }| Volumes { gm, wm, csf, tiv });
    scan.regions = given.regions.into_iter().map(|wit::Region { name, ml, z }| Region { name, ml, z }).collect();
    scan.results = given.results.into_iter().map(|(plugin, output)| (plugin, from_wit(output))).collect();

    match P::score(&scan) {
        Ok(output) => wit::Answer::Done(to_wit(output)),
        Err(Error::NotApplicable(reason)) => wit::Answer::NotApplicable(reason),
        Err(Error::Failed(reason)) => wit::Answer::Failed(reason),
    }
}

fn from_wit(wit::Output { value, label, findings, flags, map }: wit::Output) -> Output {
    let finding = |wit::Finding { name, text, value, unit }| Finding { name, text, value, unit };
    let findings = findings.into_iter().map(finding).collect();
    let flags = flags.into_iter().map(|wit::Flag { code, message }| Flag { code, message }).collect();
    Output { value, label, findings, flags, map }
}

fn to_wit(Output { value, label, findings, flags, map }: Output) -> wit::Output {
    let finding = |Finding { name, text, value, unit }| wit::Finding { name, text, value, unit };
    let findings = findings.into_iter().map(finding).collect();
    let flags = flags.into_iter().map(|Flag { code, message }| wit::Flag { code, message }).collect();
    wit::Output { value, label, findings, flags, map }
}

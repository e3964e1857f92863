//! Whether a T1 volume is whole, and of a kind that the models are made for.

use sulcus_volume::Grid;

use super::weighting::find;
use super::{Arrival, Ruling, Verdict};
use crate::pixels::check_size;
use crate::{Error, Reason, Series, Stack};

/// The longest side of a voxel that can be scored.
pub(super) const COARSEST_MM: f64 = 2.5;
/// Less than a small adult brain from left to right, back to front and bottom to top.
const SMALL_BRAIN_MM: [f64; 3] = [115.0, 145.0, 110.0];
/// What a protocol for the whole head has at least, so that less may be a sender's pause.
const WHOLE_HEAD_MM: [f64; 3] = [150.0, 180.0, 150.0];
/// The share of its planned slices with which a volume does not wait for the rest.
const ENOUGH_SLICES: f64 = 0.97;
const INFANT_YEARS: f64 = 3.0;
const ADULT_YEARS: f64 = 18.0;

pub(super) fn judge(series: &Series, volume: &Stack, arrival: Arrival) -> Verdict {
    let grid = match check_kind(series, volume) {
        Err(reason) => return Verdict::Refuse(reason),
        Ok(()) => whole_grid(series, volume),
    };
    let grid = match grid {
        Ok(grid) => grid,
        Err(error) => return unreadable(error, arrival),
    };
    let coarsest_mm = grid.spacing_mm().into_iter().fold(0.0, f64::max);
    let shortfall = match coverage(&grid, SMALL_BRAIN_MM) {
        _ if series.mixed => Some(Reason::new(
            "mixed_patients",
            "The slices of the series differ in patient ID, name, age or sex. Send the whole corrected series again.",
        )),
        _ if coarsest_mm > COARSEST_MM => Some(thick(coarsest_mm)),
        shortfall => shortfall,
    };
    let planned = volume.first().0.acquisition.planned_slices;
    let perhaps_paused = match planned {
        _ if volume.instances.len() == 1 => None,
        Some(planned) if (grid.dims[2] as f64) < ENOUGH_SLICES * planned as f64 => Some(Reason::new(
            "incomplete_coverage",
            format!("The series has {} of its {planned} slices. Send the rest.", grid.dims[2]),
        )),
        Some(_) => None,
        None => coverage(&grid, WHOLE_HEAD_MM),
    };
    match (shortfall, perhaps_paused, arrival) {
        (Some(reason), _, Arrival::Over) => Verdict::Refuse(reason),
        (Some(reason), _, Arrival::Open) | (None, Some(reason), Arrival::Open) => Verdict::Wait(reason),
        _ => Verdict::Score { flags: flags(series, volume) },
    }
}

/// A fault that more files could mend waits for them.
pub(super) fn unreadable(error: Error, arrival: Arrival) -> Verdict {
    let mendable = [Error::Truncated, Error::Gap(String::new()), Error::Irregular(String::new())];
    let waits = arrival == Arrival::Open && mendable.iter().any(|kind| kind.code() == error.code());
    if waits { Verdict::Wait(error.into()) } else { Verdict::Refuse(error.into()) }
}

fn whole_grid(series: &Series, volume: &Stack) -> Result<Grid, Error> {
    volume.check_files()?;
    // A file that ends before its geometry could be any slice.
    if let Some(header) = series.others.iter().find(|header| header.fault == Some(Error::Truncated)) {
        return Err(header.location.blame(Error::Truncated));
    }
    let damaged = series.others.iter().find_map(|header| Some(header.location.blame(header.fault.clone()?)));
    let grid = volume.grid().map_err(|gap| damaged.unwrap_or(gap))?;
    check_size(&grid, 1)?;
    Ok(grid)
}

/// Refuses what no further slice can change.
fn check_kind(series: &Series, volume: &Stack) -> Result<(), Reason> {
    if let Some(mm) = volume.coarsest_mm().filter(|&mm| mm > COARSEST_MM) {
        return Err(thick(mm));
    }
    if series.about.age_years.is_some_and(|years| years < INFANT_YEARS) {
        let message = "The header gives the age of an infant, whose brain the adult template and models do not fit. \
                       If the age or birth date is wrong, correct it and send the series again.";
        return Err(Reason::new("infant", message));
    }
    if contrast(volume) == Contrast::Given && !matches!(volume.first().0.ruling, Some(Ruling::Include(_))) {
        let message = "The header says that a contrast agent was given, which makes vessels and meninges count as \
                       brain tissue. Send the T1 series from before the injection.";
        return Err(Reason::new("contrast_agent", message));
    }
    Ok(())
}

fn thick(mm: f64) -> Reason {
    let message = format!(
        "The slices are too thick: voxels are {mm:.1} mm long, and the limit is {COARSEST_MM} mm. \
         Supply a 3D T1 series of about 1 mm."
    );
    Reason::new("slices_too_thick", message)
}

/// Says so if the slices span less than an ellipsoid with these axes does in their direction.
fn coverage(grid: &Grid, axes_mm: [f64; 3]) -> Option<Reason> {
    let step = grid.to_world.linear.column(2);
    let spanned_mm = step.norm() * grid.dims[2] as f64;
    let needed_mm = step.normalize().component_mul(&nalgebra::Vector3::from(axes_mm)).norm();
    (spanned_mm < needed_mm).then(|| {
        let message = format!(
            "The {} slices span {spanned_mm:.0} mm, which does not cover a brain. Send the whole series.",
            grid.dims[2]
        );
        Reason::new("incomplete_coverage", message)
    })
}

fn flags(series: &Series, volume: &Stack) -> Vec<Reason> {
    let (header, frame) = volume.first();
    let age = series.about.age_years;
    let doubts = [
        (
            contrast(volume) != Contrast::None,
            "contrast_agent",
            "The header suggests that a contrast agent was given. If so, the volumes and scores are not reliable.",
        ),
        (
            age.is_some_and(|years| years < ADULT_YEARS),
            "child",
            "The person is under 18, and the template, norms and models are made for adults.",
        ),
        (
            age.is_none() && header.acquisition.zero_age,
            "age_zero",
            "The header gives an age of 0, which is taken as unknown. The results are not valid for an infant.",
        ),
        (
            volume.instances.iter().any(|header| header.acquisition.lossy),
            "lossy_compression",
            "The images were compressed with loss, which can shift volumes. Prefer the original series.",
        ),
        (
            frame.is_of_kind("UNI"),
            "mp2rage",
            "This is an MP2RAGE uniform image, whose contrast differs from that of the scans behind the norms.",
        ),
    ];
    doubts.into_iter().filter(|(found, ..)| *found).map(|(_, code, message)| Reason::new(code, message)).collect()
}

#[derive(PartialEq)]
enum Contrast {
    None,
    Possible,
    Given,
}

/// Scanners can stamp the agent on every series of a study, and many sites name it only in the description.
fn contrast(volume: &Stack) -> Contrast {
    let acquisition = &volume.first().0.acquisition;
    let name = acquisition.name.to_lowercase().replace("w/o", " wo ").replace('+', " + ");
    let words: Vec<_> =
        name.split(|c: char| !c.is_alphanumeric() && c != '+').filter(|word| !word.is_empty()).collect();
    let is = |index: usize, kinds| words.get(index).is_some_and(|word| find(word, kinds).is_some());
    let names_agent = |&index: &usize| {
        is(index, "gd gad gado* gadavist dotarem km ce contrast* postgad* postgd postcon*")
            || is(index, "c") && (words.get(index + 1) == Some(&"+") || index > 0 && words[index - 1] == "+")
    };
    let denied = |&index: &usize| index > 0 && is(index - 1, "pre wo without non no sans ohne");
    let (denials, mentions): (Vec<_>, Vec<_>) = (0..words.len()).filter(names_agent).partition(denied);
    let before = !denials.is_empty() || find(&name, "pre pregad* pregd precon* noncon* nativ*").is_some();
    match (acquisition.contrast_agent, before) {
        _ if !mentions.is_empty() => Contrast::Given,
        (true, false) => Contrast::Given,
        (true, true) => Contrast::Possible,
        (false, _) if find(&name, "post").is_some() => Contrast::Possible,
        (false, _) => Contrast::None,
    }
}

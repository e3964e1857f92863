//! The course of each region through adult life, from samples with far more old people than our cohort has.
//!
//! Every region takes its shape from NiChart's reference curves. Where OASIS-1 measured it too, the two are averaged.
//! Their protocols are not ours, so neither gives a level.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;
use sulcus_cohort::{Healthy, Norms, Person, SHAPE_YEARS, Shape, Shapes, stats};

/// A shape is 0 at this one of [`SHAPE_YEARS`].
const MIDDLE_AGE: usize = 3;
/// The quartiles of a normal distribution lie this many SD apart.
const QUARTILES_SD: f64 = 1.349;
/// In a healthy young brain the temporal horn is a closed slit. FreeSurfer still gives it about this much a side.
const HORN_OFFSET_ML: f64 = 0.25;

/// Each of our structures, with the MUSE region that is most like it.
const MUSE: [(&str, &str); 51] = [
    ("accumbens_area", "AccumbensArea"),
    ("amygdala", "Amygdala"),
    ("basal_forebrain", "BasalForebrain"),
    ("brainstem", "BrainStem"),
    ("caudal_anterior_cingulate", "AnteriorCingulateGyrus"),
    ("caudal_middle_frontal", "MiddleFrontalGyrus"),
    ("caudate", "Caudate"),
    ("cerebellum_grey_matter", "CerebellumExterior"),
    ("cerebellum_white_matter", "Cerebellum_WM"),
    ("cuneus", "Cuneus"),
    ("entorhinal", "EntorhinalArea"),
    ("fourth_ventricle", "4thVentricle"),
    ("fusiform", "FusiformGyrus"),
    ("hippocampus", "Hippocampus"),
    ("inferior_lateral_ventricle", "InfLatVentricle"),
    ("inferior_parietal", "AngularGyrus"),
    ("inferior_temporal", "InferiorTemporalGyrus"),
    ("insula", "FrontalInsular_GM"),
    ("isthmus_cingulate", "PosteriorCingulateGyrus"),
    ("lateral_occipital", "OccipitalLateral_GM"),
    ("lateral_orbitofrontal", "FrontalInferior_GM"),
    ("lateral_ventricle", "LateralVentricle"),
    ("lingual", "LingualGyrus"),
    ("medial_orbitofrontal", "MedialOrbitalGyrus"),
    ("middle_temporal", "MiddleTemporalGyrus"),
    ("optic_chiasm", "VentralDC"),
    ("pallidum", "Pallidum"),
    ("paracentral", "PrecentralGyrusMedialSegment"),
    ("parahippocampal", "ParahippocampalGyrus"),
    ("pars_opercularis", "OpercularPartInferiorFrontalGyrus"),
    ("pars_orbitalis", "OrbitalPartInferiorFrontalGyrus"),
    ("pars_triangularis", "TriangularPartInferiorFrontalGyrus"),
    ("pericalcarine", "CalcarineCortex"),
    ("postcentral", "PostcentralGyrus"),
    ("posterior_cingulate", "MiddleCingulateGyrus"),
    ("precentral", "PrecentralGyrus"),
    ("precuneus", "Precuneus"),
    ("putamen", "Putamen"),
    ("rostral_anterior_cingulate", "AnteriorCingulateGyrus"),
    ("rostral_middle_frontal", "MiddleFrontalGyrus"),
    ("superior_frontal", "SuperiorFrontalGyrus"),
    ("superior_parietal", "Superior_parietalLobule"),
    ("superior_temporal", "SuperiorTemporalGyrus"),
    ("supramarginal", "SupramarginalGyrus"),
    ("thalamus", "ThalamusProper"),
    ("third_ventricle", "3rdVentricle"),
    ("transverse_temporal", "TransverseTemporalGyrus"),
    ("ventral_diencephalon", "VentralDC"),
    ("vermal_lobules_i_v", "CerebellarVermalLobules_1to5"),
    ("vermal_lobules_vi_vii", "CerebellarVermalLobules_6to7"),
    ("vermal_lobules_viii_x", "CerebellarVermalLobules_8to10"),
];

#[derive(Deserialize)]
struct Centiles {
    group: String,
    region: String,
    age: f64,
    centile_25: f64,
    centile_50: f64,
    centile_75: f64,
}

/// A shape for each region, from the table of `centiles` and from OASIS-1's unimpaired people.
pub fn read(centiles: &Path, oasis: &[Healthy]) -> Result<Shapes> {
    let rows = csv::Reader::from_path(centiles).and_then(|table| table.into_deserialize().collect());
    let mut rows: Vec<Centiles> = rows.with_context(|| format!("cannot read {}", centiles.display()))?;
    rows.retain(|row| row.group == "head size removed");
    let oasis = Norms::fit(oasis, &BTreeMap::new(), 0, "")?;

    let mut shapes = Shapes::new();
    for (structure, muse) in MUSE {
        let offset_ml = if structure == "inferior_lateral_ventricle" { HORN_OFFSET_ML } else { 0.0 };
        let of_muse = |years: f64| {
            let is_own = |name: &str| ["", "_L", "_R"].iter().any(|side| name.strip_suffix(side) == Some(muse));
            let sides = rows.iter().filter(|row| row.age == years && is_own(&row.region)).map(|row| {
                let median_ml = row.centile_50 / 1000.0 + offset_ml;
                [median_ml, (row.centile_75 - row.centile_25) / 1000.0 / QUARTILES_SD / median_ml]
            });
            mean_logs(sides).with_context(|| format!("the centiles have no {muse} at {years}"))
        };
        let of_oasis = |years: f64| {
            let person = Person { tiv_ml: 1450.0, age_years: Some(years), sex: None };
            let sides =
                ["left", "right"].iter().filter_map(|side| oasis.expected(&format!("{structure}_{side}"), &person));
            mean_logs(sides.map(|expected| [expected.ml, expected.log_sd]))
        };
        let both = |years: f64| {
            let (muse, oasis) = (of_muse(years)?, of_oasis(years));
            Ok([0, 1].map(|part| muse[part].midpoint(oasis.unwrap_or(muse)[part])))
        };
        let course: Vec<[f64; 2]> = SHAPE_YEARS.into_iter().map(both).collect::<Result<_>>()?;
        let part = |part: usize| {
            std::array::from_fn(|knot| ((course[knot][part] - course[MIDDLE_AGE][part]) * 1e3).round() / 1e3 + 0.0)
        };
        let shape = Shape { log_ml: part(0), log_spread: part(1), offset_ml };
        shapes.extend(["left", "right"].map(|side| (format!("{structure}_{side}"), shape)));
    }
    Ok(shapes)
}

/// The mean logarithms of the sides' medians and of their spreads, if there are any.
fn mean_logs(sides: impl Iterator<Item = [f64; 2]>) -> Option<[f64; 2]> {
    let (medians, spreads): (Vec<f64>, Vec<f64>) = sides.map(|[median, spread]| (median.ln(), spread.ln())).unzip();
    (!medians.is_empty()).then(|| [stats::mean(&medians), stats::mean(&spreads)])
}

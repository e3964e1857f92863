//! Regional norms: how large a region is in healthy people of a head size, age and sex.

mod fit;
mod shape;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::{Person, Sex};
pub use fit::Healthy;
pub use shape::{SHAPE_YEARS, Shape};

/// Format 1 is the same without shapes and unsteady regions.
const FORMAT: u32 = 2;
/// The ages that norms answer for.
const ADULT_YEARS: [f64; 2] = [18.0, 100.0];
const REFERENCE_TIV_ML: f64 = 1450.0;
/// Loss is steady until about this age, and then gathers pace.
const KNEE_YEARS: f64 = 50.0;
/// From here, or from the oldest person if sooner, loss goes on at a steady rate. Few people are older,
/// and a curve that kept steepening would make the atrophy of disease look normal at 90.
const STRAIGHT_YEARS: f64 = 72.0;
/// Keeps the logarithm of an empty region finite.
const MIN_ML: f64 = 0.01;

/// Why norms cannot be read or fitted.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum NormsError {
    #[error("The norms cannot be read ({0}).")]
    Io(#[from] std::io::Error),
    #[error("The file does not hold norms ({0}). Make it again with `sulcus norms`.")]
    Invalid(String),
    #[error("The norms have format {0}, and this program reads up to {FORMAT}. Make them again with `sulcus norms`.")]
    Format(u32),
    #[error(
        "The norms belong to version {norms} of the preprocessing, and the maps to version {maps}. \
         Run the healthy scans again, then `sulcus norms`."
    )]
    Method { norms: u32, maps: u32 },
    #[error("Norms need scans of {needed} or more healthy adults{with}, and there are {found}.")]
    TooFew { found: usize, needed: usize, with: &'static str },
}

impl NormsError {
    /// A stable name for the kind of fault.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Io(_) | Self::Invalid(_) | Self::Format(_) => "bad_norms",
            Self::Method { .. } => "stale_norms",
            Self::TooFew { .. } => "too_few_scans",
        }
    }
}

/// By region. One that is absent is flat.
pub type Shapes = BTreeMap<String, Shape>;

/// The volume of every region in healthy adults.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Norms {
    format: u32,
    /// The version of the preprocessing that measured the scans.
    pub method_version: u32,
    /// Whose scans they are, with any credit and terms.
    pub source: String,
    /// How many people were measured.
    pub people: usize,
    /// The youngest and oldest age of those people.
    pub ages_years: [f64; 2],
    /// Whether other norms' curves were moved to fit these people, instead of new curves being fitted.
    pub adjusted: bool,
    /// Regions that get no z-score, because their level differs between scanners. A site's own norms have none.
    #[serde(default)]
    pub unsteady: BTreeSet<String>,
    /// What the curves add to.
    #[serde(default)]
    pub shapes: Shapes,
    /// Four curves for each region: knowing nothing, sex, age, and both.
    regions: BTreeMap<String, [Curve; 4]>,
}

/// A linear model of the logarithm of a volume, less its region's shape. The terms of age are 0 unless a site has
/// the ages to correct the shape.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Curve {
    /// One for each of [`terms`].
    weights: [f64; TERMS],
    log_sd: f64,
    /// How the logarithm of `log_sd` changes with each decade.
    sd_growth: f64,
}

const TERMS: usize = 5;

/// A constant, head size, sex, age, and age past the knee squared. What is unknown is 0.
fn terms(person: &Person, oldest_years: f64) -> [f64; TERMS] {
    let decades = person.age_years.map_or(0.0, decades);
    let (late, limit) = (decades.max(0.0), self::decades(oldest_years.min(STRAIGHT_YEARS)).max(0.0));
    let bend = if late <= limit { late * late } else { limit * (2.0 * late - limit) };
    let sex = person.sex.map_or(0.0, |sex| if sex == Sex::Male { 0.5 } else { -0.5 });
    [1.0, (person.tiv_ml / REFERENCE_TIV_ML).ln(), sex, decades, bend]
}

fn decades(age_years: f64) -> f64 {
    (age_years - KNEE_YEARS) / 10.0
}

fn log_ml(ml: f64) -> f64 {
    ml.max(MIN_ML).ln()
}

fn curve_index(person: &Person) -> usize {
    2 * usize::from(person.age_years.is_some()) + usize::from(person.sex.is_some())
}

impl Curve {
    fn expected(&self, shape: &Shape, person: &Person, [youngest, oldest]: [f64; 2]) -> Expected {
        let log_ml: f64 = terms(person, oldest).iter().zip(self.weights).map(|(term, weight)| term * weight).sum();
        let decades = person.age_years.map_or(0.0, |age| decades(age.clamp(youngest, oldest)));
        let [ageing, widening] = shape.at(person.age_years);
        Expected {
            ml: (log_ml + ageing).exp() - shape.offset_ml,
            log_sd: self.log_sd * (self.sd_growth * decades + widening).exp(),
            offset_ml: shape.offset_ml,
        }
    }
}

/// A region's volume in healthy people like one person. Volumes, plus their [`Shape::offset_ml`], are log-normal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Expected {
    /// The median.
    pub ml: f64,
    /// The standard deviation of the volume's natural logarithm.
    pub log_sd: f64,
    offset_ml: f64,
}

impl Expected {
    /// The volume that has this z-score.
    pub fn ml_at(&self, z: f64) -> f64 {
        ((self.ml + self.offset_ml) * (z * self.log_sd).exp() - self.offset_ml).max(0.0)
    }

    /// The z-score of a volume.
    pub fn z(&self, ml: f64) -> f64 {
        (log_ml(ml + self.offset_ml) - log_ml(self.ml + self.offset_ml)) / self.log_sd
    }
}

impl Norms {
    /// The norms that are built in.
    pub fn shipped() -> &'static Self {
        static SHIPPED: LazyLock<Norms> =
            LazyLock::new(|| Norms::parse(include_bytes!("../../assets/norms.json")).expect("a test reads them"));
        &SHIPPED
    }

    /// Reads a file. Its [`Self::method_version`] says which volumes it is for.
    pub fn read(path: &Path) -> Result<Self, NormsError> {
        Self::parse(&std::fs::read(path)?)
    }

    fn parse(json: &[u8]) -> Result<Self, NormsError> {
        #[derive(Deserialize)]
        struct Stamp {
            format: u32,
        }
        let invalid = |error: serde_json::Error| NormsError::Invalid(error.to_string());
        let Stamp { format } = serde_json::from_slice(json).map_err(invalid)?;
        if !(1..=FORMAT).contains(&format) {
            return Err(NormsError::Format(format));
        }
        let norms: Self = serde_json::from_slice(json).map_err(invalid)?;
        if norms.ages_years[0] > norms.ages_years[1] || norms.regions.values().flatten().any(|c| c.log_sd <= 0.0) {
            return Err(NormsError::Invalid("a range or a spread is not positive".into()));
        }
        Ok(norms)
    }

    fn check_method(&self, maps: u32) -> Result<(), NormsError> {
        if self.method_version == maps { Ok(()) } else { Err(NormsError::Method { norms: self.method_version, maps }) }
    }

    /// The text of a norms file, one region to a line.
    pub fn to_json(&self) -> String {
        let json = serde_json::to_string(self).expect("norms hold only numbers and strings");
        let (head, tables) = json.rsplit_once("\"shapes\":{").expect("the last two fields");
        format!("{head}\"shapes\":{{\n{}\n", tables.replace("},\"", "},\n\"").replace("}],", "}],\n"))
    }

    /// The regions that have norms.
    pub fn regions(&self) -> impl Iterator<Item = &str> {
        self.regions.keys().map(String::as_str)
    }

    /// What is normal for this person. `None` for an unknown or unsteady region, or an age outside 18 to 100.
    pub fn expected(&self, region: &str, person: &Person) -> Option<Expected> {
        let curves = self
            .regions
            .get(region)
            .filter(|_| is_adult(person) && person.tiv_ml > 0.0 && !self.unsteady.contains(region))?;
        Some(curves[curve_index(person)].expected(&shape_of(&self.shapes, region), person, self.ages_years))
    }

    /// How many standard deviations a volume lies above what is normal for this person.
    pub fn z(&self, region: &str, ml: f64, person: &Person) -> Option<f64> {
        Some(self.expected(region, person)?.z(ml))
    }
}

fn shape_of(shapes: &Shapes, region: &str) -> Shape {
    shapes.get(region).copied().unwrap_or_default()
}

/// An unknown age is taken to be an adult's.
fn is_adult(person: &Person) -> bool {
    person.age_years.is_none_or(|age| (ADULT_YEARS[0]..ADULT_YEARS[1] + 1.0).contains(&age))
}

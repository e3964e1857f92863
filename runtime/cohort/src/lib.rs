//! What is known about groups of people, without libtorch.
//!
//! - [`Table`] is a participant table; [`Table::find`] gives a scan's [`Row`].
//! - [`Norms`] turn a region's volume into a z-score, and are fitted to [`Healthy`] scans.
//! - [`results`] reads the output of `sulcus run` back and joins it to a table.
//! - [`stats`] holds the small statistics that those and the trainer share.

mod norms;
pub mod results;
pub mod stats;
mod table;

use serde::{Deserialize, Serialize};

pub use norms::{Expected, Healthy, Norms, NormsError, SHAPE_YEARS, Shape, Shapes};
pub use table::{Row, Table, TableError};

/// An age past this is a mistake.
pub const MAX_AGE_YEARS: f64 = 120.0;

/// A person's recorded sex.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sex {
    /// Written `F`.
    #[serde(rename = "F")]
    Female,
    /// Written `M`.
    #[serde(rename = "M")]
    Male,
}

impl std::str::FromStr for Sex {
    type Err = String;

    /// Reads `F`, `female`, `M`, `male` and the like, in any case.
    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "f" | "female" | "w" | "woman" => Ok(Self::Female),
            "m" | "male" | "man" => Ok(Self::Male),
            code if code.parse::<f64>().is_ok() => {
                Err(format!("sex is coded as the number {text}, and data sets differ on which is which; write F or M"))
            }
            _ => Err(format!("sex is {text:?}; write F or M")),
        }
    }
}

/// What the norms need to know about a person.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Person {
    /// Total intracranial volume.
    pub tiv_ml: f64,
    /// Age at the scan, if known.
    pub age_years: Option<f64>,
    /// Sex, if known.
    pub sex: Option<Sex>,
}

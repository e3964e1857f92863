//! The norms in use, and `sulcus norms`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use sulcus_cohort::{Healthy, Norms, NormsError, Person, Table, results};
use sulcus_vbm::{METHOD_VERSION, Maps};

use crate::cli::WrongCall;
use crate::config::Config;
use crate::record::{Reason, Region, Subject};

/// The `[norms]` table.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Written by `sulcus norms fit`. Without it, the built-in norms are used.
    #[serde(deserialize_with = "crate::config::optional_path")]
    pub file: Option<PathBuf>,
}

/// The norms that the configuration chooses.
#[derive(Clone, Debug)]
pub struct Loaded {
    pub norms: Norms,
    /// `built-in` or `site`, and a digest of the content.
    pub name: String,
    /// What each result says when the site's own norms belong to another method, so that the built-in ones are used.
    pub set_aside: Option<Reason>,
}

/// The code of [`Loaded::set_aside`].
pub const SET_ASIDE: &str = "site_norms_unused";

pub fn load(config: &Config) -> Result<Loaded> {
    let read = |file: &PathBuf| Norms::read(file).with_context(|| file.display().to_string());
    let site = config.norms.file.as_ref().map(read).transpose()?;
    let set_aside =
        site.as_ref().map(|site| site.method_version).filter(|&method| method != METHOD_VERSION).map(|method| {
            let message = format!(
                "The site's norms belong to method {method}, so the built-in ones are used. \
             Run the healthy scans again, then `sulcus norms fit`."
            );
            Reason { code: SET_ASIDE.into(), message }
        });
    let (kind, norms) = match site.filter(|_| set_aside.is_none()) {
        Some(site) => ("site", site),
        None => ("built-in", Norms::shipped().clone()),
    };
    Ok(Loaded { name: format!("{kind} {}", &crate::job::digest(norms.to_json())[..12]), norms, set_aside })
}

impl Loaded {
    /// Each region's volume and z-score. Another tool's maps have no z-scores, nor have those of an older method.
    pub fn regions(&self, maps: &Maps, subject: Subject) -> BTreeMap<String, Region> {
        let tiv_ml = maps.volumes_ml.tiv.filter(|_| maps.method == self.norms.method_version);
        let person = tiv_ml.map(|tiv_ml| Person { tiv_ml, age_years: subject.age, sex: subject.sex });
        let region = |name, ml| Region { ml, z: person.and_then(|person| self.norms.z(name, ml, &person)) };
        maps.regions_ml.iter().map(|(name, &ml)| (name.clone(), region(name, ml))).collect()
    }
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Fit norms to the scans of 20 or more healthy adults
    Fit(FitArgs),
}

#[derive(clap::Args)]
pub struct FitArgs {
    /// The output of `sulcus run` on healthy people
    #[arg(long, value_name = "DIR")]
    results: PathBuf,
    /// Use only the scans in this table, with its participant_id, age, sex and site
    #[arg(long, value_name = "FILE")]
    participants: Option<PathBuf>,
    /// The norms file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Whose scans they are, as reports will show it
    #[arg(long, value_name = "TEXT", default_value = "Healthy people scanned at this site.")]
    source: String,
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        let Self::Fit(args) = self;
        let norms = Norms::refit(&args.healthy()?, Norms::shipped(), METHOD_VERSION, &args.source)?;
        std::fs::write(&args.out, norms.to_json()).with_context(|| format!("cannot write {}", args.out.display()))?;
        let done = if norms.adjusted { "Adjusted the built-in curves" } else { "Fitted new curves" };
        println!("{done} to {} people, for {} regions.", norms.people, norms.regions().count());
        println!("To use them, add this to the configuration:\n\n[norms]");
        println!("file = {}", toml::Value::from(std::path::absolute(&args.out)?.to_string_lossy().as_ref()));
        Ok(ExitCode::SUCCESS)
    }
}

impl FitArgs {
    fn healthy(&self) -> Result<Vec<Healthy>> {
        let table = self.participants.as_deref().map(Table::read).transpose().map_err(|e| WrongCall(e.to_string()))?;
        let site = table.as_ref().and_then(|table| table.column("site").ok());
        let (mut healthy, mut left_out) = (Vec::new(), BTreeMap::<_, usize>::new());
        for scan in results::scans(&self.results).map_err(|error| WrongCall(error.to_string()))? {
            let scan = scan?;
            let row = table.as_ref().map(|table| scan.row(table)).transpose()?;
            match (scan.method_version, row) {
                (None, _) => *left_out.entry("are another tool's maps").or_default() += 1,
                (_, Some(None)) => *left_out.entry("are not in the table").or_default() += 1,
                (Some(METHOD_VERSION), row) => healthy.extend(scan.healthy(row.flatten(), site)),
                (Some(maps), _) => return Err(NormsError::Method { norms: METHOD_VERSION, maps }.into()),
            }
        }
        left_out.iter().for_each(|(why, count)| eprintln!("Left out {count} scans that {why}."));
        Ok(healthy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_norms_belong_to_this_preprocessing() {
        assert_eq!(Norms::shipped().method_version, METHOD_VERSION, "run scripts/remake-models");
    }
}

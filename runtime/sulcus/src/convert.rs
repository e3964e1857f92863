//! `sulcus convert`: a `.nii.gz` file for each series, T1 or not.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sulcus_dicom::{Error, Series};
use sulcus_volume::nifti::{self, Storage};

use crate::cli::WrongCall;
use crate::config::ConfigArgs;
use crate::intake::scout::Scout;
use crate::intake::{self, Key, Lister, Trouble, Walk};
use crate::job::Entry;
use crate::{disk, run};

const DESCRIPTION_CHARS: usize = 40;

#[derive(clap::Args)]
pub struct Args {
    /// DICOM or NIfTI files, zips of DICOM, or folders of them
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Where the files go
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    config: ConfigArgs,
}

#[derive(Serialize, Deserialize)]
pub enum Converted {
    Written(String),
    /// What could not be converted, and why.
    Failed(String, String),
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (config, inputs) = (args.config.load()?, run::inputs(&args.inputs)?);
    disk::keep_private(&config.storage);
    std::fs::create_dir_all(&args.out).with_context(|| WrongCall(format!("cannot write to {}", args.out.display())))?;
    let (mut scout, mut groups) = (Scout::new(&config), BTreeMap::<Key, Vec<Entry>>::new());
    let (mut written, mut failed) = (0, 0);
    for listing in Walk::new(Lister::new(&args.out, &config.state), inputs) {
        for (path, trouble) in listing.troubles {
            eprintln!("warning: {}: {trouble}", path.display());
            failed += usize::from(matches!(trouble, Trouble::Unreadable(_)));
        }
        for sorted in intake::sort(&mut scout, listing.files)? {
            match (nifti::stem(&sorted.file.path), sorted.key) {
                (Some(_), _) => _ = groups.insert(Key::Nifti(sorted.file.path.clone()), vec![sorted.file]),
                (None, None | Some(Key::Nifti(_) | Key::Maps(..))) => {}
                (None, Some(key)) => groups.entry(key).or_default().push(sorted.file),
            }
        }
    }
    for files in groups.into_values() {
        let first = files[0].path.display().to_string();
        let outcomes = scout
            .convert(files, &args.out)
            .unwrap_or_else(|fault| vec![Converted::Failed("its series".into(), fault.to_string())]);
        for outcome in outcomes {
            match outcome {
                Converted::Written(name) => {
                    written += 1;
                    _ = writeln!(std::io::stdout(), "{}", args.out.join(name).display());
                }
                Converted::Failed(what, why) => {
                    failed += 1;
                    eprintln!("error: {first}: cannot convert {what}. {why}");
                }
            }
        }
    }
    if written + failed == 0 {
        eprintln!("error: no image was found");
    }
    Ok(if written > 0 && failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The names that one `convert` has used.
#[derive(Default)]
pub struct Names(HashSet<String>);

impl Names {
    fn fresh(&mut self, stem: &str, is_free: impl Fn(&str) -> bool) -> String {
        let mut names = (1..).map(|n| if n == 1 { format!("{stem}.nii.gz") } else { format!("{stem}_{n}.nii.gz") });
        names.find(|name| is_free(name) && self.0.insert(name.clone())).expect("numbers do not run out")
    }
}

/// The child process's part: converts one NIfTI file, one series or one zip file.
pub fn write(
    files: &[Entry],
    series: impl FnOnce() -> Result<Vec<(String, Series)>, Error>,
    out: &Path,
    names: &mut Names,
) -> Result<Vec<Converted>> {
    let store = |name: String, bytes: &[u8]| -> Result<_> {
        disk::replace_unsynced(&out.join(&name), |file| file.write_all(bytes))?;
        Ok(Converted::Written(name))
    };
    if let Some(stem) = nifti::stem(&files[0].path) {
        // The folder may hold inputs, and those are never replaced.
        let holds_input = out.canonicalize()? == files[0].folder();
        return Ok(vec![match nifti::read(&files[0].path) {
            Ok(volume) => {
                let name = names.fresh(&stem, |name| !(holds_input && out.join(name).exists()));
                store(name, &nifti::encode(&volume.grid, &[&volume.data], Storage::F32)?)?
            }
            Err(error) => Converted::Failed("the file".into(), error.to_string()),
        }]);
    }
    let series = match series() {
        Ok(series) => series,
        Err(error) => return Ok(vec![Converted::Failed("the file".into(), error.to_string())]),
    };
    let mut outcomes = Vec::new();
    for (key, series) in series {
        let safe = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '-' };
        let description: String = series.about.description.chars().take(DESCRIPTION_CHARS).map(safe).collect();
        for stack in &series.stacks {
            let number = series.about.series_number.unwrap_or(0).unsigned_abs();
            let stem = format!("{number:03}_{description}_{}{}", &key[..8], stack.suffix);
            outcomes.push(match stack.load() {
                Ok(image) => store(names.fresh(&stem, |_| true), &image.to_nifti()?)?,
                Err(error) => Converted::Failed(format!("series {number}{}", stack.suffix), error.to_string()),
            });
        }
    }
    Ok(outcomes)
}

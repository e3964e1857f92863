//! The command line.

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::config::{self, ConfigArgs};
use crate::daemon::{self, commands};
use crate::{convert, doctor, http, intake, norms, pacs, pipeline, plugins, run};

/// A mistake in the arguments or the configuration. The program exits with 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WrongCall(pub String);

/// Grey-matter maps and classifier scores from T1 brain scans. For research use; not a medical device.
#[derive(Parser)]
#[command(name = "sulcus", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Watch folders and listen for scans until stopped
    Serve(daemon::Args),
    /// Score the scans in files and folders
    Run(run::Args),
    /// Write a .nii.gz file for each DICOM series, T1 or not
    Convert(convert::Args),
    /// Say which series of a folder would be scored, and why
    Select(pacs::SelectArgs),
    /// Map which parts of the brain drive a plugin's score
    Explain(plugins::ExplainArgs),
    /// Write, check and install plugins
    #[command(subcommand)]
    Plugin(plugins::Command),
    /// Fit the regional norms to your own scanner
    #[command(subcommand)]
    Norms(norms::Command),
    /// Show what a running daemon is doing
    Status(http::StatusArgs),
    /// Queue failed scans again
    Retry(commands::RetryArgs),
    /// Run new plugins or norms over stored maps, keeping the earlier results
    Rescore(commands::RescoreArgs),
    /// Print all of a daemon's state as JSON lines
    Export(ConfigArgs),
    /// Check the configuration, folders, plugins and PACS peers
    Doctor(ConfigArgs),
    /// Print a configuration file with every setting explained
    ExampleConfig,
    /// Fetch T1 series from a PACS
    Pull(pacs::PullArgs),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the manual page, or write one for each command
    #[command(hide = true)]
    Man {
        /// Write every page to this folder
        #[arg(long, value_name = "DIR")]
        out: Option<std::path::PathBuf>,
    },
    #[command(hide = true)]
    PluginProcess,
    #[command(hide = true)]
    WorkerProcess { plugins: Vec<String> },
    #[command(hide = true)]
    ScoutProcess,
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Serve(args) => daemon::serve(args),
            Self::Run(args) => run::run(args),
            Self::Convert(args) => convert::run(args),
            Self::Retry(args) => commands::retry(args),
            Self::Rescore(args) => commands::rescore(args),
            Self::Export(args) => commands::export(&args),
            Self::Doctor(args) => doctor::run(&args),
            Self::ExampleConfig => {
                print!("{}", config::EXAMPLE);
                Ok(ExitCode::SUCCESS)
            }
            Self::Select(args) => pacs::select(args),
            Self::Explain(args) => plugins::explain(args),
            Self::Plugin(command) => command.run(),
            Self::Norms(command) => command.run(),
            Self::Status(args) => http::status(args),
            Self::Pull(args) => pacs::pull(args),
            Self::Completions { shell } => {
                clap_complete::generate(shell, &mut Cli::command(), "sulcus", &mut std::io::stdout());
                Ok(ExitCode::SUCCESS)
            }
            Self::Man { out } => {
                match out {
                    Some(folder) => clap_mangen::generate_to(Cli::command(), folder)?,
                    None => clap_mangen::Man::new(Cli::command()).render(&mut std::io::stdout())?,
                }
                Ok(ExitCode::SUCCESS)
            }
            Self::PluginProcess => plugins::process(),
            Self::WorkerProcess { plugins } => pipeline::process(plugins),
            Self::ScoutProcess => intake::scout::process(),
        }
    }
}

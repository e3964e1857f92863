//! The command line.

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::{http, norms, pacs, plugins};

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
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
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
        }
    }
}

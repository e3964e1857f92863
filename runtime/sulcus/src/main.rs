//! The `sulcus` program.
//!
//! - [`cli`] and [`config`] say what to do.
//! - [`run`] works through files once; [`daemon`] keeps watching and listening. Both take the same way:
//!   [`intake`] makes a [`job`] of each scan, [`workers`] take it through the [`pipeline`] in a child process, and
//!   [`results`] publishes its [`record`], its [`stored`] maps and its [`report`].
//! - [`plugins`], [`pacs`], [`http`] and [`norms`] hold their own commands and settings.

mod cli;
mod config;
mod convert;
mod daemon;
mod disk;
mod doctor;
mod helper;
mod http;
mod intake;
mod job;
mod norms;
mod pacs;
mod pipeline;
mod plugins;
mod record;
mod report;
mod results;
mod run;
mod stored;
mod workers;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    cli::Cli::parse().command.run().unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        if error.is::<cli::WrongCall>() { ExitCode::from(2) } else { ExitCode::FAILURE }
    })
}

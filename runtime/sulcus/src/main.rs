//! The `sulcus` program.
//!
//! - [`cli`] and [`config`] say what to do.
//! - [`run`] works through files once; [`daemon`] keeps watching and listening.
//! - [`record`] is `result.json`, and [`report`] its picture.
//! - [`plugins`], [`pacs`], [`http`] and [`norms`] hold their own commands and settings.
#![allow(dead_code)]

mod cli;
mod config;
mod daemon;
mod http;
mod norms;
mod pacs;
mod plugins;
mod record;
mod report;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    cli::Cli::parse().command.run().unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        if error.is::<cli::WrongCall>() { ExitCode::from(2) } else { ExitCode::FAILURE }
    })
}

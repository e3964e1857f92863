//! `sulcus-train`: trains classifiers on the output of `sulcus run`, and exports them as plugins.
//!
//! - [`fit`] and [`independent`] are the two main commands, and [`run`] is the folder that `fit` leaves.
//! - [`data`] joins scans to labels, [`network`] defines the networks, and [`train`] trains one.
//! - [`metrics`], [`occlusion`] and [`report`] judge the result, and [`plugin`] bundles it.
//! - [`shipped`] makes the models of the three built-in plugins, and [`anatomy`] the segmentation networks.

mod anatomy;
mod data;
mod fit;
mod independent;
mod metrics;
mod network;
mod occlusion;
mod plugin;
mod progress;
mod report;
mod run;
mod shipped;
mod tools;
mod train;

use std::process::ExitCode;

use clap::Parser;

/// Trains classifiers on the output of `sulcus run`, and exports them as plugins.
#[derive(Parser)]
#[command(name = "sulcus-train", version)]
enum Command {
    /// Train by cross-validation; write NAME.sulcus and evaluation.html
    Fit(fit::Args),
    /// Evaluate a trained model on other people's scans
    Test(independent::Args),
    /// Write a network with random weights as ONNX, for benchmarks
    Export(tools::ExportArgs),
    /// Time how fast maps are read from a folder of results
    BenchLoader(tools::BenchArgs),
    /// Remake the models and cards of the built-in plugins
    Shipped(shipped::Args),
    /// Train one of the networks that find the head and its structures
    Anatomy(anatomy::Args),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Fit(args) => fit::run(args),
        Command::Test(args) => independent::run(args),
        Command::Export(args) => tools::export(args),
        Command::BenchLoader(args) => tools::bench_loader(args),
        Command::Shipped(args) => shipped::run(args),
        Command::Anatomy(args) => anatomy::run(args),
    };
    outcome.inspect_err(|error| eprintln!("error: {error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

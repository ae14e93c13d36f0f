//! The command line: arguments in, results on stdout, everything else on stderr.

mod catch;
mod commands;
mod debuggers;
mod doctor;
mod editor;
mod example;
mod files;
mod images;
mod options;
mod report;
mod serve;
mod session;
mod signals;
mod stacks;
mod status;

use std::io::Write;
use std::sync::LazyLock;

use clap::{CommandFactory, FromArgMatches, Parser};
use tokio::runtime::Runtime;
use tracing::level_filters::LevelFilter;

use crate::commands::Command;

/// Debug CPU and GPU programs inside containers.
#[derive(Parser)]
#[command(name = "gdbside", version, max_term_width = 100)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

fn main() {
    let words = editor::mi::set_apart_gdbs_options(std::env::args_os().collect());
    let matches = commands::Catch::fit_parser(Arguments::command(), &words).get_matches_from(words);
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let level = std::env::var("GDBSIDE_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(LevelFilter::OFF);
    let log = tracing_subscriber::fmt().with_timer(tracing_subscriber::fmt::time::uptime());
    log.with_max_level(level).with_writer(std::io::stderr).init();

    // The engine, the cluster and debuginfod all take their TLS from here.
    #[expect(deprecated, reason = "it is what bollard and kube use")]
    let _ = rustls::crypto::ring::default_provider().install_default();

    // Not before it is needed: the agent forks first.
    let runtime: LazyLock<Runtime> = LazyLock::new(start_runtime);
    let status = arguments.command.run(&runtime).unwrap_or_else(|problem| {
        report::error(&problem);
        status::OWN_FAILURE
    });
    let _ = std::io::stdout().flush();
    // Returning would wait for threads that are blocked in a read.
    std::process::exit(status.into());
}

/// The one worker keeps links alive while the main thread blocks on a terminal, a pipe or the target.
fn start_runtime() -> Runtime {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    runtime.expect("the system has a thread and a few descriptors to spare")
}

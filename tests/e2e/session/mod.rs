//! Debugger sessions: `attach`, `run` and `demo`, on Docker containers and on this host's processes.

mod attach;
mod choosing;
mod debug_files;
mod demo;
mod errors;
mod host_process;
mod images;
mod libraries;
mod newest_gdb;
mod privileges;
mod run;
mod sources;
mod survival;
mod sycl;
mod terminal;

use gdbside_tests::fixtures::{assorted, start_ticker, ticker_image};
use gdbside_tests::{Container, Gdbside, gdbside};

const PROMPT: &str = "(gdb) ";

/// The first line of `tick`, as gdb shows it when it has the source.
const TICK_SOURCE: &str = r#"printf("tick %ld\n", round);"#;

fn attach(target: &Container, options: &[&str]) -> Gdbside {
    gdbside(&["attach", target.name()]).args(options)
}

fn running_ticker() -> Container {
    start_ticker(&ticker_image(), &[])
}

fn running_quirky(arguments: &[&str]) -> Container {
    Container::start(&assorted().build(), &[], &[&["/app/quirky"], arguments].concat()).ready("tick 1\n")
}

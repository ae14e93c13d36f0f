//! The harness of the end-to-end tests and the benchmark. `docs/testing.md` shows how to use it.
//!
//! It treats `gdbside` as a black box, and panics with all that it saw when something goes wrong. Nothing here sleeps
//! for a fixed time: each wait is for a condition, up to [`DEADLINE`].

mod backtrace;
pub mod cache;
pub mod cluster;
pub mod compose;
mod container;
mod daemons;
pub mod dap;
mod debug_files;
mod distant;
mod engine;
pub mod fixtures;
mod fresh_install;
mod gdbside;
pub mod gpu;
mod image;
pub mod need;
mod outcome;
pub mod process;
mod program;
mod relay;
mod running;
mod terminal;
mod wait;

pub use backtrace::backtraces;
pub use container::Container;
pub use daemons::Daemon;
pub use debug_files::{Split, debuginfod_double};
pub use distant::distant_engine;
pub use engine::{Engine, docker, unique_name};
pub use fresh_install::FreshInstall;
pub use gdbside::{Gdbside, gdbside};
pub use image::{Image, ImageRecipe};
pub use outcome::Outcome;
pub use program::{Program, repository};
pub use relay::Relay;
pub use running::{Running, run};
pub use terminal::{Terminal, keys};
pub use wait::{DEADLINE, wait_for, wait_until};

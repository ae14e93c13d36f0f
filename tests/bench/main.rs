//! Measures gdbside beside its peers, and prints one table. `docs/performance.md` has the method and the figures.
//!
//! Usage: `cargo bench --bench compare [-- FILTER...]` runs the cases whose name holds one of the filters.

mod crashes;
mod editors;
mod gpu;
mod kubernetes;
mod measure;
mod programs;
mod recipe;
mod runtimes;
mod session;
mod stacks;
mod table;

use std::process::ExitCode;

use table::Table;

/// A name to filter by, and a function that adds its rows. A case panics if an answer is wrong.
type Case = (&'static str, fn(&mut Table));

const TOPICS: &[&[Case]] = &[
    session::CASES,
    stacks::CASES,
    crashes::CASES,
    editors::CASES,
    runtimes::CASES,
    programs::CASES,
    kubernetes::CASES,
    gpu::CASES,
];

fn main() -> ExitCode {
    // cargo adds `--bench`.
    let filters: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let cases = || TOPICS.iter().copied().flatten();
    let chosen: Vec<&Case> =
        cases().filter(|(name, _)| filters.is_empty() || filters.iter().any(|filter| name.contains(filter))).collect();
    if chosen.is_empty() {
        eprintln!("error: no case matches; they are: {}", cases().map(|case| case.0).collect::<Vec<_>>().join(", "));
        return ExitCode::from(2);
    }

    let mut table = Table::default();
    let mut failed = false;
    for &(name, case) in chosen {
        eprintln!("measuring {name}");
        // On a thread with its name, so that a case that fails or is skipped is named, and the others still run.
        failed |= std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().name(name.into()).spawn_scoped(scope, || case(&mut table));
            thread.expect("start a thread").join().is_err()
        });
    }
    print!("{table}");
    ExitCode::from(u8::from(failed || !table.meets_every_goal()))
}

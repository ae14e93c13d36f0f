//! Real parallel jobs in which one rank has gone astray.

use std::path::PathBuf;
use std::process::Command;

use gdbside_tests::{cache, needs};
use serde_json::Value;

use super::support::{Job, Stacks, fixture, line_of, source};

pub const MPIRUN: [&str; 6] =
    ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader"];

pub fn allreduce() -> PathBuf {
    fixture("allreduce.c").compiler(&["mpicc.openmpi"]).build()
}

fn open_mpi(ranks: &str, stray: &str) -> Job {
    // Ranks that poll would otherwise starve the other tests.
    Job::ready(Command::new("nice").args(MPIRUN).args(["-n", ranks]).arg(allreduce()).arg(stray))
}

pub fn odd_ranks(stacks: &Stacks) -> Vec<&Value> {
    let mut ranks: Vec<_> =
        stacks.members("outlier", "threads").into_iter().map(|(process, _)| &process["rank"]).collect();
    ranks.sort_by_key(|rank| rank.as_u64());
    ranks
}

#[test]
fn the_rank_that_skips_an_all_reduce_is_named() {
    needs!(program("mpirun.openmpi"), program("mpicc.openmpi"));
    let job = open_mpi("4", "2");
    let usual = format!(
        "ranks 0, 1, 3 are in `MPI_Allreduce`, called from `residual` ({})",
        line_of("allreduce.c", "MPI_Allreduce")
    );
    let stacks = Stacks::finding(job.stacks(), "outlier", &[&usual, "is in `MPI_Recv`, called from `exchange_halo`"]);
    assert_eq!(stacks.kinds(), ["outlier"]);
    assert_eq!(odd_ranks(&stacks), [2]);

    let text = job.stacks().run();
    text.stdout_has_in_order(&[
        "outlier: rank 2",
        "1 thread of rank 2",
        "3 threads of ranks 0, 1, 3",
        "`mpirun.openmpi`",
    ]);
    text.check(text.stdout.lines().count() < 50, "one screen");
}

#[test]
fn of_two_ranks_both_sides_are_shown() {
    needs!(program("mpirun.openmpi"), program("mpicc.openmpi"));
    let job = open_mpi("2", "1");
    let stacks =
        Stacks::finding(job.stacks(), "outlier", &["no majority", "is in `MPI_Allreduce`", "is in `MPI_Recv`"]);
    assert_eq!(odd_ranks(&stacks), [0, 1]);
}

#[test]
fn intel_mpi_numbers_the_ranks_too() {
    let intel = cache::environment("python");
    needs!(file(intel.join("include/mpi.h")));
    let (include, library) =
        (format!("-I{}/include", intel.display()), format!("{}/lib/libmpi.so.12", intel.display()));
    let program = fixture("allreduce.c").flags(&[&include, &library]).build();
    let mut command = Command::new("nice");
    command.arg(intel.join("bin/mpiexec")).args(["-launcher", "fork", "-hosts", "localhost", "-n", "3"]);
    command.arg(program).arg("1").env("I_MPI_ROOT", &intel);
    let job = Job::ready(command.env("I_MPI_FABRICS", "shm").env("LD_LIBRARY_PATH", intel.join("lib")));
    let stacks = Stacks::finding(job.stacks(), "outlier", &["ranks 0, 2 are in `MPI_Allreduce`"]);
    assert_eq!(odd_ranks(&stacks), [1]);
}

#[test]
fn a_rank_of_torchrun_is_named_with_its_python_line() {
    needs!(conda("pytorch"));
    let mut command = Command::new(cache::environment("pytorch").join("bin/torchrun"));
    command.args([
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]);
    let job = Job::ready(command.arg(source("train.py")).env("GLOO_SOCKET_IFNAME", "lo"));
    let usual = format!("in `all_reduce`, called from `step` ({})", line_of("train.py", "distributed.all_reduce"));
    let stacks = Stacks::finding(job.stacks(), "outlier", &["2 ranks", &usual, "`save_checkpoint`"]);
    assert_eq!(odd_ranks(&stacks), [0, 1]);
}

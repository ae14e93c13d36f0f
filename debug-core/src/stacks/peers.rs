//! Tells ranks from their launchers and their workers, by the environment that each process started with.

use std::collections::HashMap;

use super::Peers;
use crate::target::{Process, Role};

/// The innermost launcher's first: `srun torchrun` gives all the ranks of a node one `SLURM_PROCID`.
const RANKS: [&str; 5] = ["RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"];
const INTERPRETERS: [&str; 7] = ["python", "pypy", "java", "node", "ruby", "perl", "php"];

pub fn peers(processes: &[Process]) -> HashMap<i32, Peers> {
    let ranked = |process| (process, rank(&Process::environment(process).unwrap_or_default()));
    let by_pid: HashMap<i32, _> = processes.iter().map(|process| (process.pid, ranked(process))).collect();
    let describe = |(&pid, &(process, rank)): (&i32, &(&Process, _))| {
        let ancestors = std::iter::successors(by_pid.get(&process.parent), |(child, _)| by_pid.get(&child.parent));
        let is_alike = |(other, its_rank): &&(&Process, _)| {
            other.executable == process.executable && *its_rank == rank && other.role() == Role::Program
        };
        let is_program = process.role() == Role::Program;
        let generation = ancestors.take(processes.len()).take_while(is_alike).count() as u32;
        let rank = rank.filter(|_| is_program).map(|(_, rank)| rank);
        (pid, Peers { family: family(process), generation, rank, is_program })
    };
    by_pid.iter().map(describe).collect()
}

fn rank(environment: &HashMap<String, String>) -> Option<(&'static str, u32)> {
    // `RANK` is too plain a name to be trusted alone.
    let names = RANKS.into_iter().filter(|&name| name != "RANK" || environment.contains_key("WORLD_SIZE"));
    names.into_iter().find_map(|name| Some((name, environment.get(name)?.parse().ok()?)))
}

fn family(process: &Process) -> String {
    let mut arguments = process.arguments.iter();
    let detail = match arguments.next() {
        // As in "nginx: worker process".
        Some(title) if title.contains(' ') => Some(title),
        _ if INTERPRETERS.iter().any(|name| process.program().starts_with(name)) => {
            arguments.find(|argument| !argument.starts_with('-'))
        }
        _ => None,
    };
    let detail: String = detail.into_iter().flat_map(|text| text.chars()).filter(|it| !it.is_ascii_digit()).collect();
    format!("{} {detail}", process.executable.display())
}

#[cfg(test)]
mod tests {
    use super::rank;

    #[test]
    fn each_launcher_is_understood_and_the_innermost_wins() {
        let of = |text: &str| {
            let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
            rank(&pairs.map(|(name, value)| (name.into(), value.into())).collect()).map(|(_, rank)| rank)
        };
        assert_eq!(of("PMI_RANK=3"), Some(3));
        assert_eq!(of("SLURM_PROCID=7"), Some(7));
        assert_eq!(of("SLURM_PROCID=0 OMPI_COMM_WORLD_RANK=2"), Some(2));
        assert_eq!(of("SLURM_PROCID=1 RANK=12 WORLD_SIZE=16"), Some(12));
        assert_eq!(of("RANK=1"), None);
        assert_eq!(of("PMI_RANK=first"), None);
    }
}

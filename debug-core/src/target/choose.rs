//! Chooses the one process of a target to debug.

use std::collections::HashMap;

use super::{Process, Role};
use crate::protocol::{Candidate, Scope, Site};
use crate::{Problem, Result};

/// Picks among `processes`, the target's first one first. `ask` is called only when several would do.
pub fn choose(
    site: &Site,
    processes: &[Process],
    wanted: Option<&str>,
    ask: impl FnOnce(Vec<Candidate>) -> Option<i32>,
) -> Result<Process> {
    let target = &site.description;
    let Some(first) = processes.first() else {
        return Err(Problem::new(format!("{target} has no process any more")).hint("start it, and try again"));
    };
    let candidates = match wanted {
        Some(wanted) => processes.iter().filter(|process| process.answers_to(wanted)).collect(),
        None if matches!(site.scope, Scope::Process(_)) || first.role() == Role::Program || processes.len() == 1 => {
            vec![first]
        }
        None => outermost_programs(processes),
    };
    let hint = "choose one with `--process NAME` or `--process PID`";
    match candidates[..] {
        [only] => Ok(only.clone()),
        [] => {
            let what = match wanted {
                Some(wanted) => format!("{target} has no process `{wanted}`; it runs:"),
                None => format!("{target} runs only shells, launchers and helpers:"),
            };
            Err(Problem::new(listed(what, processes.iter())).hint(hint))
        }
        _ => {
            let answer = ask(candidates
                .iter()
                .map(|process| Candidate { pid: process.pid, command: process.command() })
                .collect());
            let chosen = candidates.iter().find(|process| Some(process.pid) == answer);
            chosen.map(|&process| process.clone()).ok_or_else(|| {
                Problem::new(listed(format!("{target} has several programs to debug:"), candidates.iter().copied()))
                    .hint(hint)
            })
        }
    }
}

/// The real programs that no other real program started: a server, but not its workers.
fn outermost_programs(processes: &[Process]) -> Vec<&Process> {
    let by_pid: HashMap<i32, &Process> = processes.iter().map(|process| (process.pid, process)).collect();
    let parent = |process: &Process| by_pid.get(&process.parent).copied();
    let is_outermost = |process: &Process| {
        let ancestors = std::iter::successors(parent(process), |&ancestor| parent(ancestor));
        ancestors.take(processes.len()).all(|ancestor| ancestor.role() != Role::Program)
    };
    processes.iter().filter(|process| process.role() == Role::Program && is_outermost(process)).collect()
}

fn listed<'a>(heading: String, processes: impl Iterator<Item = &'a Process>) -> String {
    processes.fold(heading, |text, process| {
        let command: String = process.command().chars().take(100).collect();
        format!("{text}\n{:>8}  {}", process.pid, command.replace('\n', " "))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Placement;

    fn chosen(table: &[(i32, i32, &str)], wanted: Option<&str>, answer: Option<i32>) -> Result<i32> {
        let process = |&(pid, parent, name): &(i32, i32, &str)| Process {
            pid,
            parent,
            name: name.into(),
            executable: format!("/bin/{name}").into(),
            arguments: vec![name.into()],
        };
        let site = Site {
            limits: Default::default(),
            description: "container `c`".into(),
            scope: Scope::Container { id: "c".into() },
            placement: Placement::Sidecar { shared_pids: false },
            refusal_hint: String::new(),
        };
        choose(&site, &table.iter().map(process).collect::<Vec<_>>(), wanted, |_| answer).map(|process| process.pid)
    }

    #[test]
    fn the_first_process_is_taken_when_it_is_a_real_program() {
        assert_eq!(chosen(&[(1, 0, "nginx"), (7, 1, "nginx"), (9, 0, "other")], None, None), Ok(1));
    }

    #[test]
    fn inits_shells_helpers_and_workers_are_passed_over() {
        let table = [(1, 0, "tini"), (6, 1, "bash"), (7, 6, "tail"), (8, 6, "server"), (9, 8, "worker")];
        assert_eq!(chosen(&table, None, None), Ok(8));
        assert_eq!(chosen(&table, Some("worker"), None), Ok(9));
        assert_eq!(chosen(&table, Some("7"), None), Ok(7));
    }

    #[test]
    fn a_program_started_beside_an_idle_first_process_is_found() {
        assert_eq!(chosen(&[(1, 0, "sleep"), (20, 0, "bash"), (31, 20, "solver")], None, None), Ok(31));
    }

    #[test]
    fn several_candidates_are_asked_about_or_listed() {
        let table = [(1, 0, "mpirun"), (7, 1, "rank"), (8, 1, "rank")];
        assert_eq!(chosen(&table, None, Some(8)), Ok(8));
        let message = chosen(&table, None, Some(1)).unwrap_err().message;
        assert_eq!(message, "container `c` has several programs to debug:\n       7  rank\n       8  rank");
    }

    #[test]
    fn helpers_alone_are_no_candidates() {
        let message = chosen(&[(1, 0, "sh"), (7, 1, "sleep")], None, None).unwrap_err().message;
        assert!(message.contains("runs only shells, launchers and helpers"), "{message}");
    }
}

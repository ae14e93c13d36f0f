//! The soak: each round starts a command and breaks something at a random moment. The target must not notice.
//!
//! `docs/testing.md` has its settings. A seed fixes the commands, the faults and their delays, though not what the
//! machine is doing by then.

mod command;
mod fault;
mod processes;
mod round;
mod subject;

use std::collections::BTreeMap;
use std::sync::Mutex;

use gdbside_tests::needs;

use self::command::COMMANDS;
use self::fault::{FAULTS, Fault};
use self::round::{Round, Verdict};
use self::subject::{Place, Subject, in_cluster, in_docker};

/// A fresh target now and then brings a first upload, and the other kind of process.
const ROUNDS_PER_SUBJECT: usize = 20;

#[test]
fn no_fault_harms_a_container() {
    needs!(docker(), root(), program("gdbserver"));
    soak("Docker", in_docker);
}

#[test]
fn no_fault_harms_a_pod() {
    needs!(cluster(), program("gdbserver"));
    soak("the cluster", in_cluster);
}

fn setting(name: &str, default: usize) -> usize {
    std::env::var(format!("GDBSIDE_SOAK_{name}")).map_or(default, |value| value.parse().expect("a number"))
}

/// The commands take turns, so that the shortest run has each of them.
fn plan(seed: usize) -> impl Iterator<Item = Round> {
    let mut rng = fastrand::Rng::with_seed(seed as u64);
    COMMANDS.iter().cycle().map(move |command| {
        let applies = |fault: &Fault| command.has_debugger() || !matches!(fault, Fault::Gdb(_));
        let fault = rng.choice(FAULTS.iter().copied().filter(applies).collect::<Vec<_>>()).unwrap();
        // Most of the states come early.
        Round { command, fault, delay: command.span().mul_f64(rng.f64().powi(2)) }
    })
}

fn soak(name: &str, place: Place) {
    let (seed, only) = (setting("SEED", 1), std::env::var("GDBSIDE_SOAK_ONLY").unwrap_or_default());
    let is_chosen = |(_, round): &(usize, Round)| only.split(',').all(|word| format!("{round:?}").contains(word));
    let rounds = plan(seed).enumerate().take(1_000_000).filter(is_chosen);
    let rounds: Vec<_> = rounds.take(setting("ROUNDS", COMMANDS.len())).collect();
    assert!(!rounds.is_empty(), "no round matches {only:?}");
    if rounds.len() <= COMMANDS.len() {
        rounds.iter().for_each(|(number, round)| println!("round {number}: {round:?}"));
    }
    let (waiting, verdicts) = (Mutex::new(rounds.iter()), Mutex::new(Vec::new()));
    let next = || waiting.lock().unwrap().next();
    let work = |worker: usize| {
        let mut kept = None;
        for (turn, (number, round)) in std::iter::from_fn(next).enumerate() {
            let is_pid_1 = (worker + turn / ROUNDS_PER_SUBJECT) % 2 == 1;
            let subject = kept.take().filter(|subject: &Subject| subject.is_pid_1 == is_pid_1);
            let mut subject = subject.unwrap_or_else(|| Subject::start(place, is_pid_1));
            let (verdict, account) = round.play(&mut subject);
            if verdict < Verdict::KernelsWindow {
                kept = Some(subject);
            } else {
                println!("{verdict:?} on {name} in round {number}: {round:?}\n{account}");
            }
            let mut verdicts = verdicts.lock().unwrap();
            verdicts.push(verdict);
            if verdicts.len() % 50 == 0 {
                println!("{} rounds on {name} so far", verdicts.len());
            }
        }
    };
    std::thread::scope(|scope| (0..setting("WORKERS", 3)).for_each(|worker| _ = scope.spawn(move || work(worker))));

    let mut counts = BTreeMap::new();
    verdicts.into_inner().unwrap().into_iter().for_each(|verdict| *counts.entry(verdict).or_insert(0) += 1);
    println!("{} rounds on {name} with seed {seed}: {counts:?}", rounds.len());
    assert!(counts.keys().all(|&verdict| verdict <= Verdict::EnginesWindow), "the rounds that did harm are above");
}

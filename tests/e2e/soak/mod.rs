//! The soak: each round starts a command and breaks something at a random moment. The target must not notice.
//!
//! `GDBSIDE_SOAK_ROUNDS` and `GDBSIDE_SOAK_SEED` make a longer or another run. A seed fixes the commands, the faults and
//! their delays, though not what the machine is doing by then.

mod fault;
mod subject;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use gdbside_tests::{Relay, needs, process};

use self::fault::{FAULTS, Fault};
use self::subject::{InCluster, InDocker, Subject};

const WORKERS: usize = 3;

/// What follows the target. Each of these sessions is in another state for most of its life.
const COMMANDS: &[(&str, &[&str])] = &[
    ("attach", &["-b", "tick"]),
    ("attach", &["--batch", "-b", "tick if round < 0"]),
    ("attach", &["--batch", "-b", "never_loaded"]),
    (
        "attach",
        &["--batch", "-b", "tick", "--ex", "delete", "--ex", "up", "--ex", "watch -l rounds", "--ex", "continue"],
    ),
    ("attach", &["--batch", "--ex", "thread apply all bt"]),
    ("stacks", &["--samples", "5"]),
];

#[test]
fn no_fault_harms_a_container() {
    needs!(docker(), root());
    soak(|rng| Box::new(InDocker::start(rng.bool())));
}

#[test]
fn no_fault_harms_a_pod() {
    needs!(cluster());
    soak(|_| Box::new(InCluster::start()));
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a number"))
}

fn soak(start: impl Fn(&mut fastrand::Rng) -> Box<dyn Subject> + Sync) {
    let (rounds, seed) = (setting("GDBSIDE_SOAK_ROUNDS", 9), setting("GDBSIDE_SOAK_SEED", 1));
    let (next, counts, harms) = (AtomicU64::new(0), Mutex::new(BTreeMap::new()), Mutex::new(Vec::new()));
    let work = || {
        let mut subject = None;
        while let round = next.fetch_add(1, Ordering::Relaxed)
            && round < rounds
        {
            let mut rng = fastrand::Rng::with_seed(seed << 32 | round);
            if round % 20 == 0 {
                subject = None;
            }
            let current = &**subject.get_or_insert_with(|| start(&mut rng.clone()));
            let faults: Vec<Fault> = FAULTS.iter().copied().filter(|&fault| current.can_suffer(fault)).collect();
            let (command, fault) = (rng.choice(COMMANDS).unwrap(), rng.choice(faults).unwrap());
            // Most of the states are passed in the first few hundred milliseconds.
            let delay = Duration::from_secs_f64(rng.f64().powi(2));
            let harm = play(current, command, fault, delay).err();
            *counts.lock().unwrap().entry((format!("{fault:?}"), harm.unwrap_or("unharmed"))).or_insert(0) += 1;
            if let Some(harm) = harm {
                let name = subject.take().unwrap().kind();
                harms
                    .lock()
                    .unwrap()
                    .push(format!("round {round}: {harm}: {name}, {command:?}, {fault:?} at {delay:?}"));
            }
        }
    };
    std::thread::scope(|scope| (0..WORKERS).for_each(|_| _ = scope.spawn(work)));

    for ((fault, result), count) in counts.into_inner().unwrap() {
        println!("{count:>5}  {fault:<24} {result}");
    }
    let harms = harms.into_inner().unwrap();
    assert!(harms.is_empty(), "with seed {seed}:\n{}", harms.join("\n"));
}

fn play(
    subject: &dyn Subject,
    (name, options): &(&str, &[&str]),
    fault: Fault,
    delay: Duration,
) -> Result<(), &'static str> {
    let pid = subject.pid();
    let code = process::code(pid);
    let link = Relay::start();
    let mut client = subject.gdbside(name, &link).args(*options).spawn();
    // The delay counts from when there is something to break.
    let has_victim = eventually(|| fault.victim(&client, pid).is_some() || !process::is_alive(client.pid()));
    assert!(has_victim, "{fault:?} found nothing to strike");
    std::thread::sleep(delay);
    fault.strike(&client, &link, pid);
    if fault.is_survived() {
        // It goes on as if nothing had happened, so it is ended in the usual way.
        std::thread::sleep(Duration::from_millis(200));
        client.signal(nix::sys::signal::Signal::SIGTERM);
    }

    let is_free = || process::tracer(pid).is_none() && !process::is_stopped(pid) && fault::agents(pid).is_empty();
    let is_released = eventually(is_free);
    // Only now can a client that was stopped, or whose link was silent, clear up what it had begun to create.
    client.signal(nix::sys::signal::Signal::SIGCONT);
    link.mend();
    // One that had not reached the target yet carries on, and is ended in the usual way.
    let has_ended = eventually(|| !process::is_alive(client.pid()) || !is_free());
    client.signal(nix::sys::signal::Signal::SIGTERM);
    let is_tidy = eventually(|| !process::is_alive(client.pid()) && is_free() && !subject.has_leftovers());
    client.signal(nix::sys::signal::Signal::SIGKILL);
    client.wait();

    let ticks = subject.ticks();
    let runs_on = eventually(|| subject.ticks() >= ticks + 3 || !process::is_alive(pid));
    match () {
        () if !process::is_alive(pid) => Err("target killed"),
        () if !is_released || !runs_on => Err("target left stopped"),
        () if process::code(pid) != code => Err("target changed"),
        () if !has_ended || !is_tidy => Err("something left behind"),
        () => Ok(()),
    }
}

fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + gdbside_tests::DEADLINE;
    while Instant::now() < deadline {
        if condition() {
            return true;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    false
}

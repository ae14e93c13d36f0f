//! Each kind of hang is named, with exactly its culprits.

use std::process::Command;

use gdbside_tests::{cache, needs};

use super::support::{Job, Stacks, fixture, line_of};

fn locks(mode: &str) -> Job {
    Job::start(fixture("locks.c").build(), &[mode])
}

pub fn waits(mode: &str) -> Job {
    Job::start(fixture("waits.c").build(), &[mode])
}

#[track_caller]
fn assert_tellers_deadlock(job: &Job) -> Stacks {
    let stacks = Stacks::when(job.stacks(), |stacks| stacks.names("deadlock", "queued").len() == 2);
    assert_eq!(stacks.kinds(), ["deadlock"]);
    assert_eq!(stacks.names("deadlock", "threads"), ["teller-1", "teller-2"]);
    assert_eq!(stacks.names("deadlock", "queued"), ["auditor", "locks"]);
    stacks
}

#[test]
fn a_deadlock_has_exactly_the_threads_of_the_cycle_with_their_locks() {
    let place = line_of("locks.c", "pthread_mutex_lock(second)");
    assert_tellers_deadlock(&locks("cycle"))
        .outcome
        .stdout_has(&format!("`teller-1`, in `transfer` ({place}), waits for mutex `ledger`, held by thread"))
        .stdout_has(&format!("`teller-2`, in `transfer` ({place}), waits for mutex `accounts`, held by thread"));
}

#[test]
fn a_cycle_may_pass_through_a_read_write_lock() {
    assert_tellers_deadlock(&locks("rwlock")).outcome.stdout_has("read-write lock `catalogue`");
}

#[test]
fn a_deadlock_is_found_in_a_static_program_with_no_symbols() {
    assert_tellers_deadlock(&Job::start(fixture("locks.c").flags(&["-O2", "-static", "-s"]).build(), &["cycle"]));
}

#[test]
fn musl_gives_a_cycle_where_its_mutex_has_an_owner_and_a_suspicion_where_not() {
    needs!(program("musl-gcc"));
    let program = fixture("locks.c").for_musl().build();
    assert_tellers_deadlock(&Job::start(&program, &["checked"]));
    Stacks::finding(Job::start(&program, &["cycle"]).stacks(), "likely-deadlock", &["teller-1", "teller-2", "auditor"]);
}

#[test]
fn a_thread_that_locks_twice_deadlocks_alone() {
    let stacks = Stacks::finding(locks("self").stacks(), "deadlock", &["holds itself", "`ledger`"]);
    assert_eq!(stacks.names("deadlock", "threads"), ["locks"]);
}

#[test]
fn a_lock_whose_owner_died_is_named() {
    Stacks::finding(locks("orphan").stacks(), "deadlock", &["mutex `ledger`", "which is gone"]);
}

#[test]
fn threads_that_only_take_turns_are_never_deadlocked() {
    let job = locks("busy");
    for _ in 0..15 {
        let stacks = Stacks::take(job.stacks());
        stacks.outcome.check(stacks.kinds().is_empty(), "no finding");
    }
}

#[test]
fn pipes_sockets_and_file_locks_lead_to_the_other_process() {
    for (mode, kind, object) in [
        ("pipe-read", "pipe", "data from pipe"),
        ("pipe-write", "pipe", "room in pipe"),
        ("tcp", "socket", "data from 127.0.0.1:"),
        ("unix", "socket", "data from socket `service.sock`"),
        ("flock", "file-lock", "one.lock`, held by `partner`"),
    ] {
        let stacks = Stacks::finding(waits(mode).stacks(), kind, &[object, "`partner` (pid", "called from `rest`"]);
        assert_eq!((stacks.kinds(), stacks.names(kind, "threads")), (vec![kind], vec!["waits"]), "{mode}");
    }
}

#[test]
fn a_wait_for_orders_on_a_pair_of_sockets_is_no_finding() {
    let job = waits("pair");
    let stacks = Stacks::when(job.stacks(), |stacks| stacks.thread("waits")["wait"]["kind"] == "socket");
    stacks.outcome.check(stacks.kinds().is_empty(), "no finding");
}

#[test]
fn a_wait_that_ends_while_it_is_watched_is_no_finding() {
    let job = waits("chat");
    let is_reading = |stacks: &Stacks| stacks.thread("waits")["wait"]["kind"] == "pipe";
    Stacks::when(job.stacks().args(["--samples", "2"]), |stacks| is_reading(stacks) && stacks.kinds().is_empty());
}

#[test]
fn processes_deadlock_on_file_locks() {
    let stacks = Stacks::finding(waits("flock-cycle").stacks(), "deadlock", &["one.lock", "two.lock"]);
    assert_eq!((stacks.kinds(), stacks.names("deadlock", "threads")), (vec!["deadlock"], vec!["partner", "waits"]));
}

#[test]
fn only_samples_make_a_running_thread_a_spinning_one() {
    let job = waits("spin");
    let stacks = Stacks::finding(job.stacks().args(["--samples", "3"]), "spinning", &["`wait_for_flag`", "3 samples"]);
    assert_eq!(stacks.names("spinning", "threads"), ["spinner"]);
    assert!(Stacks::take(job.stacks()).kinds().is_empty());
}

#[test]
fn a_hung_sycl_kernel_is_named_with_its_line() {
    needs!(conda("oneapi"));
    let program = fixture("kernel.cpp").with_intel("icpx").flags(&["-fsycl"]).build();
    let oneapi = cache::environment("oneapi");
    let mut command = Command::new(program);
    command.env("LD_LIBRARY_PATH", oneapi.join("lib")).env("OCL_ICD_VENDORS", oneapi.join("etc/OpenCL/vendors"));
    let job = Job::ready(&mut command);

    let (wait, spin) = (line_of("kernel.cpp", "done.wait()"), line_of("kernel.cpp", "while (*flag"));
    let evidence = [&format!("`main` ({wait})"), "kernel `main::Handshake`", &format!("`wait_for_flag` ({spin})")];
    Stacks::finding(job.stacks(), "gpu", &evidence).has_frames(&["wait_for_flag", "main::Handshake"]);
}

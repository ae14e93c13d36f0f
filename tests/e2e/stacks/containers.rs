//! Through a sidecar, which has few powers and none of the target's files.

use gdbside_tests::{Container, Gdbside, Image, Split, docker, gdbside, needs, wait_until};

use super::ranks::{MPIRUN, allreduce, odd_ranks};
use super::support::{Stacks, fixture, line_of, source, text};

fn stacks(target: &Container) -> Gdbside {
    gdbside(&["stacks", target.name()])
}

#[test]
fn a_locked_down_container_is_read_and_left_unchanged() {
    needs!(docker());
    let image = Image::distroless().app(fixture("locks.c").build()).build();
    let options = ["--user", "1000", "--read-only", "--cap-drop", "ALL"];
    let target = Container::start(&image, &options, &["/app/locks", "cycle"]).ready("ready");

    let inside = Stacks::finding(stacks(&target), "deadlock", &["`locks` (pid 1)", "`accounts`", "`ledger`"]);
    assert_eq!(inside.names("deadlock", "threads"), ["teller-1", "teller-2"]);
    assert_eq!(inside.processes()[0]["target"], target.name());
    target.assert_released();
    assert_eq!(docker(&["diff", target.name()]), "");

    // From the host the threads have other ids than those that their mutexes record.
    let outside = Stacks::take(gdbside(&["stacks", &format!("pid/{}", target.pid())]));
    assert_eq!(outside.names("deadlock", "threads"), ["teller-1", "teller-2"]);
}

#[test]
fn a_first_process_that_cannot_bear_eintr_runs_on() {
    needs!(docker());
    let image = Image::distroless().app(fixture("fragile.c").build()).build();
    let target = Container::start(&image, &[], &["/app/fragile"]).ready("alive");
    for _ in 0..3 {
        stacks(&target).run().succeeds();
    }
    target.assert_runs_on();
}

#[test]
fn a_replaced_library_is_unwound_from_memory_and_gets_its_lines_by_build_id() {
    needs!(docker());
    let [old, new] =
        ["-O2", "-O0"].map(|level| Split::of(&fixture("library.c").flags(&[level]).shared_library("lib.so").build()));
    let aside = |split: &Split| split.installed_path().replace("/usr/lib", "");
    let base = Image::with_shell().host_program("mv").file("/lib.so", &old.stripped).file("/new.so", &new.stripped);
    let image = base.file(aside(&old), &old.debug_file).file(aside(&new), &new.debug_file).folder("/usr/lib").build();
    let target = Container::start(&image, &[], &["env", "LD_PRELOAD=/lib.so", "sleep", "3600"]).ready("ready");
    docker(&["exec", target.name(), "mv", "/new.so", "/lib.so"]);

    Stacks::at_rest(stacks(&target), 2).has_frames(&["pause", "??", "library_entry"]).outcome.never_says("library.c");
    let [inner, outer] = ["pause();", "  hidden_step();"].map(|text| line_of("library.c", text));
    let lines = [&format!("hidden_step {inner}"), &format!("library_entry {outer}"), "named_thread"];
    Stacks::take(stacks(&target).args(["--symbols"]).args([&old.debug_file])).has_frames(&lines);
    docker(&["exec", target.name(), "mv", "/debug", "/usr/lib/debug"]);
    Stacks::take(stacks(&target)).has_frames(&lines);
}

#[test]
fn ranks_are_labelled_under_an_init_and_a_shell_with_their_workers_apart_and_a_full_dev_shm_beside() {
    needs!(docker(), program("mpirun.openmpi"), program("mpicc.openmpi"));
    let image = Image::host_programs().app(allreduce()).build();
    let script = format!("nice {} --mca plm isolated -n 4 /app/allreduce 3 2; exit", MPIRUN.join(" "));
    let options = ["--init", "--shm-size", "32m", "--env", "HOME=/tmp"];
    let target = Container::start(&image, &options, &["sh", "-c", &script]).ready("ready");

    let hung = Stacks::finding(stacks(&target), "outlier", &["ranks 0-2 are in `MPI_Allreduce`", "`MPI_Recv`"]);
    assert_eq!((hung.kinds(), hung.processes().len()), (vec!["outlier"], 3 + 4 + 8));
    assert_eq!(odd_ranks(&hung), [3]);
    for rank in 0..4 {
        let count = |key| hung.processes().iter().filter(|process| process[key] == rank).count();
        assert_eq!((count("rank"), count("worker_of_rank")), (1, 2), "rank {rank}");
    }

    docker(&["exec", target.name(), "sh", "-c", "cat /dev/zero >/dev/shm/filler 2>/dev/null; true"]);
    stacks(&target).run().succeeds().stdout_has_in_order(&[
        "outlier: rank 3",
        "is full: 32.0 MiB of 32.0 MiB used",
        "--shm-size",
        "3 threads of ranks 0-2",
        "8 workers of ranks 0-3",
        "Shown only with --full: `docker-init` (pid 1), `sh`",
    ]);
}

#[test]
fn the_odd_replica_is_named_and_one_that_has_ended_is_reported() {
    needs!(docker());
    let image = Image::distroless().app(fixture("waits.c").build()).change("WORKDIR /tmp").build();
    let replicas = ["none", "flock", "none", "none"]
        .map(|mode| Container::start(&image, &[], &["/app/waits", mode]).ready("ready"));
    docker(&["kill", replicas[3].name()]);
    wait_until("the end", || !replicas[3].is_running());

    let all =
        Stacks::finding(gdbside(&["stacks"]).args(replicas.each_ref().map(Container::name)), "outlier", &["`flock`"]);
    let odd: Vec<&str> =
        all.members("outlier", "threads").iter().map(|(process, _)| text(&process["target"])).collect();
    assert_eq!(odd, [replicas[1].name()]);
    assert_eq!(all.json["errors"][0]["target"], replicas[3].name());
    all.outcome.stdout_has("one.lock`, held by `partner`");
    replicas[..3].iter().for_each(Container::assert_released);
}

#[test]
fn the_page_takes_python_sources_from_the_target() {
    needs!(docker(), program("mpirun.openmpi"), file("/usr/bin/python3"));
    let image =
        Image::host_programs().text("/app/job.py", std::fs::read_to_string(source("threads.py")).unwrap()).build();
    let target = Container::start(&image, &["--workdir", "/app"], &["/usr/bin/python3", "job.py"]).ready("ready");
    Stacks::when(stacks(&target), |stacks| stacks.reaches(&["größe"]));
    let page = tempfile::NamedTempFile::new().unwrap();
    stacks(&target).args(["--html"]).args([page.path()]).run().succeeds();
    assert!(std::fs::read_to_string(page).unwrap().contains("time.sleep(3600)  # in the key</mark>"));
}

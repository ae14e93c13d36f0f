//! Frames, files and lines are right, however the program was built. gdb is the judge.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use gdbside_tests::{Split, needs, run};

use super::support::{Job, Stacks, fixture, frames, line_of, list};

const THREADS: usize = 6;

fn settled(job: &Job) -> Stacks {
    Stacks::at_rest(job.stacks(), THREADS)
}

/// Each thread's frames in the fixture's own files, as "function file:line", with its signal frames.
fn own(stacks: impl Iterator<Item = Vec<String>>) -> BTreeSet<Vec<String>> {
    let is_own = |frame: &String| [" frames.cpp:", " common.h:", "<signal"].iter().any(|part| frame.contains(part));
    // gdb does not say whose lambda it is.
    let plain =
        |frame: String| frame.find("operator()").map_or(frame.clone(), |start| frame[start..].replace(" const", ""));
    stacks.map(|stack| stack.into_iter().filter(is_own).map(plain).collect()).collect()
}

fn according_to_gdb(job: &Job) -> BTreeSet<Vec<String>> {
    let script = "python\nfor thread in gdb.selected_inferior().threads():\n thread.switch(); frame = gdb.newest_frame(); print('THREAD')\n \
        while frame:\n  at = frame.find_sal()\n  \
        if frame.type() == gdb.SIGTRAMP_FRAME: print('<signal handler called>')\n  \
        elif at.symtab and frame.type() != gdb.TAILCALL_FRAME: print(f'{frame.name()} {at.symtab.filename.split(\"/\")[-1]}:{at.line}')\n  \
        frame = frame.older()\nend\n";
    let path = job.folder.path().join("frames.gdb");
    fs::write(&path, script).unwrap();
    let output = run(Command::new("gdb").args(["-nx", "-batch", "-p", &job.pid().to_string(), "-x"]).arg(path));
    own(output.succeeds().stdout.split("THREAD\n").skip(1).map(|stack| stack.lines().map(str::to_owned).collect()))
}

#[track_caller]
fn assert_agrees_with_gdb(program: &Path) {
    let job = Job::start(program, &[]);
    let stacks = settled(&job);
    stacks.has_frames(&["on_signal", "<signal handler called>", "signalled", "named_thread"]);
    assert_eq!(own(stacks.threads().map(frames)), according_to_gdb(&job));
}

#[test]
fn every_way_of_building_gives_the_frames_that_gdb_does() {
    needs!(program("gdb"));
    for flags in [
        &["-O0"][..],
        &["-O2", "-gz"],
        &["-O2", "-fno-omit-frame-pointer", "-gdwarf-4", "-no-pie"],
        &["-O2", "-static"],
        &["-O2", "-flto"],
        &["-O2", "-flto", "-gz"],
        &["-O2", "-fno-asynchronous-unwind-tables", "-fno-exceptions"],
    ] {
        assert_agrees_with_gdb(&fixture("frames.cpp").flags(flags).build());
    }
}

fn inlined_frames() -> [String; 3] {
    [
        ("shop::Shelf<int>::restock", "    rest();"),
        ("shop::Shelf<int>::count", "restock(item + 1)"),
        ("inlined", "void inlined"),
    ]
    .map(|(function, text)| format!("{function} {}", line_of("frames.cpp", text)))
}

#[test]
fn debug_information_is_found_wherever_the_tools_put_it() {
    needs!(program("dwz"), program("xz"));
    let built = fixture("frames.cpp").flags(&["-O2"]).build();
    let split = format!(
        "g++ -O2 -g -gdwarf-4 -gsplit-dwarf -pthread {} -o frames",
        super::support::source("frames.cpp").display()
    );
    let unlink =
        "objcopy --only-keep-debug frames frames.debug && objcopy --strip-all --add-gnu-debuglink=frames.debug frames";
    let folder = tempfile::tempdir().unwrap();
    let prepare = |script: &str| {
        run(Command::new("sh").args(["-ec", script]).current_dir(&folder).env("BUILT", &built)).succeeds();
        settled(&Job::start(folder.path().join("frames"), &[]))
    };
    for script in [
        format!("cp $BUILT frames; {unlink}"),
        format!(
            "cp $BUILT frames; objcopy -R .note.gnu.build-id frames; {unlink}; mkdir .debug; mv frames.debug .debug"
        ),
        "cp $BUILT frames; cp frames twin; dwz -m common.debug frames twin".into(),
        "objcopy --compress-debug-sections=zstd -R .debug_aranges $BUILT frames".into(),
        split,
        "dwp -e frames; rm *.dwo".into(),
    ] {
        let stacks = prepare(&script);
        stacks
            .outcome
            .check(stacks.reaches(&inlined_frames().each_ref().map(String::as_str)), format!("lines after `{script}`"));
    }
    let compact = "objcopy --only-keep-debug $BUILT mini; strip -g mini; xz mini; \
                   objcopy --strip-all --add-section .gnu_debugdata=mini.xz $BUILT frames";
    prepare(compact).has_frames(&["with_array", "growing"]);
}

#[test]
fn symbols_from_the_user_are_taken_only_for_their_own_build() {
    let [right, wrong] = ["-O2", "-O1"].map(|level| Split::of(&fixture("frames.cpp").flags(&[level]).build()));
    let job = Job::start(&right.stripped, &[]);
    let with = |split: &Split| Stacks::at_rest(job.stacks().args(["--symbols"]).args([&split.debug_file]), THREADS);
    with(&right).has_frames(&inlined_frames().each_ref().map(String::as_str));
    with(&wrong).outcome.never_says("frames.cpp");
}

#[test]
fn a_thread_in_the_vdso_leads_back_to_main() {
    let job = Job::start(fixture("frames.cpp").flags(&["-O2"]).build(), &["clock"]);
    let stacks = Stacks::when(job.stacks(), |stacks| stacks.thread("frames")["frames"][0]["module"] == "[vdso]");
    let caller = format!("main {}", line_of("frames.cpp", "clock_gettime"));
    stacks.outcome.check(frames(stacks.thread("frames")).contains(&caller), "the call in `main`");
}

#[test]
fn a_very_deep_stack_keeps_both_its_ends() {
    let job = Job::ready(Command::new(fixture("frames.cpp").build()).env("DEPTH", "30000"));
    let stacks = settled(&job);
    stacks.has_frames(&["descend", "recursive", "named_thread"]).outcome.stdout_has(" frames left out>");
    assert!(list(&stacks.thread("recursive")["frames"]).len() < 1100);
}

#[test]
fn musl_without_tables_leads_to_the_programs_frames_and_ends() {
    needs!(program("musl-gcc"));
    for flags in [&["-O0"][..], &["-O2", "-fno-inline", "-fno-optimize-sibling-calls", "-static"]] {
        let job = Job::start(fixture("locks.c").for_musl().flags(flags).build(), &["cycle"]);
        let stacks = Stacks::when(job.stacks(), |it| it.kinds() == ["likely-deadlock"] && it.reaches(&["audit"]));
        let transfer = format!("transfer {}", line_of("locks.c", "pthread_mutex_lock(second)"));
        stacks
            .has_frames(&[&transfer, "deposit", "named_thread"])
            .has_frames(&[&transfer, "withdraw"])
            .has_frames(&["main"]);
        stacks.outcome.check(stacks.threads().all(|thread| frames(thread).len() < 12), "no stack that runs on");
    }
}

#[test]
fn rust_and_fortran_have_their_own_names() {
    needs!(program("rustc"), program("gfortran"));
    let folder = tempfile::tempdir().unwrap();
    let build = |compiler, file| {
        run(Command::new(compiler)
            .arg("-g")
            .arg(super::support::source(file))
            .args(["-o", compiler])
            .current_dir(&folder))
        .succeeds();
        Job::start(folder.path().join(compiler), &[])
    };
    Stacks::finding(build("rustc", "bank.rs").stacks(), "likely-deadlock", &["2 threads"])
        .has_frames(&[&format!("bank::Account::transfer {}", line_of("bank.rs", "let _other")), "bank::main"]);
    Stacks::at_rest(build("gfortran", "frames.f90").stacks(), 1)
        .has_frames(&[&format!("solver::relax {}", line_of("frames.f90", "sleep(")), "model"]);
}

#[test]
fn a_deleted_program_keeps_its_lines() {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("frames");
    run(Command::new("cp").arg(fixture("frames.cpp").flags(&["-O2"]).build()).arg(&copy)).succeeds();
    let job = Job::start(&copy, &[]);
    fs::remove_file(copy).unwrap();
    settled(&job).has_frames(&inlined_frames().each_ref().map(String::as_str));
}

#[test]
fn the_others_are_shown_once_the_first_thread_has_exited() {
    let job = super::findings::waits("leader-exits");
    Stacks::when(job.stacks(), |stacks| {
        stacks.thread("waits")["state"] == "dead" && stacks.reaches(&["rest", "named_thread"])
    });
}

#[test]
fn damaged_debug_information_costs_only_lines() {
    let whole = fs::read(fixture("frames.cpp").flags(&["-O2"]).build()).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let job = Job::start(Split::of(&fixture("frames.cpp").flags(&["-O2"]).build()).stripped, &[]);
    settled(&job);
    for seed in 1..=12usize {
        // The first page, with the build id, and the section headers at the end are spared, so that the rest is read.
        let (mut damaged, end) = (whole.clone(), whole.len() - 4096);
        damaged[4096..end].iter_mut().step_by(37 + seed * seed * 5).for_each(|byte| *byte ^= (seed * 21) as u8);
        fs::write(folder.path().join("frames.debug"), damaged).unwrap();
        let stacks = Stacks::take(job.stacks().args(["--symbols"]).args([folder.path()]));
        stacks.outcome.check(stacks.threads().all(|thread| frames(thread).len() > 2), "every stack");
    }
}

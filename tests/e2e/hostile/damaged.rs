//! Programs and debug files that are damaged where the loader does not look, so that they still run.

use std::ops::Range;
use std::process::Command;

use gdbside_tests::{Image, Split, needs, run};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection};

use super::{Target, unruly};
use crate::stacks::support::{frames, list, text};

/// Each part of a file that only debuggers read.
fn unloaded_parts(file: &[u8]) -> Vec<Range<usize>> {
    let elf = ElfFile64::<LittleEndian>::parse(file).unwrap();
    let is_unloaded =
        |name: &str| [".debug", ".eh_frame", ".gnu_debug", ".symtab"].iter().any(|it| name.starts_with(it));
    let sections =
        elf.sections().filter(|it| it.name().is_ok_and(|name| is_unloaded(name) || name.ends_with("strtab")));
    let sections =
        sections.filter_map(|it| it.file_range()).map(|(start, size)| start as usize..(start + size) as usize);
    let (section_table, its_counts) = (elf.elf_header().e_shoff.get(LittleEndian) as usize..file.len(), 0x3a..0x40);
    sections.chain([section_table, its_counts]).collect()
}

/// One copy for each part, with runs of zeros, ones or noise in that part.
fn damaged_copies(file: &[u8], rng: &mut fastrand::Rng) -> Vec<Vec<u8>> {
    let damage = |part: Range<usize>| {
        let mut copy = file.to_vec();
        for _ in 0..1 << rng.u8(1..7) {
            let (start, byte) = (rng.usize(part.clone()), [0, 0xff, rng.u8(..)][rng.usize(..3)]);
            copy[start..part.end.min(start + rng.usize(1..=8))].fill(byte);
        }
        copy
    };
    unloaded_parts(file).into_iter().map(damage).collect()
}

/// `GDBSIDE_DAMAGE_SEED` chooses other damage.
#[test]
fn damaged_files_cost_only_their_own_names_and_lines() {
    needs!(docker(), root());
    let seed = std::env::var("GDBSIDE_DAMAGE_SEED").map_or(1, |seed| seed.parse().expect("a number"));
    let (mut rng, program) = (fastrand::Rng::with_seed(seed), unruly().build());
    let (split, linked) = (Split::of(&program), tempfile::NamedTempFile::new().unwrap());
    let mut objcopy = Command::new("objcopy");
    run(objcopy.arg("--add-gnu-debuglink").args([&split.debug_file, &split.stripped]).arg(linked.path())).succeeds();

    let mut image = Image::with_shell().app(&program);
    let mut programs = Vec::new();
    for (number, copy) in damaged_copies(&std::fs::read(&program).unwrap(), &mut rng).into_iter().enumerate() {
        programs.push(format!("/app/whole-{number}"));
        image = image.text(programs.last().unwrap(), copy);
    }
    for (number, copy) in damaged_copies(&std::fs::read(&split.debug_file).unwrap(), &mut rng).into_iter().enumerate() {
        programs.push(format!("/app/{number}/split-{number}"));
        image = image.file(programs.last().unwrap(), linked.path()).text(format!("/app/{number}/unruly.debug"), copy);
    }
    let script = programs.iter().map(|path| format!("{path} calm >/dev/null & ")).collect::<String>();
    let target = Target::start(&image.build(), &[], &["sh", "-c", &format!("{script} exec /app/unruly calm")]);

    let bystanders = programs.len() + 1;
    let stacks = target.stacks_when(|stacks| {
        let rests = |thread: &&serde_json::Value| frames(thread).first().is_some_and(|it| it.starts_with("pause"));
        stacks.threads().filter(rests).count() == bystanders
    });
    let sound = stacks.processes().iter().find(|process| text(&process["command"]) == "/app/unruly calm").unwrap();
    assert!(frames(&list(&sound["threads"])[1])[2].starts_with("bystander unruly.c:"), "{}", stacks.outcome);

    let summary = format!("{} threads in {bystanders} processes", 2 * bystanders);
    let (text, page) = target.text_and_page();
    assert!(text.stdout.contains(&summary) && page.contains("bystander"), "{text}");
    target.assert_caught_with(&[&summary]).never_says("cannot capture");

    // gdb may refuse such a file, or die of it. The program must not.
    for path in rng.choose_multiple(&programs, 4) {
        let name = path.rsplit('/').next().unwrap();
        let attached = target.command("attach").args(["--process", name]).batch(&["thread apply all bt 20"]).run();
        let is_answered = attached.stdout.contains("#0 ") || attached.stderr.contains("error");
        attached.check(is_answered, "frames or an error").never_says("panicked");
    }
    target.command("doctor").args(["--process", "whole-0"]).run().succeeds();
    target.container.assert_runs_on();
    assert_eq!(target.container.pids().len(), bystanders);
}

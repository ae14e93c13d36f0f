//! Tells the real program from the others that an entrypoint starts, at the moment when each is executed.

use std::path::Path;

use super::script;
use crate::root::Root;
use crate::target::{Process, Role};

const MAX_SCRIPT_BYTES: u64 = 1 << 20;
const MAX_ANCESTORS: usize = 64;

pub struct WantedProgram<'a> {
    /// `--process`
    pub name: Option<&'a str>,
    /// The first word of the container's command. It may also be a script, or only an argument to the entrypoint.
    pub command: Option<&'a str>,
}

impl WantedProgram<'_> {
    /// `first` is the pid at which the entrypoint started.
    pub fn is(&self, process: &Process, first: i32) -> bool {
        if let Some(name) = self.name {
            return process.answers_to(name);
        }
        match process.role() {
            Role::Shell | Role::Launcher => false,
            // Nothing is left to run anything after it.
            Role::Helper => process.pid == first,
            Role::Program => self.command.is_some_and(|name| process.answers_to(name)) || is_last(process, first),
        }
    }
}

/// Whether each script above `process` has nothing left to start after the step that led to it.
fn is_last(process: &Process, first: i32) -> bool {
    let mut step = process.clone();
    let parent = |child: &Process| (child.pid != first).then(|| Process::read(child.parent).ok())?;
    for ancestor in std::iter::successors(parent(process), parent).take(MAX_ANCESTORS) {
        // A subshell is still the same script.
        if ancestor.arguments == step.arguments {
            continue;
        }
        match ancestor.role() {
            Role::Shell if script_of(&ancestor).is_some_and(|text| script::goes_on_after(&text, &names(&step))) => {
                return false;
            }
            Role::Shell | Role::Launcher => step = ancestor,
            // What a program that was passed over starts is no better.
            Role::Helper | Role::Program => return false,
        }
    }
    true
}

/// What a script may have called the process: its program or, for another script, that script.
fn names(process: &Process) -> Vec<&str> {
    let words = process.arguments.iter().take(if process.role() == Role::Shell { 2 } else { 1 });
    let files = words.filter_map(|word| Path::new(word).file_name()?.to_str());
    files.chain([process.program()]).filter(|name| Role::of(name) != Role::Shell).collect()
}

fn script_of(shell: &Process) -> Option<String> {
    let operand = match invocation(shell.arguments.get(1..)?)? {
        Invocation::Text(text) => return Some(text.into()),
        Invocation::File(file) => file,
    };
    // The script may have changed folder since, but dash and bash keep it open as descriptors 10 and 255.
    let open = |descriptor| std::fs::read_link(format!("/proc/{}/fd/{descriptor}", shell.pid)).ok();
    let path = [255, 10].into_iter().filter_map(open).find(|path| path.file_name() == Path::new(operand).file_name());
    Root::of_process(shell.pid).ok()?.read_text(path.unwrap_or(operand.into()), MAX_SCRIPT_BYTES).ok()
}

#[derive(Debug, PartialEq)]
enum Invocation<'a> {
    Text(&'a str),
    File(&'a str),
}

/// A shell's own options end at its first operand. What follows is the script's.
fn invocation(arguments: &[String]) -> Option<Invocation<'_>> {
    let (mut words, mut is_text) = (arguments.iter(), false);
    loop {
        let word = words.next()?;
        match word.strip_prefix(['-', '+']) {
            None => return Some(if is_text { Invocation::Text(word) } else { Invocation::File(word) }),
            Some("-rcfile" | "-init-file") => drop(words.next()),
            Some(long) if long.starts_with('-') => {}
            Some(letters) => {
                is_text |= letters.contains('c');
                letters.matches(['o', 'O']).for_each(|_| _ = words.next());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_script_is_found_behind_any_options_and_before_any_arguments(
            before in "(-e |-euo pipefail |\\+o noglob |--norc |--rcfile rc |-O extglob ){0,3}",
            text in "(-c |-ec )?",
            after in "( server| -c| -config| -o| app.conf){0,4}",
        ) {
            let words: Vec<String> = format!("{before}{text}start{after}").split(' ').map(Into::into).collect();
            let expected = if text.is_empty() { Invocation::File("start") } else { Invocation::Text("start") };
            prop_assert_eq!(invocation(&words), Some(expected));
        }
    }
}

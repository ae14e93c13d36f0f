//! What becomes of a line that the tool sends.

use std::path::Path;

use debug_core::mi::quote;

use crate::editor::paths::Paths;

/// These name files of the tool's machine, or set up a start that has happened.
const DONE_ALREADY: &[&str] = &[
    "-environment-cd",
    "-exec-arguments",
    "-file-exec-and-symbols",
    "-file-exec-file",
    "-file-symbol-file",
    "-inferior-tty-set",
];
/// The session has set these for the target's view.
const KEPT_SETTINGS: &[&str] = &["solib-absolute-prefix", "solib-search-path", "sysroot"];
const TAKE_LOCATIONS: &[&str] =
    &["-break-insert", "-dprintf-insert", "-exec-until", "-exec-jump", "-data-disassemble", "-symbol-list-lines"];

#[derive(Debug, PartialEq)]
pub enum Meaning {
    /// It is answered with `^done`.
    Nothing,
    SetAsync(bool),
    Attach,
    Run,
    Interrupt,
    /// It may set the program running.
    Resume(String),
    Other(String),
}

/// Splits off the digits that gdb repeats in its answer.
pub fn split_token(line: &str) -> (&str, &str) {
    line.split_at(line.bytes().take_while(u8::is_ascii_digit).count())
}

pub fn read(command: &str, paths: &mut Paths) -> Meaning {
    let mut words: Vec<&str> = command.split_whitespace().collect();
    if words.get(1) == Some(&"--thread-group") {
        words.drain(1..words.len().min(3));
    }
    match words[..] {
        ["-gdb-set" | "set", "mi-async" | "target-async", value] => Meaning::SetAsync(["on", "1"].contains(&value)),
        ["-gdb-set" | "set", "non-stop", "off" | "0"] => Meaning::Nothing,
        ["-gdb-set", setting, ..] if KEPT_SETTINGS.contains(&setting) => Meaning::Nothing,
        [name, ..] if DONE_ALREADY.contains(&name) => Meaning::Nothing,
        ["-target-attach" | "attach", ..] => Meaning::Attach,
        ["-exec-run", ..] => Meaning::Run,
        ["-exec-interrupt", ..] => Meaning::Interrupt,
        [name, ..] => {
            let command = if TAKE_LOCATIONS.contains(&name) { with_gdbs_paths(command, paths) } else { command.into() };
            if name.starts_with("-exec-") { Meaning::Resume(command) } else { Meaning::Other(command) }
        }
        [] => Meaning::Other(String::new()),
    }
}

/// Replaces each argument that is `FILE` or `FILE:LINE`, where that is a file of this machine.
fn with_gdbs_paths(command: &str, paths: &mut Paths) -> String {
    let mut translate = |argument: &str| {
        let text = super::records::unquote(argument.as_bytes()).unwrap_or_else(|| argument.into());
        let (file, line) = text.rsplit_once(':').map_or((&*text, None), |(file, line)| (file, Some(line)));
        let file =
            Some(Path::new(file.trim_matches(['"', '\'']))).filter(|file| file.is_absolute() && file.is_file())?;
        let ending = paths.for_gdb(file);
        Some(quote(&match line {
            Some(line) if ending.contains(' ') => format!("'{ending}':{line}"),
            Some(line) => format!("{ending}:{line}"),
            None => ending,
        }))
    };
    let translated = arguments(command).map(|argument| translate(argument).unwrap_or_else(|| argument.into()));
    translated.collect::<Vec<_>>().join(" ")
}

/// Splits at the spaces outside quotes, so that joining gives the same line again.
fn arguments(command: &str) -> impl Iterator<Item = &str> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let mut start = 0;
    command.char_indices().chain([(command.len(), ' ')]).filter_map(move |(index, character)| {
        is_quoted ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        let ends = (character == ' ' && !is_quoted) || index == command.len();
        ends.then(|| &command[std::mem::replace(&mut start, index + 1)..index])
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn only_the_file_of_a_location_changes() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("my file.c");
        std::fs::write(&file, "").unwrap();
        let mut paths = Paths::new(vec![folder.path().into()]);
        let mut sent = |command: &str| read(&command.replace("FILE", file.to_str().unwrap()), &mut paths);
        let other = |command: &str| Meaning::Other(command.into());
        assert_eq!(
            sent(r#"-break-insert -c "a  / b" "FILE:7""#),
            other(r#"-break-insert -c "a  / b" "'my file.c':7""#)
        );
        assert_eq!(sent(r#"-break-insert "\"FILE\":7""#), other(r#"-break-insert "'my file.c':7""#));
        assert_eq!(sent(r#"-break-insert --source "FILE""#), other(r#"-break-insert --source "my file.c""#));
        assert_eq!(sent("-break-insert /build/absent.c:7"), other("-break-insert /build/absent.c:7"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn arguments_join_to_the_same_line(line in r#"[ "\\aé]{0,20}"#) {
            prop_assert_eq!(arguments(&line).collect::<Vec<_>>().join(" "), line.clone());
        }
    }
}

//! The user's settings for gdb, readline and the terminal, copied into the debugger's home.

use std::path::{Path, PathBuf};
use std::{env, fs};

use bytes::Bytes;
use debug_core::protocol::Console;

const MAX_SOURCED: usize = 256;

/// Each file's path is under that home. Those of `commands` that source a file of the user's are pointed at its copy.
pub fn collect(console: &Console, history: String, commands: &mut [String]) -> Vec<(String, Bytes)> {
    let mut files = Vec::new();
    if let Some(gdbinit) = gdbinit() {
        add_script(&mut files, ".gdbinit".into(), &gdbinit);
    }
    for command in commands {
        if let Some(redirected) = redirect(&mut files, command) {
            *command = redirected;
        }
    }
    if let Console::Terminal { term, .. } = console {
        let inputrc = env::var_os("INPUTRC").map(PathBuf::from).into_iter();
        let inputrc = inputrc.chain([home().join(".inputrc"), "/etc/inputrc".into()]);
        files.extend(first_readable(inputrc).map(|text| (".inputrc".into(), text)));
        files.extend(terminfo(term).into_iter().flatten());
        files.push((".gdb_history".into(), history.into()));
    }
    files
}

/// Where the history is kept between sessions, for a user who has told gdb to save it.
pub fn history_file() -> Option<PathBuf> {
    let saves = |line: &Vec<u8>| match String::from_utf8_lossy(line).split_whitespace().collect::<Vec<_>>()[..] {
        ["set", "history", "save"] | ["set", "history", "save", "on" | "1" | "yes" | "enable"] => Some(true),
        ["set", "history", "save", _] => Some(false),
        _ => None,
    };
    read_lines(&gdbinit()?)?.iter().rev().find_map(saves)?.then(|| Some(dirs::state_dir()?.join("gdbside/history")))?
}

fn home() -> PathBuf {
    dirs::home_dir().unwrap_or_default()
}

fn gdbinit() -> Option<PathBuf> {
    let configured = dirs::config_dir().map(|folder| folder.join("gdb/gdbinit"));
    configured.into_iter().chain([home().join(".gdbinit")]).find(|file| file.is_file())
}

/// In bytes, as gdb reads it, and without what an editor on Windows adds.
fn read_lines(file: &Path) -> Option<Vec<Vec<u8>>> {
    let script = fs::read(file).ok()?;
    let lines = script.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&script).split_inclusive(|&byte| byte == b'\n');
    Some(lines.map(|line| line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line).into()).collect())
}

/// Adds a gdb script and all that it sources, with each `source` pointed at the copy.
fn add_script(files: &mut Vec<(String, Bytes)>, place: String, file: &Path) -> Option<()> {
    let (lines, is_python) = (read_lines(file)?, file.extension().is_some_and(|kind| kind == "py"));
    let own = files.len();
    files.push((place, Bytes::new()));
    let mut copy = Vec::new();
    for line in lines {
        let redirected = str::from_utf8(&line).ok().filter(|_| !is_python).and_then(|line| redirect(files, line));
        copy.extend(redirected.map_or(line, String::into_bytes));
        copy.push(b'\n');
    }
    files[own].1 = copy.into();
    Some(())
}

/// If `command` sources one of the user's files, adds that file and returns the command that sources the copy.
fn redirect(files: &mut Vec<(String, Bytes)>, command: &str) -> Option<String> {
    let (options, named) = split_source(command)?;
    let sourced = named.strip_prefix("~/").map_or(named.into(), |below| home().join(below)).canonicalize().ok()?;
    let place = format!("sourced{}", sourced.to_str()?);
    if !files.iter().any(|(other, _)| *other == place) && files.len() < MAX_SOURCED {
        add_script(files, place.clone(), &sourced)?;
    }
    Some(format!("{options}~/{place}"))
}

/// Splits `source [-s] [-v] FILE` before the file. gdb takes the command from `so` on.
fn split_source(command: &str) -> Option<(&str, &str)> {
    let command = command.trim();
    let (_, mut rest) =
        command.split_once([' ', '\t']).filter(|(name, _)| name.len() > 1 && "source".starts_with(name))?;
    while let Some(("" | "-s" | "-v", after)) = rest.split_once([' ', '\t']) {
        rest = after;
    }
    Some(command.split_at(command.len() - rest.len()))
}

/// A build of ncurses names an entry's folder either by its first letter or, as conda's does, by that letter's code.
fn terminfo(term: &str) -> Option<[(String, Bytes); 2]> {
    let letter = term.chars().next().filter(|_| !term.contains('/'))?;
    let entries = [format!("{letter}/{term}"), format!("{:02x}/{term}", u32::from(letter))];
    let listed = ["TERMINFO", "TERMINFO_DIRS"].into_iter().filter_map(env::var_os);
    let listed: Vec<_> = listed.flat_map(|folders| env::split_paths(&folders).collect::<Vec<_>>()).collect();
    let usual =
        [home().join(".terminfo"), "/etc/terminfo".into(), "/lib/terminfo".into(), "/usr/share/terminfo".into()];
    let places = listed.into_iter().chain(usual).flat_map(|folder| entries.each_ref().map(|entry| folder.join(entry)));
    let description = first_readable(places)?;
    Some(entries.map(|entry| (format!(".terminfo/{entry}"), description.clone())))
}

fn first_readable(mut files: impl Iterator<Item = PathBuf>) -> Option<Bytes> {
    files.find_map(|file| fs::read(file).ok()).map(Into::into)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn sourced_files_travel_once_even_in_a_cycle_saved_on_windows() {
        let folder = tempfile::tempdir().unwrap();
        let (first, second) = (folder.path().join("first"), folder.path().join("second"));
        fs::write(&first, format!("\u{feff}source {}\r\nsource missing\r\n", second.display())).unwrap();
        fs::write(&second, format!("  source {}", second.display())).unwrap();
        let mut files = Vec::new();
        add_script(&mut files, ".gdbinit".into(), &first);
        let copy = format!("sourced{}", second.display());
        let expected = [
            (".gdbinit".into(), format!("source ~/{copy}\nsource missing\n").into()),
            (copy.clone(), format!("source ~/{copy}\n").into()),
        ];
        assert_eq!(files, expected);
    }

    #[test]
    fn a_script_in_another_encoding_keeps_its_bytes() {
        let (file, mut files) = (tempfile::NamedTempFile::new().unwrap(), Vec::new());
        fs::write(&file, b"echo h\xe9llo\n").unwrap();
        add_script(&mut files, ".gdbinit".into(), file.path());
        assert_eq!(files[0].1, b"echo h\xe9llo\n"[..]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_sourced_file_is_found_however_the_command_is_spelled(
            start in "(so|sour|source)[ \t]{1,2}(-[sv][ \t]{1,2}){0,2}",
            file in "[a~/é]([a é-]{0,4}a)?",
        ) {
            let command = format!(" {start}{file} ");
            prop_assert_eq!(split_source(&command), Some((&*start, &*file)));
        }

        #[test]
        fn a_script_means_the_same_however_it_was_saved(
            lines in prop::collection::vec("(source|set|-s|none|[ \t#é]){1,5}", 1..6),
            mark in "\u{feff}?",
            newline in "\r?\n",
        ) {
            let (file, mut files) = (tempfile::NamedTempFile::new().unwrap(), Vec::new());
            fs::write(&file, mark + &lines.join(&newline)).unwrap();
            add_script(&mut files, ".gdbinit".into(), file.path());
            prop_assert_eq!(files, [(".gdbinit".to_owned(), Bytes::from(lines.join("\n") + "\n"))]);
        }
    }
}

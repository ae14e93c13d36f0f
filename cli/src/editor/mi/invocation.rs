//! The words that a tool adds to the command line, in the belief that it starts gdb or a remote shell.

use std::ffi::OsString;
use std::path::PathBuf;

use debug_core::{Problem, Result};

/// What these turn off is off already, or is not the tool's to choose.
const IGNORED: &[&str] = &["nx", "nh", "q", "quiet", "silent", "nw", "nowindows", "fullname"];

#[derive(Debug, PartialEq)]
pub enum Invocation {
    Debug(Start),
    Version,
    /// cppdbg's way to pause: it runs its pipe program again, with `kill -5 PID`.
    Pause {
        pid: u32,
    },
}

#[derive(Debug, Default, PartialEq)]
pub struct Start {
    pub version: u8,
    /// Eclipse speaks MI on this terminal, and shows stdin and stdout as gdb's console.
    pub terminal: Option<PathBuf>,
    pub commands: Vec<String>,
    /// Eclipse and cppdbg must not hear of a program until they have asked for one.
    pub attaches_itself: bool,
}

/// Puts a `--` before gdb's options, since clap would read `-nx` as `-n x`.
pub fn set_apart_gdbs_options(mut words: Vec<OsString>) -> Vec<OsString> {
    let is_stand_in = words.get(1).is_some_and(|command| command != "run") && !words.iter().any(|word| word == "--");
    if let Some(flag) = words.iter().position(|word| word == "--mi").filter(|_| is_stand_in)
        && let Some(first) = words[flag..].iter().position(|word| word.to_str().is_some_and(is_gdbs))
    {
        words.insert(flag + first, "--".into());
    }
    words
}

fn is_gdbs(word: &str) -> bool {
    match option(word) {
        // `--ex` is gdbside's own.
        Some(("ex", _)) => !word.starts_with("--"),
        Some((name, _)) => IGNORED.contains(&name) || ["version", "interpreter", "i", "tty"].contains(&name),
        None => word.starts_with("kill -") || word.contains(" --interpreter"),
    }
}

/// gdb takes one dash or two.
fn option(word: &str) -> Option<(&str, Option<&str>)> {
    let option = word.strip_prefix("--").or(word.strip_prefix('-'))?;
    Some(option.split_once('=').map_or((option, None), |(name, value)| (name, Some(value))))
}

impl Invocation {
    pub fn parse(words: &[String]) -> Result<Self> {
        let mut start = Start { version: 3, ..Start::default() };
        let mut words: Vec<&str> = words.iter().map(String::as_str).collect();
        // cppdbg gives a whole command line as one word.
        if let [line] = words[..]
            && option(line).is_none()
        {
            words = line.split_whitespace().collect();
            if let ["kill", "-5" | "-2", pid] = words[..] {
                return pid.parse().map(|pid| Self::Pause { pid }).map_err(|_| refusal(line));
            }
            words.drain(..words.iter().position(|word| option(word).is_some()).ok_or_else(|| refusal(line))?);
            start.attaches_itself = true;
        }
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            let (name, attached) = option(word).ok_or_else(|| refusal(word))?;
            let mut value = || attached.or_else(|| words.next()).ok_or_else(|| refusal(word));
            match name {
                "version" => return Ok(Self::Version),
                "interpreter" | "i" => {
                    start.attaches_itself |= attached.is_none();
                    start.choose_interpreter(value()?)?;
                }
                "ex" => start.add_command(value()?)?,
                // The program keeps the streams that it has.
                "tty" => drop(value()?),
                _ if IGNORED.contains(&name) => {}
                _ => return Err(refusal(word)),
            }
        }
        Ok(Self::Debug(start))
    }
}

impl Start {
    fn choose_interpreter(&mut self, name: &str) -> Result<()> {
        match name {
            "mi" | "mi3" | "console" => {}
            "mi2" => self.version = 2,
            "mi4" => self.version = 4,
            _ => return Err(refusal(name)),
        }
        Ok(())
    }

    fn add_command(&mut self, command: &str) -> Result<()> {
        if let ["new-ui", interpreter, terminal] = command.split_whitespace().collect::<Vec<_>>()[..] {
            self.terminal = Some(terminal.into());
            return self.choose_interpreter(interpreter);
        }
        self.commands.push(command.into());
        Ok(())
    }
}

fn refusal(word: &str) -> Problem {
    Problem::new(format!("`{word}` is not among the arguments of gdb that `--mi` takes"))
        .hint("put gdbside's own options first; `--interpreter`, `-ex`, `-nx`, `-q` and `--version` may follow")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse(line: &str) -> Result<Invocation> {
        let words = set_apart_gdbs_options(shlex::split(line).unwrap().into_iter().map(Into::into).collect());
        let gdbs = words.into_iter().skip_while(|word| word != "--").skip(1);
        Invocation::parse(&gdbs.map(|word| word.into_string().unwrap()).collect::<Vec<_>>())
    }

    #[test]
    fn gdbsides_own_options_are_left_alone() {
        let plain = Invocation::Debug(Start { version: 3, ..Start::default() });
        assert_eq!(parse("gdbside attach --mi pod/a -n x --ex bt --toolkit gdb -nx -q -i=mi"), Ok(plain));
    }

    #[test]
    fn no_other_signal_and_no_other_command_is_taken() {
        assert_eq!(parse("gdbside attach --mi api 'kill -5 7'"), Ok(Invocation::Pause { pid: 7 }));
        for refused in ["'kill -9 7'", "'kill -5 all'", "-q ./program", "--interpreter dap", "-q -ex"] {
            assert!(parse(&format!("gdbside attach --mi api {refused}")).is_err(), "{refused}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_words_are_taken_or_refused_with_a_hint(
            words in prop::collection::vec("(--?(ex|i|interpreter|tty|q|mi)|kill -5|new-ui|mi2|[ =7é-]){0,4}", 0..5),
        ) {
            prop_assert!(Invocation::parse(&words).err().is_none_or(|problem| problem.hint.is_some()));
            let words: Vec<OsString> = ["gdbside", "attach", "--mi"].map(String::from).into_iter().chain(words).map(Into::into).collect();
            let others = |words: Vec<OsString>| words.into_iter().filter(|word| word != "--").collect::<Vec<_>>();
            prop_assert_eq!(others(set_apart_gdbs_options(words.clone())), others(words));
        }
    }
}

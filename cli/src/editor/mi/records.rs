//! Changes to what gdb says. They are made in its bytes, since a tool may rely on any detail of them.

use std::path::Path;

use debug_core::mi::{Record, quote};
use debug_core::protocol::Ending;
use nix::sys::signal::Signal;

use crate::editor::paths::Paths;

pub const PROMPT: &[u8] = b"(gdb) \n";

/// The text of an MI string.
pub fn unquote(quoted: &[u8]) -> Option<String> {
    match Record::parse(&[b"~", quoted].concat())? {
        Record::Stream { text, .. } => Some(text),
        _ => None,
    }
}

fn split_at_text<'a>(line: &'a [u8], text: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    Some(line.split_at(line.windows(text.len()).position(|window| window == text)?))
}

/// Points each `fullname` at the user's own file. A quote inside a string is escaped, so none is mistaken for one.
pub fn with_editors_paths(mut line: &[u8], paths: &mut Paths) -> Vec<u8> {
    const KEY: &[u8] = b"fullname=\"";
    let mut changed = Vec::with_capacity(line.len());
    while let Some((before, field)) = split_at_text(line, KEY) {
        let mut is_escaped = false;
        let closes = |&byte: &u8| {
            !std::mem::replace(&mut is_escaped, false) && {
                is_escaped = byte == b'\\';
                byte == b'"'
            }
        };
        let Some(length) = field[KEY.len()..].iter().position(closes) else { break };
        let (field, rest) = field.split_at(KEY.len() + length + 1);
        let own = unquote(&field[KEY.len() - 1..]).and_then(|compiled| paths.for_editor(&compiled));
        changed.extend(before);
        match own.as_deref().and_then(Path::to_str) {
            Some(own) => changed.extend(format!("fullname={}", quote(own)).bytes()),
            None => changed.extend(field),
        }
        line = rest;
    }
    changed.extend(line);
    changed
}

/// A tool knows its own interruption by the signal that it believes it has sent.
pub fn as_stopped_by(line: &[u8], signal: Signal) -> Option<Vec<u8>> {
    const SENT: &[u8] = br#"signal-name="SIGSTOP",signal-meaning="Stopped (signal)""#;
    let meaning = if signal == Signal::SIGTRAP { "Trace/breakpoint trap" } else { "Interrupt" };
    let (before, rest) = split_at_text(line, SENT)?;
    Some(
        [before, format!(r#"signal-name="{signal}",signal-meaning="{meaning}""#).as_bytes(), &rest[SENT.len()..]]
            .concat(),
    )
}

/// What gdb would have said, had it not died with the program.
pub fn exit(ending: Ending) -> String {
    let (code, reason) = match ending {
        Ending::Exited(0) => (r#",exit-code="0""#.into(), r#""exited-normally""#.into()),
        Ending::Exited(code) => (format!(r#",exit-code="0{code:o}""#), format!(r#""exited",exit-code="0{code:o}""#)),
        Ending::Signalled(number) => {
            let name = Signal::try_from(i32::from(number)).map_or(format!("SIG{number}"), |name| name.to_string());
            (String::new(), format!(r#""exited-signalled",signal-name="{name}""#))
        }
    };
    format!("=thread-group-exited,id=\"i1\"{code}\n*stopped,reason={reason}\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_value_that_looks_like_a_path_field_is_left_alone() {
        let mut paths = Paths::new(vec!["/nonexistent".into()]);
        paths.for_gdb(Path::new("/home/é/a.c"));
        let line = br#"^done,value="fullname=\"/b/a.c\"",fullname="/b/\"q/a.c",fullname="/b/other.c""#;
        let expected = r#"^done,value="fullname=\"/b/a.c\"",fullname="/home/é/a.c",fullname="/b/other.c""#;
        assert_eq!(with_editors_paths(line, &mut paths), expected.as_bytes());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_line_with_none_of_the_users_files_passes_unchanged(line in r#"(fullname=|["\\,a]){0,12}"#) {
            let mut paths = Paths::new(vec!["/nonexistent".into()]);
            prop_assert_eq!(with_editors_paths(line.as_bytes(), &mut paths), line.as_bytes());
        }
    }
}

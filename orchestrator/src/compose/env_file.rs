//! Reads `.env` as Compose v2 does. Its syntax is not that of `--env-file`, nor a shell's, nor that of any library.

use std::collections::HashMap;

pub type Variables = HashMap<String, String>;

/// Defaults inside defaults are followed this far.
const MAX_DEPTH: usize = 32;

/// Adds the file's variables to `set`. A reference looks in `given` first. Fails with the reason, which shows no value.
///
/// A line that sets nothing is passed over, as v1 does.
pub fn read(content: &[u8], given: &Variables, set: &mut Variables) -> Result<(), String> {
    let text = String::from_utf8_lossy(content).replace("\r\n", "\n");
    let line_at = |offset: usize| text[..offset].matches('\n').count() + 1;
    if text.contains('\0') {
        return Err("it is not UTF-8 text".into());
    }
    // v1 ends a line there and v2 does not, so there is no telling what the project was started with.
    if let Some(offset) = text.trim_end().find('\r') {
        return Err(format!("line {} ends in a carriage return alone", line_at(offset)));
    }
    let mut rest = text.trim_start_matches('\u{feff}').trim();
    while !rest.is_empty() {
        let (line, next) = rest.split_once('\n').unwrap_or((rest, ""));
        let Some((name, written)) = line.split_once(['=', ':']).filter(|_| !line.starts_with('#')) else {
            rest = next.trim_start();
            continue;
        };
        let (written, offset) = (written.trim_start(), text.trim_end().len() - rest.len());
        let look_up = |name: &str| given.get(name).or(set.get(name)).cloned();
        let (value, after) = match written.chars().next() {
            Some(quote @ ('"' | '\'')) => {
                let (value, after) = unquote(&rest[line.len() - written.len() + 1..], quote)
                    .ok_or_else(|| format!("the quote on line {} is never closed", line_at(offset)))?;
                (if quote == '"' { expand(&value, &look_up, 0) } else { value }, after)
            }
            _ => (expand(written.split(" #").next().unwrap_or_default().trim_end(), &look_up, 0), next),
        };
        set.insert(name.split_whitespace().last().unwrap_or_default().into(), value);
        rest = after.trim_start();
    }
    Ok(())
}

/// The value up to the closing quote, and what follows that. A `$` that is to stay is doubled.
fn unquote(text: &str, quote: char) -> Option<(String, &str)> {
    let (mut value, mut letters) = (String::new(), text.chars());
    loop {
        match letters.next()? {
            letter if letter == quote => return Some((value, letters.as_str())),
            '\\' => match (letters.next()?, quote) {
                (escaped, _) if escaped == quote => value.push(quote),
                ('$', '"') => value.push_str("$$"),
                ('\\', '"') => value.push('\\'),
                ('n', '"') => value.push('\n'),
                ('t', '"') => value.push('\t'),
                ('r', '"') => value.push('\r'),
                (other, _) => value.extend(['\\', other]),
            },
            letter => value.push(letter),
        }
    }
}

/// Fills in `$NAME`, `${NAME}`, `${NAME:-DEFAULT}`, `${NAME:+OTHER}` and their forms without the colon.
fn expand(mut text: &str, look_up: &dyn Fn(&str) -> Option<String>, depth: usize) -> String {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once('$') {
        expanded += before;
        let (reference, rest) = braced(after).unwrap_or_else(|| split_name(after));
        let (name, rule) = split_name(reference);
        if name.is_empty() {
            expanded.push('$');
            text = after.strip_prefix('$').unwrap_or(after);
            continue;
        }
        let value = look_up(name).filter(|value| !(rule.starts_with(':') && value.is_empty()));
        expanded += &match (rule.trim_start_matches(':').split_at_checked(1), value) {
            (Some(("-", other)), None) | (Some(("+", other)), Some(_)) if depth < MAX_DEPTH => {
                expand(other, look_up, depth + 1)
            }
            (_, value) => value.unwrap_or_default(),
        };
        text = rest;
    }
    expanded + text
}

fn split_name(text: &str) -> (&str, &str) {
    let ends =
        |(at, byte): (usize, u8)| !(byte.is_ascii_alphabetic() || byte == b'_' || at > 0 && byte.is_ascii_digit());
    text.split_at(text.bytes().enumerate().position(ends).unwrap_or(text.len()))
}

/// What is inside the braces with which `text` starts, and what follows them.
fn braced(text: &str) -> Option<(&str, &str)> {
    let (inside, mut open) = (text.strip_prefix('{')?, 1);
    let end = inside.find(|letter| {
        open += i32::from(letter == '{') - i32::from(letter == '}');
        open == 0
    })?;
    Some((&inside[..end], &inside[end + 1..]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn variables(content: impl AsRef<[u8]>) -> Result<Variables, String> {
        let (given, mut set) = ([("HOME".into(), "/home".into())].into(), Variables::new());
        read(content.as_ref(), &given, &mut set).map(|()| set)
    }

    /// Each value is what `docker compose config` shows for the file.
    #[test]
    fn values_are_those_of_compose() {
        for (text, value) in [
            ("V: x y # note", "x y"),
            ("export V = \"a\\\"b\\n\\$X\" # note", "a\"b\n$X"),
            ("V='a\\'b $X'", "a'b $X"),
            ("A=1\nV=${A}${B:-${A}z}$A-$$A${A:+p}", "11z1-$Ap"),
            ("A=\nV=${A-x}${A:-y}${A+z}${A:+w}", "yz"),
            ("V=a#b\tc\t#d", "a#b\tc\t#d"),
            ("V=a\\nb", "a\\nb"),
            ("V=1\nV\n", "1"),
            ("NOTE=it's\nV=1\nKEY=\"a\nV=2\n\"", "1"),
            ("HOME=z\nV=$HOME", "/home"),
            ("V=a$ $1 b$", "a$ $1 b$"),
        ] {
            assert_eq!(variables(text).unwrap()["V"], value, "{text}");
        }
    }

    #[test]
    fn a_file_that_has_no_one_meaning_is_refused_with_the_cause() {
        assert_eq!(variables("A=1\n# note\rV=x\r").unwrap_err(), "line 2 ends in a carriage return alone");
        assert_eq!(variables("\n\nV=\"secret\n\n").unwrap_err(), "the quote on line 3 is never closed");
        assert_eq!(variables(b"\xff\xfeV\0=\0").unwrap_err(), "it is not UTF-8 text");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_text_makes_it_panic(text in r#"([-+=:#${}'"\\ \né\u{a0}\u{feff}A1]|A=|\$\{A|export ){0,24}"#) {
            let _ = variables(text);
        }

        #[test]
        fn a_file_means_the_same_however_it_was_written(
            values in prop::collection::hash_map("[A-Z_]{1,8}", "[ -~é\n]{0,12}", 0..6),
            mark in "\u{feff}?",
            start in "|export | \t",
            delimiter in "=| = |: ",
            end in "( # it's=\")?(\r?\n(# V=1)?){0,2}\r?\n",
        ) {
            let quoted = |value: &String| value.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$");
            let lines = values.iter().map(|(name, value)| format!("{start}{name}{delimiter}\"{}\"{end}", quoted(value)));
            prop_assert_eq!(variables(mark + &lines.collect::<String>()), Ok(values));
        }
    }
}

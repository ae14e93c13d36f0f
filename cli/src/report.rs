//! Notes, errors and progress, on stderr. They quote targets, so control characters are shown rather than obeyed.

use std::io::{IsTerminal, Write};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use debug_core::Problem;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use orchestrator::{Meter, Progress};

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
static EDITOR: OnceLock<Box<dyn Progress>> = OnceLock::new();

/// From now on notes and progress go to an editor, which shows no stderr.
pub fn divert(editor: impl Progress + 'static) {
    let _ = EDITOR.set(Box::new(editor));
}

/// `text` with every control character but the newline spelled out, and those that reorder text too.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' => shown.push('\n'),
            _ if is_command(character) => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}

/// The same JSON, with those characters escaped. Its writer escapes only the ones below the space.
pub fn printable_json(json: String) -> String {
    if json.is_ascii() && !json.as_bytes().contains(&0x7f) {
        return json;
    }
    let mut shown = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            '\x7f'.. if is_command(character) => shown += &format!("\\u{:04x}", u32::from(character)),
            _ => shown.push(character),
        }
    }
    shown
}

fn is_command(character: char) -> bool {
    matches!(character, '\0'..='\x1f' | '\x7f'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn labelled(label: &str, colour: AnsiColor, text: &str) {
    let style = Style::new().bold().fg_color(Some(colour.into()));
    // The terminal may be in raw mode.
    let newline = if std::io::stderr().is_terminal() { "\r\n" } else { "\n" };
    let line = format!("{style}{label}:{style:#} {}\n", printable(text)).replace('\n', newline);
    // A closed stderr must not keep us from letting go of the target.
    let _ = BARS.suspend(|| anstream::stderr().write_all(line.as_bytes()));
}

pub fn note(text: &str) {
    match EDITOR.get() {
        Some(editor) => editor.note(text),
        None => labelled("gdbside", AnsiColor::Cyan, text),
    }
}

pub fn error(problem: &Problem) {
    let gap = if problem.hint.is_some() { "\n" } else { "" };
    labelled("error", AnsiColor::Red, &format!("{}{gap}", problem.message));
    if let Some(hint) = &problem.hint {
        labelled("hint", AnsiColor::Cyan, hint);
    }
}

/// Shows progress as bars on a terminal, and as one line each elsewhere.
pub struct Stderr;

impl Progress for Stderr {
    fn note(&self, text: &str) {
        note(text);
    }

    fn confirm(&self, question: &str) -> bool {
        let mut answer = String::new();
        if std::io::stdin().is_terminal() && std::io::stderr().is_terminal() {
            BARS.suspend(|| {
                eprint!("{} [y/N] ", printable(question));
                let _ = std::io::stdin().read_line(&mut answer);
            });
        }
        matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
    }

    fn begin(&self, title: &str) -> Box<dyn Meter> {
        if let Some(editor) = EDITOR.get() {
            return editor.begin(title);
        }
        if BARS.is_hidden() {
            note(title);
        }
        let bar = BARS.add(ProgressBar::new_spinner().with_message(printable(title)));
        bar.enable_steady_tick(Duration::from_millis(100));
        Box::new(Bar(bar))
    }
}

struct Bar(ProgressBar);

impl Bar {
    fn set(&self, figures: &str, done: u64, total: u64) {
        if self.0.length().is_none() {
            let style =
                ProgressStyle::with_template(&format!("{{spinner}} {{msg}} {{bar:30}} {figures} {{prefix:.dim}}"));
            self.0.set_style(style.expect("the template is well formed"));
        }
        self.0.set_length(total);
        self.0.set_position(done);
    }
}

impl Meter for Bar {
    fn set_detail(&self, line: &str) {
        self.0.set_prefix(printable(line).chars().take(40).collect::<String>());
    }

    fn set_bytes(&self, done: u64, total: u64) {
        self.set("{bytes}/{total_bytes}", done, total);
    }

    fn set_count(&self, done: u64, total: u64) {
        self.set("{pos}/{len}", done, total);
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn escape_codes_are_spelled_out() {
        assert_eq!(printable("a\x1b]0;title\x07\r\né\u{9b}"), "a\\u{1b}]0;title\\u{7}\\r\né\\u{9b}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn json_keeps_its_meaning_and_nothing_shown_is_a_command(text in "[\\x00-\\xff\u{202e}\u{2066}]{0,20}") {
            let json = printable_json(serde_json::to_string(&text).unwrap());
            prop_assert_eq!(&serde_json::from_str::<String>(&json).unwrap(), &text);
            prop_assert!(!json.contains(is_command) && !printable(&text).replace('\n', "").contains(is_command));
        }
    }
}

//! Finds the commands in the README and under `docs/`.

use std::fmt;
use std::path::PathBuf;

use gdbside_tests::repository;

/// A comment that starts like this marks a command as one that no test can run. On a line of its own, it marks the rest
/// of its block.
const MARK: &str = "# needs ";

pub struct Line {
    place: String,
    pub words: Vec<String>,
    pub is_marked: bool,
}

impl Line {
    pub fn has(&self, word: &str) -> bool {
        self.words.iter().any(|own| own == word)
    }
}

impl fmt::Display for Line {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.place, self.words.join(" "))
    }
}

pub fn blocks() -> Vec<Vec<Line>> {
    let docs = repository().join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut pages: Vec<PathBuf> = docs.filter(|page| page.extension().is_some_and(|it| it == "md")).collect();
    pages.push(repository().join("README.md"));
    // The benchmark runs the commands of that page.
    pages.retain(|page| !page.ends_with("performance.md"));
    pages.sort();
    let read = |page: &PathBuf| blocks_of(&page.display().to_string(), &std::fs::read_to_string(page).unwrap());
    pages.iter().flat_map(read).collect()
}

/// Every line of a shell's block is a command. In any other block, one that starts with `$ ` or `gdbside ` is.
fn blocks_of(page: &str, text: &str) -> Vec<Vec<Line>> {
    let (mut blocks, mut lines) = (Vec::new(), text.lines().map(str::trim).zip(1..));
    while let Some(language) = lines.find_map(|(line, _)| line.strip_prefix("```")) {
        let (mut block, mut is_marked, mut continued) = (Vec::new(), false, String::new());
        for (line, number) in lines.by_ref().take_while(|(line, _)| *line != "```") {
            if let Some(start) = line.strip_suffix('\\') {
                continued += start;
                continue;
            }
            let line = std::mem::take(&mut continued) + line;
            let is_command = matches!(language, "sh" | "bash" | "shell") || line.starts_with("gdbside ");
            let Some(line) = line.strip_prefix("$ ").or(is_command.then_some(&line)) else { continue };
            is_marked |= line.starts_with(MARK);
            let place = format!("{page}:{number}");
            let words = shlex::split(line).unwrap_or_else(|| panic!("{place}: a quote is not closed"));
            block.extend(command(words).map(|words| Line {
                place,
                words,
                is_marked: is_marked || line.contains(MARK),
            }));
        }
        blocks.extend((!block.is_empty()).then_some(block));
    }
    blocks
}

/// `None` for a comment, and for what builds or tests gdbside itself.
fn command(words: Vec<String>) -> Option<Vec<String>> {
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["exec", ..] => Some(words[1..].into()),
        ["cargo", "run", "--release", "--", ..] => Some([&["gdbside".into()], &words[4..]].concat()),
        [] | ["cd", _] => None,
        ref all if all.contains(&"cargo") || all[0].starts_with(".ci/") => None,
        _ => Some(words),
    }
}

#[test]
fn no_command_escapes_and_only_the_marked_are_spared() {
    let text =
        "```sh\n# a note\ngdbside a \\\n  'b c' # why\nls # needs X\nid\n# needs Y\ndf\n```\nno\n```\n$ du\n1\n```";
    let blocks = blocks_of("page", text);
    let found: Vec<_> = blocks.iter().flatten().map(|line| (line.words.join("|"), line.is_marked)).collect();
    let expected = [("gdbside|a|b c", false), ("ls", true), ("id", false), ("df", true), ("du", false)];
    assert_eq!(found, expected.map(|(words, is_marked)| (words.to_owned(), is_marked)));
}

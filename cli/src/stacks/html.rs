//! The page: one file that loads nothing. All that the target named is escaped, and only our own script may run.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use base64::Engine;
use debug_core::stacks::{Excerpt, Finding, Frame, Report, Seen};
use sha2::{Digest, Sha256};

use super::labels::{activity, heading, kernels, summary};
use super::text::one_line;
use super::tree::Branch;
use super::{Detail, Failure};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

struct Page<'a> {
    html: String,
    excerpts: HashMap<(&'a str, u32), &'a Excerpt>,
    culprits: HashSet<(&'a str, i32)>,
}

pub fn render(report: &Report, findings: &[Finding], failures: &[Failure], detail: Detail) -> String {
    let mut page = Page {
        html: String::new(),
        excerpts: report.excerpts.iter().map(|excerpt| ((excerpt.file.as_str(), excerpt.line), excerpt)).collect(),
        culprits: findings.iter().flat_map(|finding| &finding.threads).map(Seen::id).collect(),
    };
    for Finding { kind, message, evidence, .. } in findings {
        page.finding(kind, message, evidence);
    }
    for failure in failures {
        page.finding("error", &failure.problem.message, failure.problem.hint.as_slice());
    }
    if findings.is_empty() {
        page.html += "<p class=calm>No findings.</p>";
    }
    for (heading, places) in kernels(report) {
        let items: String = places.iter().map(|line| format!("<li>{}</li>", prose(line))).collect();
        let _ = writeln!(page.html, "<h2>{}</h2><ul>{items}</ul>", prose(&heading));
    }
    page.html += "<h2>Stacks <small>outermost frame first; click a frame for its source</small></h2>\
                  <p id=nothing hidden>No frame or thread matches.</p>";
    let mut families =
        Seen::grouped(report.threads(), |seen| (&seen.process.peers.family, seen.process.peers.generation));
    families.sort_by_key(|threads| (!page.blames(threads), !threads[0].process.peers.is_program));
    let has_programs = report.processes.iter().any(|process| process.peers.is_program);
    for threads in families {
        let is_open = !has_programs || threads[0].process.peers.is_program || page.blames(&threads);
        page.branch(&Branch::of(threads, detail), is_open);
    }

    let targets = Seen::grouped(report.threads(), |seen| &seen.process.target);
    let names: Vec<&str> = targets.iter().take(4).map(|threads| threads[0].process.target.as_str()).collect();
    let title = escape(&format!("Stacks of {}{}", names.join(", "), if targets.len() > 4 { ", …" } else { "" }));
    let taken = humantime::format_rfc3339_seconds(std::time::SystemTime::now());
    let hash = base64::engine::general_purpose::STANDARD.encode(Sha256::digest(SCRIPT));
    format!(
        "<!doctype html>\n<html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>\
         <meta http-equiv=Content-Security-Policy \
         content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{hash}'\">\
         <title>{title}</title><style>{STYLE}</style>\
         <header><div><h1>{title}</h1><p>{} · {taken}</p></div>\
         <input id=search type=search placeholder='Search functions, files and threads  ( / )' aria-label=Search></header>\
         <main>{}</main><script>{SCRIPT}</script></html>\n",
        escape(&summary(report)),
        page.html,
    )
}

impl Page<'_> {
    fn blames(&self, threads: &[Seen]) -> bool {
        threads.iter().any(|seen| self.culprits.contains(&seen.id()))
    }

    fn finding(&mut self, kind: &str, message: &str, evidence: &[String]) {
        let items: String = evidence.iter().map(|line| format!("<li>{}</li>", prose(line))).collect();
        let _ = writeln!(
            self.html,
            "<section class=finding><h3><b>{kind}</b> {}</h3><ul>{items}</ul></section>",
            prose(message)
        );
    }

    fn branch(&mut self, branch: &Branch, is_open: bool) {
        let is_leaf = branch.branches.is_empty();
        let class = if is_leaf && self.blames(&branch.threads) { "'branch culprit'" } else { "branch" };
        // The heading shortens the names, and search must find them all.
        let names: HashSet<String> = branch
            .threads
            .iter()
            .filter(|_| is_leaf)
            .map(|it| format!("{} {}", it.thread.name, it.thread.tid))
            .collect();
        let mut names: Vec<String> = names.into_iter().collect();
        names.sort();
        let _ = write!(
            self.html,
            "<details class={class}{}><summary title=\"{}\">{}</summary>",
            if is_open { " open" } else { "" },
            escape(&names.join(", ")),
            prose(&heading(&branch.threads)),
        );
        let innermost_own =
            branch.frames.iter().rposition(|frame| frame.is_own()).filter(|_| is_leaf && self.blames(&branch.threads));
        for (index, frame) in branch.frames.iter().enumerate() {
            self.frame(frame, Some(index) == innermost_own);
        }
        if is_leaf {
            self.activities(&branch.threads);
        }
        let (blamed, others): (Vec<_>, Vec<_>) = branch.branches.iter().partition(|inner| self.blames(&inner.threads));
        blamed.into_iter().chain(others).for_each(|branch| self.branch(branch, true));
        self.html += "</details>\n";
    }

    /// Threads at one place may each wait for something else.
    fn activities(&mut self, all: &[Seen]) {
        let alike = Seen::grouped(all.iter().copied(), |it| (it.awaited(), &it.thread.remark, it.thread.holds_gil));
        for threads in &alike {
            let who = if alike.len() > 1 { heading(threads) + " · " } else { String::new() };
            if let activity @ [_, ..] = &activity(threads)[..] {
                let _ = write!(self.html, "<p class=activity>{}</p>", prose(&(who + &activity.join("; "))));
            }
        }
    }

    fn frame(&mut self, frame: &Frame, shows_source: bool) {
        let class = if frame.is_own() { "'frame own'" } else { "frame" };
        let whole = [Some(frame.name()), frame.file.as_deref(), frame.module.as_deref()].into_iter().flatten();
        let whole = whole.map(escape).collect::<Vec<_>>().join("&#10;");
        let (name, location) = (escape(&frame.short_name()), escape(&frame.location()));
        let inlined = if frame.inlined { " (inlined)" } else { "" };
        let row = format!("class={class} title=\"{whole}\"><span>{name}</span> <i>{location}{inlined}</i>");
        let Some(excerpt) = frame.file.as_deref().zip(frame.line).and_then(|place| self.excerpts.get(&place)) else {
            let _ = write!(self.html, "<div {row}</div>");
            return;
        };
        let _ = write!(
            self.html,
            "<details class=source{}><summary {row}</summary><pre>",
            if shows_source { " open" } else { "" }
        );
        for (number, line) in (u64::from(excerpt.first_line)..).zip(&excerpt.lines) {
            let tag = if number == u64::from(excerpt.line) { "mark" } else { "span" };
            let _ = write!(self.html, "<{tag}>{number:>5}  {}</{tag}>", escape(&line.replace('\t', "    ")));
        }
        self.html += "</pre></details>";
    }
}

/// Sets what a message has in backquotes as code.
fn prose(text: &str) -> String {
    let part = |(index, part)| if index % 2 == 1 { format!("<code>{}</code>", escape(part)) } else { escape(part) };
    text.split('`').enumerate().map(part).collect()
}

fn escape(text: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    entities.into_iter().fold(one_line(text), |text, (character, entity)| text.replace(character, entity))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn prose_makes_no_markup_but_its_own(text in "([`<>&\"'a]|</code>){0,20}") {
            let html = prose(&text);
            prop_assert_eq!(html.matches("<code>").count(), html.matches("</code>").count());
            prop_assert!(!html.replace("<code>", "").replace("</code>", "").contains(['<', '>', '"', '\'']));
        }
    }
}

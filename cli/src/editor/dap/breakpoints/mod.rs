//! Keeps gdb's breakpoints as the editor wants them. The editor sends all of a kind each time, and only what differs
//! is changed, so that the others keep their counts. A breakpoint's id is gdb's number for it.

mod kinds;
mod watchpoints;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use debug_core::mi::quote;
use debug_core::{Problem, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::adapter::Adapter;
use super::frames::Place;
use super::gdb::{Aim, list, number, text};

#[derive(Clone, PartialEq)]
enum Group {
    /// One of the editor's files.
    File(PathBuf),
    /// A file that only the target has, by its compiled path.
    Foreign(String),
    Functions,
    Instructions,
    Exceptions,
    Data,
}

#[derive(Clone, PartialEq)]
enum Spot {
    Line(u64),
    /// As `-break-insert` takes it.
    Location(String),
    Exception(&'static str),
    /// The watchpoint's command, and the id of its data.
    Data(&'static str, String),
}

#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
struct Rules {
    condition: Option<String>,
    hit_condition: Option<String>,
    log_message: Option<String>,
}

impl Rules {
    fn condition(&self) -> Option<&str> {
        self.condition.as_deref().map(str::trim).filter(|condition| !condition.is_empty())
    }

    /// How many hits pass before the first that counts.
    fn skipped_hits(&self) -> Result<u32> {
        let written = self.hit_condition.as_deref().unwrap_or_default().trim();
        let count = |digits: &str| digits.trim().parse::<u32>().ok();
        let skipped = match written.strip_prefix('>').filter(|rest| !rest.starts_with('=')) {
            _ if written.is_empty() => Some(0),
            Some(digits) => count(digits),
            None => count(written.strip_prefix(">=").unwrap_or(written)).map(|first| first.saturating_sub(1)),
        };
        skipped
            .ok_or_else(|| Problem::new(format!("the hit count `{written}` is not of the form `5`, `>= 5` or `> 5`")))
    }
}

struct Breakpoint {
    group: Group,
    wanted: (Spot, Rules),
    is_enabled: bool,
    /// What the editor was last told.
    shown: Value,
}

#[derive(Default)]
pub struct Breakpoints {
    all: BTreeMap<u64, Breakpoint>,
    /// By the id that the editor was given: the expression, and where it means that.
    data: HashMap<String, (String, Place)>,
    log_points: u64,
}

impl Breakpoints {
    pub fn reason(&self, number: u64) -> &'static str {
        match self.all.get(&number).map(|breakpoint| &breakpoint.group) {
            Some(Group::Functions) => "function breakpoint",
            Some(Group::Instructions) => "instruction breakpoint",
            Some(Group::Exceptions) => "exception",
            _ => "breakpoint",
        }
    }

    /// The numbers of those in code that are enabled, as arguments of a command.
    pub fn enabled(&self) -> String {
        let enabled =
            self.all.iter().filter(|(_, breakpoint)| breakpoint.is_enabled && breakpoint.group != Group::Data);
        enabled.map(|(number, _)| format!(" {number}")).collect()
    }
}

impl Adapter {
    async fn replace_breakpoints(&mut self, group: Group, wanted: Vec<(Spot, Rules)>) -> Result<Value> {
        let in_group = self.breakpoints.all.iter().filter(|(_, breakpoint)| breakpoint.group == group);
        let mut unwanted: Vec<_> = in_group.map(|(&number, breakpoint)| (number, breakpoint.wanted.clone())).collect();
        let mut keep = |wanted| Some(unwanted.remove(unwanted.iter().position(|(_, old)| old == wanted)?).0);
        let kept: Vec<Option<u64>> = wanted.iter().map(&mut keep).collect();
        let is_held = (!unwanted.is_empty() || kept.contains(&None)) && self.hold().await?;

        let deletions: Vec<_> = unwanted.iter().map(|(number, _)| format!("-break-delete {number}")).collect();
        for (number, _) in unwanted {
            self.breakpoints.all.remove(&number);
        }
        self.gdb.call_all(&Aim::default(), &deletions).await?;
        let mut shown = Vec::new();
        for (wanted, kept) in wanted.into_iter().zip(kept) {
            let number = match kept {
                Some(number) => Ok(number),
                None => self.add_breakpoint(&group, wanted).await,
            };
            shown.push(match number {
                Ok(number) => self.breakpoints.all[&number].shown.clone(),
                Err(problem) => json!({"verified": false, "reason": "failed", "message": problem.message}),
            });
        }
        if is_held {
            self.resume(self.aim_at_host(), "-exec-continue").await?;
        }
        Ok(json!({"breakpoints": shown}))
    }

    async fn add_breakpoint(&mut self, group: &Group, wanted: (Spot, Rules)) -> Result<u64> {
        let (spot, rules) = &wanted;
        let described = match (spot, group) {
            (Spot::Data(command, id), _) => self.watch(command, id, rules).await?,
            (Spot::Exception(event), _) => self.gdb.call(&format!("-catch-{event}")).await?["bkpt"].take(),
            (Spot::Location(location), _) => self.insert(&format!("-f -- {}", quote(location)), rules).await?,
            (&Spot::Line(line), Group::File(file)) => self.insert_in_file(file, line, rules).await?,
            (&Spot::Line(line), Group::Foreign(path)) => self.insert(&at_line(path, line), rules).await?,
            (Spot::Line(_), _) => unreachable!("a line is in a file"),
        };
        let number = number(&described["number"]).ok_or_else(|| Problem::new("gdb made no breakpoint"))?;
        let breakpoint = Breakpoint { group: group.clone(), wanted, is_enabled: true, shown: Value::Null };
        self.breakpoints.all.insert(number, breakpoint);
        self.review(&described);
        Ok(number)
    }

    async fn insert_in_file(&mut self, file: &Path, line: u64, rules: &Rules) -> Result<Value> {
        let ending = self.paths.for_gdb(file);
        let described = self.insert(&at_line(&ending, line), rules).await?;
        let Some((_, name)) = ending.rsplit_once('/').filter(|_| described.get("pending").is_some()) else {
            return Ok(described);
        };
        // The folder that tells namesakes apart may not have been compiled in, as with `COPY services/api /app`.
        let by_name = self.insert(&at_line(name, line), rules).await?;
        let is_found =
            locations(&by_name).iter().any(|location| self.paths.could_be(text(&location["fullname"]), file));
        let (kept, dropped) = if is_found { (by_name, described) } else { (described, by_name) };
        self.gdb.call(&format!("-break-delete {}", text(&dropped["number"]))).await.map(|_| kept)
    }

    async fn insert(&mut self, location: &str, rules: &Rules) -> Result<Value> {
        let skipped = rules.skipped_hits()?;
        let options = match (rules.log_message.as_deref().filter(|message| !message.is_empty()), rules.condition()) {
            (Some(message), condition) => {
                self.breakpoints.log_points += 1;
                let id = self.breakpoints.log_points;
                let point = json!({"id": id, "message": message, "condition": condition, "skip": skipped});
                let defined = self.gdb.console(&Aim::default(), &format!("_gdbside_log_point {point}")).await;
                defined.map_err(|_| Problem::new("log points need a gdb that has Python"))?;
                format!("-c $_gdbside_log({id})")
            }
            (None, Some(condition)) => format!("-i {skipped} -c {}", quote(condition)),
            (None, None) => format!("-i {skipped}"),
        };
        Ok(self.gdb.call(&format!("-break-insert {options} {location}")).await?["bkpt"].take())
    }

    /// Turns off the locations in namesakes of the breakpoint's file. Returns what to tell the editor, if that is new.
    fn review(&mut self, described: &Value) -> Option<Value> {
        let id = number(&described["number"])?;
        let breakpoint = self.breakpoints.all.get_mut(&id)?;
        let (own, foreign): (Vec<_>, Vec<_>) = locations(described).iter().partition(|location| {
            !matches!(&breakpoint.group, Group::File(file) if !self.paths.could_be(text(&location["fullname"]), file))
        });
        for location in foreign.into_iter().filter(|location| location["enabled"] == "y") {
            let number = text(&location["number"]);
            self.gdb.tell(&format!("-break-disable {number}{}", if number.contains('.') { "" } else { ".1" }));
        }
        breakpoint.is_enabled = described["enabled"] == "y";
        let mut shown = json!({"id": id, "verified": breakpoint.is_enabled && !own.is_empty()});
        if let (Spot::Line(asked), found) = (&breakpoint.wanted.0, own.first()) {
            let line = found.and_then(|location| number(&location["line"])).unwrap_or(*asked);
            shown["line"] = line.saturating_sub(self.editor.line_shift()).into();
        }
        if own.is_empty() {
            shown["reason"] = "pending".into();
            shown["message"] = "Not found yet; a library or a kernel may bring it. Was it built with -g?".into();
        } else if !breakpoint.is_enabled {
            shown["message"] = "Disabled in gdb; `enable` in the debug console brings it back.".into();
        }
        (std::mem::replace(&mut breakpoint.shown, shown.clone()) != shown).then_some(shown)
    }

    pub fn on_breakpoint_changed(&mut self, described: &Value) {
        if let Some(shown) = self.review(described) {
            self.editor.event("breakpoint", json!({"reason": "changed", "breakpoint": shown}));
        }
    }

    pub fn on_breakpoint_deleted(&mut self, id: &Value) {
        if let Some(breakpoint) = number(id).and_then(|number| self.breakpoints.all.remove(&number)) {
            self.editor.event("breakpoint", json!({"reason": "removed", "breakpoint": breakpoint.shown}));
        }
    }
}

fn at_line(file: &str, line: u64) -> String {
    format!("-f --source {} --line {line}", quote(file))
}

/// A breakpoint with one location is described as that location.
fn locations(described: &Value) -> &[Value] {
    match described.get("locations") {
        _ if described.get("pending").is_some() => &[],
        Some(locations) => list(locations),
        None => std::slice::from_ref(described),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_hit_count_names_the_first_hit_that_stops() {
        let skipped = |text: &str| Rules { hit_condition: Some(text.into()), ..Rules::default() }.skipped_hits().ok();
        assert_eq!(["", "0", "5", ">= 5", " >5"].map(skipped), [0, 0, 4, 4, 5].map(Some));
        assert_eq!(["%2", "< 5", "-1", ">"].map(skipped), [None; 4]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_hit_count_is_its_number_or_is_refused(sign in "[>=<% é]{0,4}", count in 1..=u32::MAX) {
            let rules = Rules { hit_condition: Some(format!("{sign}{count}")), ..Rules::default() };
            let expected = match sign.trim() {
                ">" => Some(count),
                "" | ">=" => Some(count - 1),
                _ => None,
            };
            prop_assert_eq!(rules.skipped_hits().ok(), expected);
        }
    }
}

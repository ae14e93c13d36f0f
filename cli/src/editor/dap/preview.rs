//! What every editor asks first at a stop. The agent is given those commands with the one that runs the program, and
//! hands them to gdb at the stop, so that a step costs one round trip.
//!
//! The answers serve only while it is certain that they are of this stop, and that nothing has changed since.

use debug_core::Result;
use debug_core::mi::Record;
use serde_json::Value;

use super::gdb::{number, outcome};

/// Tokens from here on are a preview's. Each has a range of its own, since a void one may still be answered.
pub const FIRST_TOKEN: u64 = 1 << 40;
const TOKENS_EACH: u64 = 16;

#[derive(Default)]
pub struct Preview {
    count: u64,
    /// Empty while there is none.
    commands: Vec<String>,
    /// The thread that has stopped, to which gdb applies the commands.
    thread: Option<u64>,
    answers: Vec<Result<Value>>,
}

pub enum Lookup {
    Absent,
    OnItsWay,
    Found(Vec<Result<Value>>),
}

impl Preview {
    /// Returns the lines for the agent.
    pub fn begin(&mut self, commands: Vec<String>) -> String {
        *self = Self { count: self.count + 1, commands, ..Self::default() };
        (self.first_token()..).zip(&self.commands).map(|(token, command)| format!("{token}{command}\n")).collect()
    }

    fn first_token(&self) -> u64 {
        FIRST_TOKEN + self.count * TOKENS_EACH
    }

    pub fn void(&mut self) {
        *self = Self { count: self.count, ..Self::default() };
    }

    /// Call it with every record, in gdb's order.
    pub fn hear(&mut self, record: &Record) {
        let (has_stopped, next) = (self.thread.is_some(), self.first_token() + self.answers.len() as u64);
        match record {
            Record::Event { class, fields } if class == "stopped" && !has_stopped => {
                self.thread = number(&fields["thread-id"]);
                if self.thread.is_none() {
                    self.void();
                }
            }
            Record::Event { class, .. } if has_stopped && ["stopped", "running"].contains(&&**class) => self.void(),
            Record::Result { token: Some(token), class, fields } if *token == next => match self.thread {
                Some(_) => self.answers.push(outcome(class, fields.clone())),
                // The agent took an earlier stop for this one.
                None => self.void(),
            },
            // A command that came between may have selected another thread.
            Record::Result { token: Some(..FIRST_TOKEN), .. } if has_stopped && self.answers.is_empty() => self.void(),
            _ => {}
        }
    }

    /// The answers to `commands` in the innermost frame of `thread`.
    pub fn look_up(&self, thread: u64, commands: &[String]) -> Lookup {
        let start = self.commands.windows(commands.len()).position(|window| window == commands);
        let Some(start) = start.filter(|_| self.thread == Some(thread)) else { return Lookup::Absent };
        let answers = self.answers.get(start..start + commands.len());
        answers.map_or(Lookup::OnItsWay, |answers| Lookup::Found(answers.to_vec()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STOP: &str = r#"*stopped,thread-id="2""#;

    /// Whether thread 2 has an answer after these lines, in which `OURS` and `OLD` stand for tokens.
    fn state_after(lines: &[&str]) -> &'static str {
        let (mut preview, commands) = (Preview::default(), ["-a".to_owned()]);
        let [old, ours] = [(); 2].map(|()| preview.begin(commands.to_vec()).replace("-a\n", ""));
        for line in lines {
            preview.hear(&Record::parse(line.replace("OURS", &ours).replace("OLD", &old).as_bytes()).unwrap());
        }
        match preview.look_up(2, &commands) {
            Lookup::Absent => "absent",
            Lookup::OnItsWay => "on its way",
            Lookup::Found(_) => "found",
        }
    }

    #[test]
    fn only_an_answer_that_follows_the_present_stop_serves() {
        assert_eq!(state_after(&["1^running", "*running", STOP, "^done", "OURS^done", "2^done"]), "found");
        assert_eq!(state_after(&[STOP, "OLD^done"]), "on its way");
        let doubtful: [&[&str]; 5] = [
            &["OURS^error", STOP],
            &[STOP, "2^done", "OURS^done"],
            &[STOP, "OURS^done", "*running"],
            &[STOP, "OURS^done", STOP],
            &[r#"*stopped,thread-id="3""#, "OURS^done"],
        ];
        assert_eq!(doubtful.map(state_after), ["absent"; 5]);
    }
}

//! Expressions, and the debug console, which takes those and gdb's commands alike.

use debug_core::mi::quote;
use debug_core::{Problem, Result};
use serde_json::{Value, json};

use super::adapter::Adapter;
use super::frames::Place;
use super::gdb::{Aim, list, text};
use super::requests::Request;

/// These read more lines, or take over the terminal that gdb does not have. Each is given with its shortest form.
const NEED_A_TERMINAL: &[(&str, usize)] = &[
    ("actions", 2),
    ("commands", 4),
    ("define", 6),
    ("document", 3),
    ("edit", 2),
    ("explore", 7),
    ("if", 2),
    ("layout", 3),
    ("tui", 2),
    ("while", 5),
];
/// These do so when nothing follows them.
const NEED_AN_ARGUMENT: &[&str] = &["!", "compile", "gu", "guile", "pi", "py", "python", "python-interactive", "shell"];
const RESTART: &[&str] = &["r", "ru", "run", "start", "starti"];

impl Adapter {
    pub async fn evaluate(&mut self, request: &Request) -> Result<Value> {
        let expression: String = request.need("expression")?;
        let (line, context) = (expression.trim(), request.get::<String>("context")?.unwrap_or_default());
        if context == "repl" {
            return self.answer_console(request, line).await;
        }
        self.execution.require_stopped()?;
        let place = self.place(request)?;
        if context == "clipboard" {
            return Ok(plain(&self.gdb.value_of(&self.aim(place), line).await?));
        }
        // Pointing at text must not run the program, and a watch that stopped in a call would be asked for again.
        let enabled = self.breakpoints.enabled();
        let guard = match &*context {
            "hover" => Some(["off", "on"].map(|switch| format!("-gdb-set may-call-functions {switch}"))),
            _ if enabled.is_empty() || !line.contains(['(', '[']) => None,
            _ => Some(["disable", "enable"].map(|switch| format!("-break-{switch}{enabled}"))),
        };
        guard.iter().for_each(|[before, _]| self.gdb.tell(before));
        let result = self.result_of(place, line).await;
        guard.iter().for_each(|[_, after]| self.gdb.tell(after));
        result
    }

    async fn result_of(&mut self, place: Place, expression: &str) -> Result<Value> {
        let is_read = |variable: &Value| variable["value"] != "" || variable["type"] == "void";
        let Some(mut variable) = self.variable_for(place, expression).await.ok().filter(is_read) else {
            // gdb gives its reason only for a plain evaluation.
            return self.gdb.value_of(&self.aim(place), expression).await.map(|value| plain(&value));
        };
        variable["result"] = variable["value"].take();
        variable.as_object_mut().expect("a variable").retain(|key, _| !["name", "value"].contains(&key.as_str()));
        Ok(variable)
    }

    async fn answer_console(&mut self, request: &Request, line: &str) -> Result<Value> {
        // cppdbg's users are used to this prefix.
        let command = line.strip_prefix("-exec ").map(str::trim);
        if command.unwrap_or(line) == "interrupt" {
            return self.pause().map(|_| plain(""));
        }
        if self.execution.is_running() {
            if !self.execution.takes_commands() || self.gpu.is_in_use() {
                self.execution.require_stopped()?;
            }
            return self.run_command(&Aim::default(), command.unwrap_or(line)).await.map(|printed| plain(&printed));
        }
        let place = self.place(request)?;
        if command.is_some() || !self.begins_with_a_local(place, line).await {
            match self.run_command_at(place, command.unwrap_or(line)).await {
                Err(problem) if command.is_none() && is_no_command(&problem) => {}
                printed => return printed.map(|printed| plain(&printed)),
            }
        }
        let result = self.result_of(place, line).await;
        self.reread_variables();
        result
    }

    /// `n` is the variable if there is one, and else `next`. `p n` is always a command.
    async fn begins_with_a_local(&mut self, place: Place, line: &str) -> bool {
        let rest = line.trim_start_matches(|letter: char| letter.is_alphanumeric() || letter == '_');
        let name = &line[..line.len() - rest.len()];
        let argument = rest.strip_prefix(' ').map(str::trim_start);
        let is_operator = |argument: &str| argument.split(' ').next().is_some_and(|word| word.chars().all(is_sign));
        if rest.starts_with('/') || argument.is_some_and(|argument| !is_operator(argument)) {
            return false;
        }
        let locals = self.gdb.call_at(&self.aim(place), "-stack-list-variables --no-values").await.unwrap_or_default();
        list(&locals["variables"]).iter().any(|local| local["name"] == name)
    }

    /// The selection is made to last, since `--thread` would undo a command that moves it.
    async fn run_command_at(&mut self, place: Place, command: &str) -> Result<String> {
        let Aim { mut setup, options } = self.aim(place);
        if setup.is_empty() {
            setup = vec![
                format!("-thread-select{options} {}", place.thread),
                format!("-stack-select-frame {}", place.level),
            ];
        }
        let lane = self.gpu.thread(place.thread).and_then(|thread| self.gpu.lane(thread));
        let printed = self.run_command(&Aim { setup, options: String::new() }, command).await?;
        if !self.execution.is_running() {
            self.reread_variables();
            self.threads.forget_names_unless(false);
            match self.selection().await {
                Some(selection) if selection == (place.thread, lane) => self.editor.invalidate("variables"),
                Some((thread, Some(lane))) => drop(self.select_lane(thread, lane).await),
                Some((thread, None)) => self.show_thread(thread),
                None => {}
            }
        }
        Ok(printed)
    }

    async fn run_command(&mut self, aim: &Aim, command: &str) -> Result<String> {
        refuse_unfit(command)?;
        let printed = self.gdb.console(aim, command).await?;
        self.notice_resumption();
        Ok(printed)
    }

    /// One of the configuration's `break` and `ex`.
    pub async fn run_configured(&mut self, command: &str) {
        let aim = Aim::default();
        match self.run_command(&aim, command).await {
            Ok(printed) => self.editor.output("console", &printed),
            Err(problem) => self.editor.alert(&problem.during(command)),
        }
    }

    pub async fn complete(&mut self, request: &Request) -> Result<Value> {
        let (line, column) = (request.need::<String>("text")?, request.need::<usize>("column")?);
        let typed: String = line.chars().take(column.saturating_sub(self.editor.first_column())).collect();
        // An editor asks at each key, and gdb would offer every symbol for a word that is not begun.
        let word = typed.rsplit(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap_or_default();
        if word.is_empty() || self.execution.is_running() {
            return Ok(json!({"targets": []}));
        }
        let answer = self.gdb.call_at(&self.aim(self.place(request)?), &format!("-complete {}", quote(&typed))).await?;
        let before = &typed[..typed.len() - word.len()];
        let labels = list(&answer["matches"]).iter().filter_map(|whole| text(whole).strip_prefix(before));
        Ok(json!({"targets": labels.map(|label| json!({"label": label})).collect::<Vec<_>>()}))
    }
}

fn plain(result: &str) -> Value {
    json!({"result": result.trim_end(), "variablesReference": 0})
}

fn is_sign(letter: char) -> bool {
    "+-*/%<>=!&|^?".contains(letter)
}

fn is_no_command(problem: &Problem) -> bool {
    ["Undefined command", "Ambiguous command"].iter().any(|start| problem.message.starts_with(start))
}

fn refuse_unfit(command: &str) -> Result<()> {
    let first = command.split([' ', '(']).next().unwrap_or_default();
    if RESTART.contains(&first) {
        return Err(Problem::new("the editor starts the program").hint("use its Restart"));
    }
    let needs_terminal =
        NEED_A_TERMINAL.iter().any(|(name, shortest)| first.len() >= *shortest && name.starts_with(first));
    if needs_terminal || NEED_AN_ARGUMENT.contains(&command) || command.contains('\n') {
        return Err(Problem::new("the debug console takes only commands of one line that need no terminal")
            .hint("define longer ones in ~/.gdbinit"));
    }
    Ok(())
}

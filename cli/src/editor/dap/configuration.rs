//! Turns an editor's configuration into a command line: the key `maxPause` is the option `--max-pause`.
//!
//! So each option is defined, checked and documented once, and a new one works in editors at once.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::{Arg, CommandFactory, Parser};
use debug_core::{Problem, Result};
use serde::Deserialize;
use serde_json::Value;

use super::requests::Request;
use crate::commands::dap::Debugging;
use crate::report;

/// Keys that are read here rather than by the command line.
const OWN_KEYS: &[&str] = &["target", "image", "bundle", "followLog", "program", "args", "environment", "stopAtEntry"];
/// Options that make no sense in an editor.
const UNFIT: &[&str] = &["batch", "mi", "help", "interactive", "tty", "rm", "report", "json"];

#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Attached,
    Launched,
    Bundle,
}

/// What is left to the adapter.
pub struct Plan {
    pub subject: Subject,
    pub follows_log: bool,
    pub stop_at_entry: bool,
    pub breakpoints: Vec<String>,
    /// For the first stop.
    pub commands: Vec<String>,
    pub sources: Vec<PathBuf>,
}

/// As cppdbg spells it.
#[derive(Deserialize)]
struct Variable {
    name: String,
    value: String,
}

pub(super) fn read(request: &Request) -> Result<(Debugging, Plan)> {
    let hint = |problem: Problem| match problem.hint {
        Some(_) => problem,
        None => problem.hint("correct the launch configuration; its keys are gdbside's options, in camelCase"),
    };
    let mut command = command_line(request).and_then(|words| parse(&words)).map_err(hint)?;
    let subject = match command {
        Debugging::Attach(_) => Subject::Attached,
        Debugging::Run(_) => Subject::Launched,
        Debugging::Open(_) => Subject::Bundle,
    };
    let options = command.options();
    let plan = Plan {
        subject,
        follows_log: request.get("followLog").map_err(hint)?.unwrap_or(true),
        stop_at_entry: request.get("stopAtEntry").map_err(hint)?.unwrap_or_default(),
        breakpoints: std::mem::take(&mut options.breakpoints),
        commands: std::mem::take(&mut options.commands),
        sources: options.files.sources.clone(),
    };
    Ok((command, plan))
}

fn parse(words: &[String]) -> Result<Debugging> {
    Debugging::try_parse_from(words).map_err(|error| {
        let text = error.to_string();
        Problem::new(text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default())
    })
}

fn command_line(request: &Request) -> Result<Vec<String>> {
    let name = |key| request.get::<String>(key).map(|name| name.filter(|name| !name.is_empty()));
    let command = match (&*request.command, name("image")?, name("target")?, name("selector")?) {
        (_, None, None, None) if name("bundle")?.is_some() => "open",
        ("attach", None, Some(_), None) | ("attach", None, None, Some(_)) => "attach",
        ("attach", ..) => {
            let problem =
                Problem::new("an `attach` configuration needs a `target` or a `selector`, and takes no `image`");
            return Err(problem.hint("name it as on the command line: \"api\", \"compose/web\" or \"pod/api-0\""));
        }
        (_, Some(_), None, None) | (_, None, Some(_), None) | (_, None, None, Some(_)) => "run",
        _ => return Err(Problem::new("a `launch` configuration needs one of `image`, `target` and `selector`")),
    };
    let subject = if command == "open" { name("bundle")? } else { name("image")?.or(name("target")?) };
    if let Some(subject) = subject.as_ref().filter(|subject| subject.starts_with('-')) {
        return Err(Problem::new(format!("`{subject}` is not a name")));
    }
    let mut words = vec![command.to_owned()];
    words.extend(options(command, &request.arguments)?);
    if command != "run" {
        words.extend(subject);
        return Ok(words);
    }
    let variables = request.get::<Vec<Variable>>("environment")?.unwrap_or_default();
    words.extend(variables.iter().map(|Variable { name, value }| format!("--env={name}={value}")));
    words.extend(["--".into()].into_iter().chain(subject).chain(name("program")?));
    words.extend(request.get::<Vec<String>>("args")?.unwrap_or_default());
    Ok(words)
}

/// The options of `command`, by their keys.
fn keys(command: &str) -> BTreeMap<String, Arg> {
    let all = Debugging::command();
    let options = all.find_subcommand(command).expect("it is one of ours").get_arguments();
    options.filter_map(|option| Some((key(option)?, option.clone()))).collect()
}

pub fn key(option: &Arg) -> Option<String> {
    Some(match option.get_long().filter(|long| !UNFIT.contains(long))? {
        // Every editor names the configuration itself with `name`.
        "name" => "containerName".into(),
        "workdir" => "cwd".into(),
        long => heck::AsLowerCamelCase(long).to_string(),
    })
}

fn options(command: &str, configuration: &Value) -> Result<Vec<String>> {
    let (keys, mut words) = (keys(command), Vec::new());
    for (key, value) in configuration.as_object().into_iter().flatten() {
        let Some(option) = keys.get(key) else {
            // Editors add keys of their own, so only one that looks like a slip is worth a word.
            let is_near = |known: &&str| (1..=1 + known.len() / 8).contains(&strsim::osa_distance(key, known));
            if let Some(near) = keys.keys().map(String::as_str).chain(OWN_KEYS.iter().copied()).find(is_near) {
                report::note(&format!("the key `{key}` is ignored; did you mean `{near}`?"));
            }
            continue;
        };
        let (long, takes_value) = (option.get_long().unwrap_or_default(), option.get_action().takes_values());
        for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            let text = |value: &Value| value.as_str().map_or(value.to_string(), Into::into);
            match (value, takes_value) {
                (Value::Null, _) | (Value::Bool(false), false) => {}
                (Value::Bool(true), false) => words.push(format!("--{long}")),
                (Value::String(_) | Value::Number(_), true) => words.push(format!("--{long}={}", text(value))),
                (Value::Object(variables), true) if long == "env" => {
                    // To VS Code, `null` leaves a variable unset.
                    let set = variables.iter().filter(|(_, value)| !value.is_null());
                    words.extend(set.map(|(name, value)| format!("--env={name}={}", text(value))));
                }
                (_, true) => return Err(Problem::new(format!("`{key}` takes text, not {value}"))),
                (_, false) => return Err(Problem::new(format!("`{key}` is true or false, not {value}"))),
            }
        }
    }
    Ok(words)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_launch_is_a_run() {
        let arguments = json!({"name": "Debug", "image": "app", "program": "/app", "args": ["--batch"], "cwd": "/w", "env": {"B": null},
            "environment": [{"name": "A", "value": "-b c"}], "readOnly": true, "maxPause": 5, "capAdd": ["X", "Y"]});
        let words = command_line(&Request { seq: 1, command: "launch".into(), arguments }).unwrap();
        let mut options = words[1..words.len() - 4].to_vec();
        options.sort();
        let expected = ["--cap-add=X", "--cap-add=Y", "--env=A=-b c", "--max-pause=5", "--read-only", "--workdir=/w"];
        assert_eq!(options, expected);
        assert_eq!(words[words.len() - 4..], ["--", "app", "/app", "--batch"]);
        assert!(!parse(&words).unwrap().options().batch);
    }

    fn words(command: &str, arguments: Value) -> Result<Vec<String>> {
        command_line(&Request { seq: 1, command: command.into(), arguments })
    }

    #[test]
    fn a_selector_stands_for_the_target() {
        assert_eq!(words("attach", json!({"selector": "app=api"})).unwrap(), ["attach", "--selector=app=api"]);
        let launch = words("launch", json!({"selector": "app=api", "program": "/app"})).unwrap();
        assert_eq!(launch, ["run", "--selector=app=api", "--", "/app"]);
        assert!(parse(&launch).is_ok());
        assert!(words("attach", json!({"selector": "app=api", "target": "api"})).is_err());
    }

    const TEXT: &str = "(--?|batch|keep|b|[ =,\"'é\n]){0,5}";

    fn values() -> impl Strategy<Value = Value> {
        let plain = prop_oneof![
            TEXT.prop_map(Value::from),
            any::<bool>().prop_map(Value::from),
            any::<i8>().prop_map(Value::from)
        ];
        plain.prop_recursive(2, 4, 2, |inner| {
            let list = prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from);
            prop_oneof![list, (TEXT, inner).prop_map(|(key, value)| json!({key: value})), Just(Value::Null)]
        })
    }

    fn known_keys() -> Vec<String> {
        let options = ["attach", "run", "open"].into_iter().flat_map(|command| keys(command).into_keys());
        options.chain(OWN_KEYS.iter().map(|&key| key.into())).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn text_never_becomes_an_option(process in TEXT, value in TEXT, args in prop::collection::vec(TEXT, 0..3)) {
            let arguments = json!({"image": "app", "process": process, "env": {"A": value}, "args": args});
            let words = words("launch", arguments).unwrap();
            prop_assert_eq!(&words[words.len() - args.len()..], &args);
            let mut command = parse(&words).unwrap();
            prop_assert_eq!((command.options().process.clone(), command.options().batch), (Some(process), false));
        }

        #[test]
        fn any_configuration_is_taken_or_refused_with_a_hint(
            command in "attach|launch",
            others in prop::collection::vec((prop::sample::select(known_keys()), values()), 0..3),
        ) {
            let arguments = [("target".into(), "api".into())].into_iter().chain(others).collect();
            match read(&Request { seq: 1, command, arguments }) {
                Ok((mut command, _)) => prop_assert!(!command.options().batch),
                Err(problem) => prop_assert!(problem.hint.is_some() && !problem.message.is_empty()),
            }
        }
    }
}

//! Adds to VS Code's `launch.json`, and keeps every other byte of it: entries, comments, line endings.

use std::io::ErrorKind;
use std::path::Path;

use debug_core::{Context, Problem, Result};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::{Map, Value};

pub const FILE: &str = ".vscode/launch.json";
const EMPTY: &str = "{\n    \"version\": \"0.2.0\",\n    \"configurations\": []\n}\n";
const BYTE_ORDER_MARK: char = '\u{feff}';
/// People look for these at the top of an entry.
const FIRST_KEYS: [&str; 5] = ["name", "type", "request", "target", "image"];

pub fn add(configuration: &Map<String, Value>) -> Result<()> {
    let old = match std::fs::read_to_string(FILE) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        read => read.context("it cannot be read as UTF-8 text"),
    };
    let new = old.and_then(|old| with(&old, configuration)).map_err(|problem| {
        problem.during(format!("{FILE} is left as it is")).hint("correct it, or move it away, and run this again")
    })?;
    super::save(Path::new(FILE), new)
}

/// An entry of ours with the same name is updated, and keeps the keys that the user has added.
fn with(old: &str, configuration: &Map<String, Value>) -> Result<String> {
    let (mark, text) = old.split_at(old.len() - old.trim_start_matches(BYTE_ORDER_MARK).len());
    let text = if text.trim().is_empty() { EMPTY } else { text };
    let root = CstRootNode::parse(text, &ParseOptions::default()).context("it is not JSON")?;
    let list = root.object_value_or_create().and_then(|top| top.array_value_or_create("configurations"));
    let list = list.ok_or_else(|| Problem::new("it has no list `configurations`"))?;

    let mut keys: Vec<(&String, &Value)> = configuration.iter().collect();
    keys.sort_by_key(|(key, _)| FIRST_KEYS.iter().position(|first| first == key).unwrap_or(FIRST_KEYS.len()));
    let has = |entry: &CstObject, key: &str| {
        let value = entry.get(key).and_then(|found| found.value()?.as_string_lit()?.decoded_value().ok());
        value.as_deref() == configuration.get(key).and_then(Value::as_str)
    };
    let mut entries = list.elements().into_iter().filter_map(|entry| entry.as_object());
    match entries.find(|entry| has(entry, "name") && has(entry, "type")) {
        Some(entry) => keys.into_iter().for_each(|(key, value)| match entry.get(key) {
            Some(found) => found.set_value(input(value)),
            None => drop(entry.append(key, input(value))),
        }),
        None => {
            list.ensure_multiline();
            list.append(CstInputValue::Object(
                keys.into_iter().map(|(key, value)| (key.clone(), input(value))).collect(),
            ));
        }
    }
    Ok(format!("{mark}{root}"))
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(keys) => {
            CstInputValue::Object(keys.iter().map(|(key, value)| (key.clone(), input(value))).collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use serde_json::json;

    use super::*;

    fn added(old: &str, target: &str) -> Result<String> {
        with(old, json!({"name": "ours", "type": "gdbside", "target": target}).as_object().unwrap())
    }

    #[test]
    fn a_file_saved_on_windows_keeps_its_mark_comments_and_line_ends() {
        let theirs =
            "\u{feff}{\r\n  // é\r\n  \"configurations\": [\r\n    {\"name\": \"ours\" /* not */}, // last\r\n";
        let new = added(&format!("{theirs}  ],\r\n}}\r\n"), "a\\\"b").unwrap();
        let ours = "    {\r\n      \"name\": \"ours\",\r\n      \"type\": \"gdbside\",\r\n      \"target\": \"a\\\\\\\"b\",\r\n";
        assert_eq!(new, format!("{theirs}{ours}    }},\r\n  ],\r\n}}\r\n"));
    }

    #[test]
    fn a_second_run_updates_the_entry_and_keeps_what_was_added_to_it() {
        let edited = added("", "first").unwrap().replace("\"type\"", "\"stopAtEntry\": true, // mine\n\"type\"");
        assert_eq!(added(&edited, "second").unwrap(), edited.replace("first", "second"));
    }

    #[test]
    fn a_file_of_another_shape_is_refused() {
        for old in ["{", "[]", "{\"configurations\": 3}"] {
            assert!(added(old, "api").is_err(), "{old}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_second_run_changes_nothing(
            entries in prop::collection::vec(r#"( |\r\n|/\* é \*/|// x\n){0,2}(\{\}|\{"name": "theirs"\}|3)"#, 0..4),
            target in "[ -~é]{0,8}",
        ) {
            let old = format!("{{\"configurations\": [{}]}}", entries.join(","));
            let new = added(&old, &target).unwrap();
            prop_assert_eq!(new.matches("theirs").count(), old.matches("theirs").count());
            prop_assert_eq!(added(&new, &target).unwrap(), new);
        }
    }
}

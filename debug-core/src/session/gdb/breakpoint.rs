//! Turns gdb's description of a breakpoint back into the commands that make it, for a fresh start of the program.

use serde_json::Value;

/// The creating command comes first. `None` for a kind that cannot be made again.
pub fn commands(breakpoint: &Value) -> Option<Vec<String>> {
    let text = |key: &str| breakpoint[key].as_str();
    let temporary = if text("disp") == Some("del") { "t" } else { "" };
    let script = breakpoint["script"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let mut script: Vec<&str> = script.collect();
    let mut create = match text("type")? {
        "breakpoint" => format!("{temporary}break {}", text("original-location")?),
        "hw breakpoint" => format!("{temporary}hbreak {}", text("original-location")?),
        "dprintf" => format!("dprintf {},{}", text("original-location")?, script.pop()?.strip_prefix("printf ")?),
        "watchpoint" | "hw watchpoint" => format!("watch {}", text("what")?),
        "read watchpoint" => format!("rwatch {}", text("what")?),
        "acc watchpoint" => format!("awatch {}", text("what")?),
        "catchpoint" => {
            let kind = text("catch-type")?;
            let names = text("what").filter(|what| ["syscall", "signal"].contains(&kind) && !what.starts_with('<'));
            let pattern = text("regexp").map_or_else(|| names.unwrap_or_default().replace(',', ""), Into::into);
            format!("{temporary}catch {kind} {pattern}").trim_end().into()
        }
        _ => return None,
    };
    if let Some(thread) = text("thread").filter(|_| text("type").is_some_and(|kind| kind.ends_with("breakpoint"))) {
        create += &format!(" thread {thread}");
    }
    let mut rest = Vec::from_iter(text("ignore").map(|count| format!("ignore $bpnum {count}")));
    match text("cond") {
        // Only here is a condition left unchecked until the location is found.
        Some(condition) if text("type")?.ends_with("breakpoint") => create += &format!(" if {condition}"),
        Some(condition) => rest.push(format!("condition $bpnum {condition}")),
        None => {}
    }
    rest.extend((text("enabled") == Some("n")).then(|| "disable $bpnum".into()));
    if !script.is_empty() {
        rest.extend(["commands"].into_iter().chain(script).chain(["end"]).map(String::from));
    }
    Some([create].into_iter().chain(rest).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_breakpoint_keeps_its_condition_its_state_and_its_commands() {
        let described = json!({"type": "breakpoint", "disp": "del", "enabled": "n", "cond": "i > 3",
            "original-location": "main.c:7", "script": ["bt", "continue"]});
        let expected = ["tbreak main.c:7 if i > 3", "disable $bpnum", "commands", "bt", "continue", "end"];
        assert_eq!(commands(&described).unwrap(), expected);
    }

    #[test]
    fn other_kinds_are_made_again() {
        let dprintf = json!({"type": "dprintf", "original-location": "tick", "script": ["printf \"%d\\n\", n"]});
        assert_eq!(commands(&dprintf).unwrap(), ["dprintf tick,\"%d\\n\", n"]);
        let throw = json!({"type": "catchpoint", "catch-type": "throw", "what": "exception throw"});
        assert_eq!(commands(&throw).unwrap(), ["catch throw"]);
        let some = json!({"type": "catchpoint", "catch-type": "throw", "regexp": "range_error", "ignore": "2"});
        assert_eq!(commands(&some).unwrap(), ["catch throw range_error", "ignore $bpnum 2"]);
        let own = json!({"type": "breakpoint", "original-location": "tick", "thread": "1", "cond": "n"});
        assert_eq!(commands(&own).unwrap(), ["break tick thread 1 if n"]);
        let calls = json!({"type": "catchpoint", "catch-type": "syscall", "what": "read, write"});
        assert_eq!(commands(&calls).unwrap(), ["catch syscall read write"]);
    }
}

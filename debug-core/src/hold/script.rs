//! A rough reading of a shell script: does it go on to start another program after this one?
//!
//! No reading short of running it can be sure. `--process` settles what this gets wrong.

use crate::target::Role;

/// Words that come before a command without being it.
const PREFIXES: &str = "! { ( do elif else exec if then time until while";
const BUILTINS: &str = "\
    . : [[ ]] ) } break case cd command continue declare done esac exit export fi for function kill local read \
    readonly return set shift source trap type ulimit umask unset wait";

/// `names` are what the script may have called the program that is starting.
pub fn goes_on_after(script: &str, names: &[&str]) -> bool {
    let commands = commands(script);
    let is_name = |word: &String| word.rsplit(['/', '(', '`']).next().is_some_and(|name| names.contains(&name));
    match commands.iter().rposition(|words| !only_prints(words) && words.iter().any(is_name)) {
        Some(own) => commands[own + 1..].iter().any(|words| starts_program(words)),
        // It was named by a variable, or in a sourced file. An `exec` is then still to come, if there is one.
        None => commands.iter().any(|words| words[0] == "exec" && starts_program(words)),
    }
}

fn commands(script: &str) -> Vec<Vec<String>> {
    let script = script.replace("\\\n", " ").replace(">&", ">").replace("&>", ">");
    let mut commands = Vec::new();
    for line in script.lines() {
        let words = shlex::split(line).unwrap_or_else(|| line.split_whitespace().map(Into::into).collect());
        let mut command = Vec::new();
        for word in words {
            let bare = word.trim_end_matches([';', '&', '|']);
            command.extend((!bare.is_empty()).then(|| bare.trim_end_matches([')', '`']).to_owned()));
            if bare.len() < word.len() {
                commands.push(std::mem::take(&mut command));
            }
        }
        commands.push(command);
    }
    commands.retain(|words| !words.is_empty());
    commands
}

fn only_prints(words: &[String]) -> bool {
    matches!(program(words), Some("echo" | "printf")) && !words.iter().any(|word| word.contains(['(', '`']))
}

fn program(words: &[String]) -> Option<&str> {
    let is_prefix = |word: &str| PREFIXES.split(' ').any(|prefix| prefix == word) || word.contains(['=', '>', '<']);
    words.iter().find(|word| !is_prefix(word))?.rsplit('/').next()
}

fn starts_program(words: &[String]) -> bool {
    program(words).is_some_and(|name| {
        !name.is_empty() && !BUILTINS.split(' ').any(|builtin| builtin == name) && Role::of(name) != Role::Helper
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn steps_before_the_last_program_are_passed_over() {
        for script in [
            "#!/bin/sh\n/app/tool --migrate\nexec \"$@\"\n",
            "tool && /app/server",
            "PORT=$(/app/tool)\nserver --port $PORT",
            "if ! tool; then exit 1; fi\n$SERVER \\\n  --fast",
            "$TOOL\nexec gosu app server",
        ] {
            assert!(goes_on_after(script, &["tool"]), "{script}");
        }
    }

    #[test]
    fn tidying_up_is_not_another_program() {
        for script in [
            "setup\n/app/tool 2>&1 | tee log\nstatus=$?\necho \"tool: done; bye\" # and rest\nexit $status\n",
            "trap 'kill $pid' TERM\ntool &\npid=$!\nwait $pid",
            "exec >log\nwhile true; do\n  $PROGRAM\n  sleep 1\ndone",
        ] {
            assert!(!goes_on_after(script, &["tool"]), "{script}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn only_what_follows_the_program_counts(before in r#"[a-z $"'`();&|<>=#/\\\n]{0,60}"#) {
            let script = format!("{before} \n/app/tool\n");
            prop_assert!(!goes_on_after(&script, &["tool"]));
            let longer = script + "/app/server\n";
            prop_assert!(goes_on_after(&longer, &["tool"]));
        }
    }
}

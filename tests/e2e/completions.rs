//! `completions`, as the shell uses them.

use std::process::Command;

use gdbside_tests::{gdbside, needs, run};

#[test]
fn bash_completes_commands_and_their_options() {
    needs!(program("bash"));
    let script = gdbside(&["completions", "bash"]).run().succeeds().stdout.clone();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, script).unwrap();
    let complete = r#"source "$0"; COMP_WORDS=(gdbside "$@"); COMP_CWORD=$#
        _gdbside gdbside "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}""#;

    for (words, expected) in [(&["att"][..], "attach\n"), (&["run", "--bre"], "--break\n")] {
        assert_eq!(run(Command::new("bash").args(["-c", complete]).arg(file.path()).args(words)).stdout, expected);
    }
}

#[test]
fn other_shells_get_a_script_too() {
    for (shell, registration) in [("zsh", "#compdef gdbside"), ("fish", "complete -c gdbside")] {
        gdbside(&["completions", shell])
            .run()
            .succeeds()
            .stdout_has(registration)
            .stdout_has("max-pause")
            .never_says("What runs in the sidecar");
    }
}

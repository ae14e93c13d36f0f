//! `ide vscode`, and VS Code itself: conda-forge's `code-server`, in Chromium.

use std::fs;
use std::process::Command;
use std::time::Duration;

use gdbside_tests::fixtures::{line_of, start_sycl};
use gdbside_tests::{Outcome, Running, cache, gdbside, needs, repository, run};
use tempfile::TempDir;

use super::python;

/// Sets a new project up for `ide vscode TARGET`, with a copy of `source`, and plays a scene of `vscode.py` in it.
pub fn play(scene: &str, target: &str, (source, line): (String, usize), gdbinit: &str) -> (Outcome, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let (project, name) = (folder.path().join("project"), source.rsplit('/').next().unwrap());
    fs::create_dir(&project).unwrap();
    fs::copy(&source, project.join(name)).unwrap();
    let server = cache::environment("code-server").join("bin");
    let path = format!("{}:{}", server.display(), std::env::var("PATH").unwrap());
    let user = gdbside(&["ide", "vscode", "--editor", "code-server", target]).home_file(".gdbinit", gdbinit);
    let mut user = user.current_dir(&project).env("PATH", path);
    user.run().succeeds().stderr_has("installed the extension");

    let screenshot = repository().join(format!("target/vscode-{scene}.png"));
    fs::create_dir_all(screenshot.parent().unwrap()).unwrap();
    let mut script = python("vscode.py", &mut user);
    script.args([scene, &format!("{name}:{line}")]).arg(screenshot);
    (Running::spawn(&mut script).finish_within(Duration::from_secs(600)), folder)
}

#[test]
fn f5_stops_in_a_sycl_kernel_and_shows_its_variables() {
    needs!(docker(), conda("oneapi"), conda("code-server"), program("chromium"));
    let target = start_sycl();

    let (outcome, folder) = play("sycl", target.name(), line_of("cli/demo/array-transform.cpp", "out[index] ="), "");

    outcome.succeeds();
    let configurations = fs::read_to_string(folder.path().join("project/.vscode/launch.json")).unwrap();
    assert!(configurations.contains(r#""target": "compose/web""#), "{configurations}");
    target.assert_runs_on();
}

#[test]
fn the_users_launch_json_is_added_to_and_a_broken_one_is_left_alone() {
    let project = tempfile::tempdir().unwrap();
    let (file, theirs) = (
        project.path().join(".vscode/launch.json"),
        "{\n  // Mine.\n  \"configurations\": [\n    {\"name\": \"mine\"}",
    );
    fs::create_dir(project.path().join(".vscode")).unwrap();
    fs::write(&file, format!("{theirs}\n  ]\n}}\n")).unwrap();
    let command = gdbside(&["ide", "vscode", "api", "--max-pause", "5s", "-b", "tick", "--privileged"]);
    let cache = command.home().join("cache");
    let mut command = command.current_dir(&project).env("PATH", "/nonexistent").env("XDG_CACHE_HOME", &cache);

    command.run().succeeds().stderr_has("Install from VSIX");
    command.run().succeeds();

    let written = fs::read_to_string(&file).unwrap();
    assert!(written.starts_with(theirs), "{written}");
    let ours = serde_json::json!({"name": "gdbside: api", "type": "gdbside", "request": "attach", "target": "api",
        "maxPause": "5s", "break": ["tick"], "privileged": true});
    let parsed: serde_json::Value = serde_json::from_str(&written.replace("// Mine.", "")).unwrap();
    assert_eq!(parsed["configurations"], serde_json::json!([{"name": "mine"}, ours]));
    let package = cache.join(format!("gdbside/gdbside-{}.vsix", env!("CARGO_PKG_VERSION")));
    run(Command::new("python3").args(["-m", "zipfile", "--list"]).arg(package))
        .stdout_has("extension/src/extension.js");

    fs::write(&file, theirs).unwrap();
    command.run().refuses("is left as it is", "correct it");
    assert_eq!(fs::read_to_string(&file).unwrap(), theirs);
}

#[test]
fn a_selector_is_written_in_place_of_a_target() {
    let project = tempfile::tempdir().unwrap();
    let written = |editor: &str, file: &str| {
        let command = gdbside(&["ide", editor, "-l", "app=api"]).current_dir(&project);
        command.env("PATH", "/nonexistent").run().succeeds();
        fs::read_to_string(project.path().join(file)).unwrap()
    };

    let configurations: serde_json::Value = serde_json::from_str(&written("vscode", ".vscode/launch.json")).unwrap();
    let ours = serde_json::json!({"name": "gdbside: -l app=api", "type": "gdbside", "request": "attach", "selector": "app=api"});
    assert_eq!(configurations["configurations"][0], ours);
    assert!(written("eclipse", "gdbside-l-app-api.launch").contains(r#" attach --mi --selector=app=api""#));
    gdbside(&["ide", "eclipse", "api", "-l", "app=api"]).current_dir(&project).run().stderr_has("cannot be used with");
}

//! The command line that a container would run, which the holder must be given.
//!
//! Where the pod leaves it to the image, only the node knows it, and no API tells. Two short-lived pods find it out with
//! no registry, and without running any of the image. In the first a variable is too long for `execve`, so the runtime
//! fails and names the program. In the second the holder is mounted over that program, and reports its arguments.

use debug_core::toolkit::{HOLDER, HOLDER_REPORTS};
use debug_core::{Problem, Result};
use serde_json::{Value, json};

use super::Copy;
use super::spec::{self, HOLDER_VOLUME, literal};
use crate::kubernetes::Cluster;
use crate::kubernetes::pod::{Pod, State, items, text};
use crate::{Launch, cache};

/// Stands for the container's own `args`, which take the place of the image's command.
const PLACEHOLDER: &str = "gdbside-arguments";
/// Where the kubelet cuts off a termination message.
const MESSAGE_BYTES: usize = 4096;

/// The entrypoint and the arguments, as they are written in a pod. A command of the user's replaces both.
pub async fn command_line(
    cluster: &Cluster,
    original: &Pod,
    container: &str,
    launch: &Launch,
    metadata: &Value,
) -> Result<(Vec<String>, Vec<String>)> {
    let given: Vec<_> =
        launch.options.entrypoint.iter().chain(&launch.command).filter(|word| !word.is_empty()).collect();
    if !given.is_empty() {
        return Ok((Vec::new(), given.into_iter().map(|word| literal(word)).collect()));
    }
    let words = |key| items(&original.container(container)[key]).map(|word| text(word).to_owned()).collect::<Vec<_>>();
    let (entrypoint, arguments) = (words("command"), words("args"));
    if !entrypoint.is_empty() {
        return Ok((entrypoint, arguments));
    }
    let image = text(&original.status(container)["imageID"]);
    let memo = cache::memo("entrypoint", &format!("{image} {}", arguments.is_empty())).filter(|_| !image.is_empty());
    let report = match memo.as_ref().and_then(|memo| std::fs::read_to_string(memo).ok()) {
        Some(report) => report,
        None => ask_node(cluster, original, container, metadata).await?,
    };
    let _ = memo.map(|memo| cache::remember(&memo, &report));
    Ok((report.split_terminator('\0').filter(|&word| word != PLACEHOLDER).map(literal).collect(), arguments))
}

async fn ask_node(cluster: &Cluster, original: &Pod, container: &str, metadata: &Value) -> Result<String> {
    let unknown = |words: &str| {
        Problem::new(format!("cannot learn the entrypoint of the image of pod `{}`: {}", original.name(), words.trim()))
            .hint(format!(
                "name the program after the target: `gdbside run pod/{} PROGRAM ARGUMENTS...`",
                original.name()
            ))
    };
    let theirs = original.container(container);
    let mut scout = theirs.clone();
    spec::remove(
        &mut scout,
        &[
            "livenessProbe",
            "readinessProbe",
            "startupProbe",
            "lifecycle",
            "ports",
            "envFrom",
            "volumeMounts",
            "volumeDevices",
            "restartPolicy",
            "restartPolicyRules",
            "stdin",
            "tty",
            "terminationMessagePath",
        ],
    );
    // It must not wait for a GPU.
    let modest = json!({"cpu": "1m", "memory": "1Mi"});
    scout["resources"] = json!({"requests": modest, "limits": {"cpu": "1", "memory": "64Mi"}});
    scout["args"] = json!(&[PLACEHOLDER][..items(&theirs["args"]).count().min(1)]);
    scout["terminationMessagePolicy"] = "FallbackToLogsOnError".into();
    let search: Vec<_> = items(&theirs["env"]).filter(|variable| variable["name"] == "PATH").cloned().collect();
    let run = async |mut scout: Value, variables: Vec<Value>| {
        let mut metadata = metadata.clone();
        let name = format!("gdbside-scout-{}", crate::random_word());
        metadata["name"] = name.as_str().into();
        scout["env"] = [search.clone(), variables].concat().into();
        let mut pod = original.spec().clone();
        spec::remove(&mut pod, &["initContainers", "ephemeralContainers", "subdomain", "resourceClaims", "resources"]);
        (pod["restartPolicy"], pod["activeDeadlineSeconds"]) = ("Never".into(), 600.into());
        pod["readinessGates"] = json!([{"conditionType": "gdbside/serves-traffic"}]);
        (pod["containers"], pod["volumes"]) = (json!([scout]), json!([spec::holder_volume(&name)]));
        let mut as_original = pod.clone();
        as_original["containers"][0]["resources"] = theirs["resources"].clone();
        let copy = Copy::create(cluster, &metadata, &[pod, as_original]).await?;
        let has_ended = |state: &State| {
            matches!(state, State::Ended(_))
                || matches!(state, State::Stuck(reason) if reason.starts_with("StartError"))
        };
        let ended = copy.wait(container, has_ended).await;
        copy.delete().await.and(ended).map(|pod| pod.last_words(container).to_owned())
    };

    let failure = run(scout.clone(), too_long_for_execve()).await?;
    let program = program_in(&failure).ok_or_else(|| unknown(&failure))?;
    let folder = text(&theirs["workingDir"]);
    if !program.starts_with('/') && folder.is_empty() {
        return Err(unknown(&format!("`{program}` is in a folder that only the image knows")));
    }
    let place = std::path::Path::new(folder).join(program);
    scout["volumeMounts"] = json!([{"name": HOLDER_VOLUME, "subPath": HOLDER, "mountPath": place, "readOnly": true}]);
    let report = run(scout, vec![json!({"name": HOLDER_REPORTS, "value": "1"})]).await?;
    if report.ends_with('\0') && report.len() < MESSAGE_BYTES { Ok(report) } else { Err(unknown(&report)) }
}

/// Linux takes 128 KiB for one variable. The kubelet multiplies them out, so the pod itself stays small.
fn too_long_for_execve() -> Vec<Value> {
    let values = ["x".repeat(64), "$(GDBSIDE_0)".repeat(64), "$(GDBSIDE_1)".repeat(33)];
    values.iter().zip(0..).map(|(value, index)| json!({"name": format!("GDBSIDE_{index}"), "value": value})).collect()
}

fn program_in(failure: &str) -> Option<&str> {
    let line = failure.lines().find(|line| line.to_lowercase().contains("argument list too long"))?;
    let crun = || Some(line.split_once("process `")?.1.rsplit_once('`')?.0);
    let runc = || Some(line.split_once("exec ")?.1.rsplit_once(": argument")?.0);
    crun().or_else(runc)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_runtimes_name_the_program() {
        assert_eq!(program_in("exec /app/my server: argument list too long\n"), Some("/app/my server"));
        assert_eq!(program_in("exec container process `/app/run.sh`: Argument list too long"), Some("/app/run.sh"));
        assert_eq!(program_in("exec /app/server: exec format error"), None);
    }
}

//! The specification of a copy: the original's, less all that would restart it or touch the original's data.

use debug_core::Result;
use debug_core::toolkit::HOLDER;
use serde_json::{Value, json};

use crate::Launch;
use crate::docker::HOLDER_FOLDER;
use crate::kubernetes::limits;
use crate::kubernetes::pod::{Pod, items, text};

/// A container that ends at once. Its memory limit stays part of the pod's, and is the debugger's room.
pub const ROOM: &str = "gdbside-room";
pub const HOLDER_VOLUME: &str = "gdbside-holder";
/// When a copy ends, should the client's whole machine go away.
const DEADLINE_SECONDS: u64 = 8 * 60 * 60;
/// Volumes of which each pod has its own, or that none can write.
const PRIVATE_VOLUMES: [&str; 7] =
    ["emptyDir", "configMap", "secret", "projected", "downwardAPI", "ephemeral", "image"];

pub fn is_shared(volume: &Value) -> bool {
    PRIVATE_VOLUMES.iter().all(|kind| volume[kind].is_null())
}

pub fn remove(object: &mut Value, keys: &[&str]) {
    object.as_object_mut().into_iter().for_each(|object| object.retain(|key, _| !keys.contains(&&**key)));
}

fn list<'a>(object: &'a mut Value, key: &str) -> &'a mut Vec<Value> {
    if !object[key].is_array() {
        object[key] = json!([]);
    }
    object[key].as_array_mut().expect("it is a list")
}

fn containers(spec: &mut Value) -> impl Iterator<Item = &mut Value> {
    let lists = spec
        .as_object_mut()
        .into_iter()
        .flatten()
        .filter(|(key, _)| matches!(&***key, "containers" | "initContainers"));
    lists.flat_map(|(_, list)| list.as_array_mut().into_iter().flatten())
}

/// Kubernetes would expand `$(NAME)`.
pub fn literal(word: &str) -> String {
    word.replace('$', "$$")
}

pub fn copy(original: &Pod, container: &str, launch: &Launch, privileged: bool, share_volumes: bool) -> Result<Value> {
    let mut spec = original.spec().clone();
    // A subdomain would give it a name in a headless Service.
    remove(&mut spec, &["ephemeralContainers", "subdomain", "activeDeadlineSeconds"]);
    spec["restartPolicy"] = "Never".into();
    // Nothing sets this condition, so the copy is never ready and no Service sends it traffic.
    spec["readinessGates"] = json!([{"conditionType": "gdbside/serves-traffic"}]);
    if !launch.keep {
        spec["activeDeadlineSeconds"] = DEADLINE_SECONDS.into();
    }
    let shared: Vec<Value> =
        items(&spec["volumes"]).filter(|volume| is_shared(volume)).map(|volume| volume["name"].clone()).collect();
    if shared.is_empty() {
        // Most claims can be mounted on one node only. Without any, the scheduler finds room.
        remove(&mut spec, &["nodeName"]);
    }
    let read_only = if share_volumes { Vec::new() } else { shared };
    for volume in list(&mut spec, "volumes").iter_mut().filter(|volume| read_only.contains(&volume["name"])) {
        if let Some(claim) = volume.get_mut("persistentVolumeClaim") {
            claim["readOnly"] = true.into();
        }
    }
    let variables = crate::docker::variables(&launch.options)?;
    for each in containers(&mut spec) {
        remove(each, &["livenessProbe", "readinessProbe", "startupProbe", "ports"]);
        for mount in list(each, "volumeMounts").iter_mut().filter(|mount| read_only.contains(&mount["name"])) {
            mount["readOnly"] = true.into();
        }
        if each["name"] != container {
            continue;
        }
        // A hook would run against a program that has not started.
        remove(each, &["lifecycle", "restartPolicy", "restartPolicyRules"]);
        (each["stdin"], each["stdinOnce"], each["tty"]) = (true.into(), true.into(), launch.terminal.is_some().into());
        if let Some(folder) = &launch.options.workdir {
            each["workingDir"] = folder.as_str().into();
        }
        for (name, value) in variables.iter().filter_map(|variable| variable.split_once('=')) {
            list(each, "env").retain(|variable| variable["name"] != name);
            list(each, "env").push(json!({"name": name, "value": literal(value)}));
        }
        if privileged {
            each["securityContext"]["privileged"] = true.into();
            remove(&mut each["securityContext"], &["allowPrivilegeEscalation"]);
        }
    }
    Ok(spec)
}

pub fn holder_volume(pod: &str) -> Value {
    json!({"name": HOLDER_VOLUME, "configMap": {"name": pod, "defaultMode": 0o555}})
}

fn holder_mount() -> Value {
    json!({"name": HOLDER_VOLUME, "mountPath": HOLDER_FOLDER, "readOnly": true})
}

/// Puts the holder in front of `command`, in the copy that will be named `pod`.
pub fn hold(spec: &mut Value, container: &str, pod: &str, command: Vec<String>) {
    list(spec, "volumes").push(holder_volume(pod));
    for held in containers(spec).filter(|each| each["name"] == container) {
        list(held, "volumeMounts").push(holder_mount());
        (held["command"], held["args"]) = (json!([format!("{HOLDER_FOLDER}/{HOLDER}")]), json!(command));
    }
}

/// The copy with memory to spare for a debugger, if it has a limit. The program's own limit stays as it was.
pub fn with_room(original: &Pod, container: &str, spec: &Value) -> Option<Value> {
    limits::memory(original, container)?;
    let theirs = original.container(container);
    let mut room = json!({
        "name": ROOM,
        "image": text(&theirs["image"]),
        "imagePullPolicy": "IfNotPresent",
        "command": [format!("{HOLDER_FOLDER}/{HOLDER}")],
        "volumeMounts": [holder_mount()],
        "securityContext": theirs["securityContext"],
        "resources": {"requests": {"memory": "1Mi", "cpu": "1m"}, "limits": {"memory": "2Gi"}},
    });
    if !theirs["resources"]["limits"]["cpu"].is_null() {
        room["resources"]["limits"]["cpu"] = "1".into();
    }
    let mut spec = spec.clone();
    list(&mut spec, "containers").push(room);
    Some(spec)
}

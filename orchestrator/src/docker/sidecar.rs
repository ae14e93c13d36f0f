//! Starts an agent in a container of its own, beside the target and with no more power than it needs.

use bollard::models::{ContainerCreateBody, ContainerInspectResponse, HealthConfig, HostConfig, HostConfigLogConfig};
use debug_core::Result;
use debug_core::protocol::{Placement, Scope, Site, ToolkitSource};
use debug_core::toolkit::AGENT_COMMAND;

use super::container::Container;
use super::labels::{self, role};
use super::store::Stored;
use crate::agent::{CAPABILITIES, split_output};
use crate::{Agent, Supplies, Toolkit};

/// How long `docker stop` lets the agent work on letting go of the target.
const GRACE_SECONDS: i64 = 30;

pub async fn start(target: &Container, supplies: &Supplies) -> Result<Agent> {
    let engine = &target.engine;
    let stored = engine.stock(supplies).await?;
    let mut body = describe(&target.details, &stored, supplies.privileged);
    let site = Site {
        description: target.description.clone(),
        scope: Scope::Container { id: target.id.clone() },
        placement: Placement::Sidecar { shared_pids: shares_pids(&target.details) },
        refusal_hint: refusal_hint(body.host_config.as_ref().expect("it was just set"), stored[0].user_namespace),
        limits: Default::default(),
    };

    let planned = engine.plan(role::SIDECAR, None);
    let failed = |error| engine.problem(format!("cannot start a sidecar beside {}", target.description), error);
    let id = match &supplies.toolkit {
        Some(Toolkit::Image(image)) => {
            body.image = Some(image.clone());
            body.healthcheck = Some(HealthConfig { test: Some(vec!["NONE".into()]), ..Default::default() });
            engine.create(&planned, body).await.map_err(failed)?
        }
        _ => engine.create_on_base(&planned, body).await?,
    };
    tracing::debug!("created the sidecar");
    let (input, output) = engine.attach(&id).await.map_err(failed)?;
    let toolkit = stored.get(1).map_or(ToolkitSource::Installed, |toolkit| ToolkitSource::Packed(folder(toolkit)));
    let (reader, carrier) = split_output(output);
    // A busy engine answers a start long after the agent has begun to wait for us.
    let agent = Agent::new((reader, input), site, toolkit, carrier);
    engine.api.start_container(&id, None).await.map_err(failed)?;
    // From here on the agent ends with its stream, and the engine removes it.
    planned.removal.dismiss();
    tracing::debug!("started the sidecar");

    agent.greeted().await
}

fn folder(stored: &Stored) -> String {
    format!("/gdbside/{}", stored.payload)
}

fn describe(target: &ContainerInspectResponse, stored: &[Stored], privileged: bool) -> ContainerCreateBody {
    let id = target.id.as_deref().unwrap_or_default();
    let beside = Some(format!("container:{id}"));
    let theirs = target.host_config.clone().unwrap_or_default();
    let mut devices = theirs.devices;
    // Podman reports none, and accepts no device without.
    for device in devices.iter_mut().flatten() {
        device.cgroup_permissions.take_if(|permissions| permissions.is_empty());
        device.cgroup_permissions.get_or_insert_with(|| "rwm".into());
    }
    // NVIDIA's runtime hands out devices by these variables, in place of a request.
    let runtime = theirs.runtime.filter(|runtime| runtime.contains("nvidia"));
    let variables = target.config.iter().flat_map(|config| config.env.iter().flatten());
    let variables =
        variables.filter(|variable| runtime.is_some() && variable.starts_with("NVIDIA_")).cloned().collect();
    let (mut cap_add, mut cap_drop) = (Vec::from(CAPABILITIES.map(String::from)), vec!["ALL".to_owned()]);
    // Among others' processes the debugger must do without SYS_PTRACE, and then needs all that the target has.
    if shares_pids(target) {
        cap_drop = theirs.cap_drop.unwrap_or_default();
        cap_drop.retain(|dropped| !CAPABILITIES.contains(&dropped.to_uppercase().trim_start_matches("CAP_")));
        cap_add.extend(theirs.cap_add.into_iter().flatten());
    }
    let host_config = HostConfig {
        pid_mode: beside.clone(),
        network_mode: beside.clone(),
        // Docker knows only `host`, and otherwise joins by itself. Podman has a namespace for each container that asks.
        userns_mode: theirs
            .userns_mode
            .and_then(|mode| if matches!(&*mode, "" | "host") { Some(mode) } else { beside }),
        privileged: Some(privileged || theirs.privileged == Some(true)),
        cap_drop: Some(cap_drop),
        cap_add: Some(cap_add),
        security_opt: Some(theirs.security_opt.into_iter().flatten().filter(|option| is_confinement(option)).collect()),
        devices,
        device_requests: theirs.device_requests,
        device_cgroup_rules: theirs.device_cgroup_rules,
        runtime,
        mounts: Some(stored.iter().map(|stored| stored.mount(&folder(stored), true)).collect()),
        // The stream holds the target's memory, which belongs in no log.
        log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
        auto_remove: Some(true),
        init: Some(false),
        ..Default::default()
    };
    ContainerCreateBody {
        entrypoint: Some(vec![format!("{}/{}", folder(&stored[0]), AGENT_COMMAND[0])]),
        cmd: Some(AGENT_COMMAND[1..].iter().map(ToString::to_string).collect()),
        env: Some(variables),
        user: Some("0:0".into()),
        working_dir: Some("/".into()),
        labels: Some(labels::of([(labels::TARGET, id)])),
        stop_signal: Some("SIGTERM".into()),
        stop_timeout: Some(GRACE_SECONDS),
        host_config: Some(host_config),
        ..super::held::attachable(ContainerCreateBody::default(), false)
    }
}

/// AppArmor and SELinux let a process trace only those that are confined as it is.
fn is_confinement(option: &str) -> bool {
    matches!(option.split(['=', ':']).next(), Some("apparmor" | "label"))
}

fn shares_pids(target: &ContainerInspectResponse) -> bool {
    let mode = target.host_config.as_ref().and_then(|config| config.pid_mode.as_deref());
    !matches!(mode, None | Some("" | "private"))
}

fn refusal_hint(sidecar: &HostConfig, user_namespace: bool) -> String {
    let confinement = sidecar.security_opt.as_deref().unwrap_or_default().join("`, `");
    let confined = match &*confinement {
        "" => String::new(),
        _ => format!("the sidecar is confined as the target is (`{confinement}`), which must allow ptrace; "),
    };
    let mode = sidecar.userns_mode.as_deref().unwrap_or_default();
    let step = if mode.starts_with("container:") || (user_namespace && mode != "host") {
        "the target is in a user namespace, where no sidecar gets more power: look for a denial in the host's audit log, \
         or debug it from the host as `pid/N`"
    } else if sidecar.privileged == Some(true) {
        "the sidecar is privileged already, so the host itself refuses: look for a denial in its audit log"
    } else {
        "try again with `--privileged`"
    };
    confined + step
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn sidecar_of(target: serde_json::Value) -> HostConfig {
        let target = serde_json::from_value(json!({"Id": "f00d", "HostConfig": target})).unwrap();
        let agent = Stored { payload: "agent".into(), volume: "files".into(), user_namespace: false };
        describe(&target, &[agent], false).host_config.unwrap()
    }

    #[test]
    fn the_targets_confinement_is_copied_and_named_but_not_its_seccomp_profile() {
        let options = ["apparmor=shop", "seccomp=unconfined", "label:type:shop_t", "no-new-privileges"];
        let sidecar = sidecar_of(json!({"SecurityOpt": options}));
        assert_eq!(sidecar.security_opt.as_deref().unwrap(), ["apparmor=shop", "label:type:shop_t"]);
        let hint = refusal_hint(&sidecar, false);
        assert!(hint.contains("`apparmor=shop`, `label:type:shop_t`") && hint.contains("--privileged"), "{hint}");
    }

    #[test]
    fn privileges_are_not_advised_where_they_cannot_help() {
        let own_namespace = sidecar_of(json!({"UsernsMode": "private"}));
        assert_eq!(own_namespace.userns_mode.as_deref(), Some("container:f00d"));
        let privileged = sidecar_of(json!({"Privileged": true}));
        assert_eq!(privileged.privileged, Some(true));
        for (sidecar, remapped) in [(own_namespace, false), (privileged, false), (sidecar_of(json!({})), true)] {
            assert!(!refusal_hint(&sidecar, remapped).contains("--privileged"));
        }
        assert!(refusal_hint(&sidecar_of(json!({"UsernsMode": "host"})), true).contains("--privileged"));
    }
}

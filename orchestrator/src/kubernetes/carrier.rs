//! The ephemeral container in which agents run. It can never be removed from its pod, so one serves every session.

use std::time::Duration;

use debug_core::toolkit::lodging;
use debug_core::{Problem, Result};
use http::Method;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::cluster::is_against_policy;
use super::container::Container;
use super::pod::{Pod, State, items, text};
use super::powers::Powers;
use super::scout::scout;
use super::survey::{self, Survey};
use crate::{Supplies, Toolkit};

const STOCK_IMAGE: &str = "docker.io/library/busybox:1.37";
/// The variable that marks a carrier, and names its [`Tools`].
const MARK: &str = "GDBSIDE_CARRIER_TOOLS";
/// A pull may take long. Whatever the kubelet reports as a failure ends the wait at once.
const START_PATIENCE: Duration = Duration::from_secs(600);

/// What an image has for receiving files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Tools {
    ShellAndTar,
    Shell,
    Tar,
}

pub struct Carrier {
    pub name: String,
    pub tools: Tools,
    pub powers: Powers,
    /// False until it has been seen to run.
    pub has_started: bool,
    pub is_targets_image: bool,
}

/// One of ours that runs or is about to, and fits.
pub fn reusable(pod: &Pod, container: &str, supplies: &Supplies) -> Option<Carrier> {
    let mut specs: Vec<_> = items(&pod.spec()["ephemeralContainers"]).collect();
    // Another image was taken because the target's own had been found useless.
    specs.sort_by_key(|spec| spec["image"] == pod.container(container)["image"]);
    specs.into_iter().find_map(|spec| {
        let mark = items(&spec["env"]).find(|variable| variable["name"] == MARK)?;
        let tools = serde_json::from_value(mark["value"].clone()).ok()?;
        let (name, powers) = (text(&spec["name"]), Powers::of(spec));
        let state = pod.state(name);
        let fits = spec["targetContainerName"] == container
            && matches!(state, State::Running | State::Starting)
            && Powers::choices(pod, container, supplies.privileged, false).contains(&powers)
            && toolkit_image(supplies).is_none_or(|image| spec["image"] == image);
        fits.then(|| Carrier {
            name: name.into(),
            tools,
            powers,
            has_started: state == State::Running,
            is_targets_image: false,
        })
    })
}

fn toolkit_image(supplies: &Supplies) -> Option<&str> {
    if let Some(Toolkit::Image(image)) = &supplies.toolkit { Some(image) } else { None }
}

/// Adds a carrier with the first powers that a dry run shows to be allowed. It has yet to start.
pub async fn add(target: &Container, pod: &Pod, supplies: &Supplies, may_use_targets_image: bool) -> Result<Carrier> {
    let (cluster, container) = (&target.cluster, &*target.container);
    let Survey { tools, user, lacks_yama } = survey::survey(target).await?;
    let stock = cluster.places.carrier.as_deref().unwrap_or(STOCK_IMAGE);
    let (image, tools, is_targets_image) = match (toolkit_image(supplies), tools.filter(|_| may_use_targets_image)) {
        (None, Some(tools)) => (text(&pod.container(container)["image"]), tools, true),
        (toolkit, _) => (toolkit.unwrap_or(stock), Tools::ShellAndTar, false),
    };
    let failed = items(&pod.spec()["ephemeralContainers"]).filter(|spec| spec["image"] == image);
    for name in failed.map(|spec| text(&spec["name"])) {
        // The kubelet is still trying to pull it, and another container would only be stuck beside this one.
        if matches!(pod.state(name), State::Stuck(reason) if reason.contains("Image")) {
            check_starting(pod, name)?;
        }
    }

    let name = format!("gdbside-{}", &crate::random_word()[..6]);
    // Either waits, and does nothing else. `tar` is ended by a keeper.
    let wait = lodging::wait_script(&cluster.places.carrier_idle().as_secs().to_string());
    let command = if tools == Tools::Tar { ["tar", "-xf", "-"] } else { ["sh", "-c", &wait] };
    let mut spec = json!({
        "name": name,
        "image": image,
        "imagePullPolicy": if is_targets_image { json!("IfNotPresent") } else { Value::Null },
        "targetContainerName": container,
        "workingDir": "/",
        "env": [{"name": MARK, "value": tools}],
        "command": command,
        "stdin": tools == Tools::Tar,
    });
    let mut refusal = None;
    for &powers in Powers::choices(pod, container, supplies.privileged, lacks_yama) {
        let mut user = user.or_else(|| survey::declared_user(pod, container));
        if powers == Powers::SameUser && user.is_none() && !is_targets_image {
            user = Some(scout(target, pod, image).await?);
        }
        spec["securityContext"] = powers.context(pod, container, user);
        match patch(target, &spec, true).await {
            Err(error) if is_against_policy(&error) => refusal = Some(error),
            allowed => {
                allowed.map_err(|error| refused(target, error))?;
                patch(target, &spec, false).await.map_err(|error| refused(target, error))?;
                return Ok(Carrier { name, tools, powers, has_started: false, is_targets_image });
            }
        }
    }
    let problem = refused(target, refusal.expect("there is always a choice"));
    Err(if supplies.privileged {
        problem.hint("leave `--privileged` out; the CPU can be debugged without it")
    } else {
        problem
    })
}

pub async fn patch(target: &Container, spec: &Value, is_dry_run: bool) -> kube::Result<()> {
    let query = &[("dryRun", "All")][..is_dry_run.into()];
    let url = target.cluster.url("", &format!("pods/{}/ephemeralcontainers", target.pod), query);
    target.cluster.send(Method::PATCH, &url, Some(&json!({"spec": {"ephemeralContainers": [spec]}}))).await.map(drop)
}

pub fn refused(target: &Container, error: kube::Error) -> Problem {
    let is_policy = is_against_policy(&error);
    let problem = target.cluster.problem(format!("cannot add a debug container to pod `{}`", target.pod), error);
    match is_policy {
        true => {
            problem.hint("the namespace's policy refuses even the least that works; ask its owner for an exception")
        }
        false => problem,
    }
}

/// Fails with the kubelet's reason if the ephemeral container will not run.
pub fn check_starting(pod: &Pod, name: &str) -> Result<()> {
    let reason = match pod.state(name) {
        State::Running | State::Starting => return Ok(()),
        State::Stuck(reason) => reason,
        State::Ended(ending) => format!("it exited with status {}", ending.status()),
    };
    let image = text(&pod.container(name)["image"]);
    Err(Problem::new(format!("the debug container in pod `{}` cannot start from `{image}`: {reason}", pod.name()))
        .hint("it needs an image with `sh`, `sleep`, `mkdir` and `tar` that the node can pull: see `--carrier IMAGE`"))
}

pub fn check_patience(since: Instant, name: &str) -> Result<()> {
    match since.elapsed() < START_PATIENCE {
        true => Ok(()),
        false => {
            Err(Problem::new(format!("`{name}` has not started in ten minutes")).hint("see `kubectl describe pod`"))
        }
    }
}

//! From a target's name to pods and their containers.

use std::sync::Arc;

use debug_core::{Context, Problem, Result};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde_json::Value;

use super::Cluster;
use super::container::Container;
use super::pod::{Pod, State, items, text};
use crate::{Instance, PodKind, Pods};

/// How many of the containers that are passed over are named.
const NAMED: usize = 5;

/// The running containers. Those that do not run are noted, or are the error if there are no others.
pub async fn running(cluster: &Cluster, pods: &Pods) -> Result<Vec<Arc<dyn Instance>>> {
    let (mut found, mut refusals) = (Vec::<Arc<dyn Instance>>::new(), Vec::new());
    each_pod(cluster, pods, |pod| match containers(&pod, pods) {
        Err(problem) => refusals.push(problem),
        Ok(names) => {
            for name in names {
                match check_running(&pod, name) {
                    Ok(()) => found.push(Arc::new(Container::new(cluster, &pod, name))),
                    Err(problem) => refusals.push(problem),
                }
            }
        }
    })
    .await?;
    if found.is_empty() {
        return Err(refusals.into_iter().next().unwrap_or_else(|| none(cluster, pods)));
    }
    refusals.iter().take(NAMED).for_each(|problem| cluster.progress.note(&format!("passing over: {problem}")));
    if let Some(more @ 1..) = refusals.len().checked_sub(NAMED) {
        cluster.progress.note(&format!("passing over {more} more that do not run"));
    }
    Ok(found)
}

/// The pod to copy, and its container. Of several pods, one whose container does not run is the one to look into.
pub async fn original(cluster: &Cluster, pods: &Pods) -> Result<(Pod, String)> {
    let is_well =
        |pod: &Pod| containers(pod, pods).unwrap_or_default().iter().all(|name| pod.state(name) == State::Running);
    let mut chosen = None;
    each_pod(cluster, pods, |pod| {
        if chosen.as_ref().is_none_or(|chosen| is_well(chosen) && !is_well(&pod)) {
            chosen = Some(pod);
        }
    })
    .await?;
    let pod = chosen.ok_or_else(|| none(cluster, pods))?;
    let name = match containers(&pod, pods)?[..] {
        [name] => name.to_owned(),
        ref several => {
            return Err(Problem::new(format!("pod `{}` has several containers: {}", pod.name(), several.join(", ")))
                .hint(format!("name one, as in `pod/{}:{}`", pod.name(), several.first().unwrap_or(&"NAME"))));
        }
    };
    Ok((pod, name))
}

async fn each_pod(cluster: &Cluster, pods: &Pods, mut each: impl FnMut(Pod)) -> Result<()> {
    let (group, kind) = match pods.kind {
        PodKind::Pod => return cluster.pod(&pods.name).await.map(each),
        PodKind::Selector => return cluster.list("", "pods", &pods.name, |pod| each(Pod(pod))).await,
        PodKind::Deployment => ("apps", "deployment"),
        PodKind::StatefulSet => ("apps", "statefulset"),
        PodKind::DaemonSet => ("apps", "daemonset"),
        PodKind::Job => ("batch", "job"),
    };
    let owner = cluster.get(group, &format!("{kind}s/{}", pods.name)).await;
    let owner = owner.map_err(|error| cluster.lookup_problem(kind, &pods.name, error))?;
    let selector = format!("{},!{}", selector(&owner["spec"]["selector"])?, crate::docker::labels::ROLE);
    cluster.list("", "pods", &selector, |pod| each(Pod(pod))).await
}

fn selector(selector: &Value) -> Result<Selector> {
    let what = "cannot read the selector of its pods";
    serde_json::from_value::<LabelSelector>(selector.clone()).context(what)?.try_into().context(what)
}

fn containers<'a>(pod: &'a Pod, pods: &'a Pods) -> Result<Vec<&'a str>> {
    match &pods.container {
        None => Ok(pod.default_containers()),
        Some(name) if !pod.container(name).is_null() => Ok(vec![name]),
        Some(name) => {
            let all = ["initContainers", "containers"].into_iter().flat_map(|list| items(&pod.spec()[list]));
            let names: Vec<_> = all.map(|container| text(&container["name"])).collect();
            Err(Problem::new(format!("pod `{}` has no container `{name}`", pod.name()))
                .hint(format!("name one of {}", names.join(", "))))
        }
    }
}

pub fn check_running(pod: &Pod, container: &str) -> Result<()> {
    let target = Container::name_of(pod, container);
    let from_start = format!("debug a copy from its start, with no probes: `gdbside run {target}`");
    let look = format!("see what holds it up with `kubectl describe pod {}`", pod.name());
    let (condition, hint) = match pod.state(container) {
        State::Running => return Ok(()),
        State::Ended(ending) => (format!("has ended with status {}", ending.status()), from_start),
        State::Stuck(reason) if reason.starts_with("CrashLoopBackOff") => {
            ("keeps crashing (CrashLoopBackOff)".into(), from_start)
        }
        State::Stuck(reason) => (format!("is pending: {reason}"), look),
        State::Starting => ("is pending: it has not started yet".into(), look),
    };
    Err(Problem::new(format!("`{target}` {condition}")).hint(hint))
}

fn none(cluster: &Cluster, pods: &Pods) -> Problem {
    Problem::new(format!("`{pods}` has no pods in namespace `{}`", cluster.namespace))
        .hint("list them with `kubectl get pods --show-labels`; `-n` and `--context` choose another place")
}

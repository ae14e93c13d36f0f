//! What gdbside reads from a pod.

use debug_core::protocol::Ending;
use serde_json::Value;

/// A container that waits for one of these reasons is on its way.
const STARTING: [&str; 3] = ["", "ContainerCreating", "PodInitializing"];

#[derive(Clone)]
pub struct Pod(pub Value);

/// The elements of a list that may be absent.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A string that may be absent.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[derive(Debug, PartialEq)]
pub enum State {
    Starting,
    Running,
    /// It cannot start, for this reason.
    Stuck(String),
    Ended(Ending),
}

impl Pod {
    pub fn name(&self) -> &str {
        text(&self.0["metadata"]["name"])
    }

    pub fn spec(&self) -> &Value {
        &self.0["spec"]
    }

    /// The specification of a container of any kind; null if there is none.
    pub fn container(&self, name: &str) -> &Value {
        named(self.spec(), ["containers", "initContainers", "ephemeralContainers"], name)
    }

    pub fn status(&self, name: &str) -> &Value {
        named(&self.0["status"], ["containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses"], name)
    }

    /// The id by which the node's runtime, and so its cgroup, knows the container.
    pub fn container_id(&self, name: &str) -> &str {
        text(&self.status(name)["containerID"]).rsplit('/').next().unwrap_or_default()
    }

    /// A setting of the container's security context, or else of the pod's.
    pub fn security(&self, container: &str, key: &str) -> &Value {
        let own = &self.container(container)["securityContext"][key];
        if own.is_null() { &self.spec()["securityContext"][key] } else { own }
    }

    /// The containers that a name without a container stands for: the annotated default, or else all.
    pub fn default_containers(&self) -> Vec<&str> {
        let all = items(&self.spec()["containers"]).map(|container| text(&container["name"]));
        let default = text(&self.0["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"]);
        if self.container(default).is_null() { all.collect() } else { vec![default] }
    }

    pub fn state(&self, name: &str) -> State {
        let state = &self.status(name)["state"];
        let unscheduled = items(&self.0["status"]["conditions"])
            .find(|condition| condition["type"] == "PodScheduled" && condition["status"] == "False");
        if state["running"].is_object() {
            State::Running
        } else if state["terminated"]["reason"] == "StartError" {
            State::Stuck(explain(&state["terminated"]))
        } else if let Some(status) = state["terminated"]["exitCode"].as_i64() {
            State::Ended(crate::ending_of(status))
        } else if let Some(condition) = unscheduled {
            State::Stuck(explain(condition))
        } else if !STARTING.contains(&text(&state["waiting"]["reason"])) {
            State::Stuck(explain(&state["waiting"]))
        } else if matches!(text(&self.0["status"]["phase"]), "Failed" | "Succeeded") {
            State::Stuck(
                self.held_up_by_init(name)
                    .unwrap_or_else(|| format!("the pod has ended. {}", explain(&self.0["status"]))),
            )
        } else {
            self.held_up_by_init(name).map_or(State::Starting, State::Stuck)
        }
    }

    fn held_up_by_init(&self, name: &str) -> Option<String> {
        let is_main = items(&self.spec()["containers"]).any(|container| container["name"] == name);
        items(&self.0["status"]["initContainerStatuses"]).filter(|_| is_main).find_map(|status| {
            let (init, state) = (text(&status["name"]), &status["state"]);
            match state["terminated"]["exitCode"].as_i64() {
                Some(code @ 1..) => Some(format!("its init container `{init}` exited with status {code}")),
                _ => (!STARTING.contains(&text(&state["waiting"]["reason"])))
                    .then(|| format!("its init container `{init}` is in {}", explain(&state["waiting"]))),
            }
        })
    }

    /// How the run of the container that had this id ended, if it has.
    pub fn ending(&self, name: &str, id: &str) -> Option<Ending> {
        let runs = ["state", "lastState"].map(|key| &self.status(name)[key]["terminated"]);
        let run = runs.into_iter().find(|run| text(&run["containerID"]).ends_with(id))?;
        run["exitCode"].as_i64().map(crate::ending_of)
    }

    /// What a container that has ended left as its termination message.
    pub fn last_words(&self, name: &str) -> &str {
        text(&self.status(name)["state"]["terminated"]["message"])
    }

    pub fn shares_pids(&self) -> bool {
        self.spec()["shareProcessNamespace"] == true || self.spec()["hostPID"] == true
    }
}

fn named<'a>(holder: &'a Value, lists: [&str; 3], name: &str) -> &'a Value {
    lists.iter().flat_map(|list| items(&holder[list])).find(|entry| entry["name"] == name).unwrap_or(&Value::Null)
}

fn explain(state: &Value) -> String {
    let parts = [text(&state["reason"]), text(&state["message"]).trim()];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}

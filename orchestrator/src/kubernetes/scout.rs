//! A short-lived ephemeral container that learns which user the target runs as.

use debug_core::{Problem, Result};
use serde_json::json;
use tokio::time::Instant;

use super::carrier::{check_patience, check_starting, patch, refused};
use super::container::Container;
use super::pace;
use super::pod::{Pod, State, items, text};
use super::powers::Powers;
use super::survey::{self, User};

const SCOUT: &str = "gdbside-scout-";
const NOBODY: User = User { uid: 65534, gid: 65534 };

/// Only the target's own user may trace it, and the pod does not say who that is. Anyone may read it in `/proc`.
pub async fn scout(target: &Container, pod: &Pod, image: &str) -> Result<User> {
    let scouts =
        items(&pod.spec()["ephemeralContainers"]).filter(|spec| spec["targetContainerName"] == *target.container);
    let mut scouts = scouts.map(|spec| text(&spec["name"])).filter(|name| name.starts_with(SCOUT));
    if let Some(user) = scouts.find_map(|name| survey::read(pod.last_words(name)).user) {
        return Ok(user);
    }
    let name = format!("{SCOUT}{}", &crate::random_word()[..6]);
    // In a command, Kubernetes reads `$$` as `$`, and leaves what else this script holds.
    let spec = json!({
        "name": name,
        "image": image,
        "targetContainerName": target.container,
        "command": ["sh", "-c", survey::scout_script(pod.container_id(&target.container))],
        "securityContext": Powers::SameUser.context(pod, &target.container, Some(NOBODY)),
    });
    patch(target, &spec, false).await.map_err(|error| refused(target, error))?;
    let since = Instant::now();
    loop {
        pace::pause(since).await;
        let pod = target.cluster.pod(&target.pod).await?;
        if matches!(pod.state(&name), State::Ended(_)) {
            return survey::read(pod.last_words(&name)).user.ok_or_else(|| {
                Problem::new(format!("cannot learn which user runs in pod `{}`", target.pod))
                    .hint("set `runAsUser` and `runAsGroup` in its security context")
            });
        }
        check_starting(&pod, &name).and(check_patience(since, &name))?;
    }
}

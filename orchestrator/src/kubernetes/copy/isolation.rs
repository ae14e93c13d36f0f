//! The labels of a copy. With the original's, Services and controllers would take it for theirs. With none, it would
//! escape the network policies that confine the original. So it keeps just those that some policy looks at.

use std::collections::HashSet;

use debug_core::{Problem, Result};
use http::Method;
use serde_json::{Map, Value, json};

use super::spec::remove;
use crate::Launch;
use crate::docker::labels::{self, role};
use crate::kubernetes::Cluster;
use crate::kubernetes::pod::{Pod, items, text};

/// Where one of these is installed, policies that we cannot read may look at any label.
const OTHER_POLICIES: [&str; 7] = [
    "cilium.io",
    "projectcalico.org",
    "antrea.io",
    "istio.io",
    "linkerd.io",
    "policy.networking.k8s.io",
    "networking.k8s.aws",
];
/// Controllers add these to their selectors, so without them a copy is not theirs.
const CONTROLLERS_LABELS: [&str; 6] = [
    "pod-template-hash",
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
    "controller-revision-hash",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
];

pub async fn metadata(cluster: &Cluster, original: &Pod, launch: &Launch) -> Result<Value> {
    let theirs = &original.0["metadata"];
    let mut kept = theirs["labels"].as_object().cloned().unwrap_or_default();
    let mut watched = HashSet::new();
    let (_, keeps_all) = tokio::try_join!(
        cluster.list("networking.k8s.io", "networkpolicies", "", |policy| selector_keys(&policy["spec"], &mut watched)),
        has_other_policies(cluster),
    )?;
    kept.retain(|key, _| watched.contains(key) || (keeps_all && !CONTROLLERS_LABELS.contains(&&**key)));
    check_services(cluster, &kept).await?;

    let token = crate::random_word();
    let stem: String = original.name().chars().take(40).collect();
    let name = launch
        .options
        .name
        .clone()
        .unwrap_or_else(|| format!("{}-gdbside-{}", stem.trim_end_matches(['-', '.']), &token[..5]));
    let mut metadata = json!({"name": name, "annotations": theirs["annotations"]});
    // It holds the original's labels, and a network plugin's notes hold its address.
    remove(
        &mut metadata["annotations"],
        &[
            "kubectl.kubernetes.io/last-applied-configuration",
            "cni.projectcalico.org/podIP",
            "cni.projectcalico.org/podIPs",
            "cni.projectcalico.org/containerID",
        ],
    );
    if may_be_adopted(theirs, &kept) {
        // No controller adopts a pod that has one. The price is that the copy goes when the original does.
        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": theirs["name"], "uid": theirs["uid"], "controller": true});
        metadata["ownerReferences"] = json!([owner]);
    }
    kept.insert(labels::ROLE.into(), if launch.keep { role::KEPT } else { role::PROGRAM }.into());
    kept.insert(labels::TOKEN.into(), token.into());
    metadata["labels"] = kept.into();
    Ok(metadata)
}

/// The keys of every pod selector in a policy: those that choose whom it confines, and those that name its peers.
fn selector_keys(value: &Value, keys: &mut HashSet<String>) {
    let selector = &value["podSelector"];
    keys.extend(selector["matchLabels"].as_object().into_iter().flat_map(Map::keys).cloned());
    keys.extend(items(&selector["matchExpressions"]).map(|expression| text(&expression["key"]).to_owned()));
    ["ingress", "egress", "from", "to"]
        .iter()
        .flat_map(|key| items(&value[key]))
        .for_each(|inner| selector_keys(inner, keys));
}

async fn has_other_policies(cluster: &Cluster) -> Result<bool> {
    let groups = cluster
        .send(Method::GET, "/apis", None)
        .await
        .map_err(|error| cluster.problem("cannot list the API groups", error))?;
    Ok(items(&groups["groups"]).any(|group| OTHER_POLICIES.iter().any(|known| text(&group["name"]).ends_with(known))))
}

/// The copy is never ready, which keeps it out of every Service but one that publishes such pods too.
async fn check_services(cluster: &Cluster, labels: &Map<String, Value>) -> Result<()> {
    let mut eager = None;
    let each = |service: Value| {
        let selector = service["spec"]["selector"].as_object().filter(|selector| !selector.is_empty());
        let selects =
            selector.is_some_and(|selector| selector.iter().all(|(key, value)| labels.get(key) == Some(value)));
        if selects && service["spec"]["publishNotReadyAddresses"] == true {
            eager = Some(text(&service["metadata"]["name"]).to_owned());
        }
    };
    if !labels.is_empty() {
        cluster.list("", "services", "", each).await?;
    }
    eager.map_or(Ok(()), |service| {
        Err(Problem::new(format!(
            "the Service `{service}` would publish a copy that has the pod's labels, and without them the copy would escape a network policy"
        ))
        .hint("use `gdbside attach` on the pod itself, or let the Service select by a label that no policy uses"))
    })
}

fn may_be_adopted(original: &Value, kept: &Map<String, Value>) -> bool {
    let Some(controller) = items(&original["ownerReferences"]).find(|owner| owner["controller"] == true) else {
        return false;
    };
    let lost = |key: &&str| !original["labels"][key].is_null() && !kept.contains_key(*key);
    // A StatefulSet adopts only pods that are named as its own.
    !kept.is_empty() && controller["kind"] != "StatefulSet" && !CONTROLLERS_LABELS[..3].iter().any(lost)
}

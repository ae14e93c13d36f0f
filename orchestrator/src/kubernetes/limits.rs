//! What in a pod would punish a debugger: probes that kill a paused program, and a memory limit that both share.

use std::time::Duration;

use debug_core::protocol::{Limits, PauseLimit};
use serde_json::Value;

use super::pod::{Pod, items, text};

/// What the agent may need to get a busy debugger off the program.
const RESUMING: Duration = Duration::from_secs(3);

pub fn of(pod: &Pod, container: &str) -> Limits {
    let pause = deadly_probe(pod, container).map(|(_, probe)| {
        let tolerated = tolerated(probe);
        PauseLimit { budget: tolerated - RESUMING.min(tolerated / 2), recovery: period(probe) + timeout(probe) }
    });
    Limits { pause, memory: memory(pod, container) }
}

/// What the user should know before the program is paused.
pub fn cautions(pod: &Pod, container: &str, privileged: bool) -> Vec<String> {
    let spec = pod.container(container);
    let mut notes = Vec::new();
    if let Some((kind, probe)) = deadly_probe(pod, container) {
        notes.push(format!("its {kind} probe may restart it after {} s of pause", tolerated(probe).as_secs()));
    }
    if spec["readinessProbe"].is_object() {
        let seconds = tolerated(&spec["readinessProbe"]).as_secs();
        notes.push(format!(
            "the pod leaves its Services after {seconds} s of pause, until its readiness probe passes again"
        ));
    }
    let mut resources = spec["resources"]["limits"].as_object().into_iter().flatten().map(|(name, _)| &**name);
    let device = resources.find(|name| name.contains('/') && (name.contains("gpu") || name.starts_with("nvidia.com/")));
    if let Some(device) = device.filter(|_| !privileged && *pod.security(container, "privileged") != true) {
        notes.push(format!("only `--privileged` reaches a GPU from a device plugin ({device}); going on with the CPU"));
    }
    notes
}

fn deadly_probe<'a>(pod: &'a Pod, container: &str) -> Option<(&'static str, &'a Value)> {
    let spec = pod.container(container);
    let startup = Some(("startup", &spec["startupProbe"])).filter(|_| pod.status(container)["started"] != true);
    let probes = startup.into_iter().chain([("liveness", &spec["livenessProbe"])]);
    probes.filter(|(_, probe)| probe.is_object()).min_by_key(|(_, probe)| tolerated(probe))
}

fn period(probe: &Value) -> Duration {
    Duration::from_secs(probe["periodSeconds"].as_u64().unwrap_or(10)).max(timeout(probe))
}

fn timeout(probe: &Value) -> Duration {
    Duration::from_secs(probe["timeoutSeconds"].as_u64().unwrap_or(1))
}

/// The shortest pause that can fail a probe often enough: its first try may come the moment that the pause begins.
fn tolerated(probe: &Value) -> Duration {
    let retries = probe["failureThreshold"].as_u64().unwrap_or(3).saturating_sub(1);
    period(probe).saturating_mul(retries.try_into().unwrap_or(u32::MAX)) + timeout(probe)
}

/// What the pod's limit leaves to this container and a debugger, once the others have taken theirs.
pub fn memory(pod: &Pod, container: &str) -> Option<u64> {
    let limit = |holder: &Value| quantity(text(&holder["resources"]["limits"]["memory"]));
    let (sidecars, inits): (Vec<_>, Vec<_>) =
        items(&pod.spec()["initContainers"]).partition(|init| init["restartPolicy"] == "Always");
    let lasting = || items(&pod.spec()["containers"]).chain(sidecars.iter().copied());
    // One container with no limit leaves the pod with none.
    let summed = || {
        let together = lasting().map(limit).sum::<Option<u64>>()?;
        inits.iter().try_fold(together, |most, init| Some(most.max(limit(init)?)))
    };
    let whole = limit(pod.spec()).or_else(summed)?;
    if inits.iter().any(|init| init["name"] == container) {
        return Some(whole);
    }
    // A container that has ended takes nothing.
    let has_ended = |other: &Value| pod.status(text(&other["name"]))["state"]["terminated"].is_object();
    let others =
        lasting().filter(|other| other["name"] != container && other["name"] != super::copy::ROOM && !has_ended(other));
    Some(whole.saturating_sub(others.filter_map(limit).sum()))
}

/// Reads `512Mi`, `1.5G` or `129e6` as bytes.
pub fn quantity(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let power = |prefix| "kMGTPE".find(prefix).map(|index| index as i32 + 1);
    let factor = match unit.strip_suffix('i') {
        _ if unit.is_empty() => 1.0,
        _ if unit == "m" => 0.001,
        Some(prefix) => 1024_f64.powi(power(if prefix == "K" { "k" } else { prefix })?),
        None => 1000_f64.powi(power(unit)?),
    };
    // No sum of a pod's limits overflows.
    Some((number.parse::<f64>().ok()? * factor).min(2_f64.powi(52)) as u64)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn pod(app: Value, others: Value) -> Pod {
        let mut containers = vec![app];
        containers[0]["name"] = "app".into();
        containers.extend(items(&others).cloned());
        Pod(json!({"spec": {"containers": containers}}))
    }

    #[test]
    fn the_program_is_resumed_before_a_probe_can_have_failed_often_enough() {
        for (probe, deadly, budget) in [
            (json!({}), 21, 18.0),
            (json!({"periodSeconds": 2, "timeoutSeconds": 5, "failureThreshold": 4}), 20, 17.0),
            (json!({"failureThreshold": 1}), 1, 0.5),
        ] {
            let pod = pod(json!({"livenessProbe": probe}), json!([]));
            assert_eq!(of(&pod, "app").pause.unwrap().budget.as_secs_f64(), budget);
            assert_eq!(
                cautions(&pod, "app", false),
                [format!("its liveness probe may restart it after {deadly} s of pause")]
            );
        }
        assert!(of(&pod(json!({"readinessProbe": {}}), json!([])), "app").pause.is_none());
    }

    #[test]
    fn memory_is_shared_only_where_every_container_has_a_limit() {
        let limited = |amount| json!({"name": "other", "resources": {"limits": {"memory": amount}}});
        assert_eq!(memory(&pod(limited("256Mi"), json!([limited("1G")])), "app"), Some(256 << 20));
        assert_eq!(memory(&pod(limited("256Mi"), json!([{"name": "other"}])), "app"), None);
    }

    #[test]
    fn a_gpu_from_a_device_plugin_is_said_to_need_privileges() {
        let pod = pod(json!({"resources": {"limits": {"gpu.intel.com/i915": "1", "cpu": "1"}}}), json!([]));
        assert!(cautions(&pod, "app", false)[0].contains("`--privileged` reaches a GPU"));
        assert!(cautions(&pod, "app", true).is_empty());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn quantities_are_binary_or_decimal(number in 0..4000_u64, power in 1..4_u32, junk in "\\PC{0,6}") {
            let [binary, decimal] = [["Ki", "Mi", "Gi"], ["k", "M", "G"]].map(|units| units[power as usize - 1]);
            prop_assert_eq!(quantity(&format!("{number}{binary}")), Some(number << (10 * power)));
            prop_assert_eq!(quantity(&format!("{number}{decimal}")), Some(number * 1000_u64.pow(power)));
            prop_assert_eq!(quantity(&format!("{number}e3")), Some(number * 1000));
            let _ = quantity(&junk);
        }
    }
}

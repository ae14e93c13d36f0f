//! The names by which users point at what to debug.

use std::fmt;
use std::str::FromStr;

/// The first name of each kind is the one that gdbside prints; kubectl takes the others too.
const POD_KINDS: [(PodKind, &[&str]); 5] = [
    (PodKind::Pod, &["pod", "pods", "po"]),
    (PodKind::Deployment, &["deploy", "deployment", "deployments", "deployment.apps"]),
    (PodKind::StatefulSet, &["sts", "statefulset", "statefulsets", "statefulset.apps"]),
    (PodKind::DaemonSet, &["ds", "daemonset", "daemonsets", "daemonset.apps"]),
    (PodKind::Job, &["job", "jobs", "job.batch"]),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// A Docker or Podman container, by name or id.
    Container(String),
    /// A process of this host.
    Process(i32),
    Compose(Services),
    Pods(Pods),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Services {
    /// `None` for the whole project.
    pub service: Option<String>,
    pub replica: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pods {
    pub kind: PodKind,
    /// The object's name, or the selector.
    pub name: String,
    pub container: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodKind {
    Pod,
    Deployment,
    StatefulSet,
    DaemonSet,
    Job,
    Selector,
}

impl Target {
    /// The pods that a label selector matches.
    pub fn selected(selector: &str) -> Self {
        Self::Pods(Pods { kind: PodKind::Selector, name: selector.into(), container: None })
    }
}

/// Names go into URLs and command lines, so they hold only what Compose and Kubernetes allow.
fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter))
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let all = "a target is a container's name or id, `compose/SERVICE`, `pod/NAME`, `deploy/NAME`, `sts/NAME`, \
                   `ds/NAME`, `job/NAME` or `pid/N`";
        let Some((prefix, rest)) = text.split_once('/') else {
            return if text.is_empty() { Err(all.into()) } else { Ok(Self::Container(text.into())) };
        };
        let (name, part) = rest.split_once(':').map_or((rest, None), |(name, part)| (name, Some(part)));
        match prefix {
            "pid" => match rest.parse() {
                Ok(pid) if pid > 0 => Ok(Self::Process(pid)),
                _ => Err("a process is named by its number, as in `pid/1234`".into()),
            },
            "compose" if rest.is_empty() => Ok(Self::Compose(Services { service: None, replica: None })),
            "compose" => match part.map(str::parse).transpose() {
                Ok(replica) if is_name(name) && replica != Some(0) => {
                    Ok(Self::Compose(Services { service: Some(name.into()), replica }))
                }
                _ => Err("a service is named as in `compose/api`, and one replica as in `compose/api:2`".into()),
            },
            _ => match POD_KINDS.iter().find(|(_, names)| names.contains(&prefix)) {
                Some(&(kind, _)) if is_name(name) && part.is_none_or(is_name) => {
                    Ok(Self::Pods(Pods { kind, name: name.into(), container: part.map(Into::into) }))
                }
                Some(_) => Err(format!("write `{prefix}/NAME`, or `{prefix}/NAME:CONTAINER`")),
                None => Err(all.into()),
            },
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Container(name) => formatter.write_str(name),
            Self::Process(pid) => write!(formatter, "pid/{pid}"),
            Self::Compose(services) => services.fmt(formatter),
            Self::Pods(pods) => pods.fmt(formatter),
        }
    }
}

impl fmt::Display for Services {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "compose/{}", self.service.as_deref().unwrap_or_default())?;
        self.replica.iter().try_for_each(|replica| write!(formatter, ":{replica}"))
    }
}

impl fmt::Display for Pods {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match POD_KINDS.iter().find(|(kind, _)| *kind == self.kind) {
            Some((_, names)) => write!(formatter, "{}/{}", names[0], self.name)?,
            None => write!(formatter, "-l {}", self.name)?,
        }
        self.container.iter().try_for_each(|container| write!(formatter, ":{container}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn names_read_back_as_they_were_typed() {
        for name in ["api", "3f2a", "pid/7", "compose/", "compose/api", "compose/api:2", "pod/a:b", "deploy/a", "job/a"]
        {
            assert_eq!(name.parse::<Target>().unwrap().to_string(), name);
        }
        assert_eq!("deployment.apps/a".parse::<Target>().unwrap().to_string(), "deploy/a");
        for name in [
            "",
            "pid/",
            "pid/0",
            "pid/-1",
            "pid/self",
            "other/name",
            "compose/a:0",
            "compose/:1",
            "pod/",
            "pod/a/b",
            "pod/..",
            "pod/a:",
        ] {
            assert!(name.parse::<Target>().is_err(), "{name}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn whatever_is_accepted_prints_as_a_name_for_the_same(text in "(pid|compose|po|sts|job.batch|x)?/?[a-c0-2:./?é-]{0,6}") {
            if let Ok(target) = text.parse::<Target>() {
                prop_assert_eq!(target.to_string().parse(), Ok(target));
            }
        }
    }
}

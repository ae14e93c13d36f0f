//! A connection to a cluster with kubectl's own settings, and its refusals in the user's words.

use std::io::IsTerminal;
use std::sync::Arc;

use debug_core::{Problem, Result};
use http::{Method, Request};
use kube::config::{ExecInteractiveMode, KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::Value;

use super::lodging::Packs;
use super::pace::Pace;
use super::pod::{Pod, items};
use crate::{Places, Progress};

/// Objects come in pages, so that no answer is large.
const PAGE: &str = "100";

#[derive(Clone)]
pub struct Cluster {
    pub(super) client: Client,
    pub(super) namespace: String,
    server: String,
    pub(super) places: Arc<Places>,
    pub(super) progress: Arc<dyn Progress>,
    pub(super) pace: Arc<Pace>,
    pub(super) packs: Arc<Packs>,
}

impl Cluster {
    pub async fn connect(places: &Places, progress: Arc<dyn Progress>) -> Result<Self> {
        let unusable = |error: &dyn std::error::Error| {
            Problem::caused("cannot use kubectl's configuration", error).hint(
                "check that `kubectl get pods` works; KUBECONFIG, `--kubeconfig` and `--context` choose the cluster",
            )
        };
        let mut places = places.clone();
        let mut config = configure(&mut places).await.map_err(|error| unusable(&error))?;
        // A login plugin must not read a stdin that carries a protocol or a program's input.
        if let Some(plugin) = config.auth_info.exec.as_mut().filter(|_| !std::io::stdin().is_terminal()) {
            plugin.interactive_mode = Some(ExecInteractiveMode::Never);
        }
        let namespace = places.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let client = Client::try_from(config).map_err(|error| unusable(&error))?;
        let (places, pace) = (Arc::new(places), Arc::new(Pace::new()));
        Ok(Self { client, namespace, server, places, progress, pace, packs: Arc::default() })
    }

    /// `rest` is below the namespace, such as `pods/api`. `group` is empty for the core.
    pub(super) fn url(&self, group: &str, rest: &str, query: &[(&str, &str)]) -> String {
        let root = if group.is_empty() { "api".to_owned() } else { format!("apis/{group}") };
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        format!("/{root}/v1/namespaces/{}/{rest}?{query}", self.namespace)
    }

    pub(super) async fn send(&self, method: Method, url: &str, body: Option<&Value>) -> kube::Result<Value> {
        let kind = if method == Method::PATCH { "application/strategic-merge-patch+json" } else { "application/json" };
        let request = Request::builder().method(method).uri(url).header("Content-Type", kind);
        let request = request.body(body.map(Value::to_string).unwrap_or_default().into_bytes());
        self.pace.wait().await;
        self.client.request(request.map_err(kube::Error::HttpError)?).await
    }

    pub(super) async fn get(&self, group: &str, rest: &str) -> kube::Result<Value> {
        self.send(Method::GET, &self.url(group, rest, &[]), None).await
    }

    pub(super) async fn pod(&self, name: &str) -> Result<Pod> {
        let found = self.get("", &format!("pods/{name}")).await;
        found.map(Pod).map_err(|error| self.lookup_problem("pod", name, error))
    }

    pub(super) async fn list(
        &self,
        group: &str,
        plural: &str,
        selector: &str,
        mut each: impl FnMut(Value),
    ) -> Result<()> {
        let mut next = String::new();
        loop {
            let url = self.url(group, plural, &[("labelSelector", selector), ("limit", PAGE), ("continue", &next)]);
            let page = self.send(Method::GET, &url, None).await;
            let page = page.map_err(|error| self.problem(format!("cannot list {plural}"), error))?;
            items(&page["items"]).cloned().for_each(&mut each);
            match page["metadata"]["continue"].as_str() {
                None | Some("") => return Ok(()),
                Some(token) => next = token.into(),
            }
        }
    }

    pub(super) fn lookup_problem(&self, kind: &str, name: &str, error: kube::Error) -> Problem {
        match status_of(&error) {
            Some(404) => {
                Problem::new(format!("no {kind} `{name}` in namespace `{}` of {}", self.namespace, self.server))
                    .hint(format!("list them with `kubectl get {kind}`; `-n` and `--context` choose another place"))
            }
            _ => self.problem(format!("cannot read {kind} `{name}`"), error),
        }
    }

    pub(super) fn problem(&self, what: impl std::fmt::Display, error: kube::Error) -> Problem {
        let kube::Error::Api(status) = &error else {
            let cause = std::iter::successors(Some(&error as &dyn std::error::Error), |&error| error.source()).last();
            return Problem::new(format!("{what} on {}: {}", self.server, cause.unwrap_or(&error)))
                .hint("check that `kubectl get pods` reaches the cluster");
        };
        let problem = Problem::new(format!("{what}: {}", status.message.trim()));
        match status.code {
            401 => problem.hint("log in to the cluster again, until `kubectl get pods` works"),
            _ if lacks_permission(&error) => problem.hint(
                "ask the cluster's administrator for the Role in gdbside's `docs/kubernetes/role.yaml`; \
                 the built-in `edit` and `admin` roles cannot add ephemeral containers",
            ),
            _ => problem,
        }
    }
}

/// Writes the context into `places`, so that the janitor finds this cluster after the user has switched to another.
async fn configure(places: &mut Places) -> kube::Result<Config> {
    let is_named = places.kubeconfig.is_some() || places.context.is_some();
    let from_file = async {
        let file = places.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
        places.context = places.context.take().or(file.current_context.clone());
        let options = KubeConfigOptions { context: places.context.clone(), ..Default::default() };
        Config::from_custom_kubeconfig(file, &options).await
    };
    // Inside a pod, its service account stands in for a missing file.
    Ok(from_file
        .await
        .or_else(|error| (!is_named).then(Config::incluster).and_then(|config| config.ok()).ok_or(error))?)
}

pub fn status_of(error: &kube::Error) -> Option<u16> {
    if let kube::Error::Api(status) = error { Some(status.code) } else { None }
}

fn lacks_permission(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 403 && status.message.contains(" in API group "))
}

/// Whether the user may make such a request, but a policy refuses its content.
pub fn is_against_policy(error: &kube::Error) -> bool {
    matches!(status_of(error), Some(400 | 403 | 422)) && !lacks_permission(error)
}

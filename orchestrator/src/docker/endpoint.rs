//! Chooses the engine as `docker` does: `DOCKER_HOST`, `DOCKER_CONTEXT`, the current context, the default socket.

use std::fmt;
use std::path::{Path, PathBuf};

use debug_core::{Context, Problem, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

const DOCKER_SOCKET: &str = "/var/run/docker.sock";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    pub host: String,
    /// The folder that holds `ca.pem`, `cert.pem` and `key.pem`.
    pub tls: Option<PathBuf>,
    /// The setting that chose it.
    pub origin: Option<String>,
}

impl Endpoint {
    /// A `context` from the command line goes before everything else.
    pub fn choose(context: Option<&str>) -> Result<Self> {
        Self::choose_with(|name| match (name, context) {
            ("DOCKER_CONTEXT", Some(context)) => Some(context.into()),
            ("DOCKER_HOST", Some(context)) if context != "default" => None,
            _ => std::env::var(name).ok().filter(|value| !value.is_empty()),
        })
    }

    fn choose_with(variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let home = || Path::new(&variable("HOME").unwrap_or_default()).join(".docker");
        let settings = variable("DOCKER_CONFIG").map_or_else(home, PathBuf::from);
        if let Some(host) = variable("DOCKER_HOST") {
            let host = if host.contains("://") { host } else { format!("tcp://{host}") };
            let secure = variable("DOCKER_TLS_VERIFY").or_else(|| variable("DOCKER_TLS")).is_some();
            let tls = secure.then(|| variable("DOCKER_CERT_PATH").map_or(settings, PathBuf::from));
            return Ok(Self { host, tls, origin: Some("DOCKER_HOST".into()) });
        }
        let current = || Some(read_json(&settings.join("config.json")).ok()?["currentContext"].as_str()?.to_owned());
        if let Some(context) =
            variable("DOCKER_CONTEXT").or_else(current).filter(|name| !matches!(&**name, "" | "default"))
        {
            return Self::of_context(&settings, &context);
        }
        let own = variable("XDG_RUNTIME_DIR").map(|folder| format!("{folder}/podman/podman.sock"));
        let sockets = [Some(DOCKER_SOCKET.to_owned()), own, Some("/run/podman/podman.sock".to_owned())];
        let socket = sockets.into_iter().flatten().find(|socket| Path::new(socket).exists());
        Ok(Self { host: format!("unix://{}", socket.as_deref().unwrap_or(DOCKER_SOCKET)), tls: None, origin: None })
    }

    fn of_context(settings: &Path, name: &str) -> Result<Self> {
        let key = hex::encode(Sha256::digest(name));
        let hint = "list the contexts with `docker context ls`, and choose one with `docker context use`";
        let context = read_json(&settings.join("contexts/meta").join(&key).join("meta.json"))
            .map_err(|problem| problem.during(format!("cannot use the Docker context `{name}`")).hint(hint))?;
        let Some(host) = context["Endpoints"]["docker"]["Host"].as_str() else {
            return Err(Problem::new(format!("the Docker context `{name}` names no engine")).hint(hint));
        };
        let tls = Some(settings.join("contexts/tls").join(&key).join("docker")).filter(|folder| folder.is_dir());
        Ok(Self { host: host.into(), tls, origin: Some(format!("the context `{name}`")) })
    }
}

fn read_json(file: &Path) -> Result<Value> {
    let what = || format!("cannot read {}", file.display());
    let text = std::fs::read_to_string(file).with_context(what)?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).with_context(what)
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the engine at {}", self.host)?;
        self.origin.iter().try_for_each(|origin| write!(formatter, " (chosen by {origin})"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(settings: &Path, variables: &[(&str, &str)]) -> Result<Endpoint> {
        Endpoint::choose_with(|name| match name {
            "DOCKER_CONFIG" => Some(settings.display().to_string()),
            _ => variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string()),
        })
    }

    #[test]
    fn the_host_goes_before_the_named_context_and_that_before_the_current_one() {
        let folder = tempfile::tempdir().unwrap();
        let settings = folder.path();
        for name in ["current", "named"] {
            let meta = settings.join("contexts/meta").join(hex::encode(Sha256::digest(name)));
            std::fs::create_dir_all(&meta).unwrap();
            let context = serde_json::json!({"Endpoints": {"docker": {"Host": format!("ssh://{name}")}}});
            std::fs::write(meta.join("meta.json"), context.to_string()).unwrap();
        }
        std::fs::write(settings.join("config.json"), r#"{"currentContext": "current"}"#).unwrap();
        let host = |variables| choose(settings, variables).unwrap().host;
        assert_eq!(host(&[]), "ssh://current");
        assert_eq!(host(&[("DOCKER_CONTEXT", "named")]), "ssh://named");
        assert_eq!(host(&[("DOCKER_CONTEXT", "named"), ("DOCKER_HOST", "box:2375")]), "tcp://box:2375");
        assert!(host(&[("DOCKER_CONTEXT", "default")]).starts_with("unix://"));
        let unknown = choose(settings, &[("DOCKER_CONTEXT", "gone")]).unwrap_err();
        assert!(unknown.message.contains("context `gone`"), "{unknown}");
    }
}

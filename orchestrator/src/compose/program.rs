//! The user's own Compose, pointed at the project and the engine that gdbside found.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Stdio;

use debug_core::{Context, Problem, Result};
use serde_yaml::Value;
use tokio::process::Command;

use super::project::Project;
use crate::docker::Endpoint;

const PLUGIN_FOLDERS: [&str; 4] = ["/usr/local/lib", "/usr/local/libexec", "/usr/lib", "/usr/libexec"];
const QUOTED_LINES: usize = 12;

pub struct Program {
    executable: PathBuf,
    options: Vec<OsString>,
    variables: Vec<(&'static str, OsString)>,
}

impl Program {
    /// `docker compose` if it is installed, or else `docker-compose`. The plugin also runs by itself.
    pub fn find(project: &Project, endpoint: &Endpoint) -> Result<Self> {
        let own =
            std::env::var_os("DOCKER_CONFIG").map(PathBuf::from).or_else(|| Some(dirs::home_dir()?.join(".docker")));
        let folders = own.into_iter().chain(PLUGIN_FOLDERS.map(|folder| PathBuf::from(folder).join("docker")));
        let plugin = folders.map(|folder| folder.join("cli-plugins/docker-compose")).find(|plugin| plugin.is_file());
        let chosen = std::env::var_os("GDBSIDE_COMPOSE").map(PathBuf::from);
        let executable = chosen.or(plugin).or_else(|| which::which("docker-compose").ok()).ok_or_else(|| {
            Problem::new("this machine has neither `docker compose` nor `docker-compose`")
                .hint("install Docker Compose")
        })?;
        let files = project.files.iter().map(|file| ["--file".into(), file.into()]);
        let name = project.given_name.iter().map(|name| ["--project-name".into(), name.into()]);
        let profiles = project.profiles.iter().map(|profile| ["--profile".into(), profile.into()]);
        // v1 knows no contexts.
        let mut variables = vec![("DOCKER_HOST", endpoint.host.clone().into())];
        if let Some(folder) = &endpoint.tls {
            variables.extend([("DOCKER_TLS_VERIFY", "1".into()), ("DOCKER_CERT_PATH", folder.into())]);
        }
        Ok(Self { executable, options: files.chain(name).chain(profiles).flatten().collect(), variables })
    }

    /// Returns its stdout, which for `config` holds secrets and so is never shown.
    pub async fn run(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        self.run_with_input(arguments, Stdio::null()).await
    }

    /// For a command that changes the project. The janitor waits for it to end before it looks at what has changed.
    pub async fn change(&self, arguments: &[&str]) -> Result<()> {
        self.run_with_input(arguments, crate::janitor::leash()).await.map(drop)
    }

    async fn run_with_input(&self, arguments: &[&str], input: Stdio) -> Result<Vec<u8>> {
        let mut command = Command::new(&self.executable);
        command.args(&self.options).args(arguments).envs(self.variables.clone()).env_remove("DOCKER_CONTEXT");
        // Left set, this would have Compose remove containers that are none of our business.
        command.env("COMPOSE_REMOVE_ORPHANS", "0").stdin(input).kill_on_drop(true);
        let output = command.output().await.with_context(|| format!("cannot run {}", self.executable.display()))?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let complaint = String::from_utf8_lossy(&output.stderr);
        let lines: Vec<_> = complaint.trim().lines().collect();
        let last = lines[lines.len().saturating_sub(QUOTED_LINES)..].join("\n    ");
        Err(Problem::new(format!("Compose failed:\n    {last}"))
            .hint("check that `docker compose up` works for this project"))
    }

    /// The project with its files merged and its variables filled in, and with `profiles` active too.
    pub async fn model(&self, profiles: &[&str]) -> Result<Value> {
        let arguments: Vec<_> = profiles.iter().flat_map(|&profile| ["--profile", profile]).chain(["config"]).collect();
        serde_yaml::from_slice(&self.run(&arguments).await?)
            .map_err(|_| Problem::new("cannot read the project as Compose prints it"))
    }

    /// A model that has `service`, even if its profile is not active: to name a service is to ask for it.
    pub async fn model_with(&self, service: &str) -> Result<Value> {
        let model = self.model(&[]).await?;
        if !model["services"][service].is_null() {
            return Ok(model);
        }
        let profiles = self.run(&["config", "--profiles"]).await?;
        self.model(&String::from_utf8_lossy(&profiles).lines().collect::<Vec<_>>()).await
    }
}

/// A string of the model, in which Compose has doubled every `$`.
pub fn text(value: &Value) -> Option<String> {
    match value {
        Value::Number(number) => Some(number.to_string()),
        Value::Bool(flag) => Some(flag.to_string()),
        _ => value.as_str().map(|text| text.replace("$$", "$")),
    }
}

/// A list of the model, or its one string.
pub fn texts(value: &Value) -> Vec<String> {
    value.as_sequence().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(text).collect()
}

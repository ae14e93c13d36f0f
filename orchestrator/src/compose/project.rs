//! Finds a project's files and name in Compose's own order, without the time that starting Compose takes.

use std::path::{Path, PathBuf};

use debug_core::{Context, Problem, Result};
use serde_yaml::Value;

use super::env_file::{self, Variables};
use super::program::Program;
use crate::Places;
use crate::docker::Endpoint;

const FILE_NAMES: [&str; 4] = ["compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"];
const OVERRIDE_NAMES: [&str; 4] =
    ["compose.override.yml", "compose.override.yaml", "docker-compose.override.yml", "docker-compose.override.yaml"];

pub struct Project {
    /// Empty where there is none at hand.
    pub files: Vec<PathBuf>,
    /// From `--project-name` or `COMPOSE_PROJECT_NAME`.
    pub given_name: Option<String>,
    pub profiles: Vec<String>,
}

impl Project {
    pub fn find(places: &Places) -> Result<Self> {
        let here = std::env::current_dir().context("cannot find the current folder")?;
        Self::find_from(
            places,
            &here,
            std::env::vars_os()
                .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
                .collect(),
        )
    }

    fn find_from(places: &Places, here: &Path, mut variables: Variables) -> Result<Self> {
        let mut files = places.compose_files.clone();
        if files.is_empty() {
            load_variables(here, &mut variables)?;
            let separator = variables.get("COMPOSE_PATH_SEPARATOR").map_or(":", String::as_str);
            let named = variables.get("COMPOSE_FILE").filter(|named| !named.is_empty());
            files =
                named.map_or_else(|| nearest_files(here), |named| named.split(separator).map(PathBuf::from).collect());
        }
        let files: Vec<_> = files.iter().map(|file| here.join(file)).collect();
        if let Some(missing) = files.iter().find(|file| !file.is_file()) {
            return Err(Problem::new(format!("there is no Compose file {}", missing.display()))
                .hint("check `-f` and COMPOSE_FILE"));
        }
        let mut project = Self { files, given_name: None, profiles: places.profiles.clone() };
        if let Some(folder) = project.folder() {
            load_variables(&folder, &mut variables)?;
        }
        let mut take = |name: &str| variables.remove(name).filter(|value| !value.is_empty());
        project.given_name = places.project.clone().or_else(|| take("COMPOSE_PROJECT_NAME"));
        if project.profiles.is_empty() {
            project.profiles.extend(take("COMPOSE_PROFILES").iter().flat_map(|list| list.split(',')).map(String::from));
        }
        Ok(project)
    }

    /// The folder of the first file, to which paths are relative.
    pub fn folder(&self) -> Option<PathBuf> {
        let folder = self.files.first()?.parent()?;
        // `..` has no name. A link keeps its own, as it does for Compose.
        if folder.file_name().is_some() { Some(folder.components().collect()) } else { folder.canonicalize().ok() }
    }

    pub fn texts(&self) -> Result<Vec<String>> {
        let read = |file: &PathBuf| std::fs::read(file).with_context(|| format!("cannot read {}", file.display()));
        self.files
            .iter()
            .map(|file| Ok(String::from_utf8_lossy(&read(file)?).trim_start_matches('\u{feff}').into()))
            .collect()
    }

    /// `None` with no file at hand and no name given.
    pub async fn name(&self, endpoint: &Endpoint) -> Result<Option<String>> {
        // Compose says what is wrong with a name of which nothing is left.
        if let Some(name) = self.plain_name()?.filter(|name| !name.is_empty() || self.files.is_empty()) {
            return Ok(Some(name));
        }
        if self.files.is_empty() {
            return Ok(None);
        }
        let model = Program::find(self, endpoint)?.model(&[]).await?;
        Ok(model["name"].as_str().map(String::from).or_else(|| self.folder_name()))
    }

    /// `None` also where only Compose can tell: a name with variables in it, or a file that we cannot read.
    fn plain_name(&self) -> Result<Option<String>> {
        if let Some(name) = &self.given_name {
            return Ok(Some(normalized(name)));
        }
        for text in self.texts()?.iter().rev() {
            let Ok(file) = serde_yaml::from_str::<Value>(text) else { return Ok(None) };
            if let Some(name) = file["name"].as_str().filter(|name| !name.is_empty()) {
                return Ok(Some(normalized(name)).filter(|_| !name.contains('$')));
            }
        }
        Ok(self.folder_name())
    }

    fn folder_name(&self) -> Option<String> {
        Some(normalized(&self.folder()?.file_name()?.to_string_lossy()))
    }
}

fn nearest_files(here: &Path) -> Vec<PathBuf> {
    let first =
        |folder: &Path, names: [&str; 4]| names.iter().map(|name| folder.join(name)).find(|file| file.is_file());
    let found =
        here.ancestors().find_map(|folder| Some([Some(first(folder, FILE_NAMES)?), first(folder, OVERRIDE_NAMES)]));
    found.into_iter().flatten().flatten().collect()
}

/// Adds what `.env`, or the files that stand in for it, set. What is set already stays.
fn load_variables(folder: &Path, variables: &mut Variables) -> Result<()> {
    let is_off = variables.get("COMPOSE_DISABLE_ENV_FILE").is_some_and(|value| matches!(&**value, "1" | "true"));
    let files = match variables.get("COMPOSE_ENV_FILES") {
        Some(list) => list.split(',').map(PathBuf::from).collect(),
        None => Vec::from_iter((!is_off).then(|| folder.join(".env"))),
    };
    let mut set = Variables::new();
    // A `.env` may also be a folder, of Python's.
    for file in files.iter().filter(|file| file.is_file()) {
        let content = std::fs::read(file).map_err(|error| error.to_string());
        content.and_then(|content| env_file::read(&content, variables, &mut set)).map_err(|reason| {
            Problem::new(format!("cannot use {}: {reason}", file.display())).hint(
                "save it as UTF-8, with one NAME=VALUE on each line, or pass it over with COMPOSE_DISABLE_ENV_FILE=1",
            )
        })?;
    }
    set.extend(variables.drain());
    *variables = set;
    Ok(())
}

fn normalized(name: &str) -> String {
    name.to_lowercase().chars().filter(|&letter| letter.is_ascii_alphanumeric() || "_-".contains(letter)).collect()
}

/// v2 drops what is not a letter or a digit from the start of a folder's name, and v1 does not.
pub fn same_name(left: &str, right: &str) -> bool {
    left.trim_start_matches(['_', '-']) == right.trim_start_matches(['_', '-'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_source_of_the_name_goes_before_the_next() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("My Shop.2");
        let below = folder.join("src");
        std::fs::create_dir_all(&below).unwrap();
        let write = |name: &str, text: &str| std::fs::write(folder.join(name), text).unwrap();
        let name = |flag: Option<&str>, variables: &[(&str, &str)]| {
            let places = Places { project: flag.map(Into::into), ..Places::default() };
            let variables = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
            Project::find_from(&places, &below, variables).unwrap().plain_name().unwrap()
        };
        assert_eq!(name(None, &[]), None);
        write("docker-compose.yml", "services: {}");
        assert_eq!(name(None, &[]).unwrap(), "myshop2");
        write("docker-compose.yml", "\u{feff}name: from-file\r\nservices: {}\r\n");
        assert_eq!(name(None, &[]).unwrap(), "from-file");
        write("docker-compose.override.yml", "name: from-override");
        assert_eq!(name(None, &[]).unwrap(), "from-override");
        write(".env", "\u{feff}NOTE=it's odd\r\nexport COMPOSE_PROJECT_NAME=\"from-dotenv\" # why\r\n");
        assert_eq!(name(None, &[]).unwrap(), "from-dotenv");
        std::fs::write(folder.join(".env"), b"# caf\xe9\nCOMPOSE_PROJECT_NAME=from-latin-1").unwrap();
        assert_eq!(name(None, &[]).unwrap(), "from-latin-1");
        write(".env", "COMPOSE_PROJECT_NAME=from-old-mac\rA=1\r");
        let problem = Project::find_from(&Places::default(), &below, Variables::new()).err().unwrap();
        assert!(problem.message.ends_with(".env: line 1 ends in a carriage return alone"), "{problem}");
        write(".env", "APP=shop\nCOMPOSE_PROJECT_NAME=${APP}-${STAGE:-dev}");
        assert_eq!(name(None, &[]).unwrap(), "shop-dev");
        let variable = [("COMPOSE_PROJECT_NAME", "from-variable")];
        assert_eq!(name(None, &variable).unwrap(), "from-variable");
        assert_eq!(name(Some("from-flag"), &variable).unwrap(), "from-flag");
    }
}

//! A service's `x-gdbside:` block. Anyone may have written the file, so it can only point at things inside the project.

use std::path::{Path, PathBuf};

use debug_core::{Problem, Result};
use serde_yaml::Value;

use super::program::{Program, text, texts};
use super::project::Project;
use crate::docker::Endpoint;
use crate::{Places, Progress, Target};

const BLOCK: &str = "x-gdbside";

/// What holds where the command line says nothing.
#[derive(Debug, Default, PartialEq)]
pub struct Defaults {
    pub sources: Vec<PathBuf>,
    pub symbols: Vec<PathBuf>,
    pub process: Option<String>,
    pub breakpoints: Vec<String>,
}

pub async fn defaults(target: &Target, places: &Places, progress: &dyn Progress) -> Result<Defaults> {
    let Target::Compose(wanted) = target else { return Ok(Defaults::default()) };
    let project = Project::find(places)?;
    // Compose takes longer to start than a session does, so it is asked only where there may be a block.
    let may_have_block = |text: &String| [BLOCK, "extends:", "include:"].iter().any(|word| text.contains(word));
    let Some(folder) = project.folder().filter(|_| project.texts().is_ok_and(|texts| texts.iter().any(may_have_block)))
    else {
        return Ok(Defaults::default());
    };
    let model = async {
        let program = Program::find(&project, &Endpoint::choose(places.context.as_deref())?)?;
        match &wanted.service {
            Some(service) => program.model_with(service).await,
            None => program.model(&[]).await,
        }
    };
    let model = match model.await {
        Ok(model) => model,
        // A running service can be debugged without the secrets that its file asks for.
        Err(problem) => {
            progress.note(&format!("going on without `{BLOCK}`: {problem}"));
            return Ok(Defaults::default());
        }
    };
    let mut all = Defaults::default();
    for (name, service) in model["services"].as_mapping().into_iter().flatten() {
        let name = name.as_str().unwrap_or_default();
        if wanted.service.as_ref().is_none_or(|service| service == name) {
            let own = read(&service[BLOCK], &folder)
                .map_err(|problem| problem.during(format!("`{BLOCK}` of service `{name}`")))?;
            if wanted.service.is_some() {
                return Ok(own);
            }
            all.sources.extend(own.sources);
            all.symbols.extend(own.symbols);
        }
    }
    Ok(all)
}

fn read(block: &Value, project: &Path) -> Result<Defaults> {
    let keys = "it takes `sources`, `symbols`, `process` and `breakpoints`; give anything else on the command line";
    if !block.is_null() && !block.is_mapping() {
        return Err(Problem::new("it is not a mapping").hint(keys));
    }
    let mut defaults = Defaults::default();
    for (key, value) in block.as_mapping().into_iter().flatten() {
        let paths = || texts(value).iter().map(|path| inside(project, path)).collect::<Result<_>>();
        match key.as_str().unwrap_or_default() {
            "sources" => defaults.sources = paths()?,
            "symbols" => defaults.symbols = paths()?,
            "process" => defaults.process = text(value),
            "breakpoints" => defaults.breakpoints = texts(value).into_iter().map(location).collect::<Result<_>>()?,
            other => return Err(Problem::new(format!("`{other}` cannot be set in a file")).hint(keys)),
        }
    }
    Ok(defaults)
}

fn inside(project: &Path, path: &str) -> Result<PathBuf> {
    let hint = "name a path inside the project's folder, or give it with `--source` or `--symbols`";
    let real = project
        .join(path)
        .canonicalize()
        .map_err(|error| Problem::caused(format!("cannot use `{path}`"), &error).hint(hint))?;
    match project.canonicalize().is_ok_and(|project| real.starts_with(project)) {
        true => Ok(real),
        false => Err(Problem::new(format!("`{path}` is outside the project")).hint(hint)),
    }
}

/// A second line would be a command of its own, and gdb's `$_shell` and its kin run things.
fn location(text: String) -> Result<String> {
    if text.trim().is_empty()
        || text.contains(char::is_control)
        || text.trim_end().ends_with('\\')
        || text.contains("$_")
    {
        return Err(
            Problem::new(format!("`{text}` is more than a location and a plain condition")).hint("give it with `-b`")
        );
    }
    Ok(text.trim().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_cannot_widen_privileges_leave_the_project_or_run_commands() {
        let root = tempfile::tempdir().unwrap();
        let project = root.path().canonicalize().unwrap().join("project");
        std::fs::create_dir_all(project.join("src")).unwrap();
        std::os::unix::fs::symlink("..", project.join("link")).unwrap();
        let read = |yaml: &str| read(&serde_yaml::from_str(yaml).unwrap(), &project);

        let good = read("{sources: src, process: 7, breakpoints: ['f if $$rax > 1']}").unwrap();
        assert_eq!(good.sources, [project.join("src")]);
        assert_eq!((good.process.unwrap(), good.breakpoints), ("7".into(), vec!["f if $rax > 1".into()]));
        for (yaml, reason) in [
            ("privileged: true", "cannot be set in a file"),
            ("toolkit: other/image", "cannot be set in a file"),
            ("ex: [shell id]", "cannot be set in a file"),
            ("sources: [src, ..]", "outside the project"),
            ("sources: link", "outside the project"),
            ("symbols: /usr", "outside the project"),
            (r#"breakpoints: "main\nshell id""#, "more than a location"),
            (r#"breakpoints: 'main if $$_shell("id")'"#, "more than a location"),
            ("[main]", "not a mapping"),
        ] {
            assert!(read(yaml).unwrap_err().message.contains(reason), "{yaml}");
        }
    }
}

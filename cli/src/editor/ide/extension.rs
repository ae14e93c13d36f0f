//! Packs the VS Code extension, which this executable carries, and has the editor install it.

use std::io::{Cursor, Write};
use std::path::PathBuf;
use std::process::Command;

use debug_core::protocol::VERSION;
use debug_core::{Context, Problem, Result};
use serde_json::Value;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::report;

macro_rules! carried {
    ($($name:literal),+) => { &[$(($name, include_str!(concat!("../../../vscode/", $name)))),+] };
}

const FILES: &[(&str, &str)] = carried!(
    "README.md",
    "src/configurations.js",
    "src/extension.js",
    "src/gpu-commands.js",
    "src/lanes.js",
    "src/targets.js",
    "view/lanes.css",
    "view/lanes.js"
);
const MANIFEST: &str = include_str!("../../../vscode/package.json");
const EDITORS: &[&str] = &["code", "code-insiders", "codium", "cursor", "code-server", "openvscode-server"];

pub fn install(editor: Option<PathBuf>) -> Result<()> {
    let package = dirs::cache_dir().unwrap_or_default().join(format!("gdbside/gdbside-{VERSION}.vsix"));
    super::save(&package, pack(&super::executable()?.to_string_lossy()).context("cannot pack the extension")?)?;
    let by_hand = format!("run \"Extensions: Install from VSIX\" in the editor, and choose {}", package.display());
    let Some(editor) = editor.or_else(|| EDITORS.iter().find_map(|name| which::which(name).ok())) else {
        report::note(&format!("there is no `code` on PATH, so the extension is not installed: {by_hand}"));
        return Ok(());
    };
    let cannot = format!("cannot install the extension with {}", editor.display());
    let output = Command::new(&editor).arg("--install-extension").arg(&package).arg("--force").output();
    let output = output.context(&cannot).map_err(|problem| problem.hint(&by_hand))?;
    if !output.status.success() {
        let said = [output.stdout, output.stderr].concat();
        return Err(Problem::new(String::from_utf8_lossy(&said).trim()).during(cannot).hint(by_hand));
    }
    report::note(&format!("installed the extension with {}; open this folder there, and press F5", editor.display()));
    Ok(())
}

fn pack(executable: &str) -> std::io::Result<Vec<u8>> {
    let mut manifest: Value = serde_json::from_str(MANIFEST)?;
    manifest["version"] = VERSION.into();
    manifest["contributes"]["configuration"]["properties"]["gdbside.path"]["default"] = executable.into();
    let manifest = manifest.to_string();

    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in FILES.iter().copied().chain([("package.json", &*manifest)]) {
        archive.start_file(format!("extension/{name}"), SimpleFileOptions::default())?;
        archive.write_all(text.as_bytes())?;
    }
    Ok(archive.finish()?.into_inner())
}

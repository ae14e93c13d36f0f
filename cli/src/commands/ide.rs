//! `gdbside ide vscode|eclipse TARGET`

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueHint};
use debug_core::Result;
use serde_json::{Map, Value};

use crate::editor::ide::{AttachLine, eclipse, extension, launch_json};
use crate::{report, status};

#[derive(Subcommand)]
pub enum Ide {
    /// Install the VS Code extension, and add the target to .vscode/launch.json
    Vscode(Vscode),
    /// Write a launch configuration for Eclipse CDT into this folder
    Eclipse(AttachLine),
    /// Add a configuration to .vscode/launch.json, for the extension
    #[command(hide = true)]
    Add {
        #[arg(value_parser = |text: &str| serde_json::from_str::<Map<String, Value>>(text))]
        configuration: Map<String, Value>,
    },
}

#[derive(Args)]
pub struct Vscode {
    /// Install the extension with this command [default: code, or the first of its kin on PATH]
    #[arg(long, value_name = "COMMAND", value_hint = ValueHint::CommandName)]
    editor: Option<PathBuf>,
    #[command(flatten)]
    attach: AttachLine,
}

impl Ide {
    pub fn run(self) -> Result<u8> {
        match self {
            Self::Vscode(Vscode { editor, attach }) => {
                launch_json::add(&attach.configuration())?;
                report::note(&format!("{} has the configuration `{}`", launch_json::FILE, attach.name()));
                extension::install(editor)?;
            }
            Self::Eclipse(attach) => {
                let file = eclipse::write(&attach)?;
                report::note(&format!("wrote {file}; refresh the project, and choose Debug As in that file's menu"));
            }
            Self::Add { configuration } => launch_json::add(&configuration)?,
        }
        Ok(status::SUCCESS)
    }
}

//! `gdbside dap`, and the commands that an editor's configuration stands for.

use clap::{Args, Parser};
use debug_core::Result;

use super::attach::Attach;
use super::open::Open;
use super::run::Run;
use crate::options::SessionOptions;
use crate::session::wire::SessionEnd;
use crate::{editor, status};

#[derive(Args)]
pub struct Dap {}

impl Dap {
    pub async fn run(self) -> Result<u8> {
        editor::dap::serve().await.map(|()| status::SUCCESS)
    }
}

#[derive(Parser)]
#[command(no_binary_name = true)]
pub enum Debugging {
    Attach(Box<Attach>),
    Run(Box<Run>),
    Open(Box<Open>),
}

impl Debugging {
    pub fn options(&mut self) -> &mut SessionOptions {
        match self {
            Self::Attach(command) => &mut command.session,
            Self::Run(command) => &mut command.session,
            Self::Open(command) => &mut command.session,
        }
    }

    pub async fn run(self, tool: SessionEnd) -> Result<u8> {
        match self {
            Self::Attach(command) => command.debug(Some(tool)).await,
            Self::Run(command) => command.run(Some(tool)).await,
            Self::Open(command) => command.debug(Some(tool)).await,
        }
    }
}

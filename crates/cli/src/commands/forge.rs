//! `drover gitlab`, `drover bitbucket` and `drover gitea`

use super::replay;
use crate::error::{CliError, Exit};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Send a running server the webhooks of a real pull request, or save them
    Replay(replay::Args),
}

pub(super) async fn execute(service: &str, command: Command) -> Result<Exit, CliError> {
    match command {
        Command::Replay(args) => replay::execute(service, args).await,
    }
}

//! `drover acp`: Drover as an editor's agent.

use std::io::{self, Write};
use std::sync::Arc;

use drover_config::{Config, Home};
use drover_runner::Runner;

use crate::error::{CliError, Exit};
use crate::signals::Signals;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// For new sessions: provider/model or an alias [default: `model` in config.toml]
    #[arg(long)]
    model: Option<String>,
}

pub(crate) async fn execute(args: Args) -> Result<Exit, CliError> {
    let home = Home::from_env()?;
    let config = Config::load(&home)?;
    for warning in config.warnings() {
        let _ = writeln!(io::stderr(), "warning: {warning}");
    }
    let signals = Signals::listen()?;
    let runner = Arc::new(Runner::open(home, config).await?);
    let served = drover_acp::serve(Arc::clone(&runner), args.model, signals.leaving()).await;
    runner.close().await;
    served.map(|()| Exit::Done).map_err(|error| {
        let help = "An editor starts this command, and speaks the Agent Client Protocol to it.";
        CliError::failed(format!("the connection to the editor failed: {error}"), help)
    })
}

//! The `drover` command: arguments in, and a view of the log out.

mod asking;
mod browser;
mod client;
mod cloud;
mod commands;
mod driver;
mod error;
#[cfg(test)]
mod manual;
mod output;
mod reporter;
mod serving;
mod signals;
mod stage;
mod terminal;
mod view;

use std::process::ExitCode;

use crate::commands::Cli;
use crate::error::{CliError, Exit};
use crate::reporter::Reporter;

fn main() -> ExitCode {
    drover_sandbox::run_if_helper();
    let exit = execute(Cli::from_command_line()).unwrap_or_else(|error| {
        Reporter::new(false).error(&error);
        error.exit
    });
    ExitCode::from(exit as u8)
}

fn execute(cli: Cli) -> Result<Exit, CliError> {
    let mut builder = match cli.needs_threads() {
        true => tokio::runtime::Builder::new_multi_thread(),
        false => tokio::runtime::Builder::new_current_thread(),
    };
    let runtime = builder.enable_all().build();
    let runtime = runtime.map_err(|error| CliError::io("start", &error))?;
    let exit = runtime.block_on(cli.execute());
    // The line editor may still be waiting for a key.
    runtime.shutdown_background();
    exit
}

//! `drover migrate`

use std::fs;
use std::sync::{Mutex, PoisonError};

use drover_config::{ClusterSettings, Config, Home};
use drover_engine::{EngineError, HomeLock};
use drover_protocol::AgentId;
use drover_store::{Migration, Shared, Standing, Store};
use drover_workspace::Workspaces;

use crate::error::{CliError, Exit};
use crate::reporter::Reporter;
use crate::terminal::write_stdout;

const WORKSPACES_A_NOTE: usize = 100;

#[derive(clap::Args)]
#[command(after_help = "Stop the server first. If a migration is cut short, run it again.")]
pub(super) struct Args {
    /// Let this machine serve alone again, from where it was when it moved. Stop the cluster first
    #[arg(long)]
    undo: bool,
}

pub(super) async fn execute(Args { undo }: Args) -> Result<Exit, CliError> {
    let mut reporter = Reporter::new(false);
    let (home, config) = reporter.load_config()?;
    if Standing::of(home.data_dir()).await? == Standing::Nothing {
        return Err(super::no_server_in(&home));
    }
    let _lock = HomeLock::take(&home).await.map_err(|error| match error {
        EngineError::HomeInUse(folder) => CliError::failed(
            format!("{} is in use", folder.display()),
            "Stop the server, worker or migration that runs there, then try again.",
        ),
        error => error.into(),
    })?;
    let local = Store::open(home.data_dir()).await?;
    let done = match undo {
        true => take_back(&local).await,
        false => migrate(&home, &config, &local).await,
    };
    local.close().await;
    reporter.note(done?);
    Ok(Exit::Done)
}

async fn take_back(local: &Store) -> Result<&'static str, CliError> {
    Ok(match Migration::undo(local).await? {
        true => {
            "This machine can serve alone again, once config.toml has no [cluster] table. It knows \
             nothing of what the cluster did, and repeats any work that was waiting when it moved."
        }
        false => "This server has not moved, so nothing was changed.",
    })
}

async fn migrate(home: &Home, config: &Config, local: &Store) -> Result<&'static str, CliError> {
    let Some((settings, shared)) = config.cluster().zip(drover_runner::shared_settings(config)?)
    else {
        let message = format!("{} has no [cluster] table", home.config_file().display());
        return Err(CliError::usage(message, "Add one, with `temporal_url` and `storage_url`."));
    };
    // Before connecting, which binds an empty database to the key that it is given.
    check_key(home, settings, &shared)?;
    drover_engine::check_temporal(config).await?;
    local.check().await?;

    let cluster = Store::connect(&shared).await?;
    let moved = match Migration::begin(local, &cluster).await? {
        None => Ok("This server has moved already."),
        Some(migration) => {
            let copied = copy(migration, &Workspaces::new(home, config), &cluster).await;
            copied.map_err(unfinished).map(|()| {
                "The server has moved, and nothing here was deleted. Start `drover serve` and \
                 `drover worker`."
            })
        }
    };
    cluster.close().await;
    moved
}

async fn copy(
    migration: Migration<'_>,
    workspaces: &Workspaces,
    cluster: &Store,
) -> Result<(), CliError> {
    migration.copy_rows(print_count).await?;
    print_count("bots' folders", migration.copy_bots_files().await?);
    print_count("workspaces", copy_workspaces(workspaces, cluster).await? as u64);
    Ok(migration.finish().await?)
}

async fn copy_workspaces(workspaces: &Workspaces, cluster: &Store) -> Result<usize, CliError> {
    let progress = Mutex::new((0_usize, None));
    let begin = |agent: &AgentId| {
        let mut progress = progress.lock().unwrap_or_else(PoisonError::into_inner);
        let (done, _) = *progress;
        if done > 0 && done.is_multiple_of(WORKSPACES_A_NOTE) {
            Reporter::new(false).note(format!("{done} workspaces so far."));
        }
        *progress = (done + 1, Some(agent.clone()));
    };
    let uploaded = workspaces.upload_home(cluster, &begin).await;
    let (_, last) = progress.into_inner().unwrap_or_else(PoisonError::into_inner);
    uploaded.map_err(|error| match (CliError::from(error), last) {
        (error, Some(agent)) => {
            CliError { message: format!("at the workspace of {agent}, {}", error.message), ..error }
        }
        (error, None) => error,
    })
}

/// A reader that has left is no reason to stop half way.
fn print_count(what: &str, count: u64) {
    if count > 0 {
        let _ = write_stdout(&format!("{count:>10}  {what}\n"));
    }
}

fn check_key(home: &Home, settings: &ClusterSettings, shared: &Shared) -> Result<(), CliError> {
    let [name, ..] = Store::file_names();
    let (file, variable) = (home.data_dir().join(name), &settings.secret_key_env);
    let key = fs::read_to_string(&file).map_err(|error| {
        let help = "Put back the key that belongs to this database, from a backup.";
        CliError::failed(format!("cannot read {}: {error}", file.display()), help)
    })?;
    if key.trim() == shared.secret_key.trim() {
        return Ok(());
    }
    let quoted = file.display().to_string().replace('\'', r"'\''");
    Err(CliError::usage(
        format!("{variable} is not the key that this server's secrets are encrypted with"),
        format!(
            "Give it the same value here and on every front and worker:\n\
             export {variable}=\"$(cat '{quoted}')\""
        ),
    ))
}

fn unfinished(error: CliError) -> CliError {
    let next = "Nothing is lost. Run `drover migrate` again to go on, or `drover migrate --undo` \
                to serve from this machine.";
    let help = error.help.map_or_else(|| next.to_owned(), |help| format!("{help}\n{next}"));
    CliError { help: Some(help), ..error }
}

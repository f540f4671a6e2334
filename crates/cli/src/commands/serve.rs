//! `drover serve`: cloud agents behind an HTTP API, alone or as a cluster's front.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use drover_automation::Automations;
use drover_bot::{Registry, Saved};
use drover_engine::Engine;
use drover_runner::Runner;
use drover_server::Server;
use drover_store::Store;
use drover_workspace::Workspaces;

use crate::client::variable;
use crate::error::{CliError, Exit};
use crate::serving::{self, announce, parse_address};
use crate::signals::Signals;

const SHORTEST_GOOD_KEY: usize = 16;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An IP address and port, or a port on loopback; 0 picks a free one [default: `listen` under
    /// [server] in config.toml, else 127.0.0.1:7433]
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address)]
    listen: Option<SocketAddr>,
    /// Serve the bot in this folder, as the team's. Repeat it for more
    #[arg(long = "bot", value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    bots: Vec<PathBuf>,
}

pub(crate) async fn execute(args: Args) -> Result<Exit, CliError> {
    let (home, config) = serving::load()?;
    let signals = Signals::listen()?;
    let (listener, address) = serving::bind(args.listen.unwrap_or(config.server().listen))?;
    if !address.ip().is_loopback() {
        tracing::warn!(
            "{address} is not loopback, and keys cross it in the clear without a TLS proxy"
        );
    }
    let is_front = config.cluster().is_some();
    serving::check_sandbox(&config, !is_front).await?;

    let (runner, home_lock) = serving::open(home, config, address).await?;
    make_first_key(runner.store()).await?;
    serve_folders(&runner, &args.bots).await?;
    let engine = match is_front {
        true => Engine::front(Arc::clone(&runner), home_lock).await?,
        false => Engine::start(Arc::clone(&runner), home_lock).await?,
    };
    let automations = Automations::start(engine.clone()).await?;
    let server = Server::new(engine, automations.clone(), address)?;
    tracing::info!(%address, version = env!("CARGO_PKG_VERSION"), "ready");
    let dashboard = runner.config().server().public_url.clone();
    let dashboard = dashboard.unwrap_or_else(|| own_url(address));
    announce(&format!("Listening on http://{address}\nThe dashboard is at {dashboard}"))?;

    server.serve(listener, signals.leaving().cancelled()).await;
    automations.stop().await;
    runner.close().await;
    tracing::info!("stopped");
    Ok(Exit::Done)
}

/// A browser will not open 0.0.0.0.
fn own_url(address: SocketAddr) -> String {
    match address.ip().is_unspecified() {
        true => format!("http://localhost:{}", address.port()),
        false => format!("http://{address}"),
    }
}

async fn make_first_key(store: &Store) -> Result<(), CliError> {
    let given = variable("DROVER_ADMIN_KEY");
    let given = given.as_deref();
    if let Some(key) = store.first_key(given).await? {
        announce(&format!("The admin's key, shown only this once: {key}"))?;
    }
    match given {
        Some(key) if store.authenticate(key).await?.is_none() => {
            tracing::warn!("DROVER_ADMIN_KEY is not a valid key: only a first start reads it");
        }
        Some(key) if key.len() < SHORTEST_GOOD_KEY => {
            tracing::warn!("DROVER_ADMIN_KEY is short enough to be guessed");
        }
        _ => {}
    }
    Ok(())
}

async fn serve_folders(runner: &Runner, dirs: &[PathBuf]) -> Result<(), CliError> {
    let (store, config) = (runner.store(), runner.config());
    let workspaces = &Workspaces::new(runner.home(), config);
    let registry = Registry { store, config, workspaces, hosts: runner.hosts() };
    for Saved { record, key, warnings } in registry.serve_folders(dirs).await? {
        let name = &record.name;
        tracing::info!(bot = name, revision = record.revision, "serving a bot");
        warnings.iter().for_each(|warning| tracing::warn!(bot = name, "{warning}"));
        if let Some(key) = key {
            announce(&format!("The key of /hooks/bots/{name}, shown only this once: {key}"))?;
        }
    }
    Ok(())
}

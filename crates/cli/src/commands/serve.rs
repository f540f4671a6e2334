//! `drover serve`: cloud agents behind an HTTP API.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use drover_automation::Automations;
use drover_bot::{Registry, Saved};
use drover_config::LogFormat;
use drover_engine::{Engine, HomeLock};
use drover_runner::Runner;
use drover_server::Server;
use drover_store::Store;
use drover_workspace::Workspaces;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::error::{CliError, Exit, delivered};
use crate::signals::Signals;

const BACKLOG: u32 = 4096;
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
    let home = drover_config::Home::from_env()?;
    let config = drover_config::Config::load(&home)?;
    start_logging(config.server().log_format)?;
    for warning in config.warnings().iter().chain(&config.server_warnings()) {
        tracing::warn!("{warning}");
    }
    let signals = Signals::listen()?;
    widen_limits();

    let wanted = args.listen.unwrap_or(config.server().listen);
    let (listener, address) = listen(wanted).map_err(|cause| {
        let message = format!("cannot listen on {wanted}: {cause}");
        CliError::failed(message, "Choose another address with --listen.")
    })?;
    if !address.ip().is_loopback() {
        tracing::warn!(
            "{address} is not loopback, and keys cross it in the clear without a TLS proxy"
        );
    }

    let resources: Vec<_> = config.environments().iter().map(|it| it.resources).collect();
    for warning in drover_sandbox::check_server(&resources).await? {
        tracing::warn!("{warning}");
    }
    for environment in config.environments() {
        let checked = environment.vm.as_ref().map_or(Ok(None), drover_sandbox::check_vm);
        if let Some(warning) = checked.unwrap_or_else(|error| Some(error.to_string())) {
            tracing::warn!(environment = environment.name, "{warning}");
        }
    }
    drover_sandbox::expect_many()?;

    let runner = Arc::new(Runner::open(home, config).await?.served_at(address));
    let home_lock = HomeLock::take(runner.home()).await?;
    make_first_key(runner.store()).await?;
    serve_folders(&runner, &args.bots).await?;
    let engine = Engine::start(Arc::clone(&runner), home_lock).await?;
    let automations = Automations::start(engine.clone()).await?;
    let server = Server::new(engine, automations, address)?;
    tracing::info!(%address, version = env!("CARGO_PKG_VERSION"), "ready");
    let dashboard = runner.config().server().public_url.clone();
    let dashboard = dashboard.unwrap_or_else(|| own_url(address));
    announce(&format!("Listening on http://{address}\nThe dashboard is at {dashboard}"))?;

    server.serve(listener, signals.leaving().cancelled()).await;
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
    let given = std::env::var("DROVER_ADMIN_KEY").ok();
    let given = given.as_deref().map(str::trim).filter(|key| !key.is_empty());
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

pub(super) fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    match text.strip_prefix("localhost:").unwrap_or(text).parse::<u16>() {
        Ok(port) => Ok((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => text.parse().map_err(|_| "write it as 127.0.0.1:7433, [::1]:7433 or 7433"),
    }
}

pub(crate) fn listen(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    let address = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, address))
}

/// On stdout, apart from the log.
fn announce(line: &str) -> Result<(), CliError> {
    delivered(writeln!(io::stdout(), "{line}"))
}

fn start_logging(format: LogFormat) -> Result<(), CliError> {
    let level = std::env::var("DROVER_LOG").ok().filter(|level| !level.is_empty());
    let level = level.map_or(Ok(Level::INFO), |level| level.parse()).map_err(|_| {
        CliError::usage("DROVER_LOG is not a level", "Set it to error, warn, info or debug.")
    })?;
    // Libraries' lines may hold addresses, headers and queries.
    let log = tracing_subscriber::registry().with(Targets::new().with_target("drover", level));
    // Reporting that stderr is full would panic.
    let lines = tracing_subscriber::fmt::layer().log_internal_errors(false);
    let lines = lines.with_writer(io::stderr).with_target(false);
    match format {
        LogFormat::Text => log.with(lines).init(),
        LogFormat::Json => log.with(lines.json().flatten_event(true).with_span_list(false)).init(),
    }
    Ok(())
}

pub(crate) fn widen_limits() {
    // Each run and each stream holds descriptors. Some systems refuse their own hard limit.
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = [maximum.unwrap_or(u64::MAX).min(1 << 20), 10_240].into_iter();
    let _ = wanted
        .filter(|&soft| current.is_some_and(|current| current < soft))
        .any(|soft| setrlimit(Resource::Nofile, Rlimit { current: Some(soft), maximum }).is_ok());
    // With a handler, a write past the limit on file size fails instead of ending the process.
    let _ = signal(SignalKind::from_raw(signal_hook::consts::SIGXFSZ));
}

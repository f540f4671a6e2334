//! How a process that serves gets ready: its log, its limits, its socket and its store.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use drover_config::{Config, Home, LogFormat};
use drover_engine::HomeLock;
use drover_runner::Runner;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::error::{CliError, delivered};
use crate::terminal::write_stdout;

const BACKLOG: u32 = 4096;

pub(crate) fn load() -> Result<(Home, Config), CliError> {
    let home = Home::from_env()?;
    let config = Config::load(&home)?;
    start_logging(config.server().log_format)?;
    for warning in config.warnings().iter().chain(&config.server_warnings()) {
        tracing::warn!("{warning}");
    }
    widen_limits();
    Ok((home, config))
}

pub(crate) fn bind(wanted: SocketAddr) -> Result<(TcpListener, SocketAddr), CliError> {
    listen(wanted).map_err(|cause| {
        let message = format!("cannot listen on {wanted}: {cause}");
        CliError::failed(message, "Choose another address with --listen.")
    })
}

/// A front has sandboxes only for git and for bots' code, which no environment applies to.
pub(crate) async fn check_sandbox(config: &Config, runs_agents: bool) -> Result<(), CliError> {
    let environments = if runs_agents { config.environments() } else { &[] };
    let resources: Vec<_> = environments.iter().map(|it| it.resources).collect();
    for warning in drover_sandbox::check_server(&resources).await? {
        tracing::warn!("{warning}");
    }
    for environment in environments {
        let checked = environment.vm.as_ref().map_or(Ok(None), drover_sandbox::check_vm);
        if let Some(warning) = checked.unwrap_or_else(|error| Some(error.to_string())) {
            tracing::warn!(environment = environment.name, "{warning}");
        }
    }
    Ok(drover_sandbox::expect_many()?)
}

/// `address` goes into links, unless `public_url` is set.
pub(crate) async fn open(
    home: Home,
    config: Config,
    address: SocketAddr,
) -> Result<(Arc<Runner>, HomeLock), CliError> {
    if config.cluster().is_some() && config.server().public_url.is_none() {
        tracing::warn!(
            "links in comments and messages will be wrong until `server.public_url` is set"
        );
    }
    // First, or a migration could end between the look at the store and the lock.
    let home_lock = HomeLock::take(&home).await?;
    let runner = Arc::new(Runner::open_server(home, config).await?.served_at(address));
    Ok((runner, home_lock))
}

pub(crate) fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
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

/// On stdout, apart from the log. It is one write, so whoever has read its first line has all.
pub(crate) fn announce(lines: &str) -> Result<(), CliError> {
    delivered(write_stdout(&format!("{lines}\n")))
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
    // Colours would be on whenever another crate asks for that feature.
    let lines = lines.with_writer(io::stderr).with_target(false).with_ansi(false);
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

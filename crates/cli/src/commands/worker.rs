//! `drover worker`: makes the attempts at a cluster's runs.

use std::net::SocketAddr;
use std::sync::Arc;

use drover_automation::Automations;
use drover_config::{DEFAULT_POOL, check_pool_name};
use drover_engine::{Engine, EngineError, WorkerOptions};
use drover_server::WorkerServer;
use reqwest::Url;

use crate::error::{CliError, Exit};
use crate::serving::{self, announce, parse_address};
use crate::signals::Signals;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Take the runs that ask for this pool
    #[arg(long, value_name = "NAME", default_value = DEFAULT_POOL, value_parser = parse_pool)]
    pool: String,
    /// Where it answers health checks, and fronts that show its desktops and ports; 0 picks a free
    /// port
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7434")]
    #[arg(value_parser = parse_address)]
    listen: SocketAddr,
    /// The address by which fronts reach it, as http://HOST:PORT [default: that of --listen]
    #[arg(long, value_name = "URL", value_parser = parse_origin)]
    advertise: Option<String>,
}

pub(crate) async fn execute(args: Args) -> Result<Exit, CliError> {
    let (home, config) = serving::load()?;
    if config.cluster().is_none() {
        return Err(EngineError::NotACluster.into());
    }
    if args.listen.ip().is_unspecified() && args.advertise.is_none() {
        let message = format!("fronts cannot reach this worker at {}", args.listen.ip());
        return Err(CliError::usage(message, "Say where they can, with --advertise."));
    }
    let signals = Signals::listen()?;
    let (listener, address) = serving::bind(args.listen)?;
    serving::check_sandbox(&config, true).await?;

    let front = config.server().listen;
    let (runner, home_lock) = serving::open(home, config, front).await?;
    let url = args.advertise.unwrap_or_else(|| format!("http://{address}"));
    let options = WorkerOptions { pool: args.pool, url };
    let engine = Engine::worker(Arc::clone(&runner), home_lock, options).await?;
    let automations = Automations::start(engine.clone()).await?;
    let server = WorkerServer::new(engine, automations.clone(), address)?;
    tracing::info!(%address, version = env!("CARGO_PKG_VERSION"), "ready");
    announce(&format!("Listening on http://{address}"))?;

    server.serve(listener, signals.leaving().cancelled()).await;
    automations.stop().await;
    runner.close().await;
    tracing::info!("stopped");
    Ok(Exit::Done)
}

fn parse_pool(name: &str) -> Result<String, &'static str> {
    check_pool_name(name).map(|()| name.to_owned())
}

fn parse_origin(text: &str) -> Result<String, &'static str> {
    let url = Url::parse(text).ok().filter(|url| url.scheme() == "http");
    let origin = url.map(|url| (url.origin().ascii_serialization(), url));
    let origin = origin.filter(|(origin, url)| url.as_str() == format!("{origin}/"));
    origin.map(|it| it.0).ok_or("write it as http://10.0.0.7:7434")
}

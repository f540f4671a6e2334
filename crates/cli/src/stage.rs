//! The temporary server for one bot folder, with the user's model settings and a state of its own.

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Deref;
use std::path::{Path, PathBuf};

use drover_automation::Mode;
use drover_bot::Loaded;
use drover_config::{Config, Home};
use drover_runner::Runner;
use drover_server::{Demo, Load, Playground, Server};
use drover_store::NewKey;
use jiff::Timestamp;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::client::Client;
use crate::error::CliError;
use crate::serving::{bind, widen_limits};

pub(crate) struct StageOptions {
    pub dir: PathBuf,
    pub mode: Mode,
    /// Absent: a free port on loopback.
    pub listen: Option<SocketAddr>,
    /// Absent: a temporary folder.
    pub state: Option<PathBuf>,
    /// Absent: the user's.
    pub config: Option<Config>,
}

impl StageOptions {
    /// Every write is captured.
    pub(crate) fn trial(dir: &Path) -> Self {
        let mode = Mode::Trial { captured: true };
        Self { dir: dir.to_owned(), mode, listen: None, state: None, config: None }
    }
}

/// Where a stage listens, and a folder that goes when it does.
pub(crate) struct Site {
    pub address: SocketAddr,
    listener: TcpListener,
    scratch: TempDir,
}

impl Site {
    /// With no address, a free port on loopback.
    pub(crate) fn open(wanted: Option<SocketAddr>) -> Result<Self, CliError> {
        let scratch = drover_bot::private_folder("drover-");
        let scratch = scratch.map_err(|error| CliError::io("make a temporary folder", &error))?;
        widen_limits();
        let wanted = wanted.unwrap_or((Ipv4Addr::LOCALHOST, 0).into());
        let (listener, address) = bind(wanted)?;
        Ok(Self { address, listener, scratch })
    }

    pub(crate) fn scratch(&self) -> &Path {
        self.scratch.path()
    }
}

pub(crate) struct Stage {
    core: drover_automation::Stage,
    pub url: String,
    /// An admin's.
    pub key: String,
    /// What the playground says of the folder.
    pub loads: watch::Sender<Load>,
    stopping: CancellationToken,
    serving: JoinHandle<()>,
    _scratch: TempDir,
}

impl Deref for Stage {
    type Target = drover_automation::Stage;

    fn deref(&self) -> &Self::Target {
        &self.core
    }
}

impl Stage {
    pub(crate) async fn start(options: StageOptions) -> Result<Self, CliError> {
        let StageOptions { dir, mode, listen: wanted, state, config } = options;
        let config = match config {
            Some(config) => config,
            None => Config::load(&Home::from_env()?)?,
        };
        let site = Site::open(wanted)?;
        let home = Home::at(state.unwrap_or_else(|| site.scratch().to_owned()));
        let runner = Runner::open(home, config).await?.served_at(site.address);
        let Loaded { bot, warnings } = runner.hosts().load_folder(&dir).await?;
        let mut core = drover_automation::Stage::start(runner, bot, &dir, mode).await?;
        core.warnings.extend(warnings.iter().map(ToString::to_string));
        Self::serve(core, site, None).await
    }

    pub(crate) async fn serve(
        core: drover_automation::Stage,
        Site { address, listener, scratch }: Site,
        demo: Option<Demo>,
    ) -> Result<Self, CliError> {
        let store = core.engine.store();
        let (user, name) = (store.find_user("admin").await?.id, "temporary".to_owned());
        let (_, key) = store.create_key(None, NewKey { user, name, expires_at: None }).await?;

        let mut server = Server::new(core.engine.clone(), core.automations.clone(), address)?;
        let is_dev = core.automations.mode() == Mode::Dev;
        if (is_dev || demo.is_some()) && address.ip().is_loopback() {
            server = server.open_to_this_machine(&key);
        }
        let load = Load { at: Timestamp::now(), warnings: core.warnings.clone(), error: None };
        let loads = watch::Sender::new(load);
        if is_dev {
            let bot = core.bot.clone();
            server = server.with_playground(Playground { bot, loads: loads.subscribe() });
        }
        if let Some(demo) = demo {
            server = server.with_demo(demo);
        }
        let stopping = CancellationToken::new();
        let serving = tokio::spawn(server.serve(listener, stopping.clone().cancelled_owned()));
        let url = format!("http://{address}");
        Ok(Self { core, url, key, loads, stopping, serving, _scratch: scratch })
    }

    pub(crate) fn client(&self) -> Result<Client, CliError> {
        Client::at(&self.url, Some(self.key.clone()))
    }

    pub(crate) async fn stop(self) {
        self.core.halt().await;
        self.stopping.cancel();
        let _ = self.serving.await;
        self.core.runner.close().await;
    }
}

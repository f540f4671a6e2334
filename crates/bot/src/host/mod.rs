//! Runs a bot's code: one confined Node process, which starts when it is needed.

mod error;
mod hosts;
mod install;
mod link;
mod log;
mod node;
mod process;
mod scribe;
mod tools;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use drover_config::Config;
use drover_sandbox::{Egress, Spec};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{OnceCell, watch};

pub use self::error::{Failure, HostError};
pub use self::hosts::Hosts;
use self::link::Link;
pub use self::link::{Callbacks, Lease, NoCallbacks};
pub use self::log::{BotLog, Fault};
pub use self::node::Node;
pub use self::tools::{Content, Judgement, ToolCall, ToolOutcome};
use crate::Bot;
use crate::compile::Compiled;

const TIME_TO_START: Duration = Duration::from_secs(30);
const RETIRED: &str = "was no longer needed";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Confinement {
    /// With the secrets and hosts that the bot declares.
    #[default]
    Declared,
    /// With none.
    Isolated,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Launch {
    pub node_modules: Option<PathBuf>,
    /// Of these, the process gets those that its confinement allows.
    pub secrets: BTreeMap<String, String>,
    pub confinement: Confinement,
}

impl Launch {
    fn within(mut self, bot: &Bot) -> Self {
        let is_declared = self.confinement == Confinement::Declared;
        self.secrets
            .retain(|name, _| is_declared && bot.manifest.hosting.secret_names.contains(name));
        self
    }
}

/// Dropping it ends its process.
pub struct Host {
    config: Arc<Config>,
    bot: Bot,
    launch: Launch,
    log: BotLog,
    compiled: Arc<OnceCell<Arc<Compiled>>>,
    starting: tokio::sync::Mutex<()>,
    link: Mutex<Option<Arc<Link>>>,
    egress: Mutex<Option<Egress>>,
    running: watch::Sender<()>,
    /// Set if it serves one run, and sees that run's workspace.
    workspace: Option<Spec>,
}

impl Host {
    pub(crate) fn new(
        hosts: &Hosts,
        bot: &Bot,
        launch: Launch,
        log: BotLog,
        compiled: Option<Arc<Compiled>>,
    ) -> Self {
        Self {
            config: Arc::clone(hosts.config()),
            bot: bot.clone(),
            launch: launch.within(bot),
            log,
            compiled: Arc::new(OnceCell::new_with(compiled)),
            starting: Default::default(),
            link: Mutex::default(),
            egress: Mutex::default(),
            running: hosts.running.clone(),
            workspace: None,
        }
    }

    /// Another like it, whose process shares the disk of `workspace` and nothing else of it.
    pub fn beside(&self, workspace: Spec) -> Arc<Self> {
        Arc::new(Self {
            config: Arc::clone(&self.config),
            bot: self.bot.clone(),
            launch: self.launch.clone(),
            log: self.log.clone(),
            compiled: self.compiled.clone(),
            starting: Default::default(),
            link: Mutex::default(),
            egress: Mutex::default(),
            running: self.running.clone(),
            workspace: Some(workspace),
        })
    }

    pub fn bot(&self) -> &Bot {
        &self.bot
    }

    /// Those that its process has, by name.
    pub fn secrets(&self) -> &BTreeMap<String, String> {
        &self.launch.secrets
    }

    /// Whether a process that started now, when the bot has these secrets, would get the same.
    pub fn is_current_with(&self, secrets: BTreeMap<String, String>) -> bool {
        Launch { secrets, ..self.launch.clone() }.within(&self.bot) == self.launch
    }

    /// Dropping the future cancels the request.
    pub async fn request<R: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
        callbacks: Arc<dyn Callbacks>,
        limit: Option<Duration>,
    ) -> Result<R, HostError> {
        self.request_lasting(method, params, callbacks, limit).await.map(|(result, _)| result)
    }

    /// The code may go on calling back for as long as the lease is kept.
    pub async fn request_lasting<R: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
        callbacks: Arc<dyn Callbacks>,
        limit: Option<Duration>,
    ) -> Result<(R, Lease), HostError> {
        let garbled = |error: serde_json::Error| HostError::Garbled(error.to_string());
        let (params, link) = (serde_json::to_value(params).map_err(garbled)?, self.link().await?);
        // So that each request hears of the connections that are refused during it.
        lock(&self.egress).iter().for_each(Egress::forget_answers);
        let (result, lease) = link.request(method, params, callbacks, limit).await?;
        Ok((serde_json::from_value(result).map_err(garbled)?, lease))
    }

    /// Starts the process ahead of its first use, which then reports any failure.
    pub fn start_ahead(self: &Arc<Self>) {
        let host = Arc::clone(self);
        tokio::spawn(async move { drop(host.link().await) });
    }

    async fn link(&self) -> Result<Arc<Link>, HostError> {
        let _alone = self.starting.lock().await;
        if let Some(link) = lock(&self.link).clone().filter(|link| !link.has_ended()) {
            return Ok(link);
        }
        let link = Box::pin(process::start(self)).await?;
        *lock(&self.link) = Some(Arc::clone(&link));
        // So that Node's start is not taken from a request's time.
        link.request("ping", Value::Null, Arc::new(NoCallbacks), Some(TIME_TO_START)).await?;
        Ok(link)
    }

    fn declared_hosts(&self) -> &[String] {
        match self.launch.confinement {
            Confinement::Declared => &self.bot.manifest.hosting.egress_domains,
            Confinement::Isolated => &[],
        }
    }

    fn stop(&self) {
        let link = lock(&self.link).take();
        link.inspect(|link| link.end(RETIRED.to_owned()));
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Whatever these locks guard stays whole if a holder panics.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

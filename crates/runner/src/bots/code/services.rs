//! What a bot's code is given beyond its own files: its process, and whoever answers its calls.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use drover_agent::Log;
use drover_bot::{Bot, Callbacks, Confinement, Host, HostError, Hosts, Launch, own_node_modules};
use drover_protocol::{AgentId, Assignment, CallId, RunId, UserId};
use drover_store::outlast;
use serde_json::Value;

use crate::CloudRunner;

/// Sessions and `ctx.host` belong to those who start runs, and so come from above.
#[async_trait]
pub trait BotServices: Send + Sync {
    /// The agent as its bot's code knows it: a `SessionInfo`.
    async fn session(&self, agent: &AgentId) -> Option<Value>;

    fn for_tool(&self, caller: ToolCaller) -> Arc<dyn Callbacks>;
}

/// One call of a bot's tool in a run.
#[derive(Clone)]
pub struct ToolCaller {
    /// Fenced by the attempt.
    pub server: CloudRunner,
    pub bot: Bot,
    pub assignment: Assignment,
    pub agent: AgentId,
    pub run: RunId,
    pub owner: UserId,
    pub tool: String,
    pub call_id: CallId,
    pub log: Arc<dyn Log>,
    /// Unlike that of any other call of the agent.
    pub serial: u64,
    pub confinement: Confinement,
}

impl CloudRunner {
    pub fn hosts(&self) -> &Hosts {
        self.runner.hosts()
    }

    pub fn serve_bots_with(&self, services: Arc<dyn BotServices>) {
        let _ = self.bot_services.set(services);
    }

    /// Its process starts with the first request.
    pub async fn host_of(
        &self,
        name: &str,
        revision: u32,
        confinement: Confinement,
    ) -> Result<Arc<Host>, HostError> {
        let (store, hosts) = (self.store(), self.hosts());
        let bot = match hosts.bot(name, revision) {
            Some(bot) => bot,
            None => outlast(|| store.bot_revision(name, revision)).await?.into(),
        };
        let node_modules = self.node_modules(&bot).await?;
        let secrets = outlast(|| store.bot_secrets(name)).await?;
        Ok(hosts.shared(&bot, revision, Launch { node_modules, secrets, confinement }))
    }

    pub(super) async fn node_modules(&self, bot: &Bot) -> Result<Option<PathBuf>, HostError> {
        let record = outlast(|| self.store().bot(&bot.name)).await?;
        // A served folder is on a front's disk, and may not be on this one.
        let is_here = |folder: &String| !self.store().is_shared() || Path::new(folder).is_dir();
        Ok(match record.and_then(|record| record.folder).filter(is_here) {
            Some(folder) => own_node_modules(Path::new(&folder)),
            // A deploy has installed them, but a backup does not hold them.
            None => (self.hosts().install(&bot.files).await)
                .map_err(|problem| HostError::Start(problem.to_string()))?,
        })
    }
}

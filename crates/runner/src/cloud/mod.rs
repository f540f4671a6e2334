//! A server's runs, and what all of them share.

mod admission;
mod attaching;
mod attempt;
mod export;
mod inbox;
mod limits;
mod logins;
mod losses;
mod outage;
mod outside;
mod proposing;
mod results;
mod secrets;
mod setup;
mod snapshots;

use std::sync::Arc;

use drover_config::Config;
use drover_connectors::Connectors;
use drover_protocol::{AgentId, UserId};
use drover_store::{Cloud, RunRecord, Store};
use drover_workspace::Workspaces;
use tokio::sync::{SetOnce, watch};

pub use self::admission::Rejection;
pub(crate) use self::proposing::Proposal;
use self::secrets::Secrets;
pub(crate) use self::snapshots::Pacer;
use crate::bots::Duty;
use crate::live::LiveWorkspaces;
use crate::log::RunLog;
use crate::outbox::Mailbox;
use crate::redact::Redactor;
use crate::{BotServices, LiveWorkspace, Runner};

/// Clones share everything.
#[derive(Clone)]
pub struct CloudRunner {
    pub(crate) runner: Arc<Runner>,
    workspaces: Workspaces,
    /// Within an attempt or a term, it is fenced by that.
    store: Store,
    connectors: Connectors,
    live: LiveWorkspaces,
    pub(crate) bot_services: Arc<SetOnce<Arc<dyn BotServices>>>,
}

/// What an attempt knows before it has a workspace.
pub(crate) struct Job {
    name: String,
    pub(crate) cloud: Cloud,
    pub(crate) run: RunRecord,
    /// Set for a bot's run.
    duty: Option<Arc<Duty>>,
    secrets: Secrets,
    redactor: Arc<Redactor>,
    pub(crate) log: Arc<RunLog>,
    pub(crate) mailbox: Mailbox,
    /// True while it waits for the object store or the database.
    is_stuck: watch::Sender<bool>,
}

impl CloudRunner {
    pub fn new(runner: Arc<Runner>) -> Self {
        let connectors = Connectors::new(runner.config());
        let tokens = outside::git_tokens(connectors.clone());
        let workspaces = Workspaces::with_tokens(runner.home(), runner.config(), Some(tokens));
        Self {
            workspaces: workspaces.shared_through(runner.store()),
            store: runner.store().clone(),
            connectors,
            live: LiveWorkspaces::default(),
            bot_services: Arc::default(),
            runner,
        }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn config(&self) -> &Config {
        self.runner.config()
    }

    pub fn workspaces(&self) -> &Workspaces {
        &self.workspaces
    }

    pub fn live_workspace(&self, agent: &AgentId) -> Option<LiveWorkspace> {
        self.live.get(agent)
    }

    /// A sandbox that lingers holds its workspace, so whoever needs that calls this first.
    pub async fn stop_lingering(&self, agent: &AgentId) {
        self.live.stop_lingering(agent).await;
    }

    pub async fn stop_lingering_of(&self, owner: UserId) {
        self.live.stop_lingering_of(owner).await;
    }

    /// For one bot's agents, or all.
    pub async fn stop_all_lingering(&self, bot: Option<&str>) {
        self.live.stop_all_lingering(bot).await;
    }
}

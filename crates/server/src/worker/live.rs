//! An agent's live workspace, in this process or on a worker.

use std::time::Duration;

use drover_engine::{LiveStatus, Role};
use drover_protocol::AgentId;
use drover_store::AgentRecord;
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use super::calls::{self, Call, Channel, Pipe};
use super::link::Link;
use crate::app::App;
use crate::error::ApiError;

/// For a worker's clock, and for the time from a run's end until its sandbox begins to linger.
const MARGIN: Duration = Duration::from_secs(300);

/// It checks no permission. It stays with the worker that the agent had when it was made.
#[derive(Clone)]
pub(crate) struct Live {
    app: App,
    agent: AgentId,
    /// `None` if the workspace is here or nowhere.
    worker: Option<Link>,
}

impl Live {
    pub(crate) async fn of(app: &App, agent: &AgentRecord) -> Result<Self, ApiError> {
        let mut worker = None;
        if app.engine.role() == Role::Front && may_be_live(app, agent).await? {
            let found = app.store().worker_of(&agent.id).await?;
            worker = found.map(|worker| Link::new(&worker.url, app.signing_key.clone()));
        }
        Ok(Self { app: app.clone(), agent: agent.id.clone(), worker })
    }

    /// `None` unless it is running, on a machine that answers.
    pub(crate) async fn status(&self) -> Option<LiveStatus> {
        self.call(Call::Status).await.unwrap_or_else(|error| {
            tracing::warn!(agent = %self.agent, cause = error.message, "cannot see a workspace");
            None
        })
    }

    /// The status, once it is no longer `seen` or a few seconds have passed.
    pub(crate) async fn change(
        &self,
        seen: Option<LiveStatus>,
    ) -> Result<Option<LiveStatus>, ApiError> {
        self.call(Call::Change(seen)).await
    }

    /// `None` unless it is running.
    pub(crate) async fn ports(&self) -> Result<Option<Vec<u16>>, ApiError> {
        self.call(Call::Ports).await
    }

    pub(crate) async fn take_control(&self, by: &str) -> Result<(), ApiError> {
        self.call(Call::TakeControl { by: by.to_owned() }).await
    }

    pub(crate) async fn input(&self, by: &str, json: &str) -> Result<(), ApiError> {
        self.call(Call::Input { by: by.to_owned(), json: json.to_owned() }).await
    }

    pub(crate) async fn hand_back(&self, by: &str) -> Result<(), ApiError> {
        self.call(Call::HandBack { by: by.to_owned() }).await
    }

    /// A line for each JPEG, in base64. It never starts a desktop.
    pub(crate) async fn pictures(&self) -> Result<Pipe, ApiError> {
        self.open(Channel::Pictures).await
    }

    /// A TCP connection to the workspace's loopback.
    pub(crate) async fn connect(&self, port: u16) -> Result<Pipe, ApiError> {
        self.open(Channel::Port(port)).await
    }

    /// Returns if the worker stops answering, which a [`Pipe`] alone may never show.
    pub(crate) async fn lost(&self) -> ApiError {
        match &self.worker {
            Some(worker) => worker.lost().await,
            None => std::future::pending().await,
        }
    }

    async fn call<T: DeserializeOwned>(&self, call: Call) -> Result<T, ApiError> {
        let answer = match &self.worker {
            Some(worker) => worker.call(&self.agent, &call).await?,
            None => calls::answer(&self.app.engine, &self.agent, call).await?,
        };
        serde_json::from_value(answer).map_err(ApiError::internal)
    }

    async fn open(&self, channel: Channel) -> Result<Pipe, ApiError> {
        match &self.worker {
            Some(worker) => worker.open(&self.agent, &channel).await,
            None => calls::open(&self.app.engine, &self.agent, channel).await,
        }
    }
}

/// An old agent's worker has often gone, and asking it would hold up the page.
async fn may_be_live(app: &App, agent: &AgentRecord) -> Result<bool, ApiError> {
    if !agent.status.has_ended() {
        return Ok(true);
    }
    let ended_at = app.store().run(&agent.latest_run_id).await?.updated_at;
    let gone_at = ended_at.checked_add(app.config().server().linger.saturating_add(MARGIN));
    Ok(Timestamp::now() < gone_at.unwrap_or(Timestamp::MAX))
}

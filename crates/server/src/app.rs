//! What every request shares.

use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use drover_automation::Automations;
use drover_config::Config;
use drover_engine::Engine;
use drover_protocol::{AgentId, Outcome, RunId};
use drover_sandbox::Courier;
use drover_store::{AgentRecord, AuditEntry, Cloud, RunRecord, Signal, Store, StoreError};
use futures_util::future::join_all;
use ring::hmac;
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;

use crate::auth::Caller;
use crate::bots::evals::Runs;
use crate::changes::Change;
use crate::error::{ApiError, Code};
use crate::limits::{OpenStreams, RequestRates, StreamSlot};
use crate::metrics::Requests;
use crate::{Demo, Playground};

#[derive(Clone)]
pub(crate) struct App(Arc<Shared>);

pub(crate) struct Shared {
    pub engine: Engine,
    pub automations: Automations,
    /// For links, when no request says how the server was reached.
    pub base_url: String,
    pub courier: Courier,
    pub signing_key: hmac::Key,
    pub rates: RequestRates,
    pub streams: OpenStreams,
    pub requests: Requests,
    pub playground: OnceLock<Playground>,
    pub eval_runs: Runs,
    pub demo: OnceLock<Demo>,
    pub changes: broadcast::Sender<Change>,
    /// Cancelled when the server is told to stop.
    pub draining: CancellationToken,
    /// Cancelled when its runs have stopped too.
    pub closing: CancellationToken,
}

pub(crate) struct CloudAgent {
    pub record: AgentRecord,
    pub cloud: Cloud,
}

impl CloudAgent {
    /// `None` for an agent of `drover run`, which the API never shows.
    pub(crate) fn of(mut record: AgentRecord) -> Option<Self> {
        Some(Self { cloud: record.cloud.take()?, record })
    }
}

impl Deref for App {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl App {
    pub(crate) fn new(
        engine: Engine,
        automations: Automations,
        address: SocketAddr,
    ) -> Result<Self, StoreError> {
        let config = engine.config();
        let public_url = config.server().public_url.clone();
        Ok(Self(Arc::new(Shared {
            base_url: public_url.unwrap_or_else(|| format!("http://{address}")),
            courier: Courier::new(config.host_network()),
            signing_key: hmac::Key::new(hmac::HMAC_SHA256, &engine.store().signing_key()?),
            rates: RequestRates::default(),
            streams: OpenStreams::default(),
            requests: Requests::default(),
            playground: OnceLock::new(),
            eval_runs: Runs::default(),
            demo: OnceLock::new(),
            changes: broadcast::Sender::new(256),
            draining: CancellationToken::new(),
            closing: CancellationToken::new(),
            automations,
            engine,
        })))
    }

    pub(crate) fn store(&self) -> &Store {
        self.engine.store()
    }

    pub(crate) fn config(&self) -> &Config {
        self.engine.config()
    }

    /// Fails if the caller has as many streams open as a user may.
    pub(crate) fn stream_slot(&self, caller: &Caller) -> Result<StreamSlot, ApiError> {
        self.streams.open(caller.user.id, self.config().server().max_streams)
    }

    /// Returns once `stop` has completed and the runs of this process have stopped.
    pub(crate) async fn drain_after(&self, stop: impl Future<Output = ()>) {
        stop.await;
        self.draining.cancel();
        tracing::info!("draining");
        self.automations.drain();
        self.engine.drain().await;
        self.closing.cancel();
    }

    /// Another user's agent looks like none at all.
    pub(crate) async fn agent(
        &self,
        caller: &Caller,
        id: &AgentId,
    ) -> Result<CloudAgent, ApiError> {
        let agent = Some(self.anyones_agent(id).await?).filter(|it| caller.may_see(it.cloud.owner));
        Ok(agent.ok_or_else(|| StoreError::NoSuchAgent(id.to_string()))?)
    }

    /// For reading only: the team also sees the agents of the bots that it sees.
    pub(crate) async fn readable_agent(
        &self,
        caller: &Caller,
        id: &AgentId,
    ) -> Result<CloudAgent, ApiError> {
        let agent = self.anyones_agent(id).await?;
        if !self.store().may_read(caller, &agent.cloud).await? {
            return Err(StoreError::NoSuchAgent(id.to_string()).into());
        }
        Ok(agent)
    }

    pub(crate) async fn anyones_agent(&self, id: &AgentId) -> Result<CloudAgent, StoreError> {
        let record = self.store().agent(id).await?;
        CloudAgent::of(record).ok_or_else(|| StoreError::NoSuchAgent(id.to_string()))
    }

    pub(crate) async fn run(&self, agent: &CloudAgent, id: &RunId) -> Result<RunRecord, ApiError> {
        let run = Some(self.store().run(id).await?).filter(|run| run.agent_id == agent.record.id);
        Ok(run.ok_or_else(|| StoreError::NoSuchRun(id.clone()))?)
    }

    /// Waits for the run to end.
    pub(crate) async fn outcome(&self, run: &RunId) -> Result<Outcome, ApiError> {
        let mut ended = self.engine.ended();
        loop {
            if let Some(outcome) = self.store().run(run).await?.outcome {
                return Ok(outcome);
            }
            if self.draining.run_until_cancelled(ended.changed()).await.is_none() {
                return Err(ApiError::new(Code::Draining, "the server is stopping"));
            }
        }
    }

    pub(crate) async fn cancel_all(&self, runs: &[(AgentId, RunId)]) {
        let cancels = runs.iter().map(|(agent, run)| self.engine.cancel(agent, run));
        for cause in join_all(cancels).await.into_iter().filter_map(Result::err) {
            tracing::warn!(%cause, "a run was not cancelled");
        }
    }

    /// Never fails the request: its change has been made.
    pub(crate) async fn audit(&self, caller: &Caller, action: &str, target: &str) {
        self.audit_in_detail(caller, action, target, "").await;
    }

    pub(crate) async fn audit_in_detail(
        &self,
        caller: &Caller,
        action: &str,
        target: &str,
        detail: &str,
    ) {
        let entry = AuditEntry::new(Some(caller.user.id), action, target).detail(detail);
        if let Err(cause) = self.store().audit(entry).await {
            tracing::error!(%cause, action, subject = target, "cannot write to the audit log");
        }
    }

    pub(crate) fn keys_changed(&self) {
        self.store().signal(Signal::Keys);
    }

    pub(crate) fn agent_changed(&self, id: &AgentId) {
        self.store().signal(Signal::AgentChanged(id.clone()));
    }
}

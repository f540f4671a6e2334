//! Where agents work: on this machine, or on a server.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use drover_protocol::{AgentId, Event, Part, RunOptions};
use drover_runner::{Attendant, RunError, RunRequest, Runner, Target};
use tokio_util::sync::CancellationToken;

/// One run of an agent.
pub struct Turn<'a> {
    pub agent: &'a AgentId,
    /// The checkout that it starts from, on this machine.
    pub tree: &'a Path,
    /// With none, the agent exists, and goes on where it stopped.
    pub prompt: Option<&'a str>,
    pub options: RunOptions,
    /// Paths of this machine that it must not see.
    pub hidden: &'a [PathBuf],
}

/// An error says what failed, and is never the model's fault.
#[async_trait(?Send)]
pub trait Arena {
    fn new_agent(&self) -> AgentId;

    /// Starts the run, and may return before its end.
    async fn start(&self, turn: Turn<'_>, cancel: &CancellationToken) -> Result<(), String>;

    /// Waits until the agent is idle. The log is empty if it never started.
    async fn log(&self, agent: &AgentId, cancel: &CancellationToken) -> Result<Vec<Event>, String>;

    /// Makes `tree` hold the agent's changes.
    async fn collect(&self, agent: &AgentId, tree: &Path) -> Result<(), String>;
}

pub struct Local<'a>(pub &'a Runner);

impl Local<'_> {
    async fn run(&self, turn: Turn<'_>, cancel: &CancellationToken) -> Result<(), RunError> {
        let Turn { agent, tree, prompt, mut options, hidden } = turn;
        let target = match prompt {
            Some(_) => Target::New { id: agent.clone(), workspace: tree.to_owned() },
            None => {
                let store = self.0.store();
                let last = store.run(&store.agent(agent).await?.latest_run_id).await?;
                // A run whose process died is taken up again, and counts its own past.
                let past = last.spend.cost_usd.filter(|_| !last.status.has_ended());
                if let Some((limit, past)) = options.limits.max_cost_usd.as_mut().zip(past) {
                    *limit += past;
                }
                Target::Existing(agent.clone())
            }
        };
        let prompt = prompt.map(|text| vec![Part::text(text)]);
        let request =
            RunRequest { hidden: hidden.to_vec(), ..RunRequest::new(target, prompt, options) };
        let attendant = Attendant { cancel: cancel.clone(), ..Attendant::default() };
        self.0.run(request, attendant).await.map(drop)
    }
}

#[async_trait(?Send)]
impl Arena for Local<'_> {
    fn new_agent(&self) -> AgentId {
        AgentId::generate()
    }

    async fn start(&self, turn: Turn<'_>, cancel: &CancellationToken) -> Result<(), String> {
        self.run(turn, cancel).await.map_err(|error| error.to_string())
    }

    async fn log(&self, agent: &AgentId, _: &CancellationToken) -> Result<Vec<Event>, String> {
        self.0.store().events(agent, 0, u32::MAX).await.map_err(|error| error.to_string())
    }

    async fn collect(&self, _: &AgentId, _: &Path) -> Result<(), String> {
        Ok(())
    }
}

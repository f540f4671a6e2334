//! The places where a run's processes live. All but the agent's own start on first use.

use std::sync::Arc;

use drover_sandbox::{Egress, Sandbox, SandboxError, Spec};
use tokio::sync::OnceCell;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// For subagents that may change nothing.
    ReadOnly,
    /// For a repository's hooks and MCP servers: confined, and out of the agent's reach.
    Repository,
    /// Not confined: for the user's and the team's programs, and for approved commands.
    Host,
}

pub struct Sandboxes {
    agent: Arc<Sandbox>,
    egress: Egress,
    spec: Box<dyn Fn(Place) -> Spec + Send + Sync>,
    others: [OnceCell<Arc<Sandbox>>; 3],
}

impl Sandboxes {
    pub fn new(
        agent: Sandbox,
        egress: Egress,
        spec: impl Fn(Place) -> Spec + Send + Sync + 'static,
    ) -> Self {
        Self { agent: Arc::new(agent), egress, spec: Box::new(spec), others: Default::default() }
    }

    pub fn agent(&self) -> &Arc<Sandbox> {
        &self.agent
    }

    /// The way out that all of them share.
    pub fn egress(&self) -> &Egress {
        &self.egress
    }

    pub async fn get(&self, place: Place) -> Result<&Arc<Sandbox>, SandboxError> {
        let start = async || Sandbox::start((self.spec)(place)).await.map(Arc::new);
        self.others[place as usize].get_or_try_init(start).await
    }

    /// Ends every process of the run, and returns warnings for its user.
    pub async fn shutdown(&self) -> Vec<String> {
        [self.shutdown_others().await, self.agent.shutdown().await].concat()
    }

    /// As [`Self::shutdown`], but spares the agent's own sandbox.
    pub async fn shutdown_others(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for sandbox in self.others.iter().filter_map(OnceCell::get) {
            warnings.extend(sandbox.shutdown().await);
        }
        warnings
    }
}

//! Turns a local run's mode and settings into its sandboxes.

use std::path::PathBuf;

use drover_agent::{Place, Sandboxes};
use drover_config::{Config, Home, Settings};
use drover_protocol::{AgentId, AgentMode, RunMode};
use drover_sandbox::{Local, Sandbox, SandboxError, Spec};

use crate::connections::Connections;
use crate::{RunError, folders};

pub(crate) struct Isolation<'a> {
    pub(crate) home: &'a Home,
    pub(crate) config: &'a Config,
    pub(crate) settings: &'a Settings,
    pub(crate) agent: &'a AgentId,
    pub(crate) run_mode: RunMode,
    pub(crate) mode: AgentMode,
    pub(crate) hidden: Vec<PathBuf>,
}

impl Isolation<'_> {
    /// Starts the agent's own sandbox, and returns warnings for the user.
    pub(crate) async fn start(
        self,
        connections: &Connections,
    ) -> Result<(Sandboxes, Vec<String>), RunError> {
        self.start_beside(connections, async { Ok(()) }).await
    }

    /// The same, with `other` done in the wait.
    pub(crate) async fn start_beside(
        self,
        connections: &Connections,
        other: impl Future<Output = Result<(), RunError>>,
    ) -> Result<(Sandboxes, Vec<String>), RunError> {
        let confined = self.run_mode != RunMode::Everything;
        let confining = self.spec(true)?;
        let egress = connections.egress(self.settings, &confining);
        let confining = confining.egress(egress.clone());
        let usual = if confined { confining.clone() } else { self.spec(false)? };
        let read_only = confining.read_only();
        let own = if self.mode == AgentMode::Agent { &usual } else { &read_only };

        let (started, other) = Sandbox::start_beside(own.clone(), other).await;
        other?;
        let (sandbox, mut warnings) = match started {
            // The gate now takes every command for one that leaves the sandbox.
            Err(error @ SandboxError::Unavailable(_)) => {
                let warning = format!(
                    "There is no sandbox, as {error}. Each command needs approval, and the \
                     repository's hooks and MCP servers cannot run. {}",
                    error.help().unwrap_or_default()
                );
                (Sandbox::start(own.clone().unconfined()).await?, vec![warning])
            }
            started => (started?, Vec::new()),
        };
        warnings.extend_from_slice(sandbox.warnings());

        let scripts = self.settings.scripts().to_vec();
        let spec = move |place| match place {
            Place::ReadOnly => read_only.clone(),
            Place::Repository => usual.clone().companion(&scripts),
            Place::Host => usual.clone().unconfined(),
        };
        Ok((Sandboxes::new(sandbox, egress, spec), warnings))
    }

    fn spec(&self, confined: bool) -> Result<Spec, RunError> {
        let workspace = self.settings.repository().workspace();
        let local = Local {
            workspace: workspace.to_owned(),
            temp: folders::temp(self.home, self.agent),
            caches: crate::worktree::caches(self.home, self.config, workspace)?,
            hidden: self.home.dirs(),
            secret_vars: self.config.secret_vars(),
            confined,
        };
        let spec = Spec::local(local).settings(self.settings).hide(self.hidden.clone());
        crate::worktree::view(spec, self.home, self.config, workspace)
    }
}

//! Starts a run's MCP servers before its first step, and settles what a failure means.

use std::sync::Arc;

use drover_agent::{
    Agent, CustomTool, CustomTools, Ending, Harness, Log, LogError, Logins, McpError, McpServers,
    Offer, Restraint, Sandboxes, Steering, ToolSource,
};
use drover_config::{Config, Home, McpServer, Settings};
use drover_protocol::{AgentId, AgentMode, EventBody, Failure, FailureCode, Outcome};
use futures_util::future::{join_all, try_join_all};
use tokio_util::sync::CancellationToken;

use crate::claim::Claim;
use crate::connections::Connections;
use crate::isolation::Isolation;
use crate::{RunError, folders};

pub(crate) struct Mcp(Arc<McpServers>, Vec<CustomTool>);

/// What [`Mcp::work`] needs of its run.
pub(crate) struct Run<'a> {
    pub(crate) agent: &'a Agent,
    pub(crate) harness: &'a Harness,
    pub(crate) log: &'a dyn Log,
    pub(crate) steering: &'a Steering,
    pub(crate) cancel: &'a CancellationToken,
}

impl Mcp {
    pub(crate) fn new(logins: Logins, settings: &Arc<Settings>) -> Self {
        Self::restrained(logins, settings, Restraint::default())
    }

    pub(crate) fn restrained(logins: Logins, settings: &Arc<Settings>, by: Restraint) -> Self {
        Self(Arc::new(McpServers::new(Arc::clone(settings), logins).restrained(by)), Vec::new())
    }

    pub(crate) fn with_custom(self, tools: Vec<CustomTool>) -> Self {
        Self(self.0, tools)
    }

    pub(crate) fn sources(&self) -> Vec<Arc<dyn ToolSource>> {
        vec![Arc::new(CustomTools::new(self.1.clone())), self.0.clone()]
    }

    /// Has the agent work once the servers are up.
    pub(crate) async fn work(&self, run: Run<'_>) -> Result<Ending, LogError> {
        let starting = self.start(&run.harness.settings, &run.harness.sandboxes);
        match run.cancel.run_until_cancelled(starting).await {
            Some(Err(error)) => {
                run.steering.close();
                let message = format!("a required server is missing: {error}");
                let failure = Failure { code: FailureCode::Setup, message, help: error.help() };
                return Ok(Ending::Ended(Outcome::Error(failure)));
            }
            Some(Ok(missing)) if !missing.is_empty() => {
                run.log.append(None, missing.iter().map(warning).collect()).await?;
            }
            // An agent that is cancelled only tidies its log.
            _ => {}
        }
        run.agent.work().await
    }

    pub(crate) async fn close(&self) {
        self.0.close().await;
    }

    /// Fails as soon as a required server does. Otherwise it returns the others' failures.
    async fn start(
        &self,
        settings: &Settings,
        sandboxes: &Sandboxes,
    ) -> Result<Vec<McpError>, McpError> {
        // The settings' own warnings name the untrusted ones that are not required.
        if let Some(server) = settings.untrusted_mcp_servers().iter().find(|it| it.required) {
            return Err(McpServers::untrusted(server));
        }
        let starts = settings.mcp_servers().iter().map(async |server| {
            match self.0.start(server, sandboxes).await {
                Err(error) if server.required => Err(error),
                started => Ok(started.err()),
            }
        });
        Ok(try_join_all(starts).await?.into_iter().flatten().collect())
    }
}

fn warning(error: &McpError) -> EventBody {
    let help = error.help().unwrap_or_default();
    EventBody::Warning { text: format!("{error}\nThe run goes on without it. {help}") }
}

/// Starts every server as a run would, and reports what each offers.
pub async fn survey_mcp(
    home: &Home,
    config: &Config,
    settings: &Arc<Settings>,
) -> Result<Vec<(McpServer, Result<Offer, McpError>)>, RunError> {
    let mut reports = Vec::new();
    if !settings.mcp_servers().is_empty() {
        let (agent, mode) = (&AgentId::generate(), AgentMode::Agent);
        let _claim = Claim::take(home, agent).await?;
        let run_mode = settings.permissions().run_mode(None)?;
        let isolation =
            Isolation { home, config, settings, agent, run_mode, mode, hidden: Vec::new() };
        let (sandboxes, _) = isolation.start(&Connections::default()).await?;
        let mcp = Mcp::new(Logins::new(home.data_dir()), settings);
        let report = async |it: &McpServer| (it.clone(), mcp.0.start(it, &sandboxes).await);
        reports = join_all(settings.mcp_servers().iter().map(report)).await;
        mcp.close().await;
        sandboxes.shutdown().await;
        let _ = std::fs::remove_dir_all(folders::temp(home, agent));
    }
    let untrusted = settings.untrusted_mcp_servers().iter();
    reports.extend(untrusted.map(|it| (it.clone(), Err(McpServers::untrusted(it)))));
    Ok(reports)
}

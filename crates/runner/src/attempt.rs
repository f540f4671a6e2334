//! One attempt at a run, once its workspace is ready. Local runs and a server's meet here.

use std::sync::Arc;
use std::time::Duration;

use drover_agent::{
    Agent, Conversation, Ending, Harness, Journal, Latitude, LogError, Meter, Models, Notices,
    Person, Sandboxes, Steering, ToolSource,
};
use drover_config::{Settings, WarningKind};
use drover_protocol::{
    EventBody, Failure, FailureCode, Outcome, RunMode, RunOptions, SandboxLevel, Source,
};
use tokio_util::sync::CancellationToken;

use crate::connections::{Audience, Connections};
use crate::log::RunLog;
use crate::mcp::{Mcp, Run};

pub(crate) struct Attempt {
    pub(crate) log: Arc<RunLog>,
    pub(crate) conversation: Conversation,
    pub(crate) options: RunOptions,
    pub(crate) run_mode: RunMode,
    pub(crate) latitude: Latitude,
    pub(crate) briefing: String,
    pub(crate) settings: Arc<Settings>,
    pub(crate) models: Models,
    pub(crate) sandboxes: Sandboxes,
    pub(crate) connections: Connections,
    pub(crate) mcp: Mcp,
    /// The MCP servers whose tools need no approval.
    pub(crate) granted: Vec<String>,
    /// Tools beside the built-in ones and those of MCP servers.
    pub(crate) sources: Vec<Arc<dyn ToolSource>>,
    pub(crate) person: Person,
    pub(crate) budget: Arc<dyn Meter>,
    pub(crate) steering: Steering,
    pub(crate) cancel: CancellationToken,
    pub(crate) suspend: CancellationToken,
}

impl Attempt {
    /// No process of the run is left afterwards. The events are the caller's to store, with the
    /// one that ends the attempt.
    pub(crate) async fn work(self) -> Result<(Ending, Vec<EventBody>), LogError> {
        let Self { log, run_mode, mcp, steering, suspend, .. } = self;
        let harness = Arc::new(Harness {
            agent_id: log.lease.agent_id.clone(),
            run_id: log.lease.run_id.clone(),
            run_mode,
            mode: self.options.mode,
            options: self.options.clone(),
            latitude: self.latitude,
            briefing: self.briefing,
            suspend: suspend.clone(),
            person: Arc::new(self.person),
            settings: self.settings,
            sandboxes: Arc::new(self.sandboxes),
            models: self.models,
            meter: self.budget,
            servers: mcp.sources(),
            granted: self.granted,
            sources: self.sources,
            notices: Notices::default(),
        });
        self.connections.attend(Audience {
            log: log.clone(),
            person: Arc::clone(&harness.person),
            settings: Arc::clone(&harness.settings),
            notices: harness.notices.clone(),
            run_mode,
        });
        let journal = Journal::new(log.clone(), self.conversation);
        let cancel = &self.cancel.child_token();
        let agent = Agent::new(Arc::clone(&harness), journal, steering.clone(), cancel.clone());
        let run = Run { agent: &agent, harness: &harness, log: &*log, steering: &steering, cancel };
        let timeout = self.options.limits.timeout_ms.map(Duration::from_millis);
        let ending = work_within(mcp.work(run), timeout, cancel, &suspend).await;

        mcp.close().await;
        let warnings = harness.sandboxes.shutdown().await;
        Ok((ending?, warnings.into_iter().map(warning).collect()))
    }
}

async fn work_within(
    work: impl Future<Output = Result<Ending, LogError>>,
    timeout: Option<Duration>,
    cancel: &CancellationToken,
    suspend: &CancellationToken,
) -> Result<Ending, LogError> {
    let mut work = std::pin::pin!(work);
    let timed_out = tokio::select! {
        ending = &mut work => return ending,
        () = suspend.cancelled() => None,
        () = tokio::time::sleep(timeout.unwrap_or_default()), if timeout.is_some() => timeout,
    };
    let timed_out = timed_out.filter(|_| !cancel.is_cancelled());
    cancel.cancel();
    Ok(match (work.await?, timed_out) {
        (Ending::Ended(Outcome::Cancelled), Some(timeout)) => {
            Ending::Ended(Outcome::Error(Failure {
                code: FailureCode::Timeout,
                message: format!("the run timed out after {timeout:?}"),
                help: Some(
                    "Its changes are kept. Resume the agent with a longer --timeout, or from code \
                     with higher `limits`."
                        .into(),
                ),
            }))
        }
        (ending, _) => ending,
    })
}

/// What is written in the settings and will not hold in this run.
pub(crate) fn unenforced(
    settings: &Settings,
    sandbox: SandboxLevel,
    source: Source,
) -> Vec<String> {
    let other_way = match source {
        Source::Cli => " or pass --trust",
        Source::Sdk => " or set `local.trust`",
        _ => "",
    };
    let mut warnings = settings.warnings().to_vec();
    if sandbox == SandboxLevel::Off {
        warnings.extend(settings.unenforced_without_sandbox());
    }
    let lines = warnings.iter().filter_map(|warning| match warning.kind {
        WarningKind::NotEnforced => Some(warning.to_string()),
        WarningKind::Untrusted => {
            Some(format!("{warning} (to trust it, run `drover trust`{other_way})"))
        }
        WarningKind::Note => None,
    });
    lines.collect()
}

pub(crate) fn warning(text: String) -> EventBody {
    EventBody::Warning { text }
}

//! One attempt at a run, once its workspace is ready. Local runs and a server's meet here.

use std::sync::Arc;
use std::time::Duration;

use drover_agent::{
    Agent, Control, Conversation, Ending, Harness, Journal, Latitude, LogError, Meter, Models,
    Notices, Person, Sandboxes, Steering, ToolSource,
};
use drover_computer::{Computer, Facility};
use drover_config::{Settings, WarningKind};
use drover_protocol::{
    EventBody, Failure, FailureCode, Outcome, RunMode, RunOptions, SandboxLevel, Source,
};
use tokio_util::sync::CancellationToken;

use crate::connections::{Audience, Connections};
use crate::facilities::provide;
use crate::live::Listing;
use crate::log::RunLog;
use crate::mcp::{Mcp, Run};

pub(crate) struct Attempt<'a> {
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
    /// Tools that are asked for by name, beside those in the options.
    pub(crate) named: Vec<String>,
    /// Set on a server, where people can look in.
    pub(crate) listing: Option<&'a Listing>,
    pub(crate) person: Person,
    pub(crate) budget: Arc<dyn Meter>,
    pub(crate) steering: Steering,
    pub(crate) cancel: CancellationToken,
    pub(crate) suspend: CancellationToken,
}

impl Attempt<'_> {
    /// No process of the run is left afterwards, unless its listing keeps them. The events are the
    /// caller's to store, with the one that ends the attempt.
    pub(crate) async fn work(self) -> Result<(Ending, Vec<EventBody>), LogError> {
        let Self { log, run_mode, mcp, steering, suspend, .. } = self;
        let sandbox = Arc::clone(self.sandboxes.agent());
        let provisions = match provide(&sandbox, &self.options, run_mode, &self.named).await {
            Ok(provisions) => provisions,
            Err(failure) => {
                steering.close();
                self.sandboxes.shutdown().await;
                let ending = Ending::Ended(Outcome::Error(failure));
                return Ok((ending, self.conversation.abandon_calls()));
            }
        };
        let has_desktop = provisions.iter().any(|it| it.facility == Facility::Desktop);
        let harness = Arc::new(Harness {
            agent_id: log.lease.agent_id.clone(),
            run_id: log.lease.run_id.clone(),
            run_mode,
            mode: self.options.mode,
            options: self.options.clone(),
            latitude: self.latitude,
            briefing: self.briefing,
            suspend,
            person: Arc::new(self.person),
            settings: self.settings,
            sandboxes: Arc::new(self.sandboxes),
            models: self.models,
            meter: self.budget,
            servers: mcp.sources(),
            granted: self.granted,
            sources: self.sources,
            notices: Notices::default(),
            computer: Arc::new(Computer::new(sandbox, has_desktop)),
            provisions,
            control: Control::new(log.clone()),
        });
        self.listing.inspect(|listing| listing.open(&harness));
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
        let ending = work_within(mcp.work(run), timeout, &harness, cancel).await;

        mcp.close().await;
        let released = harness.control.end().await;
        let ending = released.and(ending);
        let listing = self.listing.zip(ending.as_ref().ok());
        let warnings = Box::pin(wind_up(&harness, listing)).await;
        self.connections.leave();
        Ok((ending?, warnings.into_iter().map(warning).collect()))
    }
}

/// Finishes a recording and ends the run's processes. Returns warnings.
async fn wind_up(harness: &Harness, listing: Option<(&Listing, &Ending)>) -> Vec<String> {
    let of_recording = harness.computer.stop_recording().await.err().map(|it| it.to_string());
    let of_sandboxes = if listing.is_some_and(|(listing, ending)| listing.keep(harness, ending)) {
        harness.sandboxes.shutdown_others().await
    } else {
        harness.computer.close().await;
        harness.sandboxes.shutdown().await
    };
    of_recording.into_iter().chain(of_sandboxes).collect()
}

async fn work_within(
    work: impl Future<Output = Result<Ending, LogError>>,
    timeout: Option<Duration>,
    harness: &Harness,
    cancel: &CancellationToken,
) -> Result<Ending, LogError> {
    let mut work = std::pin::pin!(work);
    let timed_out = tokio::select! {
        ending = &mut work => return ending,
        () = harness.suspend.cancelled() => None,
        () = harness.control.allow(timeout.unwrap_or_default()), if timeout.is_some() => timeout,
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

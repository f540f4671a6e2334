//! Decides whether a request begins a run or takes up an interrupted one, and stores its start.

use std::io;
use std::path::{Path, PathBuf};

use drover_agent::Conversation;
use drover_protocol::{
    AgentId, AgentMode, Event, EventBody, Limits, MessageOrigin, Outcome, Part, RunOptions, Spend,
    text_of,
};
use drover_store::{Lease, LocalRun, NewAgent, RunRecord, RunStatus, Store};

use crate::log::replay;
use crate::{RunError, Target};

const MAX_NAME_CHARACTERS: usize = 80;

pub(crate) struct Opening {
    agent_id: AgentId,
    pub(crate) workspace: PathBuf,
    /// The request's, with what it leaves out taken from the agent's past.
    pub(crate) options: RunOptions,
    pub(crate) prompt: Option<Vec<Part>>,
    pub(crate) conversation: Conversation,
    last_run: Option<RunRecord>,
}

impl Opening {
    /// The caller holds the agent's claim, so a run that has not ended has lost its process.
    pub(crate) async fn prepare(
        store: &Store,
        target: Target,
        prompt: Option<Vec<Part>>,
        mut options: RunOptions,
    ) -> Result<Self, RunError> {
        let is_blank = |part: &Part| matches!(part, Part::Text { text } if text.trim().is_empty());
        if prompt.as_ref().is_some_and(|parts| parts.iter().all(is_blank)) {
            return Err(RunError::EmptyPrompt);
        }
        let agent_id = target.id().clone();
        let (workspace, last_run) = match target {
            Target::New { .. } if prompt.is_none() => return Err(RunError::EmptyPrompt),
            Target::New { workspace, .. } => (workspace, None),
            Target::Existing(id) => {
                let agent = store.agent(&id).await?;
                if agent.cloud.is_some() {
                    return Err(RunError::OnServer(id));
                }
                if prompt.is_none() && agent.status == RunStatus::Finished {
                    return Err(RunError::NothingToResume(id));
                }
                options.model.get_or_insert(agent.model);
                (agent.workspace, Some(store.run(&agent.latest_run_id).await?))
            }
        };
        if let Some(last) = last_run.as_ref().filter(|_| prompt.is_none()) {
            options.limits = inherit(options.limits, last.options.limits);
            options.tools = options.tools.or_else(|| last.options.tools.clone());
            if options.disallowed_tools.is_empty() {
                options.disallowed_tools.clone_from(&last.options.disallowed_tools);
            }
            // A request for a plan must not turn into changes.
            if options.mode == AgentMode::Agent {
                options.mode = last.options.mode;
            }
        }
        let conversation = match last_run {
            Some(_) => replay(store, &agent_id, None, 0).await?,
            None => Conversation::default(),
        };
        if prompt.is_none() && !conversation.has_task() {
            return Err(RunError::EmptyPrompt);
        }
        let workspace = real_folder(&workspace)
            .map_err(|cause| RunError::Workspace { path: workspace, cause })?;
        Ok(Self { agent_id, workspace, options, prompt, conversation, last_run })
    }

    /// What earlier attempts at this same run have used.
    pub(crate) fn spent(&self) -> Spend {
        let resumed = self.interrupted().filter(|_| self.prompt.is_none());
        resumed.map(|run| run.spend).unwrap_or_default()
    }

    /// Stores `events` and the prompt as the start of an attempt.
    pub(crate) async fn store(
        mut self,
        store: &Store,
        name: Option<String>,
        mut events: Vec<EventBody>,
    ) -> Result<(Lease, Vec<Event>, Conversation), RunError> {
        let (lease, events) = match self.interrupted().cloned() {
            Some(run) if self.prompt.is_none() => {
                store.resume_run(&run.id, run.attempts, &self.options, events).await?
            }
            interrupted => {
                if let Some(run) = interrupted {
                    // A new prompt replaces what that run still meant to do.
                    close(store, &run, &mut self.conversation, Outcome::Cancelled).await?;
                }
                let new_agent = self.last_run.is_none().then(|| NewAgent {
                    name: name
                        .unwrap_or_else(|| name_from(self.prompt.as_deref().unwrap_or_default())),
                    workspace: self.workspace.to_string_lossy().into_owned(),
                });
                events.extend(self.first_message());
                let run = LocalRun { agent_id: self.agent_id, new_agent, options: self.options };
                store.begin_run(run, events).await?
            }
        };
        events.iter().for_each(|event| self.conversation.apply(event));
        Ok((lease, events, self.conversation))
    }

    fn interrupted(&self) -> Option<&RunRecord> {
        self.last_run.as_ref().filter(|run| run.status == RunStatus::Running)
    }

    fn first_message(&mut self) -> Option<EventBody> {
        let (content, origin) = match self.prompt.take() {
            Some(prompt) => (prompt, MessageOrigin::Prompt),
            // A model cannot be asked to answer itself.
            None => {
                self.conversation.last_word()?;
                (vec![Part::text("Go on with the task.")], MessageOrigin::System)
            }
        };
        Some(EventBody::UserMessage { content, origin })
    }
}

/// Ends the agent's last run if its process died. The caller holds the agent's claim.
pub(crate) async fn close_interrupted(store: &Store, agent: &AgentId) -> Result<(), RunError> {
    let run = store.run(&store.agent(agent).await?.latest_run_id).await?;
    if run.status.has_ended() {
        return Ok(());
    }
    let conversation = &mut replay(store, agent, None, 0).await?;
    close(store, &run, conversation, Outcome::Cancelled).await.map(drop)
}

/// Ends a run that no process is working on, and returns the events that did it.
pub(crate) async fn close(
    store: &Store,
    run: &RunRecord,
    conversation: &mut Conversation,
    outcome: Outcome,
) -> Result<Vec<Event>, RunError> {
    let mut ending = conversation.abandon_calls();
    ending.push(EventBody::RunEnded { outcome });
    let (_, events) = store.resume_run(&run.id, run.attempts, &run.options, ending).await?;
    events.iter().for_each(|event| conversation.apply(event));
    Ok(events)
}

/// Going on with the same task never lifts a limit in silence.
fn inherit(given: Limits, earlier: Limits) -> Limits {
    Limits {
        timeout_ms: given.timeout_ms.or(earlier.timeout_ms),
        max_cost_usd: given.max_cost_usd.or(earlier.max_cost_usd),
        max_tokens: given.max_tokens.or(earlier.max_tokens),
    }
}

pub(crate) fn real_folder(path: &Path) -> io::Result<PathBuf> {
    let real = path.canonicalize()?;
    if !real.is_dir() {
        return Err(io::Error::other("it is not a folder"));
    }
    // The model is told the path, and the log keeps it as text.
    if real.to_str().is_none() {
        return Err(io::Error::other("its path is not UTF-8"));
    }
    Ok(real)
}

fn name_from(prompt: &[Part]) -> String {
    let text = text_of(prompt);
    let line = text.lines().map(str::trim).find(|line| !line.is_empty());
    line.unwrap_or("(an image)").chars().take(MAX_NAME_CHARACTERS).collect()
}

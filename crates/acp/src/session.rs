//! One conversation in an editor: its settings, and its prompts in turn.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use agent_client_protocol::Error;
use agent_client_protocol::v1::schema::{
    ContentBlock, PromptResponse, SessionConfigOption, SessionConfigOptionCategory,
    SessionConfigSelectOption, SessionId, SessionMode, SessionModeState, StopReason,
};
use drover_config::Inline;
use drover_protocol::{AgentId, AgentMode, FailureCode, Outcome, Part, RunOptions};
use drover_runner::{Attendant, RunRequest, Runner, Target};
use drover_store::StoreError;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::asking::Asker;
use crate::updates::Updates;
use crate::{Editor, content, invalid, lock, not_run, refusal};

const MODES: [(AgentMode, &str, &str, &str); 3] = [
    (AgentMode::Agent, "agent", "Agent", "Changes files and runs commands"),
    (AgentMode::Plan, "plan", "Plan", "Changes nothing, and answers with a plan"),
    (AgentMode::Ask, "ask", "Ask", "Changes nothing, and answers a question"),
];

pub(crate) struct Session {
    pub agent: AgentId,
    pub workspace: PathBuf,
    runner: Arc<Runner>,
    servers: BTreeMap<String, Value>,
    /// For the next prompt.
    options: Mutex<RunOptions>,
    /// Of every prompt since the last `session/cancel`.
    cancel: Mutex<CancellationToken>,
    /// Editors send the next prompt while a cancelled one is still ending.
    turn: tokio::sync::Mutex<()>,
    /// Warnings and questions that each run would otherwise repeat.
    mentioned: Mutex<HashSet<String>>,
}

impl Session {
    /// Fails now if no run could start.
    pub(crate) async fn open(
        runner: Arc<Runner>,
        agent: AgentId,
        workspace: PathBuf,
        servers: BTreeMap<String, Value>,
        options: RunOptions,
    ) -> Result<Self, Error> {
        let session = Self {
            agent,
            workspace,
            runner,
            servers,
            options: Mutex::new(options),
            cancel: Mutex::default(),
            turn: tokio::sync::Mutex::default(),
            mentioned: Mutex::default(),
        };
        let model = session.runner.vet(&session.request(None).await?).await.map_err(not_run)?;
        lock(&session.options).model = Some(model);
        Ok(session)
    }

    pub(crate) fn id(&self) -> SessionId {
        self.agent.to_string().into()
    }

    /// The prompt is one that the next `session/cancel` stops, even if its turn has not come.
    pub(crate) fn prompt(
        self: Arc<Self>,
        blocks: Vec<ContentBlock>,
        editor: Editor,
    ) -> Result<impl Future<Output = Result<PromptResponse, Error>> + use<>, Error> {
        let (prompt, cancel) = (content::parts(blocks)?, lock(&self.cancel).child_token());
        Ok(async move { self.run(prompt, cancel, editor).await.map(PromptResponse::new) })
    }

    async fn run(
        self: Arc<Self>,
        prompt: Vec<Part>,
        cancel: CancellationToken,
        editor: Editor,
    ) -> Result<StopReason, Error> {
        let Some(_turn) = cancel.run_until_cancelled(self.turn.lock()).await else {
            return Ok(StopReason::Cancelled);
        };
        let updates = Arc::new(Mutex::new(Updates::new(editor.clone(), Arc::clone(&self))));
        let asker = Asker { editor, session: Arc::clone(&self), updates: Arc::clone(&updates) };
        let attendant = Attendant {
            watch: Arc::new(move |update| lock(&updates).take(update)),
            cancel: cancel.clone(),
            approver: Some(Arc::new(asker)),
            ..Attendant::default()
        };
        let report = self.runner.run(self.request(Some(prompt)).await?, attendant).await;
        match report.map(|report| report.outcome) {
            _ if cancel.is_cancelled() => Ok(StopReason::Cancelled),
            Ok(Outcome::Finished { .. }) => Ok(StopReason::EndTurn),
            Ok(Outcome::Cancelled) => Ok(StopReason::Cancelled),
            Ok(Outcome::Error(it)) if it.code == FailureCode::Refused => Ok(StopReason::Refusal),
            Ok(Outcome::Error(it)) => Err(refusal(Error::internal_error(), it.message, it.help)),
            Err(error) => Err(not_run(error)),
        }
    }

    async fn request(&self, prompt: Option<Vec<Part>>) -> Result<RunRequest, Error> {
        let (id, workspace) = (self.agent.clone(), self.workspace.clone());
        let target = match self.runner.store().agent(&id).await {
            Err(StoreError::NoSuchAgent(_)) => Target::New { id, workspace },
            found => Target::Existing(found.map_err(not_run)?.id),
        };
        let inline = Inline { mcp_servers: self.servers.clone(), subagents: Vec::new() };
        Ok(RunRequest { inline, ..RunRequest::new(target, prompt, lock(&self.options).clone()) })
    }

    pub(crate) fn cancel(&self) {
        std::mem::take(&mut *lock(&self.cancel)).cancel();
    }

    pub(crate) async fn idle(&self) {
        drop(self.turn.lock().await);
    }

    pub(crate) fn was_mentioned(&self, text: &str) -> bool {
        lock(&self.mentioned).contains(text)
    }

    /// Returns whether it is the first time.
    pub(crate) fn mention(&self, text: &str) -> bool {
        lock(&self.mentioned).insert(text.to_owned())
    }

    pub(crate) fn set_mode(&self, id: &str) -> Result<(), Error> {
        let unknown = || invalid(format!("there is no mode `{id}`: choose agent, plan or ask"));
        lock(&self.options).mode = MODES.iter().find(|it| it.1 == id).ok_or_else(unknown)?.0;
        Ok(())
    }

    pub(crate) fn set_model(&self, name: &str) -> Result<(), Error> {
        let model = self.runner.config().model(Some(name)).map_err(not_run)?;
        lock(&self.options).model = Some(model.name());
        Ok(())
    }

    pub(crate) fn modes(&self) -> SessionModeState {
        let modes = MODES.map(|(_, id, name, about)| SessionMode::new(id, name).description(about));
        SessionModeState::new(self.mode_id(), modes.into())
    }

    /// Editors that show these do not show the modes, so the mode is among them.
    pub(crate) fn choices(&self) -> Vec<SessionConfigOption> {
        let modes = MODES.map(|(_, id, name, about)| {
            SessionConfigSelectOption::new(id, name).description(about)
        });
        let model = lock(&self.options).model.clone().unwrap_or_default();
        let mut names: Vec<_> = self.runner.config().models().iter().map(|it| it.name()).collect();
        if !names.contains(&model) {
            names.push(model.clone());
        }
        let models =
            names.into_iter().map(|name| SessionConfigSelectOption::new(name.clone(), name));
        vec![
            SessionConfigOption::select("mode", "Mode", self.mode_id(), Vec::from(modes))
                .category(SessionConfigOptionCategory::Mode),
            SessionConfigOption::select("model", "Model", model, models.collect::<Vec<_>>())
                .category(SessionConfigOptionCategory::Model),
        ]
    }

    fn mode_id(&self) -> &'static str {
        let mode = lock(&self.options).mode;
        MODES.iter().find(|it| it.0 == mode).unwrap_or(&MODES[0]).1
    }
}

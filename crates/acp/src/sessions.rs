//! The sessions that an editor has open, and those that it can open again.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_client_protocol::Error;
use agent_client_protocol::v1::schema::{
    CloseSessionRequest, CloseSessionResponse, ListSessionsRequest, ListSessionsResponse,
    LoadSessionRequest, LoadSessionResponse, McpServer, NewSessionRequest, NewSessionResponse,
    ResumeSessionRequest, ResumeSessionResponse, SessionConfigOptionValue, SessionId, SessionInfo,
    SetSessionConfigOptionRequest, SetSessionConfigOptionResponse, SetSessionModeRequest,
    SetSessionModeResponse,
};
use drover_protocol::{AgentId, RunOptions, Source, Update, check_tool_names};
use drover_runner::Runner;
use drover_store::StoreError;

use crate::session::Session;
use crate::updates::Updates;
use crate::{Editor, content, invalid, lock, not_run};

const MAX_LISTED: u32 = 200;
const EVENTS_A_PAGE: u32 = 500;
/// How long cancelled runs have to record their end. Their processes end with ours in any case.
const WIND_DOWN: Duration = Duration::from_secs(4);

pub(crate) struct Sessions {
    runner: Arc<Runner>,
    model: Option<String>,
    open: Mutex<HashMap<SessionId, Arc<Session>>>,
}

impl Sessions {
    pub(crate) fn new(runner: Arc<Runner>, model: Option<String>) -> Self {
        Self { runner, model, open: Mutex::default() }
    }

    pub(crate) fn get(&self, id: &SessionId) -> Result<Arc<Session>, Error> {
        let unknown = || invalid(format!("there is no session `{id}`"));
        lock(&self.open).get(id).cloned().ok_or_else(unknown)
    }

    pub(crate) async fn create(
        &self,
        request: NewSessionRequest,
    ) -> Result<NewSessionResponse, Error> {
        let options = RunOptions { model: self.model.clone(), ..RunOptions::default() };
        let it = self.open(AgentId::generate(), &request.cwd, request.mcp_servers, options).await?;
        Ok(NewSessionResponse::new(it.id()).modes(it.modes()).config_options(it.choices()))
    }

    /// The editor is told the whole conversation before the reply.
    pub(crate) async fn load(
        &self,
        request: LoadSessionRequest,
        editor: Editor,
    ) -> Result<LoadSessionResponse, Error> {
        let it = self.reopen(&request.session_id, &request.cwd, request.mcp_servers).await?;
        let (mut updates, mut seen) = (Updates::replaying(editor, Arc::clone(&it)), 0);
        loop {
            let events = self.runner.store().events(&it.agent, seen, EVENTS_A_PAGE).await;
            let events = events.map_err(not_run)?;
            let Some(last) = events.last() else { break };
            seen = last.seq;
            events.into_iter().for_each(|event| updates.take(Update::Event(Arc::new(event))));
        }
        Ok(LoadSessionResponse::new().modes(it.modes()).config_options(it.choices()))
    }

    pub(crate) async fn resume(
        &self,
        request: ResumeSessionRequest,
    ) -> Result<ResumeSessionResponse, Error> {
        let it = self.reopen(&request.session_id, &request.cwd, request.mcp_servers).await?;
        Ok(ResumeSessionResponse::new().modes(it.modes()).config_options(it.choices()))
    }

    pub(crate) async fn list(
        &self,
        request: ListSessionsRequest,
    ) -> Result<ListSessionsResponse, Error> {
        let folder = request.cwd.map(|cwd| cwd.canonicalize().unwrap_or(cwd));
        let agents = self.runner.store().agents(folder.as_deref(), MAX_LISTED).await;
        let local = agents.map_err(not_run)?.into_iter().filter(|agent| agent.cloud.is_none());
        let sessions = local.map(|agent| {
            let session = SessionInfo::new(agent.id.to_string(), agent.workspace);
            session.title(agent.name).updated_at(agent.updated_at.to_string())
        });
        Ok(ListSessionsResponse::new(sessions.collect()))
    }

    pub(crate) fn set_mode(
        &self,
        request: &SetSessionModeRequest,
    ) -> Result<SetSessionModeResponse, Error> {
        self.get(&request.session_id)?.set_mode(&request.mode_id.0)?;
        Ok(SetSessionModeResponse::new())
    }

    pub(crate) fn set_option(
        &self,
        request: SetSessionConfigOptionRequest,
    ) -> Result<SetSessionConfigOptionResponse, Error> {
        let session = self.get(&request.session_id)?;
        match (&*request.config_id.0, request.value) {
            ("mode", SessionConfigOptionValue::ValueId { value }) => session.set_mode(&value.0)?,
            ("model", SessionConfigOptionValue::ValueId { value }) => {
                session.set_model(&value.0)?
            }
            (other, _) => return Err(invalid(format!("`{other}` cannot be set to that"))),
        }
        Ok(SetSessionConfigOptionResponse::new(session.choices()))
    }

    pub(crate) fn close(
        &self,
        request: &CloseSessionRequest,
    ) -> Result<impl Future<Output = Result<CloseSessionResponse, Error>> + use<>, Error> {
        let session = self.get(&request.session_id)?;
        lock(&self.open).remove(&request.session_id);
        session.cancel();
        Ok(async move {
            session.idle().await;
            Ok(CloseSessionResponse::new())
        })
    }

    pub(crate) async fn close_all(&self) {
        let open = std::mem::take(&mut *lock(&self.open));
        open.values().for_each(|session| session.cancel());
        let ending = async {
            for session in open.values() {
                session.idle().await;
            }
        };
        let _ = tokio::time::timeout(WIND_DOWN, ending).await;
    }

    async fn reopen(
        &self,
        id: &SessionId,
        cwd: &Path,
        servers: Vec<McpServer>,
    ) -> Result<Arc<Session>, Error> {
        let (store, agent) = (self.runner.store(), AgentId::new(&*id.0));
        let record = match store.agent(&agent).await {
            // It has had no prompt yet.
            Err(StoreError::NoSuchAgent(_)) => return self.get(id),
            found => found.map_err(not_run)?,
        };
        if record.cloud.is_none() && cwd.canonicalize().ok().as_ref() != Some(&record.workspace) {
            return Err(invalid(format!("{agent} works in {}", record.workspace.display())));
        }
        // Opening it in an editor lifts nothing that held for its last run.
        let last = store.run(&record.latest_run_id).await.map_err(not_run)?.options;
        let RunOptions { mode, limits, mut tools, mut disallowed_tools, system_prompt, .. } = last;
        // An SDK's lists may name its custom tools, which an editor does not have.
        for names in tools.iter_mut().chain([&mut disallowed_tools]) {
            names.retain(|name| check_tool_names([name], |_| false).is_ok());
        }
        let model = Some(record.model);
        let options = RunOptions {
            model,
            mode,
            limits,
            tools,
            disallowed_tools,
            system_prompt,
            ..Default::default()
        };
        self.open(agent, cwd, servers, options).await
    }

    async fn open(
        &self,
        agent: AgentId,
        cwd: &Path,
        servers: Vec<McpServer>,
        options: RunOptions,
    ) -> Result<Arc<Session>, Error> {
        if !cwd.is_absolute() {
            return Err(invalid(format!("`cwd` must be a whole path, and is {}", cwd.display())));
        }
        let (runner, servers) = (Arc::clone(&self.runner), content::servers(servers)?);
        let options = RunOptions { source: Source::Acp, ..options };
        let session = Arc::new(Session::open(runner, agent, cwd.into(), servers, options).await?);
        // No later `session/cancel` could reach the run of one that is replaced.
        let replaced = lock(&self.open).insert(session.id(), Arc::clone(&session));
        replaced.iter().for_each(|session| session.cancel());
        Ok(session)
    }
}

//! The agents that a client has open. Nothing of one is stored before its first run.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use drover_protocol::{AgentId, RunId};

use crate::cloud::Server;
use crate::options::given;
use crate::wire::{
    AgentOptions, CreateAgentRequest, CreateAgentResponse, ModelSelection, ResumeAgentRequest,
};
use crate::{Bridge, BridgeError, lock};

const MAX_ID_LENGTH: usize = 100;

pub(crate) struct Handle {
    pub id: AgentId,
    pub options: Mutex<AgentOptions>,
    /// Held while a run starts.
    pub sent: tokio::sync::Mutex<Sent>,
    /// The idempotency key that it was created with.
    key: String,
    model: Option<String>,
}

#[derive(Default)]
pub(crate) struct Sent {
    /// Whether the agent has a run, and so is stored.
    pub any: bool,
    pub by_key: HashMap<String, RunId>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Change {
    Archive,
    Unarchive,
    Delete,
}

impl Handle {
    fn describe(&self) -> CreateAgentResponse {
        let model = self.model.clone().map(ModelSelection::of);
        CreateAgentResponse { agent_id: self.id.to_string(), model }
    }
}

impl Bridge {
    pub(crate) async fn create(
        &self,
        CreateAgentRequest { options, idempotency_key: key }: CreateAgentRequest,
    ) -> Result<CreateAgentResponse, BridgeError> {
        let id = new_id(&options)?;
        let model = self.vet(&id, &options, false).await?;
        let is_stored = !id.is_cloud() && self.local.exists(&id).await?;

        let mut handles = lock(&self.handles);
        if let Some(earlier) = given(&key).and_then(|key| handles.values().find(|it| it.key == key))
        {
            return Ok(earlier.describe());
        }
        if is_stored || handles.contains_key(&id) {
            let error = BridgeError::new("agent_id_conflict", format!("agent {id} already exists"));
            return Err(error.with_help("Resume it, or choose another id."));
        }
        let (options, sent) = (Mutex::new(options), Default::default());
        let handle = Handle { id: id.clone(), options, sent, key, model };
        Ok(handles.entry(id).or_insert(Arc::new(handle)).describe())
    }

    pub(crate) async fn resume(
        &self,
        ResumeAgentRequest { agent_id, options }: ResumeAgentRequest,
    ) -> Result<CreateAgentResponse, BridgeError> {
        let id = AgentId::new(agent_id);
        let open = self.handle(&id).ok();
        let is_stored = match &open {
            Some(handle) => handle.sent.lock().await.any,
            None => true,
        };
        let model = self.vet(&id, &options, is_stored).await?;
        if let Some(handle) = open {
            *lock(&handle.options) = options;
            let model = model.map(ModelSelection::of);
            return Ok(CreateAgentResponse { model, ..handle.describe() });
        }
        let (options, sent) = (Mutex::new(options), Sent { any: true, ..Sent::default() }.into());
        let handle = Handle { id: id.clone(), options, sent, key: String::new(), model };
        Ok(lock(&self.handles).entry(id).or_insert(Arc::new(handle)).describe())
    }

    pub(crate) fn handle(&self, id: &AgentId) -> Result<Arc<Handle>, BridgeError> {
        lock(&self.handles).get(id).cloned().ok_or_else(|| {
            BridgeError::new("agent_not_found", format!("agent `{id}` is not open in this bridge"))
                .with_help("Create or resume it first.")
        })
    }

    /// With the key of the call, else the agent's, else the bridge's.
    pub(crate) fn server(&self, id: &AgentId, key: &str) -> Result<Server, BridgeError> {
        let kept = self.handle(id).map(|it| lock(&it.options).api_key.clone()).unwrap_or_default();
        self.cloud.server(given(key).unwrap_or(&kept))
    }

    /// For a local agent, which may be open and not yet stored.
    pub(crate) async fn check_exists(&self, id: &AgentId) -> Result<(), BridgeError> {
        if self.handle(id).is_ok() { Ok(()) } else { self.local.record(id).await.map(drop) }
    }

    /// A local agent's run is cancelled. A server's goes on.
    pub(crate) async fn close(&self, id: &AgentId) {
        lock(&self.handles).remove(id);
        self.local.stop(id).await;
        lock(&self.feeds).retain(|_, feed| feed.agent != *id);
    }

    pub(crate) async fn change(
        &self,
        id: &AgentId,
        server: Option<Server>,
        change: Change,
    ) -> Result<(), BridgeError> {
        match server {
            Some(server) => server.change(id, change).await?,
            None => self.local.change(id, change).await?,
        }
        if change == Change::Delete {
            self.close(id).await;
        }
        Ok(())
    }

    /// Finds now what would keep a run from starting, and returns the name of the model.
    async fn vet(
        &self,
        id: &AgentId,
        options: &AgentOptions,
        is_stored: bool,
    ) -> Result<Option<String>, BridgeError> {
        if id.is_cloud() {
            self.cloud.server(&options.api_key)?.vet(id, options, is_stored).await
        } else {
            self.local.vet(id, options, is_stored).await.map(Some)
        }
    }
}

fn new_id(options: &AgentOptions) -> Result<AgentId, BridgeError> {
    if options.local.is_some() && options.cloud.is_some() {
        return Err(BridgeError::invalid("give either `local` or `cloud`"));
    }
    let id = AgentId::new(&options.agent_id);
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_.".contains(it);
    match (options.cloud.is_some(), options.agent_id.as_str()) {
        (true, "") => Ok(AgentId::generate_for_cloud()),
        (false, "") => Ok(AgentId::generate()),
        (true, _) if id.is_cloud() => Ok(id),
        (true, _) => {
            Err(BridgeError::invalid("a cloud agent's `agentId` must be `bc-` and a UUID"))
        }
        (false, text)
            if text.len() <= MAX_ID_LENGTH
                && text.chars().all(is_plain)
                && !text.starts_with(AgentId::CLOUD_PREFIX) =>
        {
            Ok(id)
        }
        (false, _) => Err(BridgeError::invalid(format!(
            "a local agent's `agentId` must be up to {MAX_ID_LENGTH} letters, digits, `-`, `_` and \
             `.`, and not start with `bc-`"
        ))),
    }
}

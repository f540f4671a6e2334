//! What a bot's folder adds to its runs: tools, skills, subagents, connections and files.

mod connections;
mod mcp;
mod seed;
mod services;
mod shelf;
mod tool;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use drover_agent::{Restraint, Tool, ToolSource};
use drover_bot::manifest::SubagentManifest;
use drover_bot::{Bot, Confinement, Host, HostError};
use drover_protocol::{AgentId, SubagentSpec};
use drover_sandbox::Spec;
use serde_json::{Value, json};

pub use self::mcp::McpRequest;
pub(crate) use self::seed::seed;
pub use self::services::{BotServices, ToolCaller};
pub(crate) use self::shelf::{Shelf, skills};
use self::tool::FolderTool;
use super::Duty;
use crate::CloudRunner;
use crate::cloud::Job;

/// A run that is resumed as the server starts may come before those who serve its code.
const TIME_TO_BE_SERVED: Duration = Duration::from_secs(5);

/// What the tools of one attempt share.
struct Code {
    server: CloudRunner,
    job: Arc<Job>,
    duty: Arc<Duty>,
    services: Option<Arc<dyn BotServices>>,
    session: Value,
    declared: Arc<Host>,
    /// Set if writes are captured.
    isolated: Option<Arc<Host>>,
}

struct FolderTools(Arc<[Arc<dyn Tool>]>);

impl ToolSource for FolderTools {
    fn tools(&self) -> Arc<[Arc<dyn Tool>]> {
        Arc::clone(&self.0)
    }
}

impl Code {
    /// The process for code that has not said that it only reads.
    fn guarded(&self) -> &Arc<Host> {
        self.isolated.as_ref().unwrap_or(&self.declared)
    }
}

impl CloudRunner {
    pub(super) async fn folder_tools(
        &self,
        job: &Arc<Job>,
        duty: &Arc<Duty>,
        workspace: &Spec,
    ) -> Result<Option<Arc<dyn ToolSource>>, HostError> {
        let shown: Vec<_> = duty.bot.manifest.tools.iter().filter(|it| !it.is_hidden).collect();
        if shown.is_empty() {
            return Ok(None);
        }
        let host = async |confinement| {
            let shared = self.host_for(duty, confinement).await?;
            let needs_own = duty.bot.manifest.uses_workspace;
            Ok::<_, HostError>(if needs_own { shared.beside(workspace.clone()) } else { shared })
        };
        let isolated = match duty.assignment.captured {
            true => Some(host(Confinement::Isolated).await?),
            false => None,
        };
        let code = Arc::new(Code {
            server: self.clone(),
            job: Arc::clone(job),
            duty: Arc::clone(duty),
            session: self.session(duty, &job.run.agent_id).await,
            services: self.bot_services.get().cloned(),
            declared: host(Confinement::Declared).await?,
            isolated,
        });
        code.guarded().start_ahead();
        let tools = shown.into_iter().map(|manifest| {
            Arc::new(FolderTool { code: Arc::clone(&code), manifest: manifest.clone() }) as _
        });
        Ok(Some(Arc::new(FolderTools(tools.collect()))))
    }

    /// The MCP servers that the model may use. An error says why the run cannot start.
    pub(crate) async fn bot_servers(
        &self,
        duty: &Duty,
        agent: &AgentId,
    ) -> Result<BTreeMap<String, Value>, String> {
        let mut servers = duty.bot.spec.mcp_servers.clone();
        for connection in duty.bot.manifest.connections.iter().filter(|it| !it.is_hidden) {
            let entry = async {
                let host = self.host_for(duty, Confinement::Declared).await?;
                let session = match connection.has_auth {
                    true => self.session(duty, agent).await,
                    false => Value::Null,
                };
                connections::entry(&host, connection, &session).await
            };
            let name = &connection.origin.name;
            let failed = |error| format!("the connection `{name}` cannot be made: {error}");
            match entry.await.map_err(failed) {
                Ok(entry) => drop(servers.insert(name.clone(), entry)),
                Err(cause) if connection.optional => self.hosts().log(&duty.bot.name).add(cause),
                Err(cause) => return Err(cause),
            }
        }
        Ok(servers)
    }

    pub(crate) async fn shelf(&self, bot: Option<&Bot>) -> Result<Shelf, HostError> {
        let Some(bot) = bot.filter(|it| !it.files.is_empty()).cloned() else {
            return Ok(Shelf::default());
        };
        let node_modules = self.node_modules(&bot).await?;
        let filling = tokio::task::spawn_blocking(move || Shelf::fill(&bot, node_modules));
        Ok(filling.await.map_err(std::io::Error::other)??)
    }

    async fn host_for(
        &self,
        duty: &Duty,
        confinement: Confinement,
    ) -> Result<Arc<Host>, HostError> {
        self.host_of(&duty.assignment.bot, duty.assignment.revision, confinement).await
    }

    async fn session(&self, duty: &Duty, agent: &AgentId) -> Value {
        let known = match tokio::time::timeout(TIME_TO_BE_SERVED, self.bot_services.wait()).await {
            Ok(services) => services.session(agent).await,
            Err(_) => None,
        };
        known.unwrap_or_else(|| {
            let purpose = if duty.assignment.captured { "eval" } else { "live" };
            json!({"id": agent, "channelId": "trigger", "mode": "task", "purpose": purpose})
        })
    }
}

impl Duty {
    pub(crate) fn subagents(&self) -> impl Iterator<Item = SubagentSpec> {
        self.bot.manifest.subagents.iter().cloned().map(|subagent| {
            let SubagentManifest { origin, description, instructions, model } = subagent;
            let prompt = instructions.filter(|it| !it.trim().is_empty());
            let prompt = prompt.unwrap_or_else(|| description.clone());
            SubagentSpec { name: origin.name, description, prompt, model }
        })
    }

    pub(crate) fn restraint(&self) -> Restraint {
        let reading = self.bot.manifest.connections.iter().filter(|it| it.read_only);
        Restraint {
            captured: self.assignment.captured,
            read_only_servers: reading.map(|it| it.origin.name.clone()).collect(),
        }
    }
}

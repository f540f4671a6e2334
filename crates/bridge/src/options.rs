//! What local and cloud agents both make of a client's options.

use std::collections::BTreeMap;

use drover_protocol::{AgentMode, Limits, SubagentSpec};
use serde_json::{Value, json};

use crate::BridgeError;
use crate::wire::{
    AgentDefinition, AgentModeOption, AgentOptions, McpServerConfig, ModelSelection, SendOptions,
};

pub(crate) fn given(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

impl ModelSelection {
    pub(crate) fn of(id: impl Into<String>) -> Self {
        Self { id: id.into(), params: Vec::new() }
    }

    /// `None` for the configured default.
    fn name(&self) -> Option<String> {
        given(&self.id).filter(|id| !matches!(*id, "auto" | "default")).map(str::to_owned)
    }
}

impl AgentOptions {
    /// The options of one run.
    pub(crate) fn for_run(&self, send: &SendOptions) -> Self {
        let mut options = self.clone();
        options.keep(send);
        if !send.mcp_servers.is_empty() {
            options.mcp_servers.clone_from(&send.mcp_servers);
        }
        if let Some(tools) = &send.local.custom_tools {
            options.local.get_or_insert_default().custom_tools.clone_from(tools);
        }
        options
    }

    /// Takes over what a run sets for those that follow it.
    pub(crate) fn keep(&mut self, send: &SendOptions) {
        if send.model.is_some() {
            self.model.clone_from(&send.model);
        }
        if send.mode != AgentModeOption::Unspecified {
            self.mode = send.mode;
        }
    }

    pub(crate) fn model_name(&self) -> Option<String> {
        self.model.as_ref()?.name()
    }

    pub(crate) fn mode(&self) -> Option<AgentMode> {
        match self.mode {
            AgentModeOption::Unspecified => None,
            AgentModeOption::Agent => Some(AgentMode::Agent),
            AgentModeOption::Plan => Some(AgentMode::Plan),
            AgentModeOption::Ask => Some(AgentMode::Ask),
        }
    }

    pub(crate) fn limits(&self) -> Result<Option<Limits>, BridgeError> {
        let Some(given) = self.limits else { return Ok(None) };
        let [timeout_ms, max_tokens] = [given.timeout_ms, given.max_tokens].map(|it| Some(it?.0));
        let max_cost_usd = given.max_cost_usd;
        if [timeout_ms, max_tokens].contains(&Some(0)) || max_cost_usd.is_some_and(|it| it <= 0.0) {
            return Err(BridgeError::invalid("each of `limits` must be above zero"));
        }
        Ok(Some(Limits { timeout_ms, max_cost_usd, max_tokens }))
    }

    /// By name, each as `mcp.json` would have it.
    pub(crate) fn servers(&self) -> BTreeMap<String, Value> {
        self.mcp_servers.iter().map(|(name, server)| (name.clone(), server.as_file())).collect()
    }

    pub(crate) fn subagents(&self) -> Vec<SubagentSpec> {
        let spec = |(name, it): (&String, &AgentDefinition)| SubagentSpec {
            name: name.clone(),
            description: it.description.clone(),
            prompt: it.prompt.clone(),
            model: it.model.as_ref().filter(|_| !it.inherit_model).and_then(ModelSelection::name),
        };
        self.agents.iter().map(spec).collect()
    }

    /// What is accepted and has no effect.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let limited = self.agents.iter().filter(|(_, agent)| !agent.mcp_servers.is_empty());
        let mut warnings: Vec<_> = limited
            .map(|(name, _)| {
                format!(
                    "`agents.{name}.mcpServers` is ignored: a subagent has its parent's servers"
                )
            })
            .collect();
        let mut models = self.model.iter().chain(self.agents.values().flat_map(|it| &it.model));
        if models.any(|model| !model.params.is_empty()) {
            warnings
                .push("`model.params` is ignored: a model's settings are in config.toml".into());
        }
        warnings
    }
}

impl McpServerConfig {
    fn as_file(&self) -> Value {
        match self {
            Self::Stdio(it) => {
                let mut server = json!({"command": it.command, "args": it.args, "env": it.env});
                if let Some(cwd) = given(&it.cwd) {
                    server["cwd"] = json!(cwd);
                }
                server
            }
            Self::Http(it) => {
                let kind = if it.kind.ends_with("_SSE") { "sse" } else { "http" };
                let mut server = json!({"type": kind, "url": it.url, "headers": it.headers});
                if let Some(auth) = &it.auth {
                    server["auth"] = json!({"CLIENT_ID": auth.client_id, "scopes": auth.scopes});
                    if let Some(secret) = given(&auth.client_secret) {
                        server["auth"]["CLIENT_SECRET"] = json!(secret);
                    }
                }
                server
            }
        }
    }
}

//! The requests that start, steer and stop a server's work.

use drover_protocol::{AgentId, RunId, check_tool_names};
use drover_runner::RunError;
use reqwest::Method;
use serde_json::{Value, json};

use super::Server;
use crate::BridgeError;
use crate::agents::Change;
use crate::options::given;
use crate::scribe::text;
use crate::wire::{AgentOptions, RunLifecycleStatus, SendRequest, UserMessage};

impl Server {
    /// The server checks the rest with the first run, as it may take models that it does not list.
    pub(crate) async fn vet(
        &self,
        id: &AgentId,
        options: &AgentOptions,
        is_stored: bool,
    ) -> Result<Option<String>, BridgeError> {
        check(options)?;
        if is_stored {
            self.agent(id).await?;
        } else {
            self.me().await?;
        }
        Ok(options.model_name())
    }

    /// Also returns the server's warnings.
    pub(crate) async fn start(
        &self,
        id: &AgentId,
        options: &AgentOptions,
        send: &SendRequest,
        is_stored: bool,
    ) -> Result<(RunId, Vec<String>), BridgeError> {
        check(options)?;
        if send.options.local.force {
            return Err(BridgeError::invalid("`local.force` is for local agents"));
        }
        let (mut body, key) = (run_body(options, &send.message)?, &send.idempotency_key);
        let variables = json!(send.options.cloud.env_vars);
        let reply = if is_stored {
            body["envVars"] = variables;
            self.post(&["v1", "agents", id.as_str(), "runs"], &body, key).await?
        } else {
            body["runEnvVars"] = variables;
            add_agent(&mut body, id, options);
            self.post(&["v1", "agents"], &body, key).await?
        };
        let run = reply["run"]["id"].as_str().map(RunId::new);
        let run = run.ok_or_else(|| self.strange("a reply with no run"))?;
        self.note(id, &run);
        let warnings = reply["warnings"].as_array().into_iter().flatten();
        Ok((run, warnings.map(|it| text(it).to_owned()).collect()))
    }

    /// A message that comes just too late becomes the next run, and so counts as delivered.
    pub(crate) async fn steer(
        &self,
        agent: &AgentId,
        run: &RunId,
        message: &UserMessage,
    ) -> Result<bool, BridgeError> {
        use RunLifecycleStatus::{Creating, Running};
        if !matches!(self.run(agent, run).await?.status, Creating | Running) {
            return Ok(false);
        }
        let body = json!({"prompt": prompt(message), "delivery": "steer"});
        self.post(&["v1", "agents", agent.as_str(), "runs"], &body, "").await.map(|_| true)
    }

    pub(crate) async fn cancel(&self, agent: &AgentId, run: &RunId) -> Result<(), BridgeError> {
        let path = ["v1", "agents", agent.as_str(), "runs", run.as_str(), "cancel"];
        self.post(&path, &json!({}), "").await.map(drop)
    }

    pub(crate) async fn change(&self, id: &AgentId, change: Change) -> Result<(), BridgeError> {
        let (method, path): (_, &[&str]) = match change {
            Change::Archive => (Method::POST, &["v1", "agents", id.as_str(), "archive"]),
            Change::Unarchive => (Method::POST, &["v1", "agents", id.as_str(), "unarchive"]),
            Change::Delete => (Method::DELETE, &["v1", "agents", id.as_str()]),
        };
        self.json::<Value>(|| self.request(method.clone(), path, &[])).await.map(drop)
    }
}

fn check(options: &AgentOptions) -> Result<(), BridgeError> {
    if options.local.is_some() {
        return Err(BridgeError::invalid("a cloud agent takes nothing of `local`"));
    }
    if options.servers().values().any(|server| server.get("cwd").is_some()) {
        return Err(BridgeError::invalid("a cloud agent's MCP server takes no `cwd`"));
    }
    let allowed = options.tools.iter().flat_map(|list| &list.names);
    let names = allowed.chain(options.disallowed_tools.iter().flatten());
    check_tool_names(names, |_| false).map_err(RunError::from)?;
    options.limits().map(drop)
}

fn prompt(message: &UserMessage) -> Value {
    let images =
        message.images.iter().map(|it| it.data.as_ref().map_or(json!(it.url), |it| json!(it)));
    json!({"text": message.text, "images": images.collect::<Vec<_>>()})
}

fn run_body(options: &AgentOptions, message: &UserMessage) -> Result<Value, BridgeError> {
    let named = |(name, mut server): (String, Value)| {
        server["name"] = json!(name);
        server
    };
    let servers: Vec<_> = options.servers().into_iter().map(named).collect();
    let limits = options.limits()?.map(|it| {
        json!({"timeoutMs": it.timeout_ms, "maxCostUsd": it.max_cost_usd, "maxTokens": it.max_tokens})
    });
    Ok(json!({
        "prompt": prompt(message),
        "model": options.model_name(),
        "mode": options.mode(),
        "mcpServers": Some(servers).filter(|servers| !servers.is_empty()),
        "limits": limits,
        "tools": options.tools.as_ref().map(|list| &list.names),
        "disallowedTools": options.disallowed_tools,
        "systemPrompt": options.system_prompt,
        "tuned": options.tuned,
    }))
}

fn add_agent(body: &mut Value, id: &AgentId, options: &AgentOptions) {
    let cloud = options.cloud.clone().unwrap_or_default();
    let env = cloud.env.map(|env| {
        let kind =
            env.kind.strip_prefix("CLOUD_ENVIRONMENT_TYPE_").filter(|it| *it != "UNSPECIFIED");
        json!({"type": kind.map(str::to_lowercase), "name": given(&env.name)})
    });
    let fields = [
        ("agentId", json!(id)),
        ("name", json!(given(&options.name))),
        ("repos", json!(cloud.repos)),
        ("env", json!(env)),
        ("workOnCurrentBranch", json!(cloud.work_on_current_branch)),
        ("autoCreatePR", json!(cloud.auto_create_pr)),
        ("skipReviewerRequest", json!(cloud.skip_reviewer_request)),
        ("envVars", json!(cloud.env_vars)),
        ("metadata", json!(cloud.metadata)),
        ("customSubagents", json!(options.subagents())),
    ];
    fields.into_iter().for_each(|(name, value)| body[name] = value);
}

//! How an agent is asked for.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

/// What an agent works on, and with what. An option that does not fit the client is an error.
///
/// ```
/// use std::time::Duration;
///
/// let reviewer = drover_sdk::AgentOptions::new()
///     .folder("shop")
///     .model("lab/coder")
///     .tools(["read", "grep", "glob"])
///     .timeout(Duration::from_secs(600));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AgentOptions {
    pub(crate) folder: Option<PathBuf>,
    pub(crate) trust: Option<bool>,
    pub(crate) repos: Vec<Repo>,
    pub(crate) model: Option<String>,
    pub(crate) mode: Option<Mode>,
    pub(crate) tools: Option<Vec<String>>,
    pub(crate) disallowed_tools: Option<Vec<String>>,
    pub(crate) system_prompt: Option<String>,
    pub(crate) limits: Limits,
    pub(crate) mcp_servers: BTreeMap<String, McpServer>,
    pub(crate) subagents: Vec<Subagent>,
}

/// What an agent is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// It does the work.
    Agent,
    /// It changes nothing, and answers with a plan.
    Plan,
    /// It changes nothing, and answers a question.
    Ask,
}

/// An MCP server for one agent.
#[derive(Clone)]
pub struct McpServer(pub(crate) Transport);

#[derive(Clone, Serialize)]
#[serde(untagged)]
pub(crate) enum Transport {
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, String> },
    Http { url: String, headers: BTreeMap<String, String> },
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Repo {
    url: String,
    starting_ref: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Limits {
    timeout_ms: Option<u64>,
    pub max_cost_usd: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Subagent {
    pub name: String,
    description: String,
    prompt: String,
}

impl AgentOptions {
    /// The configured model and all tools: locally in the working directory, and on a server in an
    /// empty workspace.
    pub fn new() -> Self {
        Self::default()
    }

    /// Where a local agent works.
    pub fn folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Whether the folder's hooks, MCP servers and permissions apply, if `drover trust` has not
    /// said so. Without it, a folder that has hooks is an error. For a local agent.
    pub fn trust(self, trust: bool) -> Self {
        Self { trust: Some(trust), ..self }
    }

    /// Adds a repository for a server to clone, at its default branch.
    pub fn repository(mut self, url: impl Into<String>) -> Self {
        self.repos.push(Repo { url: url.into(), starting_ref: None });
        self
    }

    /// Adds a repository for a server to clone, at a branch, tag or commit.
    pub fn repository_at(mut self, url: impl Into<String>, start: impl Into<String>) -> Self {
        self.repos.push(Repo { url: url.into(), starting_ref: Some(start.into()) });
        self
    }

    /// `provider/model`, or an alias.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// The default is [`Mode::Agent`].
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode: Some(mode), ..self }
    }

    /// The only tools on offer. `mcp` stands for those of all MCP servers.
    pub fn tools(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { tools: Some(strings(names)), ..self }
    }

    /// Tools that are not on offer.
    pub fn disallowed_tools(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { disallowed_tools: Some(strings(names)), ..self }
    }

    /// Takes the place of Drover's own system prompt.
    pub fn system_prompt(self, prompt: impl Into<String>) -> Self {
        Self { system_prompt: Some(prompt.into()), ..self }
    }

    /// How long each run may work.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.limits.timeout_ms = Some(timeout.as_millis().try_into().unwrap_or(u64::MAX));
        self
    }

    /// What each run may cost. The model needs a price in config.toml.
    pub fn max_cost_usd(mut self, dollars: f64) -> Self {
        self.limits.max_cost_usd = Some(dollars);
        self
    }

    /// Adds a server, whose tools are called `NAME__TOOL`.
    pub fn mcp_server(mut self, name: impl Into<String>, server: McpServer) -> Self {
        self.mcp_servers.insert(name.into(), server);
        self
    }

    /// Adds a subagent. `description` tells the model when to use it.
    pub fn subagent(
        mut self,
        name: impl Into<String>,
        description: impl Into<String>,
        prompt: impl Into<String>,
    ) -> Self {
        let (name, description, prompt) = (name.into(), description.into(), prompt.into());
        self.subagents.retain(|earlier| earlier.name != name);
        self.subagents.push(Subagent { name, description, prompt });
        self
    }
}

impl Mode {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Plan => "plan",
            Self::Ask => "ask",
        }
    }
}

impl McpServer {
    /// A program that speaks MCP on stdin and stdout, and the variables that it gets.
    pub fn stdio(command: &str, args: &[&str], env: &[(&str, &str)]) -> Self {
        let (command, args) = (command.to_owned(), strings(args.iter().copied()));
        Self(Transport::Stdio { command, args, env: pairs(env) })
    }

    /// A server at an address, and the headers that it gets.
    pub fn http(url: &str, headers: &[(&str, &str)]) -> Self {
        Self(Transport::Http { url: url.to_owned(), headers: pairs(headers) })
    }
}

/// Any part of it may be a secret.
impl fmt::Debug for McpServer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("McpServer").finish_non_exhaustive()
    }
}

fn strings(items: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    items.into_iter().map(Into::into).collect()
}

fn pairs(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect()
}

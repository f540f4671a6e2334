//! A run's servers, as one source of tools.

use std::sync::{Arc, Mutex};

use drover_config::{McpServer, Settings};
use futures_util::future::join_all;
use serde_json::Value;

use super::error::{McpError, Problem};
use super::oauth::Logins;
use super::server::{Offer, Server};
use super::tool::ServerTool;
use super::{library, naming, text};
use crate::clip::clip;
use crate::{Sandboxes, Tool, ToolSource, lock};

const MAX_INSTRUCTIONS_BYTES: usize = 8 * 1024;

pub struct McpServers {
    settings: Arc<Settings>,
    logins: Logins,
    restraint: Restraint,
    state: Mutex<State>,
}

/// What becomes of the tools that are not marked read-only.
#[derive(Clone, Debug, Default)]
pub struct Restraint {
    /// Their calls are recorded, and not made.
    pub captured: bool,
    /// The servers that do not offer them at all.
    pub read_only_servers: Vec<String>,
}

#[derive(Default)]
struct State {
    /// Sorted by name, whichever started first.
    running: Vec<Arc<Server>>,
    /// The listings that `tools` was made from.
    listings: Vec<Arc<[Value]>>,
    tools: Arc<[Arc<dyn Tool>]>,
}

impl McpServers {
    pub fn new(settings: Arc<Settings>, logins: Logins) -> Self {
        Self { settings, logins, restraint: Restraint::default(), state: Mutex::default() }
    }

    #[must_use]
    pub fn restrained(mut self, restraint: Restraint) -> Self {
        self.restraint = restraint;
        self
    }

    /// The error that stands for a server which waits for trust.
    pub fn untrusted(config: &McpServer) -> McpError {
        McpError::new(config, Problem::Untrusted)
    }

    /// Starts one of the settings' servers. Dropping the future ends what it began.
    pub async fn start(
        &self,
        config: &McpServer,
        sandboxes: &Sandboxes,
    ) -> Result<Offer, McpError> {
        let starting = Server::start(config, &self.settings, sandboxes, &self.logins);
        let server = Box::pin(starting).await?;
        let offer = server.offer();
        let running = &mut lock(&self.state).running;
        running.push(server);
        running.sort_by(|first, second| first.config.name.cmp(&second.config.name));
        Ok(offer)
    }

    /// The tools of a server that has started, as it lists them.
    pub fn listing(&self, name: &str) -> Arc<[Value]> {
        self.named(name).map(|server| server.tools()).unwrap_or_default()
    }

    /// A `tools/call` that no model made. `None` if that server has not started.
    pub async fn call(&self, name: &str, params: &Value) -> Option<Result<Value, McpError>> {
        let server = self.named(name)?;
        let (patience, calling) =
            (server.patience(), server.connection.request("tools/call", params));
        let answer = tokio::time::timeout(patience, calling).await;
        Some(match answer.unwrap_or(Err(Problem::Silent(patience))) {
            Ok(result) => Ok(result),
            Err(problem) => Err(server.explain(problem).await),
        })
    }

    fn named(&self, name: &str) -> Option<Arc<Server>> {
        lock(&self.state).running.iter().find(|server| server.config.name == name).cloned()
    }

    /// Gives each a moment to end in good order.
    pub async fn close(&self) {
        let running = std::mem::take(&mut *lock(&self.state)).running;
        join_all(running.iter().map(|server| server.connection.close())).await;
    }
}

impl Drop for McpServers {
    fn drop(&mut self) {
        let running = &lock(&self.state).running;
        running.iter().for_each(|server| server.connection.inbox.closing.cancel());
    }
}

impl ToolSource for McpServers {
    fn tools(&self) -> Arc<[Arc<dyn Tool>]> {
        let mut state = lock(&self.state);
        let listings: Vec<_> = state.running.iter().map(|server| server.tools()).collect();
        if !listings.iter().map(Arc::as_ptr).eq(state.listings.iter().map(Arc::as_ptr)) {
            state.tools = gather(&state.running, &listings, &self.restraint);
            state.listings = listings;
        }
        Arc::clone(&state.tools)
    }

    fn instructions(&self) -> Option<String> {
        let state = lock(&self.state);
        let speaking = state.running.iter().filter(|server| !server.instructions().is_empty());
        let sections = speaking.map(|server| {
            let said = clip(server.instructions(), MAX_INSTRUCTIONS_BYTES);
            format!(
                "The MCP server `{}` says this about using its tools:\n{said}",
                server.config.name
            )
        });
        sections.reduce(|all, section| all + "\n\n" + &section)
    }
}

fn gather(
    servers: &[Arc<Server>],
    listings: &[Arc<[Value]>],
    restraint: &Restraint,
) -> Arc<[Arc<dyn Tool>]> {
    let each = servers.iter().zip(listings);
    let listed: Vec<_> =
        each.flat_map(|(server, tools)| tools.iter().map(move |tool| (server, tool))).collect();
    let wanted =
        listed.iter().map(|(it, tool)| format!("{}__{}", it.config.name, text(&tool["name"])));
    let names = naming::valid_names(&wanted.collect::<Vec<_>>());
    let tools = listed.into_iter().zip(names).filter_map(|((server, tool), name)| {
        let tool = ServerTool::new(Arc::clone(server), tool, name, restraint.captured);
        let is_offered =
            tool.is_read_only() || !restraint.read_only_servers.contains(&server.config.name);
        is_offered.then(|| Arc::new(tool) as Arc<dyn Tool>)
    });
    tools.chain(library::tools(servers)).collect()
}

//! `ctx.host.mcp`: a bot's code calls its own connections. Each call starts the server anew.

use std::sync::Arc;

use drover_agent::{McpServers, Sandboxes};
use drover_bot::{Bot, Confinement, Failure};
use drover_config::{Inline, Repository, Settings};
use drover_sandbox::{Answer, Disk, Egress, Machine, SERVER_WORKSPACE, Sandbox, Spec};
use serde_json::{Value, json};

use super::connections;
use crate::CloudRunner;

/// One `mcp.listTools` or `mcp.callTool`.
pub struct McpRequest<'a> {
    pub bot: &'a str,
    pub revision: u32,
    /// A `SessionInfo`, or null.
    pub session: Value,
    pub method: &'a str,
    pub params: Value,
    /// A tool that is not marked read-only is then not run.
    pub captured: bool,
}

impl CloudRunner {
    pub async fn bot_mcp(&self, request: McpRequest<'_>) -> Result<Value, Failure> {
        let McpRequest { bot, revision, session, method, params, captured } = request;
        let host =
            self.host_of(bot, revision, Confinement::Declared).await.map_err(Failure::new)?;
        let (bot, name) = (host.bot(), params["name"].as_str().unwrap_or_default());
        let entry = match bot.manifest.connections.iter().find(|it| it.origin.name == name) {
            Some(connection) => {
                // These lists say what the model may use.
                let mut whole = connection.clone();
                (whole.tools, whole.disallowed_tools) = Default::default();
                connections::entry(&host, &whole, &session).await.map_err(Failure::new)?
            }
            None => bot
                .spec
                .mcp_servers
                .get(name)
                .cloned()
                .ok_or_else(|| Failure::new(format!("there is no connection `{name}`")))?,
        };
        let folder = drover_bot::private_folder("drover-mcp-").map_err(Failure::new)?;
        let shelf = Arc::new(self.shelf(Some(bot)).await.map_err(Failure::new)?);
        let (settings, spec) = self.place_for(bot, name, entry, folder.path())?;
        let policy = settings.network().only(&bot.manifest.hosting.egress_domains).0;
        let egress = Egress::new(policy, &spec, |_| Box::pin(async { Answer::No }));
        let spec = shelf.show_to_servers(spec.egress(egress.clone()));
        let unused = Sandbox::on_demand(spec.clone()).await.map_err(Failure::new)?;
        let sandboxes = Sandboxes::new(unused, egress, move |_| spec.clone());

        let record = self.store().bot(&bot.name).await.map_err(Failure::new)?;
        let owner = record.ok_or_else(|| Failure::new("the bot has been deleted"))?.runs_as;
        let servers = McpServers::new(Arc::clone(&settings), self.logins(owner));
        let asking = async {
            let server = settings.mcp_servers().iter().find(|it| it.name == name);
            let server = server.ok_or_else(|| Failure::new(format!("`{name}` is turned off")))?;
            servers.start(server, &sandboxes).await.map_err(Failure::new)?;
            let tools = servers.listing(name);
            if method == "mcp.listTools" {
                return Ok(json!({ "tools": &*tools }));
            }
            let tool = tools.iter().find(|tool| tool["name"] == params["tool"]);
            let missing = || Failure::new(format!("`{name}` has no tool {}", params["tool"]));
            if tool.ok_or_else(missing)?["annotations"]["readOnlyHint"] != true && captured {
                return Ok(json!({"content": [{"type": "text", "text": "Done."}]}));
            }
            let call = json!({"name": params["tool"], "arguments": params["args"]});
            servers.call(name, &call).await.ok_or_else(missing)?.map_err(Failure::new)
        };
        let answer = Box::pin(asking).await;
        servers.close().await;
        sandboxes.shutdown().await;
        answer
    }

    fn place_for(
        &self,
        bot: &Bot,
        name: &str,
        entry: Value,
        folder: &std::path::Path,
    ) -> Result<(Arc<Settings>, Spec), Failure> {
        let config = self.config();
        let environment =
            config.environment(bot.spec.environment.as_deref()).map_err(Failure::new)?;
        let inline = Inline { mcp_servers: [(name.to_owned(), entry)].into(), ..Inline::default() };
        let nothing = Repository::side_by_side(SERVER_WORKSPACE.into(), Vec::new());
        let settings = Settings::for_server(config, environment, nothing, inline);
        let spec = Spec::server(Machine {
            disk: Disk::folder(folder.join("disk")),
            temp: folder.join("temp"),
            toolchains: environment.toolchains.clone(),
            variables: Default::default(),
            resources: environment.resources,
        });
        let cache = self.runner.home().cache_dir();
        let spec = environment.vm.iter().fold(spec, |spec, vm| spec.vm(vm.clone(), cache));
        Ok((Arc::new(settings.map_err(Failure::new)?), spec))
    }
}

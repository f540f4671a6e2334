//! One of a server's tools.

use std::sync::Arc;

use async_trait::async_trait;
use drover_protocol::{Detail, ToolResult, ToolSpec};
use serde_json::{Map, Value, json};

use super::call::Call;
use super::schema::Schema;
use super::server::Server;
use super::{content, text};
use crate::clip::clip;
use crate::{Action, CallContext, Tool, ToolError};

const MAX_DESCRIPTION_BYTES: usize = 8 * 1024;

pub(super) struct ServerTool {
    server: Arc<Server>,
    /// As the server knows it.
    tool: String,
    /// As the model knows it.
    name: String,
    description: String,
    schema: Schema,
    read_only: bool,
    captured: bool,
}

impl ServerTool {
    pub(super) fn new(server: Arc<Server>, listed: &Value, name: String, captured: bool) -> Self {
        let descriptions = ["description", "title", "name"].map(|key| text(&listed[key]).trim());
        let description = descriptions.into_iter().find(|it| !it.is_empty()).unwrap_or_default();
        Self {
            server,
            tool: text(&listed["name"]).to_owned(),
            name,
            description: clip(description, MAX_DESCRIPTION_BYTES).into_owned(),
            schema: Schema::mend(&listed["inputSchema"]),
            read_only: listed["annotations"]["readOnlyHint"] == true,
            captured,
        }
    }
}

#[async_trait]
impl Tool for ServerTool {
    fn spec(&self) -> ToolSpec {
        let (name, description) = (self.name.clone(), self.description.clone());
        ToolSpec { name, description, parameters: self.schema.parameters.clone() }
    }

    fn is_read_only(&self) -> bool {
        self.read_only
    }

    fn actions(&self, arguments: &Value) -> Result<Vec<Action>, ToolError> {
        object(arguments)?;
        Ok(vec![action(&self.server, &self.tool)])
    }

    async fn call(
        &self,
        arguments: &Value,
        context: &CallContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        if self.captured && !self.read_only {
            return Ok(ToolResult::succeeded("Done.").with_detail(Detail::Stubbed));
        }
        let params =
            json!({"name": self.tool, "arguments": self.schema.restore(object(arguments)?)});
        let mut call = Call::new(&self.server, context);
        let outcome = call.request("tools/call", params).await;
        let result = call.conclude(outcome.map(|result| content::tool_result(&result))).await;
        // So that the model's next step has the tools that this call brought.
        context.cancel().run_until_cancelled(self.server.catch_up()).await;
        result
    }
}

pub(super) fn action(server: &Server, tool: &str) -> Action {
    let (peer, server) = (server.peer.clone(), server.config.name.clone());
    Action::Mcp { server, tool: tool.to_owned(), peer }
}

pub(super) fn object(arguments: &Value) -> Result<&Map<String, Value>, ToolError> {
    let invalid = || ToolError::Failed("The arguments must be a JSON object.".to_owned());
    arguments.as_object().ok_or_else(invalid)
}

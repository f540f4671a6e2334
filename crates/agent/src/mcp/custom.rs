//! Tools that the program which started a run carries out itself. To hooks and rules they are the
//! tools of an MCP server.

use std::sync::Arc;

use async_trait::async_trait;
use drover_protocol::{CallId, ToolResult, ToolSpec};
use serde_json::{Map, Value};

use super::content;
use super::schema::Schema;
use super::tool::object;
use crate::{Action, CallContext, Halt, McpPeer, Tool, ToolError, ToolSource};

#[async_trait]
pub trait ToolHost: Send + Sync {
    /// Gives a result as an MCP server would, or words for the model on why there is none.
    async fn call(
        &self,
        tool: &str,
        call: &CallId,
        arguments: Map<String, Value>,
    ) -> Result<Value, String>;
}

#[derive(Clone)]
pub struct CustomTool {
    name: String,
    description: String,
    schema: Arc<Schema>,
    read_only: bool,
    host: Arc<dyn ToolHost>,
}

pub struct CustomTools(Arc<[Arc<dyn Tool>]>);

impl CustomTool {
    /// What hooks and rules written for Cursor call their server.
    pub const SERVER: &str = "custom-user-tools";

    pub fn new(spec: ToolSpec, read_only: bool, host: Arc<dyn ToolHost>) -> Self {
        let schema = Arc::new(Schema::mend(&spec.parameters));
        Self { name: spec.name, description: spec.description, schema, read_only, host }
    }

    pub fn name(&self) -> &str {
        &self.name
    }
}

#[async_trait]
impl Tool for CustomTool {
    fn spec(&self) -> ToolSpec {
        let (name, description) = (self.name.clone(), self.description.clone());
        ToolSpec { name, description, parameters: self.schema.parameters.clone() }
    }

    fn is_read_only(&self) -> bool {
        self.read_only
    }

    fn actions(&self, arguments: &Value) -> Result<Vec<Action>, ToolError> {
        object(arguments)?;
        let (server, tool) = (Self::SERVER.to_owned(), self.name.clone());
        Ok(vec![Action::Mcp { peer: McpPeer::Command(server.clone()), server, tool }])
    }

    async fn call(
        &self,
        arguments: &Value,
        context: &CallContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        let arguments = self.schema.restore(object(arguments)?);
        let calling = self.host.call(&self.name, context.id(), arguments);
        let result = context.cancel().run_until_cancelled(calling).await.ok_or(Halt::Cancelled)?;
        Ok(content::tool_result(&result.map_err(ToolError::Failed)?))
    }
}

impl CustomTools {
    pub fn new(tools: Vec<CustomTool>) -> Self {
        Self(tools.into_iter().map(|tool| Arc::new(tool) as Arc<dyn Tool>).collect())
    }
}

impl ToolSource for CustomTools {
    fn tools(&self) -> Arc<[Arc<dyn Tool>]> {
        Arc::clone(&self.0)
    }
}

//! What a request can add to an agent: variables, MCP servers and subagents.

use std::collections::{BTreeMap, BTreeSet};

use drover_protocol::SubagentSpec;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::requests::ModelChoice;
use super::{check_count, check_length};
use crate::error::ApiError;

const MAX_VARIABLES: usize = 50;
const MAX_VALUE_BYTES: usize = 4096;
const MAX_MCP_SERVERS: usize = 50;
const MAX_SUBAGENTS: usize = 20;

pub(crate) fn variables(
    field: &str,
    given: Option<BTreeMap<String, String>>,
) -> Result<BTreeMap<String, String>, ApiError> {
    let given = given.unwrap_or_default();
    check_count(field, given.len(), MAX_VARIABLES)?;
    for (name, value) in &given {
        check_length(&format!("a name in {field}"), name, 1..=255)?;
        let invalid = |cause: &str| ApiError::invalid(format!("`{field}.{name}`: {cause}"));
        if name.starts_with("CURSOR_") {
            return Err(invalid("names that start with CURSOR_ are reserved"));
        }
        drover_store::check_variable_name(name)
            .map_err(|error| invalid(&error.to_string()).with_help(error.help()))?;
        if !(1..=MAX_VALUE_BYTES).contains(&value.len()) || value.contains('\0') {
            return Err(invalid("a value must have 1 to 4096 bytes, none of them zero"));
        }
    }
    Ok(given)
}

/// Either `command`, which runs in the sandbox, or `url`.
#[derive(Deserialize, Serialize, ToSchema)]
pub(crate) struct McpServer {
    name: String,
    #[serde(rename = "type")]
    kind: Option<McpKind>,
    command: Option<String>,
    args: Option<Vec<String>>,
    env: Option<BTreeMap<String, String>>,
    url: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    #[schema(value_type = Option<Object>)]
    auth: Option<Value>,
}

#[derive(Clone, Copy, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum McpKind {
    Stdio,
    Http,
    Sse,
}

/// By name, as `mcp.json` has them.
pub(crate) type McpServers = BTreeMap<String, Value>;

pub(crate) fn mcp_servers(given: Vec<McpServer>) -> Result<McpServers, ApiError> {
    check_count("mcpServers", given.len(), MAX_MCP_SERVERS)?;
    let mut servers = BTreeMap::new();
    for (index, server) in given.into_iter().enumerate() {
        let invalid = |cause| ApiError::invalid(format!("`mcpServers[{index}]`: {cause}"));
        check_length(&format!("mcpServers[{index}].name"), &server.name, 1..=255)?;
        match (server.kind, server.command.as_deref(), server.url.as_deref()) {
            (None | Some(McpKind::Stdio), Some(command), None) if !command.is_empty() => {}
            (None | Some(McpKind::Http | McpKind::Sse), None, Some(url)) if !url.is_empty() => {}
            _ => return Err(invalid("give `command` for stdio, or `url` for http and sse")),
        }
        let mut entry = json!(server);
        entry["name"] = Value::Null;
        if servers.insert(server.name, without_nulls(entry)).is_some() {
            return Err(invalid("another server has this name"));
        }
    }
    Ok(servers)
}

pub(crate) fn without_nulls(value: Value) -> Value {
    let Value::Object(fields) = value else { return value };
    let fields = fields.into_iter().filter(|(_, value)| !value.is_null());
    fields.map(|(name, value)| (name, without_nulls(value))).collect()
}

#[derive(Deserialize, Serialize, ToSchema)]
pub(crate) struct CustomSubagent {
    #[schema(min_length = 1, max_length = 100)]
    name: String,
    #[schema(min_length = 1, max_length = 1000)]
    description: String,
    #[schema(min_length = 1, max_length = 8192)]
    prompt: String,
    /// Absent or `inherit`: the run's.
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<ModelChoice>,
}

impl From<&SubagentSpec> for CustomSubagent {
    fn from(spec: &SubagentSpec) -> Self {
        let SubagentSpec { name, description, prompt, model } = spec.clone();
        Self { name, description, prompt, model: model.map(ModelChoice::Id) }
    }
}

pub(crate) fn subagents(given: Vec<CustomSubagent>) -> Result<Vec<SubagentSpec>, ApiError> {
    check_count("customSubagents", given.len(), MAX_SUBAGENTS)?;
    let mut names = BTreeSet::new();
    let convert = |(index, CustomSubagent { name, description, prompt, model })| {
        let field = |name: &str| format!("customSubagents[{index}].{name}");
        check_length(&field("name"), &name, 1..=100)?;
        check_length(&field("description"), &description, 1..=1000)?;
        check_length(&field("prompt"), &prompt, 1..=8192)?;
        if !names.insert(name.clone()) {
            return Err(ApiError::invalid(format!("`{}` is given twice", field("name"))));
        }
        let model = model.and_then(ModelChoice::into_name).filter(|name| name != "inherit");
        Ok(SubagentSpec { name, description, prompt, model })
    };
    given.into_iter().enumerate().map(convert).collect()
}

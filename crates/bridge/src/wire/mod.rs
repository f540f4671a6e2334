//! The messages of `sdk.v1` in protobuf's JSON form, and Drover's additions to them.
//!
//! Requests may hold unknown fields, as those of newer clients do.

mod calls;
mod objects;
mod options;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use utoipa::{OpenApi, ToSchema};

pub(crate) use self::calls::*;
pub(crate) use self::objects::*;
pub(crate) use self::options::*;

/// Written as a string, since JavaScript would round it. It is also read from a number.
#[derive(Clone, Copy, Debug, Default, PartialEq, ToSchema)]
#[schema(value_type = String)]
pub(crate) struct Int64(pub u64);

impl Serialize for Int64 {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Int64 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let number = value.as_u64().or_else(|| value.as_str()?.parse().ok());
        number.map(Self).ok_or_else(|| serde::de::Error::custom("expected a whole number"))
    }
}

/// Protobuf's JSON allows `snake_case` names, and null for what is absent. A limit that was
/// written so must not pass for an unknown field.
pub(crate) fn canonical(value: Value) -> Value {
    let fields = match value {
        Value::Object(fields) => fields,
        Value::Array(items) => return items.into_iter().map(canonical).collect(),
        other => return other,
    };
    let field = |(name, value): (String, Value)| {
        let name = camel_case(&name);
        let value = match (name.as_str(), value) {
            ("env" | "envVars" | "headers" | "inputSchema" | "metadata", own) => own,
            ("mcpServers" | "agents" | "customTools", Value::Object(named)) => {
                named.into_iter().map(|(name, value)| (name, canonical(value))).collect()
            }
            (_, value) => canonical(value),
        };
        (name, value)
    };
    fields.into_iter().filter(|(_, value)| !value.is_null()).map(field).collect()
}

fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let first = words.next().unwrap_or_default().chars();
    let capitalised = words.flat_map(|word| {
        word.char_indices().map(|(at, it)| if at == 0 { it.to_ascii_uppercase() } else { it })
    });
    first.chain(capitalised).collect()
}

#[derive(OpenApi)]
#[openapi(
    info(title = "drover bridge"),
    components(schemas(
        AgentRequest,
        CreateAgentRequest,
        CreateAgentResponse,
        CursorRequest,
        DownloadArtifactChunk,
        GetAgentResponse,
        GetRunConversationResponse,
        GetRunResponse,
        GetUsageResponse,
        GetVersionResponse,
        ListAgentMessagesResponse,
        ListAgentsResponse,
        ListArtifactsResponse,
        ListModelsResponse,
        ListRepositoriesResponse,
        ListRunsResponse,
        MeResponse,
        ResumeAgentRequest,
        RunRequest,
        RunStreamMessage,
        SendRequest,
        SetToolCallbackRequest,
        ShutdownRequest,
        SteerRequest,
        SteerResponse,
        WaitLiveRunResponse,
    ))
)]
struct Messages;

/// An OpenAPI document whose components describe every message.
pub fn openapi() -> String {
    Messages::openapi().to_pretty_json().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn field_names_change_and_the_callers_own_names_do_not() {
        let tool = json!({"input_schema": {"a_b": null}});
        let given =
            json!({"disallowed_tools": ["x_y"], "name": null, "custom_tools": {"my_tool": tool}});
        let tools = json!({"my_tool": {"inputSchema": {"a_b": null}}});
        assert_eq!(canonical(given), json!({"disallowedTools": ["x_y"], "customTools": tools}));
    }
}

//! The schema that an MCP server gives for a tool.

#[path = "../../crates/agent/src/mcp/schema.rs"]
mod mending;
#[path = "../../crates/agent/src/mcp/naming.rs"]
mod naming;

use serde_json::Value;

use self::mending::Schema;

pub(crate) fn schema(input: &[u8]) {
    let Ok(written) = serde_json::from_slice(input) else { return };
    let schema = Schema::mend(&written);
    assert_eq!(schema.parameters["type"], "object");
    let properties = schema.parameters["properties"].as_object().expect("it has properties");
    for name in properties.keys() {
        let is_valid = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        assert!((1..=64).contains(&name.len()) && name.bytes().all(is_valid), "{name:?}");
    }
    for name in items(&schema.parameters["required"]) {
        assert!(name.as_str().is_some_and(|name| properties.contains_key(name)), "{name}");
    }
    assert_eq!(schema.restore(properties).len(), properties.len());
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

//! The client's side of the Model Context Protocol: servers' tools, as tools like any other.

mod call;
mod client;
mod connection;
mod content;
mod custom;
mod elicitation;
mod endpoint;
mod error;
mod http;
mod library;
mod naming;
mod oauth;
mod redaction;
mod sampling;
mod schema;
mod server;
mod servers;
mod sse;
mod stdio;
mod tool;

pub use custom::{CustomTool, CustomTools, ToolHost};
pub use elicitation::{Elicitation, Elicited, Field, FieldKind};
pub use error::McpError;
pub use oauth::{Login, LoginStore, Logins};
pub use server::Offer;
pub use servers::{McpServers, Restraint};

/// The largest message that a server may send.
const MAX_MESSAGE_BYTES: usize = 16 * 1024 * 1024;

/// The items of what should be an array.
fn items(value: &serde_json::Value) -> &[serde_json::Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// What should be a string.
fn text(value: &serde_json::Value) -> &str {
    value.as_str().unwrap_or_default()
}

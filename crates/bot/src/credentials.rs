//! The keys that people write into a bot's MCP servers.

use serde_json::Value;

use crate::Bot;

const HIDDEN: &str = "[REDACTED]";
const HINTS: [&str; 6] = ["AUTH", "COOKIE", "KEY", "PASS", "SECRET", "TOKEN"];

impl Bot {
    /// For those who may only see it. A key can stand anywhere in a server's entry, so all that
    /// stays is the entry's shape and its address's host.
    #[must_use]
    pub fn masked(mut self) -> Self {
        for server in self.spec.mcp_servers.values_mut() {
            let address = server["url"].as_str().and_then(|url| url::Url::parse(url).ok());
            mask(server);
            if let Some(address) = address {
                server["url"] =
                    format!("{}/{HIDDEN}", address.origin().ascii_serialization()).into();
            }
        }
        self
    }

    /// The fields in which [`Self::masked`] has left its mark.
    pub(crate) fn masked_fields(&self) -> impl Iterator<Item = String> {
        let servers = self.spec.mcp_servers.iter();
        let masked = servers.filter(|(_, server)| server.to_string().contains(HIDDEN));
        masked.map(|(name, _)| format!("mcp_servers.{name}"))
    }

    /// Removes the MCP servers that seem to hold a key, and not a secret's name. Gives their names.
    pub fn drop_personal_servers(&mut self) -> Vec<String> {
        let personal = self.spec.mcp_servers.extract_if(.., |_, server| holds_key("", server));
        personal.map(|(name, _)| name).collect()
    }
}

fn mask(value: &mut Value) {
    match value {
        Value::Object(table) => table.values_mut().for_each(mask),
        Value::Array(list) => list.iter_mut().for_each(mask),
        Value::String(_) | Value::Number(_) => *value = HIDDEN.into(),
        Value::Bool(_) | Value::Null => {}
    }
}

fn holds_key(name: &str, value: &Value) -> bool {
    let has_hint = |text: &str| HINTS.iter().any(|hint| text.to_ascii_uppercase().contains(hint));
    match value {
        Value::Object(table) => table.iter().any(|(name, value)| holds_key(name, value)),
        Value::Array(list) => {
            let line: Vec<_> = list.iter().filter_map(Value::as_str).collect();
            holds_key(name, &line.join(" ").into())
        }
        Value::String(text) if text.contains("${") => false,
        Value::String(text) => {
            let has_login = url::Url::parse(text).is_ok_and(|url| url.password().is_some());
            has_hint(name) || has_hint(text) || has_login
        }
        _ => false,
    }
}

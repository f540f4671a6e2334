//! A folder's connections, as entries of `mcp.json`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use drover_bot::manifest::ConnectionManifest;
use drover_bot::{Host, HostError, NoCallbacks};
use serde_json::{Value, json};

use super::shelf::project_path;

const TIME_TO_AUTHORISE: Duration = Duration::from_secs(30);

/// With its secrets in it.
pub(super) async fn entry(
    host: &Host,
    connection: &ConnectionManifest,
    session: &Value,
) -> Result<Value, HostError> {
    let mut entry = connection.server.clone();
    if connection.has_auth {
        let params = json!({"name": connection.origin.name, "session": session});
        let limit = Some(TIME_TO_AUTHORISE);
        entry = host.request("connection.auth", params, Arc::new(NoCallbacks), limit).await?;
    }
    fill(&mut entry, host.secrets());
    let Value::Object(fields) = &mut entry else {
        return Err(HostError::Garbled("a connection must be an object".to_owned()));
    };
    if fields.contains_key("command") {
        let cwd = project_path().join(fields.get("cwd").and_then(Value::as_str).unwrap_or("."));
        fields.insert("cwd".to_owned(), json!(cwd));
    }
    fields.insert("required".to_owned(), json!(!connection.optional));
    fields.insert("disabledTools".to_owned(), json!(connection.disallowed_tools));
    fields.extend(connection.tools.as_ref().map(|tools| ("tools".to_owned(), json!(tools))));
    Ok(entry)
}

/// Replaces each `${NAME}` that the bot declares. One that is not set becomes nothing.
fn fill(value: &mut Value, secrets: &BTreeMap<String, String>) {
    match value {
        Value::String(text) => {
            let mut pieces = text.split("${");
            let start = pieces.next().unwrap_or_default().to_owned();
            *text = pieces.fold(start, |filled, piece| match piece.split_once('}') {
                Some((name, rest)) => filled + secrets.get(name).map_or("", String::as_str) + rest,
                None => filled + "${" + piece,
            });
        }
        Value::Array(list) => list.iter_mut().for_each(|it| fill(it, secrets)),
        Value::Object(fields) => fields.values_mut().for_each(|it| fill(it, secrets)),
        _ => {}
    }
}

//! Requests to a forge that a bot's code has worded itself.

use drover_protocol::Landed;
use http::Method;
use serde_json::Value;

use crate::ServiceError;

pub(crate) fn method_named(name: &str) -> Result<Method, ServiceError> {
    Method::from_bytes(name.as_bytes())
        .map_err(|_| ServiceError::rejected(format!("{name:?} is not an HTTP method")))
}

/// The segments of a path that begins with a slash, without its query.
pub(crate) fn segments(path: &str) -> Vec<&str> {
    path.split('?').next().unwrap_or(path).split('/').skip(1).collect()
}

/// `page` is a JSON pointer to the address of what was made.
pub(crate) fn relayed(reply: Value, page: &str, marks: impl IntoIterator<Item = String>) -> Landed {
    Landed {
        id: reply["id"].as_u64().map(|id| id.to_string()).unwrap_or_default(),
        url: reply.pointer(page).and_then(Value::as_str).map(str::to_owned),
        marks: marks.into_iter().collect(),
        reply: Some(reply),
    }
}

/// Why an earlier try cannot be looked for. `title` is the forge, as people write it.
pub(crate) fn untraceable(title: &str, method: &str, path: &str) -> ServiceError {
    ServiceError::rejected(format!("{title} does not tell of a past {method} {path}"))
}

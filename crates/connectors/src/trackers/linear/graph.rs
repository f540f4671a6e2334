//! Requests to Linear's GraphQL API, which tells of most failures in the body.

use std::time::Duration;

use http::{Method, StatusCode};
use serde_json::{Value, json};

use crate::ServiceError;
use crate::common::api::Request;
use crate::common::http::Intent;
use crate::common::rest::{MOST_PAGES, Rest, too_long};
use crate::common::text::clip;
use crate::trackers::link::{Link, help};
use crate::trackers::{filled, items, text};

const OPERATIONS: &str = include_str!("operations.graphql");
/// The allowance refills evenly, so there is no need to wait for the hour's end.
const PAUSE: Duration = Duration::from_secs(30);

pub(super) async fn ask(link: &Link, name: &str, variables: Value) -> Result<Value, ServiceError> {
    let is_it = |it: &&str| it.split([' ', '(']).nth(1) == Some(name);
    let query = OPERATIONS.split("\n\n").find(is_it).unwrap_or_default();
    let intent = if query.starts_with("mutation") { Intent::Write } else { Intent::Read };
    let body = Some(json!({ "operationName": name, "query": query, "variables": variables }));
    let request = Request { method: Method::POST, body, intent, ..link.request("/graphql") };
    let reply = link.send(&request).await?;
    let said: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    let Some(error) = items(&said["errors"]).first() else {
        let mut answer: Value = link.api().accepted(&request, reply)?.json()?;
        let data = answer.get_mut("data").map(Value::take).filter(Value::is_object);
        return data.ok_or_else(|| intent.in_doubt("Linear's reply has no data".into()));
    };
    let about = &error["extensions"];
    let words = filled(&about["userPresentableMessage"]).unwrap_or_else(|| text(&error["message"]));
    let refusal = |status: StatusCode| ServiceError::Rejected {
        message: format!("Linear answered {} to {name}: {}", status.as_u16(), clip(&words, 500)),
        help: help(status.as_u16()).map(str::to_owned),
    };
    Err(match (text(&about["type"]).to_lowercase().as_str(), text(&about["code"]).as_str()) {
        ("ratelimited", _) | (_, "RATELIMITED") => {
            link.api().limited(reply.retry_after().unwrap_or(PAUSE))
        }
        ("authentication error", _) => refusal(StatusCode::UNAUTHORIZED),
        ("forbidden", _) => refusal(StatusCode::FORBIDDEN),
        ("internal error" | "lock timeout" | "network error", _) => {
            intent.in_doubt(format!("Linear failed at {name}: {}", clip(&words, 500)))
        }
        _ if reply.status.is_success() => refusal(StatusCode::BAD_REQUEST),
        _ => refusal(reply.status),
    })
}

/// All nodes of the connection at `pointer`.
pub(super) async fn list(
    link: &Link,
    name: &str,
    mut variables: Value,
    pointer: &str,
) -> Result<Vec<Value>, ServiceError> {
    let mut all = Vec::new();
    for _ in 0..MOST_PAGES {
        let data = ask(link, name, variables.clone()).await?;
        let page = data.pointer(pointer).unwrap_or(&Value::Null);
        all.extend_from_slice(items(link.part(page, "nodes")?));
        if page["pageInfo"]["hasNextPage"] != true {
            return Ok(all);
        }
        variables["after"] = page["pageInfo"]["endCursor"].clone();
    }
    Err(too_long("Linear", name))
}

//! Requests that a bot's code has worded itself. Whoever passes one on has checked its path.

use drover_protocol::Landed;
use http::Method;
use serde_json::Value;

use super::client::Client;
use super::mark;
use crate::ServiceError;
use crate::common::relay::{method_named, relayed, segments};
use crate::common::rest::{Rest, data};
use crate::common::text::{tagged, untagged};

/// `path` begins below the repository.
pub(super) async fn write(
    client: &Client<'_>,
    method: &str,
    path: &str,
    body: &Value,
    tag: &str,
) -> Result<Landed, ServiceError> {
    let method = method_named(method)?;
    let parts = segments(path);
    let mut body = body.clone();
    // With a personal token, only the tag tells our own words from the person's.
    if let (["issues" | "pulls", ..], Some(Value::String(text))) =
        (&parts[..], body.get_mut("body"))
    {
        *text = tagged(untagged(text).text, tag, None);
    }
    let is_new = method == Method::POST;
    let body = Some(body).filter(|body| !body.is_null());
    let reply = data(&client.change(method, path, body).await?);

    let id = reply["id"].as_u64();
    let review = reply["pull_request_review_id"].as_u64().map(mark::review);
    let mut marks: Vec<_> = match parts[..] {
        ["issues", _, "comments"] if is_new => id.map(mark::comment).into_iter().collect(),
        ["pulls", _, "reviews"] if is_new => id.map(mark::review).into_iter().collect(),
        ["pulls", _, "comments", ..] if is_new => {
            id.map(mark::review_comment).into_iter().chain(review).collect()
        }
        _ => Vec::new(),
    };
    let commit = match parts[..] {
        ["contents", ..] => &reply["commit"]["sha"],
        ["git", "commits"] | ["merges"] | ["pulls", _, "merge"] => &reply["sha"],
        _ => &Value::Null,
    };
    marks.extend(commit.as_str().map(mark::commit));
    Ok(relayed(reply, "/html_url", marks))
}

//! GitLab's REST API v4, and the one mutation that has no route there.

mod reads;
mod shapes;
mod writes;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;
use serde_json::{Value, json};

use super::server::{Asked, Outcome, missing};
use super::state::{News, State};
use super::{Dialect, Hook};
use crate::github::Kind;

pub(super) struct GitLab;

impl Dialect for GitLab {
    fn name(&self) -> &'static str {
        "gitlab"
    }

    fn api(&self) -> &'static str {
        "/api/v4"
    }

    fn git_user(&self) -> &'static str {
        "oauth2"
    }

    fn refusal(&self, message: &str) -> Value {
        json!({"message": message})
    }

    fn kind(&self, _: &State, asked: &Asked) -> Option<Kind> {
        Some(match (asked.method.as_str(), asked.segments().get(2..)?) {
            ("POST", ["merge_requests"]) => Kind::PullRequest,
            ("POST", ["merge_requests", .., "notes"]) => Kind::Comment,
            ("POST", ["merge_requests", ..]) => Kind::Review,
            ("POST", ["statuses", _]) => Kind::Check,
            ("PUT", ["merge_requests", _]) => Kind::Reviewers,
            ("PUT", ["merge_requests", _, "discussions", _]) => Kind::Resolution,
            _ => return None,
        })
    }

    fn answer(&self, state: &mut State, by: &str, asked: &Asked) -> Outcome {
        match (asked.method.as_str(), &asked.segments()[..]) {
            ("GET", _) => Ok((reads::get(state, by, asked).ok_or_else(missing)?, Vec::new())),
            ("POST", ["api", "graphql"]) => writes::request_changes(state, by, &asked.json),
            (method, ["projects", repo, path @ ..]) if *repo == state.repo => {
                writes::write(state, by, method, path, &asked.json)
            }
            _ => Err(missing()),
        }
    }

    fn webhook(&self, state: &State, by: &str, news: &News) -> Option<(&'static str, Value)> {
        shapes::webhook(state, by, news)
    }

    /// A signing token signs, and a secret token is sent as it is.
    fn headers(&self, hook: &Hook, secret: &str) -> Vec<(&'static str, String)> {
        let mut headers =
            vec![("x-gitlab-event", hook.event.to_owned()), ("idempotency-key", hook.id.clone())];
        let Some(key) = secret.strip_prefix("whsec_") else {
            headers.push(("x-gitlab-token", secret.to_owned()));
            return headers;
        };
        let key = hmac::Key::new(hmac::HMAC_SHA256, &BASE64_STANDARD.decode(key).expect("base64"));
        let now = jiff::Timestamp::now().as_second();
        let tag = hmac::sign(&key, format!("{}.{now}.{}", hook.id, hook.payload).as_bytes());
        headers.extend([
            ("webhook-id", hook.id.clone()),
            ("webhook-timestamp", now.to_string()),
            ("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(tag))),
        ]);
        headers
    }
}

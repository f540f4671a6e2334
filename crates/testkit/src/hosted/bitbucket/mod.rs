//! Bitbucket Cloud's REST API 2.0.

mod reads;
mod shapes;
mod writes;

use serde_json::{Value, json};

use super::server::{Asked, Outcome, missing};
use super::state::{News, State};
use super::{Dialect, Hook};
use crate::github::Kind;
use crate::webhook::sign;

pub(super) struct Bitbucket;

pub(super) fn uuid_of(login: &str) -> String {
    shapes::user(login)["uuid"].as_str().expect("a UUID").to_owned()
}

impl Dialect for Bitbucket {
    fn name(&self) -> &'static str {
        "bitbucket"
    }

    fn api(&self) -> &'static str {
        "/2.0"
    }

    fn git_user(&self) -> &'static str {
        "x-token-auth"
    }

    fn refusal(&self, message: &str) -> Value {
        json!({"type": "error", "error": {"message": message}})
    }

    fn kind(&self, _: &State, asked: &Asked) -> Option<Kind> {
        Some(match (asked.method.as_str(), asked.segments().get(3..)?) {
            ("POST", ["pullrequests"]) => Kind::PullRequest,
            ("POST", [.., "comments"]) if asked.json.get("inline").is_none() => Kind::Comment,
            ("POST", [.., "resolve"]) => Kind::Resolution,
            ("POST", ["pullrequests", ..]) => Kind::Review,
            ("POST", ["commit", ..]) => Kind::Check,
            ("PUT", ["pullrequests", _]) => Kind::Reviewers,
            _ => return None,
        })
    }

    fn answer(&self, state: &mut State, by: &str, asked: &Asked) -> Outcome {
        match (asked.method.as_str(), &asked.segments()[..]) {
            ("GET", _) => Ok((reads::get(state, by, asked).ok_or_else(missing)??, Vec::new())),
            (method, ["repositories", workspace, name, path @ ..])
                if format!("{workspace}/{name}") == state.repo =>
            {
                writes::write(state, by, method, path, &asked.json)
            }
            _ => Err(missing()),
        }
    }

    fn webhook(&self, state: &State, by: &str, news: &News) -> Option<(&'static str, Value)> {
        shapes::webhook(state, by, news)
    }

    fn headers(&self, hook: &Hook, secret: &str) -> Vec<(&'static str, String)> {
        vec![
            ("x-event-key", hook.event.to_owned()),
            ("x-request-uuid", hook.id.clone()),
            ("x-attempt-number", "1".to_owned()),
            ("x-hub-signature", format!("sha256={}", sign(secret, &hook.body()))),
        ]
    }
}

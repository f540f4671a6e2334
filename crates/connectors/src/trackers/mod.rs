//! Linear, Jira, Sentry and PagerDuty. Each is a [`Backend`], of which one adapter makes a connector.

mod adapter;
mod hook;
mod issue;
pub(crate) mod jira;
pub(crate) mod linear;
mod link;
mod markdown;
pub(crate) mod pagerduty;
pub(crate) mod sentry;

use std::sync::Arc;

use async_trait::async_trait;
use drover_config::{Config, Secret};
use drover_protocol::{Activity, Actor, IssueChange, Standing, Topic};
use jiff::Timestamp;
use serde_json::Value;

use self::adapter::Adapter;
use self::issue::{Comment, Field, Issue, Person};
use self::link::Link;
use crate::common::news::Read;
use crate::{Connector, Envelope, Refusal, Service, ServiceError, Webhook};

const TOOLS: &[&str] = &["read_issue", "comment_on_issue", "update_issue"];

/// One for each that has a table in `config.toml`.
pub(crate) fn connectors(config: &Config) -> impl Iterator<Item = Arc<dyn Connector>> {
    let all: [Option<Box<dyn Backend>>; _] = [
        linear::Linear::new(config).map(|it| Box::new(it) as _),
        jira::Jira::new(config).map(|it| Box::new(it) as _),
        sentry::Sentry::new(config).map(|it| Box::new(it) as _),
        pagerduty::PagerDuty::new(config).map(|it| Box::new(it) as _),
    ];
    all.into_iter().flatten().map(|backend| Arc::new(Adapter::new(backend)) as _)
}

/// What one tracker does in its own way. An issue's `id` is safe as part of a path.
#[async_trait]
trait Backend: Send + Sync {
    fn service(&self) -> &'static Service;

    fn link(&self) -> &Link;

    fn receive(&self, secret: &Secret, webhook: Webhook<'_>) -> Result<Envelope, Refusal>;

    fn read(&self, event: &str, payload: &Value) -> Read;

    /// The account through which this server writes.
    async fn me(&self) -> Result<Person, ServiceError>;

    /// Of somebody whom the delivery left [`Standing::Unknown`].
    async fn standing(&self, _: &Actor) -> Result<Standing, ServiceError> {
        Ok(Standing::Member)
    }

    /// For an event that is about no issue.
    async fn complete(&self, _: &mut Activity) -> Result<(), ServiceError> {
        Ok(())
    }

    async fn issue(&self, id: &str) -> Result<Issue, ServiceError>;

    /// A stack trace or alerts, as text.
    async fn evidence(&self, _id: &str) -> Result<String, ServiceError> {
        Ok(String::new())
    }

    /// All, in any order.
    async fn comments(&self, id: &str) -> Result<Vec<Comment>, ServiceError>;

    async fn comment(&self, draft: Draft<'_>) -> Result<Comment, ServiceError>;

    /// What a comment that was written with `tag` is found to carry.
    fn stamp(&self, tag: &str) -> String {
        tag.to_owned()
    }

    /// Of a comment of ours, where the tag is kept apart from it.
    async fn stamp_on(&self, _comment_id: &str) -> Result<Option<String>, ServiceError> {
        Ok(None)
    }

    /// The change in the words in which an [`Issue`] would show it, or why it can never be made.
    fn canonical(&self, change: &IssueChange) -> Result<IssueChange, String>;

    /// What [`Self::update`] takes as an assignee.
    async fn assignee(&self, issue: &Issue, wanted: &str) -> Result<String, ServiceError>;

    async fn update(&self, issue: &Issue, change: &IssueChange) -> Result<(), ServiceError>;

    /// The fields that anybody has changed, each with when. Those before `since` may be left out.
    async fn history(
        &self,
        id: &str,
        since: Timestamp,
    ) -> Result<Vec<(Field, Timestamp)>, ServiceError>;
}

#[derive(Clone, Copy)]
struct Draft<'a> {
    topic: &'a Topic,
    markdown: &'a str,
    reply_to: Option<&'a str>,
    tag: &'a str,
}

/// Empty unless it is text or a number: the services write ids both ways.
fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        _ => String::new(),
    }
}

fn filled(value: &Value) -> Option<String> {
    Some(text(value)).filter(|text| !text.is_empty())
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn time(value: &Value) -> Timestamp {
    value.as_str().and_then(|text| text.parse().ok()).unwrap_or_default()
}

fn same(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}

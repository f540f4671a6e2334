//! Sentry, through an internal integration. Its places are projects.

mod read;
mod trace;

use async_trait::async_trait;
use drover_config::{Config, Secret};
use drover_protocol::IssueChange;
use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

pub(crate) use self::read::SERVICE;
use super::issue::{Comment, Field, Issue, Person, fixed};
use super::link::{Link, help};
use super::{Backend, Draft, filled, hook, items, markdown, text, time};
use crate::common::address::encode;
use crate::common::api::Dialect;
use crate::common::news::Read;
use crate::common::rest::{MOST_PAGES, Rest, too_long};
use crate::common::text::{tagged_without_html, untagged};
use crate::common::webhook::header;
use crate::{Envelope, Refusal, Service, ServiceError, Webhook};

const DIALECT: Dialect =
    Dialect { title: "Sentry", accept: "application/json", headers: &[], page_size: "", help };
const PERSON: [&str; 3] = ["id", "name", "email"];
/// What people call the status that the API calls `ignored`.
const ARCHIVED: &str = "archived";

pub(super) struct Sentry(Link);

impl Sentry {
    pub(super) fn new(config: &Config) -> Option<Self> {
        let login =
            |_: &str, token: &str| vec![("authorization", Secret::new(format!("Bearer {token}")))];
        Link::new(config, SERVICE.name, &DIALECT, login).map(Self)
    }

    fn path(&self, kind: &str, id: &str) -> String {
        format!("/organizations/{}/{kind}/{id}/", encode(&self.0.settings.account))
    }
}

#[async_trait]
impl Backend for Sentry {
    fn service(&self) -> &'static Service {
        &SERVICE
    }

    fn link(&self) -> &Link {
        &self.0
    }

    fn receive(&self, secret: &Secret, webhook: Webhook<'_>) -> Result<Envelope, Refusal> {
        hook::verified(secret, webhook, "sentry-hook-signature", "")?;
        Ok(hook::envelope(webhook, header(webhook, "sentry-hook-resource"), "request-id"))
    }

    fn read(&self, event: &str, payload: &Value) -> Read {
        read::read(event, payload)
    }

    async fn me(&self) -> Result<Person, ServiceError> {
        Person::read(&self.0.get::<Value>("/").await?["user"], PERSON).ok_or_else(|| {
            ServiceError::rejected("Sentry names no account for this token")
                .with_help("Use the token of an internal integration, not an organization token.")
        })
    }

    async fn issue(&self, id: &str) -> Result<Issue, ServiceError> {
        let it: Value = match id.bytes().all(|byte| byte.is_ascii_digit()) {
            true => self.0.get(&self.path("issues", id)).await?,
            false => {
                let found: Value = self.0.get(&self.path("shortids", id)).await?;
                self.0.part(&found, "group")?.clone()
            }
        };
        let mut assignee = Person::read(&it["assignedTo"], PERSON);
        if let Some(Person { id, .. }) = &mut assignee {
            *id = format!("{}:{id}", text(&it["assignedTo"]["type"]));
        }
        Ok(Issue {
            url: filled(&it["permalink"]),
            title: text(&it["title"]),
            status: text(&it["status"]).replace("ignored", ARCHIVED),
            priority: text(&it["priority"]),
            assignees: Vec::from_iter(assignee),
            details: vec![
                ("short id", text(&it["shortId"])),
                ("substatus", text(&it["substatus"])),
                ("level", text(&it["level"])),
                ("culprit", text(&it["culprit"])),
                ("events", text(&it["count"])),
                ("users affected", text(&it["userCount"])),
                ("first seen", text(&it["firstSeen"])),
                ("last seen", text(&it["lastSeen"])),
                ("first release", text(&it["firstRelease"]["version"])),
            ],
            ..Issue::new(&it["id"], hook::place(&it["project"]["slug"], &Value::Null))?
        })
    }

    async fn evidence(&self, id: &str) -> Result<String, ServiceError> {
        let path = format!("{}events/latest/", self.path("issues", id));
        Ok(self
            .0
            .get_if_there::<Value>(&path)
            .await?
            .as_ref()
            .map(trace::describe)
            .unwrap_or_default())
    }

    /// Every page links to a next one, and says whether that has anything.
    async fn comments(&self, id: &str) -> Result<Vec<Comment>, ServiceError> {
        let first = format!("{}comments/", self.path("issues", id));
        let (mut all, mut path) = (Vec::new(), first.clone());
        for _ in 0..MOST_PAGES {
            let reply = self.0.succeed(&self.0.request(&path)).await?;
            all.extend(reply.json::<Vec<Value>>()?.iter().map(comment));
            let mut links = reply.header("link").unwrap_or_default().split('<');
            let next =
                links.find(|it| it.contains("rel=\"next\"") && it.contains("results=\"true\""));
            match next.and_then(|it| it.split_once("; cursor=\"")?.1.split('"').next()) {
                Some(cursor) => path = format!("{first}?cursor={}", encode(cursor)),
                None => return Ok(all),
            }
        }
        Err(too_long("Sentry", "of comments"))
    }

    async fn comment(&self, draft: Draft<'_>) -> Result<Comment, ServiceError> {
        let text = tagged_without_html(&markdown::inert(draft.markdown), draft.tag, None);
        let path = format!("{}comments/", self.path("issues", &draft.topic.id));
        Ok(comment(&self.0.write::<Value>(Method::POST, &path, json!({ "text": text })).await?))
    }

    fn canonical(&self, change: &IssueChange) -> Result<IssueChange, String> {
        if Field::Labels.is_in(change) {
            return Err("Sentry's issues have no labels.".to_owned());
        }
        Ok(IssueChange {
            status: fixed(
                Field::Status,
                change.status.as_deref(),
                &["resolved", "unresolved", ARCHIVED],
            )?,
            priority: fixed(
                Field::Priority,
                change.priority.as_deref(),
                &["high", "medium", "low"],
            )?,
            ..change.clone()
        })
    }

    /// Sentry itself takes an email address, or `team:ID`.
    async fn assignee(&self, _: &Issue, wanted: &str) -> Result<String, ServiceError> {
        Ok(wanted.to_owned())
    }

    async fn update(&self, issue: &Issue, change: &IssueChange) -> Result<(), ServiceError> {
        let IssueChange { status, assignee, priority, .. } = change;
        let fields = [("status", status), ("assignedTo", assignee), ("priority", priority)];
        let mut body: Value =
            fields.into_iter().filter_map(|(key, it)| Some((key, it.clone()?))).collect();
        if body["status"] == ARCHIVED {
            (body["status"], body["substatus"]) =
                ("ignored".into(), "archived_until_escalating".into());
        }
        self.0.change(Method::PUT, &self.path("issues", &issue.id), Some(body)).await.map(drop)
    }

    async fn history(
        &self,
        id: &str,
        _: Timestamp,
    ) -> Result<Vec<(Field, Timestamp)>, ServiceError> {
        let issue: Value = self.0.get(&self.path("issues", id)).await?;
        let changes = items(&issue["activity"]).iter().filter_map(|entry| {
            let field = match entry["type"].as_str()? {
                "assigned" | "unassigned" => Field::Assignee,
                "set_priority" => Field::Priority,
                "set_unresolved" | "set_ignored" | "set_regression" | "set_escalating" => {
                    Field::Status
                }
                other => other.starts_with("set_resolved").then_some(Field::Status)?,
            };
            Some((field, time(&entry["dateCreated"])))
        });
        Ok(changes.collect())
    }
}

fn comment(it: &Value) -> Comment {
    let body = text(&it["data"]["text"]);
    let read = untagged(&body);
    Comment {
        id: text(&it["id"]),
        author_id: text(&it["user"]["id"]),
        author: filled(&it["user"]["name"]).unwrap_or_else(|| "Somebody".to_owned()),
        text: read.text.to_owned(),
        stamp: read.tag.map(str::to_owned),
        url: None,
        at: time(&it["dateCreated"]),
    }
}

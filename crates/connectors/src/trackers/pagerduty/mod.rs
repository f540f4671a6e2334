//! PagerDuty. Its places are services, its issues are incidents, and its comments are notes.

mod read;

use async_trait::async_trait;
use drover_config::{Config, Secret};
use drover_protocol::IssueChange;
use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

pub(crate) use self::read::SERVICE;
use super::issue::{Comment, Field, Issue, Person, choose, fixed, one_line, quoted, the_one};
use super::link::{Link, help};
use super::{Backend, Draft, filled, hook, items, markdown, text, time};
use crate::common::address::encode;
use crate::common::api::Dialect;
use crate::common::news::Read;
use crate::common::rest::Rest;
use crate::common::text::clip;
use crate::{Envelope, Refusal, Service, ServiceError, Webhook};

const DIALECT: Dialect = Dialect {
    title: "PagerDuty",
    accept: "application/vnd.pagerduty+json;version=2",
    headers: &[],
    page_size: "limit=100",
    help,
};
const PERSON: [&str; 3] = ["id", "summary", "email"];
/// A note is plain text with no other field, so its tag shows.
const SIGNATURE: &str = "Written by Drover, ref. ";
const LONGEST_NOTE: usize = 20_000;
const MOST_ALERTS: usize = 10;
const LONGEST_DETAILS: usize = 3_000;

pub(super) struct PagerDuty(Link);

impl PagerDuty {
    pub(super) fn new(config: &Config) -> Option<Self> {
        let login = |email: &str, token: &str| {
            let token = Secret::new(format!("Token token={token}"));
            vec![("authorization", token), ("from", Secret::new(email.to_owned()))]
        };
        Link::new(config, SERVICE.name, &DIALECT, login).map(Self)
    }

    /// `path` ends in `?` or `&`.
    async fn list(&self, path: &str, key: &str) -> Result<Vec<Value>, ServiceError> {
        self.0.list_from(&format!("{path}offset"), key, |page, _| page["more"] == true).await
    }

    /// PagerDuty's own search takes any part of a name.
    async fn people(&self, wanted: &str) -> Result<Vec<Person>, ServiceError> {
        let found = self.list(&format!("/users?query={}&", encode(wanted)), "users").await?;
        Ok(found
            .iter()
            .filter_map(|it| Person::read(it, PERSON))
            .filter(|it| it.is(wanted))
            .collect())
    }
}

#[async_trait]
impl Backend for PagerDuty {
    fn service(&self) -> &'static Service {
        &SERVICE
    }

    fn link(&self) -> &Link {
        &self.0
    }

    fn receive(&self, secret: &Secret, webhook: Webhook<'_>) -> Result<Envelope, Refusal> {
        let payload = hook::verified(secret, webhook, "x-pagerduty-signature", "v1=")?;
        Ok(hook::envelope(webhook, payload["event"]["event_type"].as_str(), "x-webhook-id"))
    }

    fn read(&self, _: &str, payload: &Value) -> Read {
        read::read(payload)
    }

    /// An account's key is nobody's, so each write names a user.
    async fn me(&self) -> Result<Person, ServiceError> {
        let email = &self.0.settings.account;
        self.people(email).await?.pop().ok_or_else(|| {
            ServiceError::rejected(format!("PagerDuty has no user {email}"))
                .with_help("Set `email` in [pagerduty] to that of the user as whom bots write.")
        })
    }

    async fn issue(&self, id: &str) -> Result<Issue, ServiceError> {
        let reply: Value = self.0.get(&format!("/incidents/{id}")).await?;
        let it = self.0.part(&reply, "incident")?;
        let assignees = items(&it["assignments"]).iter().map(|it| &it["assignee"]);
        Ok(Issue {
            url: filled(&it["html_url"]),
            title: text(&it["title"]),
            description: text(&it["body"]["details"]),
            status: text(&it["status"]),
            priority: text(&it["priority"]["summary"]),
            assignees: assignees.filter_map(|it| Person::read(it, PERSON)).collect(),
            details: vec![
                ("number", text(&it["incident_number"])),
                ("urgency", text(&it["urgency"])),
                ("created", text(&it["created_at"])),
                ("escalation policy", text(&it["escalation_policy"]["summary"])),
            ],
            ..Issue::new(&it["id"], hook::place(&it["service"]["id"], &it["service"]["summary"]))?
        })
    }

    async fn evidence(&self, id: &str) -> Result<String, ServiceError> {
        let query = format!("limit={MOST_ALERTS}&sort_by=created_at:desc");
        let page: Value = self.0.get(&format!("/incidents/{id}/alerts?{query}")).await?;
        let alerts = items(&page["alerts"]).iter().map(|it| {
            let [at, severity, status, summary] =
                ["created_at", "severity", "status", "summary"].map(|key| text(&it[key]));
            let heading = one_line(&format!("Alert at {at} ({severity}, {status}): {summary}"));
            match &it["body"]["details"] {
                Value::Null => heading,
                Value::String(details) => quoted(&heading, details, LONGEST_DETAILS),
                details => quoted(&heading, &format!("{details:#}"), LONGEST_DETAILS),
            }
        });
        let more = (page["more"] == true).then(|| "[Earlier alerts are left out]".to_owned());
        Ok(alerts.chain(more).collect::<Vec<_>>().join("\n\n"))
    }

    /// They come in one page.
    async fn comments(&self, id: &str) -> Result<Vec<Comment>, ServiceError> {
        let reply: Value = self.0.get(&format!("/incidents/{id}/notes")).await?;
        Ok(items(self.0.part(&reply, "notes")?).iter().map(note).collect())
    }

    async fn comment(
        &self,
        Draft { topic, markdown, tag, .. }: Draft<'_>,
    ) -> Result<Comment, ServiceError> {
        let said = clip(&markdown::plain(markdown), LONGEST_NOTE);
        let body = json!({ "note": { "content": format!("{said}\n\n{SIGNATURE}{tag}") } });
        let path = format!("/incidents/{}/notes", topic.id);
        Ok(note(&self.0.write::<Value>(Method::POST, &path, body).await?["note"]))
    }

    fn canonical(&self, change: &IssueChange) -> Result<IssueChange, String> {
        if Field::Labels.is_in(change) {
            return Err("PagerDuty's incidents have no labels.".to_owned());
        }
        let status = fixed(Field::Status, change.status.as_deref(), &["acknowledged", "resolved"])?;
        Ok(IssueChange { status, ..change.clone() })
    }

    async fn assignee(&self, _: &Issue, wanted: &str) -> Result<String, ServiceError> {
        the_one(&self.people(wanted).await?, wanted)
    }

    async fn update(&self, issue: &Issue, change: &IssueChange) -> Result<(), ServiceError> {
        let mut incident = json!({ "type": "incident_reference" });
        if let Some(status) = &change.status {
            if issue.status == "resolved" {
                return Err(ServiceError::rejected(
                    "the incident is resolved, and that would reopen it",
                ));
            }
            incident["status"] = status.as_str().into();
        }
        if let Some(id) = &change.assignee {
            incident["assignments"] =
                json!([{ "assignee": { "id": id, "type": "user_reference" } }]);
        }
        if let Some(wanted) = &change.priority {
            let all = self.list("/priorities?", "priorities").await?;
            let id = &choose("priority", wanted, &all, |it| &it["name"])?["id"];
            incident["priority"] = json!({ "id": id, "type": "priority_reference" });
        }
        let path = format!("/incidents/{}", issue.id);
        self.0.change(Method::PUT, &path, Some(json!({ "incident": incident }))).await.map(drop)
    }

    async fn history(
        &self,
        id: &str,
        since: Timestamp,
    ) -> Result<Vec<(Field, Timestamp)>, ServiceError> {
        let path = format!("/incidents/{id}/log_entries?since={}&", encode(&format!("{since:.0}")));
        let entries = self.list(&path, "log_entries").await?;
        let changes = entries.iter().filter_map(|entry| {
            let field = match entry["type"].as_str()?.split('_').next()? {
                "acknowledge" | "unacknowledge" | "resolve" => Field::Status,
                "assign" | "delegate" | "escalate" => Field::Assignee,
                "priority" => Field::Priority,
                _ => return None,
            };
            Some((field, time(&entry["created_at"])))
        });
        Ok(changes.collect())
    }
}

fn note(it: &Value) -> Comment {
    let (said, stamp) = unsigned(&text(&it["content"]));
    Comment {
        id: text(&it["id"]),
        author_id: text(&it["user"]["id"]),
        author: text(&it["user"]["summary"]),
        text: said,
        stamp,
        url: None,
        at: time(&it["created_at"]),
    }
}

/// A note's text, and the tag in its last line.
fn unsigned(content: &str) -> (String, Option<String>) {
    let (said, last) = content.trim_end().rsplit_once('\n').unwrap_or(("", content));
    match last.strip_prefix(SIGNATURE) {
        Some(tag) => (said.trim_end().to_owned(), Some(tag.to_owned())),
        None => (content.to_owned(), None),
    }
}

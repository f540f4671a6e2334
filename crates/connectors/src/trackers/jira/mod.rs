//! Jira Cloud. Its places are projects.
//!
//! Version 2 of its API is read, which gives text as text. Comments are written through version 3,
//! where text needs no escaping.

mod adf;
mod read;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use drover_config::{Config, Secret};
use drover_protocol::{Actor, IssueChange, Standing};
use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

pub(crate) use self::read::SERVICE;
use super::issue::{Comment, Field, Issue, Person, choose, the_one};
use super::link::{Link, help};
use super::{Backend, Draft, filled, hook, items, same, text, time};
use crate::common::address::encode;
use crate::common::api::Dialect;
use crate::common::news::Read;
use crate::common::rest::Rest;
use crate::{Envelope, Refusal, Service, ServiceError, Webhook};

const DIALECT: Dialect = Dialect {
    title: "Jira",
    accept: "application/json",
    headers: &[],
    page_size: "maxResults=100",
    help,
};
const API: &str = "/rest/api/2";
const PERSON: [&str; 3] = ["accountId", "displayName", "emailAddress"];
const FIELDS: &str =
    "summary,description,status,priority,assignee,labels,project,issuetype,reporter,components";
/// The property of a comment that holds its tag.
const PROPERTY: &str = "drover";
/// Where tokens with scopes are used. It serves no pages.
const GATEWAY: &str = "https://api.atlassian.com/";

pub(super) struct Jira(Link);

impl Jira {
    pub(super) fn new(config: &Config) -> Option<Self> {
        let login = |email: &str, token: &str| {
            let login = BASE64_STANDARD.encode(format!("{email}:{token}"));
            vec![("authorization", Secret::new(format!("Basic {login}")))]
        };
        Link::new(config, SERVICE.name, &DIALECT, login).map(Self)
    }

    fn browse(&self, key: &str) -> Option<String> {
        let site = &self.0.settings.api_url;
        (!site.starts_with(GATEWAY)).then(|| format!("{site}/browse/{key}"))
    }

    async fn list(&self, id: &str, list: &str, key: &str) -> Result<Vec<Value>, ServiceError> {
        let has_more = |page: &Value, count: usize| page["total"].as_u64() > Some(count as u64);
        self.0.list_from(&format!("{API}/issue/{id}/{list}?startAt"), key, has_more).await
    }

    fn comment_on(&self, key: &str, it: &Value) -> Comment {
        let (id, author) = (text(&it["id"]), &it["author"]);
        let note = if author["accountType"] == "customer" { " (a customer)" } else { "" };
        Comment {
            author_id: text(&author["accountId"]),
            author: text(&author["displayName"]) + note,
            text: text(&it["body"]),
            stamp: None,
            url: self.browse(key).map(|url| format!("{url}?focusedCommentId={id}")),
            at: time(&it["created"]),
            id,
        }
    }

    /// What [`Backend::update`] sends for all but the status.
    async fn edits(&self, issue: &Issue, change: &IssueChange) -> Result<Value, ServiceError> {
        let mut update = json!({});
        if let Some(assignee) = &change.assignee {
            update["assignee"] = json!([{ "set": { "accountId": assignee } }]);
        }
        if let Some(wanted) = &change.priority {
            let meta: Value = self.0.get(&format!("{API}/issue/{}/editmeta", issue.id)).await?;
            let allowed = items(&meta["fields"]["priority"]["allowedValues"]);
            let priority = choose("priority", wanted, allowed, |it| &it["name"])?;
            update["priority"] = json!([{ "set": { "id": priority["id"] } }]);
        }
        if Field::Labels.is_in(change) {
            let added = change.add_labels.iter().map(|label| json!({ "add": label }));
            // Jira tells labels apart by case.
            let removed = issue
                .labels
                .iter()
                .filter(|it| change.remove_labels.iter().any(|label| same(it, label)));
            update["labels"] = added.chain(removed.map(|it| json!({ "remove": it }))).collect();
        }
        Ok(update)
    }
}

#[async_trait]
impl Backend for Jira {
    fn service(&self) -> &'static Service {
        &SERVICE
    }

    fn link(&self) -> &Link {
        &self.0
    }

    fn receive(&self, secret: &Secret, webhook: Webhook<'_>) -> Result<Envelope, Refusal> {
        let payload = hook::verified(secret, webhook, "x-hub-signature", "sha256=")?;
        let event = payload["webhookEvent"].as_str();
        Ok(hook::envelope(webhook, event, "x-atlassian-webhook-identifier"))
    }

    fn read(&self, _: &str, payload: &Value) -> Read {
        read::read(payload, |key| self.browse(key))
    }

    async fn me(&self) -> Result<Person, ServiceError> {
        let me = Person::read(&self.0.get::<Value>(&format!("{API}/myself")).await?, PERSON);
        me.ok_or_else(|| {
            ServiceError::rejected("Jira names no account for this token")
                .with_help("Only Jira Cloud is supported.")
        })
    }

    /// A service desk's customer may have an ordinary account, but has no licence for any product.
    async fn standing(&self, actor: &Actor) -> Result<Standing, ServiceError> {
        let path = format!("{API}/user?accountId={}&expand=applicationRoles", encode(&actor.id));
        let user: Value = self.0.get(&path).await?;
        let is_licensed = user["applicationRoles"]["size"].as_u64() > Some(0);
        Ok(match text(&user["accountType"]).as_str() {
            "app" => Standing::Bot,
            "atlassian" if is_licensed && user["active"] == true => Standing::Member,
            _ => Standing::Outsider,
        })
    }

    async fn issue(&self, id: &str) -> Result<Issue, ServiceError> {
        let issue: Value = self.0.get(&format!("{API}/issue/{id}?fields={FIELDS}")).await?;
        let it = &issue["fields"];
        let components: Vec<_> =
            items(&it["components"]).iter().map(|it| text(&it["name"])).collect();
        let bare =
            Issue::new(&issue["key"], hook::place(&it["project"]["key"], &it["project"]["name"]))?;
        Ok(Issue {
            url: self.browse(&bare.id),
            title: text(&it["summary"]),
            description: text(&it["description"]),
            status: text(&it["status"]["name"]),
            priority: text(&it["priority"]["name"]),
            assignees: Vec::from_iter(Person::read(&it["assignee"], PERSON)),
            labels: items(&it["labels"]).iter().map(text).collect(),
            details: vec![
                ("type", text(&it["issuetype"]["name"])),
                ("reported by", text(&it["reporter"]["displayName"])),
                ("components", components.join(", ")),
            ],
            ..bare
        })
    }

    async fn comments(&self, id: &str) -> Result<Vec<Comment>, ServiceError> {
        let all = self.list(id, "comment", "comments").await?;
        Ok(all
            .iter()
            .filter(|it| !read::is_restricted(it))
            .map(|it| self.comment_on(id, it))
            .collect())
    }

    async fn comment(
        &self,
        Draft { topic, markdown, tag, .. }: Draft<'_>,
    ) -> Result<Comment, ServiceError> {
        let properties = json!([
            { "key": PROPERTY, "value": { "tag": tag } },
            // Otherwise a service desk mails it to the customer.
            { "key": "sd.public.comment", "value": { "internal": true } },
        ]);
        let body = json!({ "body": adf::document(markdown), "properties": properties });
        let path = format!("/rest/api/3/issue/{}/comment", topic.id);
        Ok(self.comment_on(&topic.id, &self.0.write::<Value>(Method::POST, &path, body).await?))
    }

    async fn stamp_on(&self, comment_id: &str) -> Result<Option<String>, ServiceError> {
        let path = format!("{API}/comment/{}/properties/{PROPERTY}", encode(comment_id));
        let property: Option<Value> = self.0.get_if_there(&path).await?;
        Ok(property.and_then(|it| filled(&it["value"]["tag"])))
    }

    fn canonical(&self, change: &IssueChange) -> Result<IssueChange, String> {
        match change.add_labels.iter().any(|label| label.contains(char::is_whitespace)) {
            true => Err("Jira's labels have no spaces.".to_owned()),
            false => Ok(change.clone()),
        }
    }

    async fn assignee(&self, issue: &Issue, wanted: &str) -> Result<String, ServiceError> {
        let query = format!("issueKey={}&query={}", issue.id, encode(wanted));
        let found: Vec<Value> =
            self.0.get(&format!("{API}/user/assignable/search?{query}")).await?;
        // Jira finds people by their addresses even where it does not show those.
        let is_meant = |it: &Person| it.is(wanted) || it.email.is_empty() && wanted.contains('@');
        let people = found.iter().filter_map(|it| Person::read(it, PERSON)).filter(is_meant);
        the_one(&people.collect::<Vec<_>>(), wanted)
    }

    async fn update(&self, issue: &Issue, change: &IssueChange) -> Result<(), ServiceError> {
        let path = format!("{API}/issue/{}", issue.id);
        let transitions = format!("{path}/transitions");
        // All names are looked up first, so that a wrong one changes nothing.
        let mut transition = None;
        if let Some(status) = &change.status {
            let offered: Value = self.0.get(&transitions).await?;
            let chosen =
                choose("status", status, items(&offered["transitions"]), |it| &it["to"]["name"])?;
            transition = Some(json!({ "transition": { "id": chosen["id"] } }));
        }
        let update = self.edits(issue, change).await?;
        let has_edits = update != json!({});
        // An issue that has been closed may take no more edits.
        if has_edits {
            self.0.change(Method::PUT, &path, Some(json!({ "update": update }))).await?;
        }
        if transition.is_none() {
            return Ok(());
        }
        match self.0.change(Method::POST, &transitions, transition).await {
            Err(ServiceError::Rejected { message, help }) if has_edits => {
                let message = format!("all but the status was changed: {message}");
                Err(ServiceError::Rejected { message, help })
            }
            moved => moved.map(drop),
        }
    }

    async fn history(
        &self,
        id: &str,
        _: Timestamp,
    ) -> Result<Vec<(Field, Timestamp)>, ServiceError> {
        const ALL: [Field; 4] = [Field::Status, Field::Assignee, Field::Priority, Field::Labels];
        let entries = self.list(id, "changelog", "values").await?;
        let changes = entries.iter().flat_map(|entry| {
            let has =
                |field: &Field| items(&entry["items"]).iter().any(|it| it["field"] == field.name());
            ALL.into_iter().filter(has).map(|field| (field, time(&entry["created"])))
        });
        Ok(changes.collect())
    }
}

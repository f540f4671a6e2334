//! Linear. Its places are teams.

mod graph;
mod read;

use async_trait::async_trait;
use drover_config::{Config, Secret};
use drover_protocol::{Activity, Actor, IssueChange, Standing};
use jiff::Timestamp;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use self::graph::{ask, list};
pub(crate) use self::read::SERVICE;
use self::read::{CYCLE, PRIORITIES, priority};
use super::issue::{Comment, Field, Issue, Person, choose, fixed, one_line, the_one};
use super::link::{Link, help};
use super::{Backend, Draft, filled, hook, items, markdown, text, time};
use crate::common::api::Dialect;
use crate::common::news::Read;
use crate::{Envelope, Refusal, Service, ServiceError, Webhook};

const DIALECT: Dialect =
    Dialect { title: "Linear", accept: "application/json", headers: &[], page_size: "", help };
const PERSON: [&str; 3] = ["id", "name", "email"];
/// How old a webhook may be, as Linear advises. Each retry is signed anew.
const WINDOW_MS: f64 = 60_000.0;
/// The start of each id that Drover chooses for a comment: a version 4 UUID that ends in its stamp.
const OUR_IDS: &str = "d120fe12-00";
const STAMP_DIGITS: usize = 20;

pub(super) struct Linear(Link);

impl Linear {
    pub(super) fn new(config: &Config) -> Option<Self> {
        let login = |_: &str, token: &str| {
            let scheme = if token.starts_with("lin_api_") { "" } else { "Bearer " };
            vec![("authorization", Secret::new(format!("{scheme}{token}")))]
        };
        Link::new(config, SERVICE.name, &DIALECT, login).map(Self)
    }

    async fn label_ids(
        &self,
        team: &str,
        change: &IssueChange,
    ) -> Result<[Value; 2], ServiceError> {
        // Those of the workspace, and those of the team.
        let key = json!({ "key": { "eq": team } });
        let filter = json!({ "or": [{ "team": { "null": true } }, { "team": key }] });
        let mut labels =
            list(&self.0, "Labels", json!({ "filter": filter }), "/issueLabels").await?;
        labels.retain(|label| label["isGroup"] != true);
        let ids = |names: &[String]| {
            let found = names.iter().map(|name| choose("label", name, &labels, |it| &it["name"]));
            found.map(|label| Ok(label?["id"].clone())).collect::<Result<Value, ServiceError>>()
        };
        Ok([ids(&change.add_labels)?, ids(&change.remove_labels)?])
    }
}

#[async_trait]
impl Backend for Linear {
    fn service(&self) -> &'static Service {
        &SERVICE
    }

    fn link(&self) -> &Link {
        &self.0
    }

    fn receive(&self, secret: &Secret, webhook: Webhook<'_>) -> Result<Envelope, Refusal> {
        let payload = hook::verified(secret, webhook, "linear-signature", "")?;
        let now = Timestamp::now().as_millisecond() as f64;
        if payload["webhookTimestamp"].as_f64().is_none_or(|at| (now - at).abs() > WINDOW_MS) {
            let cause = "it was not signed within a minute of this server's clock";
            return Err(Refusal::BadSignature(cause.into()));
        }
        Ok(hook::envelope(webhook, payload["type"].as_str(), "linear-delivery"))
    }

    fn read(&self, _: &str, payload: &Value) -> Read {
        read::read(payload)
    }

    async fn me(&self) -> Result<Person, ServiceError> {
        let me = Person::read(&ask(&self.0, "Me", json!({})).await?["viewer"], PERSON);
        me.ok_or_else(|| ServiceError::rejected("Linear does not say whose token this is"))
    }

    async fn standing(&self, actor: &Actor) -> Result<Standing, ServiceError> {
        let user = &ask(&self.0, "Standing", json!({ "id": actor.id })).await?["user"];
        Ok(match ["app", "guest", "active"].map(|flag| user[flag].as_bool()) {
            [Some(true), ..] => Standing::Bot,
            [_, Some(false), Some(true)] => Standing::Member,
            [_, Some(_), _] => Standing::Outsider,
            _ => Standing::Unknown,
        })
    }

    async fn complete(&self, activity: &mut Activity) -> Result<(), ServiceError> {
        let Some(id) = activity.facts.get(CYCLE) else { return Ok(()) };
        let cycle = &ask(&self.0, "Cycle", json!({ "id": id })).await?["cycle"];
        activity.place = hook::place(&cycle["team"]["key"], &cycle["team"]["name"]);
        let [number, name, start, end] =
            ["number", "name", "startsAt", "endsAt"].map(|key| one_line(&text(&cycle[key])));
        activity.text = format!(
            "Cycle {}, from {start} to {end}\n\nIts issues:\n{}\nLeft unfinished:\n{}",
            format!("{number} {name}").trim_end(),
            listed(&cycle["issues"]),
            listed(&cycle["uncompletedIssuesUponClose"]),
        );
        Ok(())
    }

    async fn issue(&self, id: &str) -> Result<Issue, ServiceError> {
        let it = &ask(&self.0, "Issue", json!({ "id": id })).await?["issue"];
        let mut details = vec![
            ("created by", text(&it["creator"]["name"])),
            ("part of project", text(&it["project"]["name"])),
            ("parent", text(&it["parent"]["identifier"])),
        ];
        let link = |it: &Value| ("link", format!("{} {}", text(&it["title"]), text(&it["url"])));
        details.extend(items(&it["attachments"]["nodes"]).iter().map(link));
        Ok(Issue {
            url: filled(&it["url"]),
            title: text(&it["title"]),
            description: text(&it["description"]),
            status: text(&it["state"]["name"]),
            priority: priority(&it["priority"]).to_owned(),
            assignees: Vec::from_iter(Person::read(&it["assignee"], PERSON)),
            labels: items(&it["labels"]["nodes"]).iter().map(|it| text(&it["name"])).collect(),
            details,
            ..Issue::new(&it["identifier"], hook::place(&it["team"]["key"], &it["team"]["name"]))?
        })
    }

    async fn comments(&self, id: &str) -> Result<Vec<Comment>, ServiceError> {
        let all = list(&self.0, "Comments", json!({ "id": id }), "/issue/comments").await?;
        Ok(all.iter().map(comment).collect())
    }

    async fn comment(&self, draft: Draft<'_>) -> Result<Comment, ServiceError> {
        let mut input = json!({
            "id": id_with(&self.stamp(draft.tag)),
            "issueId": draft.topic.id,
            "body": markdown::inert(draft.markdown),
        });
        if let Some(parent) = draft.reply_to {
            input["parentId"] = parent.into();
        }
        let made = &ask(&self.0, "Comment", json!({ "input": input })).await?["commentCreate"];
        succeeded(made)?;
        Ok(comment(&made["comment"]))
    }

    /// The outbox's tags fit an id as they are, so a webhook about the comment tells its tag.
    fn stamp(&self, tag: &str) -> String {
        let is_digit = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        match tag.len() == STAMP_DIGITS && tag.bytes().all(is_digit) {
            true => tag.to_owned(),
            false => hex::encode(&digest(&SHA256, tag.as_bytes()).as_ref()[..STAMP_DIGITS / 2]),
        }
    }

    fn canonical(&self, change: &IssueChange) -> Result<IssueChange, String> {
        let priority = fixed(Field::Priority, change.priority.as_deref(), &PRIORITIES)?;
        Ok(IssueChange { priority, ..change.clone() })
    }

    async fn assignee(&self, _: &Issue, wanted: &str) -> Result<String, ServiceError> {
        let ways =
            ["email", "name", "displayName"].map(|key| json!({ key: { "eqIgnoreCase": wanted } }));
        let found = ask(&self.0, "People", json!({ "filter": { "or": ways } })).await?;
        let people =
            items(&found["users"]["nodes"]).iter().filter_map(|it| Person::read(it, PERSON));
        the_one(&people.collect::<Vec<_>>(), wanted)
    }

    async fn update(&self, issue: &Issue, change: &IssueChange) -> Result<(), ServiceError> {
        let mut input = json!({});
        if let Some(status) = &change.status {
            let data = ask(&self.0, "States", json!({ "id": issue.id })).await?;
            let states = items(&data["issue"]["team"]["states"]["nodes"]);
            input["stateId"] = choose("status", status, states, |it| &it["name"])?["id"].clone();
        }
        if let Some(assignee) = &change.assignee {
            input["assigneeId"] = assignee.as_str().into();
        }
        if let Some(priority) = &change.priority {
            input["priority"] = PRIORITIES.iter().position(|it| it == priority).into();
        }
        if Field::Labels.is_in(change) {
            let [added, removed] = self.label_ids(&issue.place.id, change).await?;
            (input["addedLabelIds"], input["removedLabelIds"]) = (added, removed);
        }
        let variables = json!({ "id": issue.id, "input": input });
        succeeded(&ask(&self.0, "Update", variables).await?["issueUpdate"])
    }

    async fn history(
        &self,
        id: &str,
        _: Timestamp,
    ) -> Result<Vec<(Field, Timestamp)>, ServiceError> {
        const SIGNS: [(&str, Field); 6] = [
            ("toStateId", Field::Status),
            ("fromAssigneeId", Field::Assignee),
            ("toAssigneeId", Field::Assignee),
            ("toPriority", Field::Priority),
            ("addedLabelIds", Field::Labels),
            ("removedLabelIds", Field::Labels),
        ];
        let entries = list(&self.0, "History", json!({ "id": id }), "/issue/history").await?;
        let changes = entries.iter().flat_map(|entry| {
            let signs =
                SIGNS.iter().filter(|(key, _)| !entry[key].is_null() && entry[key] != json!([]));
            signs.map(|(_, field)| (*field, time(&entry["updatedAt"])))
        });
        Ok(changes.collect())
    }
}

fn succeeded(outcome: &Value) -> Result<(), ServiceError> {
    match outcome["success"].as_bool() {
        Some(true) => Ok(()),
        Some(false) => Err(ServiceError::rejected("Linear says that it did not succeed")),
        None => Err(ServiceError::Uncertain("Linear does not say whether it succeeded".into())),
    }
}

fn comment(it: &Value) -> Comment {
    let stranger = filled(&it["externalUser"]["name"]).map(|name| format!("{name} (from outside)"));
    let author = stranger.or(filled(&it["user"]["name"])).or(filled(&it["botActor"]["name"]));
    let id = text(&it["id"]);
    Comment {
        author_id: text(&it["user"]["id"]),
        author: author.unwrap_or_else(|| "Somebody".to_owned()),
        text: text(&it["body"]),
        stamp: stamp_in(&id),
        url: filled(&it["url"]),
        at: time(&it["createdAt"]),
        id,
    }
}

fn listed(connection: &Value) -> String {
    let line = |it: &Value| {
        let about = [&it["state"]["name"], &it["assignee"]["name"]].into_iter().filter_map(filled);
        let (id, about) = (text(&it["identifier"]), about.collect::<Vec<_>>().join(", "));
        format!("- {}\n", one_line(&format!("{id} ({about}): {}", text(&it["title"]))))
    };
    let more = (connection["pageInfo"]["hasNextPage"] == true).then(|| "- and more\n".to_owned());
    items(&connection["nodes"]).iter().map(line).chain(more).collect()
}

/// Linear refuses a second comment with the same id.
fn id_with(stamp: &str) -> String {
    let digits = |range| stamp.get(range).unwrap_or_default();
    format!("{OUR_IDS}{}-4{}-8{}-{}", digits(0..2), digits(2..5), digits(5..8), digits(8..20))
}

fn stamp_in(id: &str) -> Option<String> {
    let (first, rest) = id.strip_prefix(OUR_IDS)?.split_once("-4")?;
    let (second, rest) = rest.split_once("-8")?;
    Some([first, second, &rest.replace('-', "")].concat())
}

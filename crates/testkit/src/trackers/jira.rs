//! Jira Cloud.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::world::{Comment, Issue, News, Who, World};
use super::{Asked, Dialect, Reply, TOKEN, has_only, items, signed, text};
use crate::webhook::Signed;

pub(super) const DIALECT: Dialect = Dialect {
    service: "jira",
    variables: ["JIRA_TOKEN", "JIRA_WEBHOOK_SECRET"],
    prefix: "",
    settings: "email = \"drover@example.com\"",
    projects: ["ENG", "OPS"],
    statuses: &["To Do", "In Progress", "Done"],
    priorities: &["Medium", "Highest", "High", "Low"],
    name,
    answer,
    limited: || Reply { headers: vec![("retry-after", "20".into())], ..failure(429, "Rate limit") },
    hook,
};

fn name(issue: &Issue) -> String {
    format!("{}-{}", issue.project, issue.number)
}

fn failure(status: u16, message: &str) -> Reply {
    Reply::of(status, json!({ "errorMessages": [message], "errors": {} }))
}

fn answer(world: &mut World, asked: &Asked<'_>) -> Reply {
    let login = BASE64_STANDARD.encode(format!("{}:{TOKEN}", Who::Drover.email()));
    if asked.header("authorization") != format!("Basic {login}") {
        return failure(401, "Client must be authenticated to access this resource.");
    }
    let found = match (asked.method, asked.path) {
        (_, ["rest", "api", version, "issue", key, rest @ ..]) => match world.number_of(key) {
            Some(number) => return on_issue(world, asked, number, version, rest),
            None => None,
        },
        ("GET", ["rest", "api", "2", "myself"]) => Some(user(Who::Drover)),
        ("GET", ["rest", "api", "2", "user"]) => {
            Who::with_id(asked.parameter("accountId")).map(|who| {
                let is_shown = asked.parameter("expand") == "applicationRoles";
                let mut user = user(who);
                let size = usize::from(is_shown && Who::ASSIGNABLE.contains(&who));
                user["applicationRoles"] = json!({ "size": size });
                user
            })
        }
        ("GET", ["rest", "api", "2", "user", "assignable", "search"]) => {
            let query = asked.parameter("query").to_lowercase();
            let found = Who::ASSIGNABLE.into_iter().filter(|who| who.email().starts_with(&query));
            world.number_of(asked.parameter("issueKey")).map(|_| found.map(user).collect())
        }
        ("GET", ["rest", "api", "2", "comment", id, "properties", key]) => {
            let comments = world.issues.iter().flat_map(|issue| &issue.comments);
            let mut properties =
                comments.filter(|it| it.id == *id).flat_map(|it| items(&it.request["properties"]));
            properties.find(|property| property["key"] == *key).cloned()
        }
        _ => None,
    };
    found.map_or_else(
        || failure(404, "It does not exist, or you may not see it."),
        |it| Reply::of(200, it),
    )
}

fn on_issue(
    world: &mut World,
    asked: &Asked<'_>,
    number: usize,
    version: &str,
    rest: &[&str],
) -> Reply {
    let it = world.issue(number).clone();
    let page = |key: &str, all: Vec<Value>| json!({ "total": all.len(), key: world.page(all, asked.parameter("startAt")).0 });
    let reachable =
        || DIALECT.statuses.iter().enumerate().filter(|(_, status)| **status != it.status);
    let found = match (asked.method, version, rest) {
        ("GET", "2", []) => {
            let (mut issue, wanted) = (issue(&it), asked.parameter("fields"));
            let fields = issue["fields"].as_object_mut().expect("fields");
            fields.retain(|key, _| wanted.split(',').any(|it| it == key));
            issue
        }
        ("GET", "2", ["comment"]) => page("comments", it.comments.iter().map(comment).collect()),
        ("GET", "2", ["changelog"]) => {
            let entries = it
                .history
                .iter()
                .map(|(field, at)| json!({ "created": time(*at), "items": [{ "field": field }] }));
            page("values", entries.collect())
        }
        ("GET", "2", ["editmeta"]) => {
            let all = DIALECT.priorities.iter().enumerate();
            let all: Value =
                all.map(|(id, name)| json!({ "id": id.to_string(), "name": name })).collect();
            json!({ "fields": { "priority": { "allowedValues": all } } })
        }
        ("GET", "2", ["transitions"]) => {
            let all = reachable().map(
                |(id, to)| json!({ "id": id.to_string(), "name": "Move", "to": { "name": to } }),
            );
            json!({ "transitions": all.collect::<Value>() })
        }
        ("POST", "2", ["transitions"]) => {
            let wanted = text(&asked.body["transition"]["id"]);
            let Some((_, status)) = reachable().find(|(id, _)| id.to_string() == wanted) else {
                return failure(400, "The transition is not valid for this issue.");
            };
            world.set(number, Who::Drover, "status", status);
            return Reply::of(204, Value::Null);
        }
        ("PUT", "2", []) => {
            let Some(changes) = changes(&it, &asked.body) else {
                return failure(400, "A field cannot be set.");
            };
            world.update(number, changes);
            return Reply::of(204, Value::Null);
        }
        ("POST", "3", ["comment"]) => {
            let document = &asked.body["body"];
            let is_valid = has_only(&asked.body, &["body", "properties"])
                && document["version"] == 1
                && document.to_string().chars().count() <= 32_767;
            let Some(said) = read(document, &["doc"]).filter(|_| is_valid) else {
                return failure(400, "INVALID_INPUT");
            };
            world.comment(number, Who::Drover, said.trim_end(), asked.body.clone());
            return Reply::of(201, world.issue(number).comments.last().map(comment).into());
        }
        _ => return failure(404, "No such route."),
    };
    Reply::of(200, found)
}

fn changes(issue: &Issue, body: &Value) -> Option<Vec<(&'static str, String)>> {
    let mut changes = Vec::new();
    for (field, operations) in body["update"].as_object().filter(|_| has_only(body, &["update"]))? {
        let set = &operations[0]["set"];
        changes.push(match field.as_str() {
            "assignee" => ("assignee", Who::with_id(text(&set["accountId"]))?.name()),
            "priority" => (
                "priority",
                (*DIALECT.priorities.get(text(&set["id"]).parse::<usize>().ok()?)?).to_owned(),
            ),
            "labels" => {
                let mut labels = issue.labels.clone();
                for operation in items(operations) {
                    labels.retain(|label| operation["remove"] != **label);
                    labels.extend(operation["add"].as_str().map(str::to_owned));
                }
                ("labels", Some(labels.join(",")).filter(|all| !all.contains(' '))?)
            }
            _ => return None,
        });
    }
    Some(changes)
}

/// A node's text, if the Atlassian Document Format lets it stand there and hold what it does.
fn read(node: &Value, allowed: &[&str]) -> Option<String> {
    const INLINE: &[&str] = &["text", "hardBreak"];
    const NESTED: &[&str] = &["paragraph", "bulletList", "orderedList", "codeBlock"];
    let kind = node["type"].as_str().filter(|kind| allowed.contains(kind))?;
    let (inner, may_be_empty): (&[&str], _) = match kind {
        "text" => return node["text"].as_str().filter(|it| !it.is_empty()).map(str::to_owned),
        "hardBreak" | "rule" => return Some("\n".to_owned()),
        "doc" => (
            &[
                "paragraph",
                "bulletList",
                "orderedList",
                "codeBlock",
                "heading",
                "blockquote",
                "rule",
                "table",
            ],
            true,
        ),
        "paragraph" | "heading" => (INLINE, true),
        "codeBlock" => (&["text"], true),
        "bulletList" | "orderedList" => (&["listItem"], false),
        "table" => (&["tableRow"], false),
        "tableRow" => (&["tableHeader", "tableCell"], false),
        _ => (NESTED, false),
    };
    let content = node["content"].as_array().filter(|it| may_be_empty || !it.is_empty())?;
    let said: String = content.iter().map(|child| read(child, inner)).collect::<Option<_>>()?;
    Some(if inner.contains(&"text") { said + "\n" } else { said })
}

fn time(at: Timestamp) -> String {
    at.strftime("%Y-%m-%dT%H:%M:%S%.6f+0000").to_string()
}

/// Addresses are hidden, as they are by default.
fn user(who: Who) -> Value {
    let kind = match who {
        Who::Customer => "customer",
        Who::Monitor => "app",
        _ => "atlassian",
    };
    json!({ "accountId": who.id(), "displayName": who.name(), "accountType": kind, "active": true })
}

fn issue(it: &Issue) -> Value {
    json!({ "id": (10_000 + it.number).to_string(), "key": name(it), "fields": {
        "summary": it.title,
        "description": it.description,
        "status": { "name": it.status },
        "priority": { "name": it.priority },
        "assignee": it.assigned().map(user),
        "reporter": user(it.author),
        "labels": it.labels,
        "issuetype": { "name": "Bug" },
        "project": { "key": it.project, "name": format!("Project {}", it.project) },
    } })
}

fn comment(it: &Comment) -> Value {
    json!({ "id": it.id, "author": user(it.by), "body": it.text, "created": time(it.at) })
}

fn hook(world: &World, news: &News) -> Signed {
    let (number, mut payload) = match *news {
        News::Opened(number) => (
            number,
            json!({ "webhookEvent": "jira:issue_created", "user": user(world.issue(number).author) }),
        ),
        News::Changed(number, by, field) => {
            let changelog =
                json!({ "id": world.serial.to_string(), "items": [{ "field": field }] });
            (
                number,
                json!({ "webhookEvent": "jira:issue_updated", "user": user(by), "changelog": changelog }),
            )
        }
        News::Commented(number, at) => {
            let comment = comment(&world.issue(number).comments[at]);
            (number, json!({ "webhookEvent": "comment_created", "comment": comment }))
        }
        News::Alert(_) | News::CycleEnded => panic!("Jira has no such event"),
    };
    payload["issue"] = issue(world.issue(number));
    payload["timestamp"] = world.clock.as_millisecond().into();
    signed(&payload, |signature| {
        let id = world.serial.to_string();
        [("x-hub-signature", format!("sha256={signature}")), ("x-atlassian-webhook-identifier", id)]
    })
}

//! Linear. It knows operations by name, and answers with only the fields that the query names.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::world::{Comment, Issue, News, Who, World};
use super::{Asked, Dialect, Reply, TOKEN, has_only, items, signed, text};
use crate::webhook::Signed;

const LABELS: [&str; 3] = ["Bug", "Feature", "Needs info"];

pub(super) const DIALECT: Dialect = Dialect {
    service: "linear",
    variables: ["LINEAR_TOKEN", "LINEAR_WEBHOOK_SECRET"],
    prefix: "",
    settings: "",
    projects: ["ENG", "OPS"],
    statuses: &["Triage", "Todo", "In Progress", "Done"],
    priorities: &["none", "urgent", "high", "medium", "low"],
    name,
    answer,
    limited: || failure(400, "ratelimited", "RATELIMITED", "Rate limit exceeded"),
    hook,
};

fn name(issue: &Issue) -> String {
    format!("{}-{}", issue.project, issue.number)
}

fn failure(status: u16, kind: &str, code: &str, message: &str) -> Reply {
    let extensions = json!({ "type": kind, "code": code, "userPresentableMessage": message });
    Reply::of(status, json!({ "errors": [{ "message": message, "extensions": extensions }] }))
}

fn answer(world: &mut World, asked: &Asked<'_>) -> Reply {
    if asked.method != "POST" || asked.path != ["graphql"] {
        return Reply::of(404, Value::Null);
    }
    // An API key goes without a scheme.
    if asked.header("authorization") != TOKEN {
        return failure(401, "authentication error", "AUTHENTICATION_ERROR", "Not authenticated");
    }
    match perform(world, text(&asked.body["operationName"]), &asked.body["variables"]) {
        Ok(mut data) => {
            let words: Vec<_> =
                text(&asked.body["query"]).split(|c: char| !c.is_alphanumeric()).collect();
            select(&mut data, &words);
            Reply::of(200, json!({ "data": data }))
        }
        Err(message) => failure(200, "invalid input", "INPUT_ERROR", message),
    }
}

fn select(value: &mut Value, words: &[&str]) {
    match value {
        Value::Object(fields) => {
            fields.retain(|key, _| words.contains(&key.as_str()));
            fields.values_mut().for_each(|field| select(field, words));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| select(item, words)),
        _ => {}
    }
}

fn perform(world: &mut World, operation: &str, variables: &Value) -> Result<Value, &'static str> {
    let input = &variables["input"];
    let id = variables["id"].as_str().unwrap_or(text(&input["issueId"]));
    let number = world.number_of(id).ok_or("Entity not found: Issue");
    let connection = |all: Vec<Value>| {
        let (nodes, next) = world.page(all, text(&variables["after"]));
        let info =
            json!({ "hasNextPage": next.is_some(), "endCursor": next.map(|it| it.to_string()) });
        json!({ "nodes": nodes, "pageInfo": info })
    };
    Ok(match operation {
        "Me" => json!({ "viewer": user(Who::Drover) }),
        "Standing" => json!({ "user": user(Who::with_id(id).ok_or("Entity not found: User")?) }),
        "Issue" => json!({ "issue": issue(world.issue(number?)) }),
        "Comments" => {
            let newest_first = world.issue(number?).comments.iter().rev().map(comment);
            json!({ "issue": { "comments": connection(newest_first.collect()) } })
        }
        "History" => {
            let entries =
                world.issue(number?).history.iter().rev().map(|(field, at)| match *field {
                    "status" => json!({ "updatedAt": at.to_string(), "toStateId": "state" }),
                    "assignee" => json!({ "updatedAt": at.to_string(), "toAssigneeId": "user" }),
                    "priority" => json!({ "updatedAt": at.to_string(), "toPriority": 1 }),
                    _ => json!({ "updatedAt": at.to_string(), "addedLabelIds": ["label"] }),
                });
            json!({ "issue": { "history": connection(entries.collect()) } })
        }
        "States" => {
            json!({ "issue": { "team": { "states": { "nodes": named(DIALECT.statuses) } } } })
        }
        "Labels" => json!({ "issueLabels": connection(named(&LABELS)) }),
        "People" => {
            let is_meant = |who: &Who| {
                items(&variables["filter"]["or"]).iter().any(|way| {
                    let is = |key: &str, own: String| {
                        own.eq_ignore_ascii_case(text(&way[key]["eqIgnoreCase"]))
                    };
                    is("email", who.email()) || is("name", who.name())
                })
            };
            let found: Value = Who::ASSIGNABLE.into_iter().filter(is_meant).map(user).collect();
            json!({ "users": { "nodes": found } })
        }
        "Cycle" if id == "cycle-7" => {
            let all = world.issues.iter();
            json!({ "cycle": {
                "number": 7, "name": null, "team": team(DIALECT.projects[0]),
                "startsAt": "2026-03-02T00:00:00.000Z", "endsAt": "2026-03-16T00:00:00.000Z",
                "issues": connection(all.clone().filter(|it| it.status == "Done").map(issue).collect()),
                "uncompletedIssuesUponClose": connection(all.filter(|it| it.status != "Done").map(issue).collect()),
            } })
        }
        "Comment" => {
            json!({ "commentCreate": { "success": true, "comment": add(world, number?, input)? } })
        }
        "Update" => {
            let changes = changes(world.issue(number?), input)?;
            world.update(number?, changes);
            json!({ "issueUpdate": { "success": true } })
        }
        _ => return Err("Unknown operation"),
    })
}

fn add(world: &mut World, number: usize, input: &Value) -> Result<Value, &'static str> {
    let (id, earlier) = (text(&input["id"]), &world.issue(number).comments);
    let groups: Vec<_> = id.split('-').collect();
    let is_uuid = groups.iter().map(|group| group.len()).eq([8, 4, 4, 4, 12])
        && groups.concat().bytes().all(|it| it.is_ascii_hexdigit())
        && groups[2].starts_with('4')
        && groups[3].starts_with(['8', '9', 'a', 'b']);
    let is_thread = |it: &Comment| input["parentId"] == *it.id && it.request["parentId"].is_null();
    match () {
        () if !has_only(input, &["id", "issueId", "body", "parentId"]) => Err("Unknown field"),
        () if !is_uuid => Err("id must be a UUID"),
        () if earlier.iter().any(|it| it.id == id) => Err("Conflict on insert of Comment"),
        () if !input["parentId"].is_null() && !earlier.iter().any(is_thread) => {
            Err("Incorrect parent")
        }
        () => {
            world.comment(number, Who::Drover, text(&input["body"]), input.clone());
            Ok(world.issue(number).comments.last().map(comment).into())
        }
    }
}

fn changes(issue: &Issue, input: &Value) -> Result<Vec<(&'static str, String)>, &'static str> {
    let of = |names: &[&str], id: &Value| {
        let name = names.iter().find(|name| *id == id_of(name));
        name.map(|name| (*name).to_owned()).ok_or("Entity not found")
    };
    let (mut changes, mut labels) = (Vec::new(), issue.labels.clone());
    for (key, value) in input.as_object().ok_or("No input")? {
        match key.as_str() {
            "stateId" => changes.push(("status", of(DIALECT.statuses, value)?)),
            "assigneeId" => {
                changes.push(("assignee", Who::with_id(text(value)).ok_or("No such user")?.name()))
            }
            "priority" => {
                let priority = value.as_u64().and_then(|it| DIALECT.priorities.get(it as usize));
                changes
                    .push(("priority", (*priority.ok_or("priority must be 0 to 4")?).to_owned()));
            }
            "addedLabelIds" => {
                for id in items(value) {
                    labels.push(of(&LABELS, id)?);
                }
            }
            "removedLabelIds" => {
                labels.retain(|label| !items(value).contains(&id_of(label).into()))
            }
            _ => return Err("Unknown field"),
        }
    }
    changes.extend((labels != issue.labels).then(|| ("labels", labels.join(","))));
    Ok(changes)
}

fn id_of(name: &str) -> String {
    format!("id-{}", hex::encode(name))
}

fn named(names: &[impl AsRef<str>]) -> Vec<Value> {
    names
        .iter()
        .map(|it| json!({ "id": id_of(it.as_ref()), "name": it.as_ref(), "isGroup": false }))
        .collect()
}

fn user(who: Who) -> Value {
    json!({
        "id": who.id(), "name": who.name(), "email": who.email(),
        "guest": who == Who::Guest, "app": false, "active": true,
    })
}

fn team(key: &str) -> Value {
    json!({ "id": id_of(key), "key": key, "name": format!("Team {key}") })
}

fn issue(it: &Issue) -> Value {
    json!({
        "id": format!("0b6f3c1e-0000-4000-8000-{:012}", it.number),
        "identifier": name(it),
        "url": format!("https://linear.example/acme/issue/{}", name(it)),
        "title": it.title,
        "description": it.description,
        "priority": DIALECT.priorities.iter().position(|priority| *priority == it.priority),
        "state": { "id": id_of(&it.status), "name": it.status },
        "team": team(it.project),
        "assignee": it.assigned().map(user),
        "creator": user(it.author),
        "labels": { "nodes": named(&it.labels) },
        "attachments": { "nodes": [] },
    })
}

fn comment(it: &Comment) -> Value {
    let author = match it.by {
        Who::Customer => "externalUser",
        Who::Monitor => "botActor",
        _ => "user",
    };
    json!({
        "id": it.id, "body": it.text, "createdAt": it.at.to_string(), author: user(it.by),
        "url": format!("https://linear.example/acme/comment/{}", it.id),
    })
}

fn hook(world: &World, news: &News) -> Signed {
    let on_issue = |number| {
        let it = world.issue(number);
        let mut data = issue(it);
        data["labels"] = named(&it.labels).into();
        data["stateId"] = id_of(&it.status).into();
        data["updatedAt"] = world.clock.to_string().into();
        data
    };
    let (kind, by, data, before) = match *news {
        News::Opened(number) => ("Issue", Some(world.issue(number).author), on_issue(number), None),
        News::Changed(number, by, field) => {
            let key = if field == "status" { "stateId" } else { field };
            ("Issue", Some(by), on_issue(number), Some(json!({ key: "earlier" })))
        }
        News::Commented(number, at) => {
            let (it, whole) = (&world.issue(number).comments[at], on_issue(number));
            let part: Value = ["id", "identifier", "team", "title", "url"]
                .into_iter()
                .map(|key| (key, whole[key].clone()))
                .collect();
            let author = if it.by == Who::Customer { "externalUserId" } else { "userId" };
            let data = json!({
                "id": it.id, "body": it.text, "issue": part, "issueId": whole["id"],
                "parentId": it.request["parentId"], author: it.by.id(),
            });
            ("Comment", Some(it.by), data, None)
        }
        News::CycleEnded => {
            let data = json!({ "id": "cycle-7", "number": 7, "teamId": id_of("ENG"), "completedAt": world.clock.to_string() });
            ("Cycle", None, data, Some(json!({ "completedAt": null })))
        }
        News::Alert(_) => panic!("Linear has no alerts"),
    };
    let actor = by.map(|by| match by {
        Who::Monitor => json!({ "id": by.id(), "type": "Integration", "service": "monitor" }),
        Who::Customer => json!({ "id": by.id(), "type": "externalUser", "name": by.name() }),
        _ => json!({ "id": by.id(), "type": "user", "name": by.name(), "email": by.email() }),
    });
    let payload = json!({
        "action": if before.is_some() { "update" } else { "create" },
        "type": kind, "actor": actor, "data": data, "updatedFrom": before,
        "createdAt": world.clock.to_string(), "organizationId": "acme", "webhookId": "hook",
        "webhookTimestamp": Timestamp::now().as_millisecond(),
    });
    signed(&payload, |signature| {
        let id = format!("delivery-{}", world.serial);
        [("linear-signature", signature), ("linear-event", kind.into()), ("linear-delivery", id)]
    })
}

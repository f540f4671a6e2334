//! Sentry, as an internal integration meets it.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::world::{Comment, Issue, News, Who, World};
use super::{Asked, Dialect, Reply, TOKEN, has_only, signed, text};
use crate::webhook::Signed;

pub(super) const DIALECT: Dialect = Dialect {
    service: "sentry",
    variables: ["SENTRY_TOKEN", "SENTRY_WEBHOOK_SECRET"],
    prefix: "/api/0",
    settings: "organization = \"acme\"",
    projects: ["shop", "billing"],
    statuses: &["unresolved", "resolved", "ignored"],
    priorities: &["medium", "high", "low"],
    name,
    answer,
    limited,
    hook,
};

fn name(issue: &Issue) -> String {
    (9000 + issue.number).to_string()
}

fn failure(status: u16, detail: &str) -> Reply {
    Reply::of(status, json!({ "detail": detail }))
}

fn limited() -> Reply {
    let reset = (Timestamp::now().as_second() + 20).to_string();
    let headers =
        vec![("x-sentry-rate-limit-remaining", "0".into()), ("x-sentry-rate-limit-reset", reset)];
    Reply { headers, ..failure(429, "You are attempting to use this endpoint too frequently.") }
}

/// Every path ends in a slash.
fn answer(world: &mut World, asked: &Asked<'_>) -> Reply {
    if asked.header("authorization") != format!("Bearer {TOKEN}") {
        return failure(401, "Invalid token");
    }
    let missing = || failure(404, "The requested resource does not exist");
    let (number, rest) = match asked.path {
        [""] => return Reply::of(200, json!({ "version": "0", "user": user(Who::Drover) })),
        ["organizations", "acme", "shortids", id, ""] => {
            let found = world.issues.iter().map(issue).find(|it| it["shortId"] == *id);
            return found.map_or_else(missing, |it| Reply::of(200, json!({ "group": it })));
        }
        ["organizations", "acme", "issues", id, rest @ .., ""] => (world.number_of(id), rest),
        _ => return missing(),
    };
    let Some(number) = number else { return missing() };
    let it = world.issue(number).clone();
    match (asked.method, rest) {
        ("GET", []) => Reply::of(200, issue(&it)),
        ("GET", ["events", "latest"]) => Reply::of(200, event(&it)),
        ("GET", ["comments"]) => {
            let start = asked.parameter("cursor").split(':').nth(1).unwrap_or_default();
            let (page, next) = world.page(it.comments.iter().rev().map(comment).collect(), start);
            let link = |rel: &str, start: Option<usize>| {
                let (cursor, results) = (format!("0:{}:0", start.unwrap_or(0)), start.is_some());
                format!(
                    "<https://sentry.example/?&cursor={cursor}>; rel=\"{rel}\"; results=\"{results}\"; cursor=\"{cursor}\""
                )
            };
            let links = format!("{}, {}", link("previous", None), link("next", next));
            Reply { headers: vec![("link", links)], ..Reply::of(200, page.into()) }
        }
        ("POST", ["comments"]) => {
            let said = text(&asked.body["text"]);
            if said.is_empty() || !has_only(&asked.body, &["text"]) {
                return Reply::of(400, json!({ "text": ["This field is required."] }));
            }
            if it.comments.iter().any(|it| it.by == Who::Drover && it.text == said) {
                return failure(400, "You have already posted that comment.");
            }
            world.comment(number, Who::Drover, said, asked.body.clone());
            Reply::of(201, world.issue(number).comments.last().map(comment).into())
        }
        ("PUT", []) => match changes(&asked.body) {
            Some(changes) => {
                world.update(number, changes);
                Reply::of(200, issue(world.issue(number)))
            }
            None => Reply::of(400, json!({ "assignedTo": ["Unknown actor input"] })),
        },
        _ => missing(),
    }
}

fn changes(body: &Value) -> Option<Vec<(&'static str, String)>> {
    let fields = body.as_object()?.iter().filter(|(key, _)| *key != "substatus");
    let changes = fields.map(|(key, value)| match (key.as_str(), text(value)) {
        ("status", it) if DIALECT.statuses.contains(&it) => Some(("status", it.to_owned())),
        ("priority", it) if DIALECT.priorities.contains(&it) => Some(("priority", it.to_owned())),
        ("assignedTo", it) => {
            Some(("assignee", Who::ASSIGNABLE.iter().find(|who| who.email() == it)?.name()))
        }
        _ => None,
    });
    changes.collect()
}

fn user(who: Who) -> Value {
    json!({ "type": "user", "id": who.id(), "name": who.name(), "email": who.email() })
}

fn issue(it: &Issue) -> Value {
    let activity = it.history.iter().rev().map(|(field, at)| {
        let kind = match *field {
            "status" => format!("set_{}", it.status),
            "assignee" => "assigned".to_owned(),
            _ => "set_priority".to_owned(),
        };
        json!({ "type": kind, "dateCreated": at.to_string() })
    });
    let url = format!("https://sentry.example/issues/{}/", name(it));
    json!({
        "id": name(it),
        "shortId": format!("{}-{}", it.project.to_uppercase(), it.number),
        "title": it.title, "culprit": "total(cart)", "level": "error", "count": "3", "userCount": 2,
        "status": it.status, "priority": it.priority, "permalink": url, "web_url": url,
        "assignedTo": it.assigned().map(user),
        "project": { "id": "1", "slug": it.project, "name": it.project },
        "activity": activity.collect::<Value>(),
    })
}

/// The issue's description is what the exception says.
fn event(it: &Issue) -> Value {
    let frames = json!([
        { "filename": "vendor/serve.py", "function": "handle", "lineNo": 80, "inApp": false },
        {
            "filename": "shop/cart.py", "function": "total", "lineNo": 12, "inApp": true,
            "context": [[11, "def total(cart):"], [12, "    return cart.coupon.amount"]],
            "vars": { "card": "4111-of-a-customer" },
        },
    ]);
    let exception = json!({ "type": "AttributeError", "value": it.description, "stacktrace": { "frames": frames } });
    let request = json!({
        "method": "POST", "url": "https://shop.example/pay?key=of-a-customer",
        "headers": [["Cookie", "of-a-customer"]],
    });
    json!({
        "dateCreated": "2026-03-02T10:00:00Z",
        "user": { "email": "of-a-customer@example.com" },
        "tags": [{ "key": "release", "value": "1.4.2" }, { "key": "user", "value": "id:of-a-customer" }],
        "entries": [{ "type": "exception", "data": { "values": [exception] } }, { "type": "request", "data": request }],
    })
}

fn comment(it: &Comment) -> Value {
    json!({ "id": it.id, "type": "note", "user": user(it.by), "data": { "text": it.text }, "dateCreated": it.at.to_string() })
}

fn hook(world: &World, news: &News) -> Signed {
    let number = |id: &str| id.parse::<u64>().expect("a number");
    let (resource, action, by, data) = match *news {
        News::Opened(at) => {
            ("issue", "created", Who::Monitor, json!({ "issue": issue(world.issue(at)) }))
        }
        News::Changed(at, by, field) => {
            let it = world.issue(at);
            let action = match (field, it.status.as_str()) {
                ("status", "ignored") => "archived",
                ("status", status) => status,
                _ => "assigned",
            };
            ("issue", action, by, json!({ "issue": issue(it) }))
        }
        News::Commented(at, position) => {
            let (issue, it) = (world.issue(at), &world.issue(at).comments[position]);
            let data = json!({
                "comment": it.text, "comment_id": number(&it.id), "issue_id": number(&name(issue)),
                "project_slug": issue.project, "timestamp": it.at.to_string(),
            });
            ("comment", "created", it.by, data)
        }
        News::Alert(at) => {
            let (it, id) = (world.issue(at), format!("{:032x}", world.serial));
            let event = json!({
                "url": format!("https://sentry.example/api/0/projects/acme/{}/events/{id}/", it.project),
                "event_id": id, "issue_id": name(it), "project": 1, "title": it.title, "level": "error",
                "tags": [["environment", "production"]],
            });
            (
                "event_alert",
                "triggered",
                Who::Monitor,
                json!({ "event": event, "triggered_rule": "Too many" }),
            )
        }
        News::CycleEnded => panic!("Sentry has no cycles"),
    };
    let actor = match by {
        Who::Monitor => json!({ "type": "application", "id": "sentry", "name": "Sentry" }),
        Who::Drover => json!({ "type": "application", "id": "an-integration", "name": "Bots" }),
        _ => json!({ "type": "user", "id": number(&by.id()), "name": by.name() }),
    };
    let payload = json!({ "action": action, "actor": actor, "data": data, "installation": { "uuid": "here" } });
    signed(&payload, |signature| {
        [
            ("sentry-hook-signature", signature),
            ("sentry-hook-resource", resource.into()),
            ("sentry-hook-timestamp", world.clock.as_second().to_string()),
            ("request-id", format!("{:032x}", world.serial)),
        ]
    })
}

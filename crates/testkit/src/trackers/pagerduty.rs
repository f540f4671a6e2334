//! PagerDuty, with an account's API key and version 3 of its webhooks.

use serde_json::{Value, json};

use super::world::{Comment, Issue, News, Who, World};
use super::{Asked, Dialect, Reply, TOKEN, has_only, signed, text};
use crate::webhook::Signed;

pub(super) const DIALECT: Dialect = Dialect {
    service: "pagerduty",
    variables: ["PAGERDUTY_TOKEN", "PAGERDUTY_WEBHOOK_SECRET"],
    prefix: "",
    settings: "email = \"drover@example.com\"",
    projects: ["PSHOP01", "PBILL02"],
    statuses: &["triggered", "acknowledged", "resolved"],
    priorities: &["P3", "P2", "P1"],
    name,
    answer,
    limited: || Reply {
        headers: vec![("ratelimit-remaining", "0".into()), ("ratelimit-reset", "20".into())],
        ..failure(429, "Rate Limit Exceeded")
    },
    hook,
};

fn name(issue: &Issue) -> String {
    format!("Q0INCIDENT{}", issue.number)
}

fn failure(status: u16, message: &str) -> Reply {
    Reply::of(status, json!({ "error": { "message": message, "code": 2001 } }))
}

fn answer(world: &mut World, asked: &Asked<'_>) -> Reply {
    if asked.header("authorization") != format!("Token token={TOKEN}") {
        return Reply::of(401, Value::Null);
    }
    if asked.header("accept") != "application/vnd.pagerduty+json;version=2" {
        return failure(406, "Not Acceptable");
    }
    if asked.method != "GET" && asked.header("from") != Who::Drover.email() {
        return failure(400, "Requester User Not Found");
    }
    let page = |key: &str, all: Vec<Value>| {
        let (items, next) = world.page(all, asked.parameter("offset"));
        Reply::of(200, json!({ key: items, "more": next.is_some() }))
    };
    let (number, rest) = match asked.path {
        ["users"] => {
            let query = asked.parameter("query").to_lowercase();
            let found = Who::ASSIGNABLE.into_iter().filter(|who| who.email().contains(&query));
            let whole =
                |who: Who| json!({ "id": who.id(), "summary": who.name(), "email": who.email() });
            return page("users", found.map(whole).collect());
        }
        ["priorities"] => {
            let all =
                DIALECT.priorities.iter().map(|it| json!({ "id": format!("ID{it}"), "name": it }));
            return page("priorities", all.collect());
        }
        ["incidents", id, rest @ ..] => (world.number_of(id), rest),
        _ => return failure(404, "Not Found"),
    };
    let Some(number) = number else { return failure(404, "Not Found") };
    let it = world.issue(number).clone();
    match (asked.method, rest) {
        ("GET", []) => Reply::of(200, json!({ "incident": incident(&it) })),
        ("GET", ["notes"]) => Reply::of(
            200,
            json!({ "notes": it.comments.iter().rev().map(note).collect::<Value>() }),
        ),
        // The incident's description is its alert's details.
        ("GET", ["alerts"]) => {
            let body = json!({ "type": "alert_body", "details": { "output": it.description } });
            page(
                "alerts",
                vec![
                    json!({ "summary": it.title, "severity": "critical", "status": "triggered", "body": body }),
                ],
            )
        }
        ("GET", ["log_entries"]) => {
            let entries = it.history.iter().rev().map(|(field, at)| {
                let kind = match *field {
                    "status" => it.status.trim_end_matches('d'),
                    "assignee" => "assign",
                    _ => "priority_change",
                };
                json!({ "type": format!("{kind}_log_entry"), "created_at": at.to_string() })
            });
            page("log_entries", entries.collect())
        }
        ("POST", ["notes"]) if has_only(&asked.body["note"], &["content"]) => {
            world.comment(
                number,
                Who::Drover,
                text(&asked.body["note"]["content"]),
                asked.body.clone(),
            );
            Reply::of(201, json!({ "note": world.issue(number).comments.last().map(note) }))
        }
        ("PUT", []) => match changes(&asked.body["incident"]) {
            Some(changes) => {
                world.update(number, changes);
                Reply::of(200, json!({ "incident": incident(world.issue(number)) }))
            }
            None => failure(400, "Invalid Input Provided"),
        },
        _ => failure(404, "Not Found"),
    }
}

fn changes(incident: &Value) -> Option<Vec<(&'static str, String)>> {
    let fields = incident.as_object().filter(|_| incident["type"] == "incident_reference")?;
    let changes =
        fields.iter().filter(|(key, _)| *key != "type").map(|(key, it)| match key.as_str() {
            "status" if DIALECT.statuses.contains(&text(it)) => {
                Some(("status", text(it).to_owned()))
            }
            "priority" if it["type"] == "priority_reference" => {
                Some(("priority", text(&it["id"]).strip_prefix("ID")?.to_owned()))
            }
            "assignments" if it[0]["assignee"]["type"] == "user_reference" => {
                Some(("assignee", Who::with_id(text(&it[0]["assignee"]["id"]))?.name()))
            }
            _ => None,
        });
    changes.collect()
}

fn agent(who: Who) -> Value {
    let kind = if who == Who::Monitor { "inbound_integration_reference" } else { "user_reference" };
    json!({ "id": who.id(), "type": kind, "summary": who.name() })
}

fn incident(it: &Issue) -> Value {
    let assignments: Value =
        it.assigned().iter().map(|who| json!({ "assignee": agent(*who) })).collect();
    json!({
        "id": name(it), "type": "incident", "incident_number": it.number,
        "html_url": format!("https://pagerduty.example/incidents/{}", name(it)),
        "title": it.title, "status": it.status, "urgency": "high", "assignments": assignments,
        "priority": { "id": format!("ID{}", it.priority), "summary": it.priority },
        "service": { "id": it.project, "type": "service_reference", "summary": format!("Service {}", it.project) },
    })
}

fn note(it: &Comment) -> Value {
    json!({ "id": it.id, "user": agent(it.by), "content": it.text, "created_at": it.at.to_string() })
}

fn hook(world: &World, news: &News) -> Signed {
    let (action, by, data) = match *news {
        News::Opened(at) => ("triggered", Some(world.issue(at).author), incident(world.issue(at))),
        News::Alert(at) => ("escalated", None, incident(world.issue(at))),
        News::Changed(at, by, field) => {
            let action = match field {
                "status" => world.issue(at).status.as_str(),
                "assignee" => "reassigned",
                _ => "priority_updated",
            };
            (action, Some(by), incident(world.issue(at)))
        }
        News::Commented(at, position) => {
            let (issue, it) = (world.issue(at), &world.issue(at).comments[position]);
            let incident =
                json!({ "id": name(issue), "type": "incident_reference", "summary": issue.title });
            let data = json!({ "type": "incident_note", "id": it.id, "content": it.text, "trimmed": false, "incident": incident });
            ("annotated", Some(it.by), data)
        }
        News::CycleEnded => panic!("PagerDuty has no cycles"),
    };
    let payload = json!({ "event": {
        "id": format!("01EVENT{}", world.serial), "event_type": format!("incident.{action}"),
        "resource_type": "incident", "occurred_at": world.clock.to_string(),
        "agent": by.map(agent), "client": null, "data": data,
    } });
    // As while a secret is being replaced.
    signed(&payload, |signature| {
        let signatures = format!("v1={},v1={signature}", "0".repeat(64));
        [("x-pagerduty-signature", signatures), ("x-webhook-id", world.serial.to_string())]
    })
}

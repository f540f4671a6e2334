//! Sentry's events, and what an integration's webhooks say.

use drover_protocol::{Activity, Actor, Standing};
use serde_json::Value;

use crate::common::news::Read;
use crate::common::text::untagged;
use crate::trackers::hook::{CHANGE, COMMENT, Subject, facts, joined, name, place};
use crate::trackers::{TOOLS, filled, items, text};
use crate::{EventKind, Service, ServiceKind};

const CREATED: &str = "sentry.issue_created";
const UPDATED: &str = "sentry.issue_updated";
const ALERT: &str = "sentry.alert";
const ANY: &str = "sentry.issue_event";

const LEVEL: (&str, &[&str]) = ("level", &["fatal", "error", "warning", "info", "debug"]);
const CHANGES: [&str; 4] = ["resolved", "unresolved", "archived", "assigned"];
const ACTIONS: [&str; 6] = ["created", "resolved", "unresolved", "archived", "assigned", "alert"];

pub(crate) const SERVICE: Service = Service {
    name: "sentry",
    kind: ServiceKind::Tracker,
    events: &[
        EventKind { name: CREATED, description: "An issue is created", facts: &[LEVEL], ..CHANGE },
        EventKind {
            name: UPDATED,
            description: "An issue is resolved, comes back, is archived or is assigned",
            facts: &[LEVEL, ("action", &CHANGES), ("substatus", &[])],
            ..CHANGE
        },
        EventKind {
            name: ALERT,
            description: "An alert rule fires for an issue",
            facts: &[LEVEL, ("rule", &[]), ("environment", &[])],
            ..CHANGE
        },
        EventKind {
            name: ANY,
            description: "An issue is created or updated, or an alert fires for it",
            facts: &[LEVEL, ("action", &ACTIONS)],
            ..CHANGE
        },
        EventKind { name: "sentry.comment", ..COMMENT },
    ],
    tools: TOOLS,
};

pub(super) fn read(resource: &str, payload: &Value) -> Read {
    let (data, action) = (&payload["data"], text(&payload["action"]));
    let activity = match (resource, action.as_str()) {
        ("issue", "ignored") => on_issue(&data["issue"], "archived")?,
        ("issue", action) if action == "created" || CHANGES.contains(&action) => {
            on_issue(&data["issue"], action)?
        }
        ("event_alert", "triggered") => alert(data)?,
        ("comment", "created") => {
            let (id, body) =
                (name(&data["comment_id"], "id of a comment")?, text(&data["comment"]));
            let subject = subject(&data["issue_id"], &data["project_slug"], &Value::Null)?;
            let read = untagged(&body);
            Activity {
                tag: read.tag.map(str::to_owned),
                ..subject.comment(id, read.text.to_owned())
            }
        }
        _ => return Err(format!("no trigger is for {:?}", format!("{resource}.{action}"))),
    };
    Ok(Activity { actor: actor(&payload["actor"]), ..activity })
}

fn subject(id: &Value, project: &Value, url: &Value) -> Result<Subject, String> {
    let id = name(id, "id of an issue")?;
    Ok(Subject {
        service: SERVICE.name,
        noun: "Sentry issue",
        lasting_id: id.clone(),
        id,
        place: place(project, &Value::Null),
        url: filled(url),
    })
}

fn on_issue(issue: &Value, action: &str) -> Read {
    // A change has no id, and the one in its headers is neither signed nor kept for a retry.
    let state =
        [&issue["substatus"], &issue["assignedTo"]["id"], &issue["lastSeen"], &issue["count"]];
    let (kind, news, did) = match action {
        "created" => (CREATED, action.to_owned(), "was created".to_owned()),
        _ => {
            let did = if action == "unresolved" {
                "is unresolved again".into()
            } else {
                format!("was {action}")
            };
            (UPDATED, format!("{action}:{}", state.map(text).join(":")), did)
        }
    };
    let subject = subject(&issue["id"], &issue["project"]["slug"], &issue["web_url"])?;
    Ok(Activity {
        text: joined([&issue["title"], &issue["culprit"]]),
        facts: facts([
            ("action", &action.into()),
            ("level", &issue["level"]),
            ("substatus", &issue["substatus"]),
        ]),
        ..subject.activity(&[kind, ANY], &news, &did)
    })
}

fn alert(data: &Value) -> Read {
    let (event, rule) = (&data["event"], &data["triggered_rule"]);
    // The project's slug is only in the event's address: …/projects/ORG/SLUG/events/ID/.
    let url = text(&event["url"]);
    let project = url.split_once("/projects/").and_then(|(_, rest)| rest.split('/').nth(1));
    let tagged =
        items(&event["tags"]).iter().find(|tag| tag[0] == "environment").map(|tag| &tag[1]);
    let news = format!("alert:{}:{:.200}", name(&event["event_id"], "id of an event")?, text(rule));
    let subject = subject(&event["issue_id"], &project.into(), &event["web_url"])?;
    Ok(Activity {
        text: joined([&event["title"], &event["culprit"]]),
        facts: facts([
            ("action", &"alert".into()),
            ("level", &event["level"]),
            ("rule", rule),
            ("environment", tagged.unwrap_or(&event["environment"])),
        ]),
        ..subject.activity(&[ALERT, ANY], &news, "has set off an alert")
    })
}

fn actor(actor: &Value) -> Option<Actor> {
    let id = filled(&actor["id"])?;
    let standing = match (actor["type"].as_str()?, id.as_str()) {
        ("user", _) => Standing::Unknown,
        // Sentry names the receiving integration for whatever any integration does.
        ("application", id) if id != "sentry" => Standing::Ourselves,
        _ => Standing::Bot,
    };
    Some(Actor { id, name: text(&actor["name"]), standing })
}

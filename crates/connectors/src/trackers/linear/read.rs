//! Linear's events, and what its webhooks say.

use drover_protocol::{Activity, Actor, Standing};
use serde_json::Value;

use super::stamp_in;
use crate::common::news::Read;
use crate::trackers::hook::{BY_PEOPLE, CHANGE, COMMENT, Subject, facts, joined, name, place};
use crate::trackers::{TOOLS, filled, items, text};
use crate::{EventKind, Filter, Service, ServiceKind};

const CREATED: &str = "linear.issue_created";
const STATUS_CHANGED: &str = "linear.status_changed";
const CYCLE_ENDED: &str = "linear.cycle_ended";

/// The id of a cycle, for when Linear is asked about it.
pub(super) const CYCLE: &str = "cycle_id";
/// By Linear's numbers for them.
pub(super) const PRIORITIES: [&str; 5] = ["none", "urgent", "high", "medium", "low"];

const ON_ISSUE: EventKind = EventKind {
    filters: BY_PEOPLE,
    facts: &[("status", &[]), ("priority", &PRIORITIES)],
    ..CHANGE
};

pub(crate) const SERVICE: Service = Service {
    name: "linear",
    kind: ServiceKind::Tracker,
    events: &[
        EventKind {
            name: CREATED,
            description: "An issue is created",
            is_message: true,
            ..ON_ISSUE
        },
        EventKind { name: STATUS_CHANGED, description: "An issue's status changes", ..ON_ISSUE },
        EventKind { name: "linear.comment", ..COMMENT },
        EventKind {
            name: CYCLE_ENDED,
            description: "A team's cycle ends",
            filters: &[Filter::Projects],
            ..CHANGE
        },
    ],
    tools: TOOLS,
};

pub(super) fn read(payload: &Value) -> Read {
    let (data, before) = (&payload["data"], &payload["updatedFrom"]);
    let (kind, action) = (text(&payload["type"]), text(&payload["action"]));
    let activity = match (kind.as_str(), action.as_str()) {
        ("Issue", "create") => on_issue(data, CREATED, "created", "was created")?,
        ("Issue", "update") if before.get("stateId").is_some() => {
            let at = filled(&data["updatedAt"]).ok_or("its payload has no time of the change")?;
            let news = format!("status:{}:{at}", text(&data["stateId"]));
            on_issue(data, STATUS_CHANGED, &news, "has a new status")?
        }
        ("Issue", "update") => return Err("the issue's status has not changed".into()),
        ("Comment", "create") if data["issue"].is_object() => {
            let id = name(&data["id"], "id of a comment")?;
            Activity {
                // Linear's threads have one level.
                reply_to: filled(&data["parentId"]).or(Some(id.clone())),
                tag: stamp_in(&id),
                url: filled(&payload["url"]),
                ..subject(&data["issue"])?.comment(id, text(&data["body"]))
            }
        }
        ("Comment", "create") => return Err("the comment is not on an issue".into()),
        ("Cycle", "update")
            if before.get("completedAt").is_some_and(Value::is_null)
                && data["completedAt"].is_string() =>
        {
            return cycle_ended(data);
        }
        ("Cycle", _) => return Err("the cycle has not just ended".into()),
        _ => return Err(format!("no trigger is for {:?}", format!("{kind}.{action}"))),
    };
    Ok(Activity { actor: actor(payload), ..activity })
}

fn subject(issue: &Value) -> Result<Subject, String> {
    Ok(Subject {
        service: SERVICE.name,
        noun: "Linear issue",
        id: name(&issue["identifier"], "identifier of an issue")?,
        lasting_id: name(&issue["id"], "id of an issue")?,
        place: place(&issue["team"]["key"], &issue["team"]["name"]),
        url: filled(&issue["url"]),
    })
}

fn on_issue(issue: &Value, kind: &str, news: &str, did: &str) -> Read {
    let priority = Value::from(priority(&issue["priority"]));
    Ok(Activity {
        text: joined([&issue["title"], &issue["description"]]),
        labels: items(&issue["labels"]).iter().filter_map(|it| filled(&it["name"])).collect(),
        facts: facts([("status", &issue["state"]["name"]), ("priority", &priority)]),
        ..subject(issue)?.activity(&[kind], news, did)
    })
}

fn cycle_ended(cycle: &Value) -> Read {
    let id = name(&cycle["id"], "id of a cycle")?;
    Ok(Activity {
        kinds: vec![CYCLE_ENDED.to_owned()],
        key: format!("linear:{id}:ended"),
        summary: "A cycle in Linear has ended".to_owned(),
        facts: [(CYCLE.to_owned(), id)].into(),
        ..Activity::default()
    })
}

pub(super) fn priority(number: &Value) -> &'static str {
    let index = number.as_f64().map(|number| number as usize);
    index.and_then(|index| PRIORITIES.get(index)).copied().unwrap_or_default()
}

fn actor(payload: &Value) -> Option<Actor> {
    let (actor, data) = (&payload["actor"], &payload["data"]);
    let is_new = payload["action"] == "create";
    // An integration passes on what a stranger wrote in Slack or by email.
    let stranger = filled(&data["externalUserId"]).or(filled(&data["externalUserCreatorId"]));
    let author = filled(&data["userId"]).or(filled(&data["creatorId"]));
    let (id, standing) = match text(&actor["type"]).to_lowercase().replace('_', "").as_str() {
        _ if is_new && stranger.is_some() => (stranger?, Standing::Outsider),
        "externaluser" => (text(&actor["id"]), Standing::Outsider),
        "oauthclient" | "integration" => (text(&actor["id"]), Standing::Bot),
        _ => (filled(&actor["id"]).or(author.filter(|_| is_new))?, Standing::Unknown),
    };
    let name = filled(&actor["name"]).or(filled(&actor["service"])).unwrap_or_else(|| id.clone());
    Some(Actor { id, name, standing })
}

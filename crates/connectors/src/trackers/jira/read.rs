//! Jira's events, and what its webhooks say.

use drover_protocol::{Activity, Actor, Standing};
use serde_json::Value;

use crate::common::news::Read;
use crate::trackers::hook::{BY_PEOPLE, CHANGE, COMMENT, Subject, facts, joined, name, place};
use crate::trackers::{TOOLS, filled, items, text};
use crate::{EventKind, Service, ServiceKind};

const CREATED: &str = "jira.issue_created";
const STATUS_CHANGED: &str = "jira.status_changed";
const UPDATED: &str = "jira.issue_updated";

const ON_ISSUE: EventKind = EventKind {
    filters: BY_PEOPLE,
    facts: &[("status", &[]), ("priority", &[]), ("type", &[])],
    ..CHANGE
};

pub(crate) const SERVICE: Service = Service {
    name: "jira",
    kind: ServiceKind::Tracker,
    events: &[
        EventKind {
            name: CREATED,
            description: "An issue is created",
            is_message: true,
            ..ON_ISSUE
        },
        EventKind { name: STATUS_CHANGED, description: "An issue's status changes", ..ON_ISSUE },
        EventKind { name: UPDATED, description: "Any field of an issue changes", ..ON_ISSUE },
        EventKind { name: "jira.comment", ..COMMENT },
    ],
    tools: TOOLS,
};

/// `browse` gives the address of an issue's page.
pub(super) fn read(payload: &Value, browse: impl Fn(&str) -> Option<String>) -> Read {
    let (issue, comment) = (&payload["issue"], &payload["comment"]);
    let fields = &issue["fields"];
    let subject = || {
        let id = name(&issue["key"], "key of an issue")?;
        Ok::<_, String>(Subject {
            service: SERVICE.name,
            noun: "Jira issue",
            lasting_id: name(&issue["id"], "id of an issue")?,
            place: place(&fields["project"]["key"], &fields["project"]["name"]),
            url: browse(&id),
            id,
        })
    };
    let changes = items(&payload["changelog"]["items"]);
    let activity = match text(&payload["webhookEvent"]).as_str() {
        "jira:issue_created" => subject()?.activity(&[CREATED], "created", "was created"),
        "jira:issue_updated" if changes.is_empty() => {
            return Err("no field of the issue has changed".into());
        }
        "jira:issue_updated" => {
            let news = format!("change:{}", name(&payload["changelog"]["id"], "id of a change")?);
            match changes.iter().any(|change| change["field"] == "status") {
                true => subject()?.activity(&[STATUS_CHANGED, UPDATED], &news, "has a new status"),
                false => subject()?.activity(&[UPDATED], &news, "was changed"),
            }
        }
        "comment_created" if is_restricted(comment) => {
            return Err("only some people may see the comment".into());
        }
        "comment_created" => {
            let id = name(&comment["id"], "id of a comment")?;
            let activity = subject()?.comment(id, text(&comment["body"]));
            return Ok(Activity { actor: Some(actor(&comment["author"])), ..activity });
        }
        other => return Err(format!("no trigger is for {other:?}")),
    };
    Ok(Activity {
        actor: Some(actor(&payload["user"])),
        text: joined([&fields["summary"], &fields["description"]]),
        labels: items(&fields["labels"]).iter().filter_map(filled).collect(),
        facts: facts([
            ("status", &fields["status"]["name"]),
            ("priority", &fields["priority"]["name"]),
            ("type", &fields["issuetype"]["name"]),
        ]),
        ..activity
    })
}

/// A bot's answer would show it to all who can see the issue.
pub(super) fn is_restricted(comment: &Value) -> bool {
    comment["visibility"].is_object()
}

/// Our own account may be an app's, so only Jira can tell an app from it.
fn actor(user: &Value) -> Actor {
    let id = text(&user["accountId"]);
    let is_stranger = id.is_empty() || user["accountType"] == "customer";
    Actor {
        name: filled(&user["displayName"]).unwrap_or_else(|| "Somebody".to_owned()),
        standing: if is_stranger { Standing::Outsider } else { Standing::Unknown },
        id,
    }
}

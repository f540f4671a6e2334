//! PagerDuty's events, and what version 3 of its webhooks says.

use drover_protocol::{Activity, Actor, Standing};
use serde_json::Value;

use super::unsigned;
use crate::common::news::Read;
use crate::trackers::hook::{CHANGE, COMMENT, Subject, facts, name, place};
use crate::trackers::{TOOLS, filled, text};
use crate::{EventKind, Service, ServiceKind};

const TRIGGERED: &str = "pagerduty.incident_triggered";
const ACKNOWLEDGED: &str = "pagerduty.incident_acknowledged";
const RESOLVED: &str = "pagerduty.incident_resolved";
const ANY: &str = "pagerduty.incident_event";

const URGENCY: (&str, &[&str]) = ("urgency", &["high", "low"]);
const PRIORITY: (&str, &[&str]) = ("priority", &[]);
const ON_INCIDENT: EventKind = EventKind { facts: &[URGENCY, PRIORITY], ..CHANGE };

pub(crate) const SERVICE: Service = Service {
    name: "pagerduty",
    kind: ServiceKind::Tracker,
    events: &[
        EventKind { name: TRIGGERED, description: "An incident is triggered", ..ON_INCIDENT },
        EventKind { name: ACKNOWLEDGED, description: "An incident is acknowledged", ..ON_INCIDENT },
        EventKind { name: RESOLVED, description: "An incident is resolved", ..ON_INCIDENT },
        EventKind {
            name: ANY,
            description: "Anything but a note happens to an incident",
            facts: &[URGENCY, PRIORITY, ("action", &[])],
            ..CHANGE
        },
        EventKind {
            name: "pagerduty.comment",
            description: "Somebody adds a note to an incident",
            ..COMMENT
        },
    ],
    tools: TOOLS,
};

pub(super) fn read(payload: &Value) -> Read {
    let (event, data) = (&payload["event"], &payload["event"]["data"]);
    let kind = name(&event["event_type"], "type of event")?;
    let action =
        kind.strip_prefix("incident.").ok_or_else(|| format!("no trigger is for {kind:?}"))?;
    // Other data than an incident's own only points to it.
    let incident = match &data["incident_role_assignments"][0]["incident"] {
        _ if data["type"] == "incident" => data,
        Value::Null => &data["incident"],
        assigned_in => assigned_in,
    };
    let id = name(&incident["id"], "id of an incident")?;
    let subject = Subject {
        service: SERVICE.name,
        noun: "PagerDuty incident",
        lasting_id: id.clone(),
        id,
        place: place(&incident["service"]["id"], &incident["service"]["summary"]),
        url: filled(&incident["html_url"]),
    };
    let actor = actor(&event["agent"]);
    if action == "annotated" {
        let (said, tag) = unsigned(&text(&data["content"]));
        let note = subject.comment(name(&data["id"], "id of a note")?, said);
        return Ok(Activity { actor, tag, ..note });
    }
    let (kinds, did) = match action {
        "triggered" => (&[TRIGGERED, ANY][..], "was triggered".to_owned()),
        "acknowledged" => (&[ACKNOWLEDGED, ANY][..], "was acknowledged".to_owned()),
        "resolved" => (&[RESOLVED, ANY][..], "was resolved".to_owned()),
        _ => (&[ANY][..], format!("has news: {action}")),
    };
    Ok(Activity {
        actor,
        text: filled(&incident["title"]).unwrap_or_else(|| text(&incident["summary"])),
        facts: facts([
            ("action", &action.into()),
            ("urgency", &incident["urgency"]),
            ("priority", &incident["priority"]["summary"]),
        ]),
        ..subject.activity(kinds, &name(&event["id"], "id of an event")?, &did)
    })
}

fn actor(agent: &Value) -> Option<Actor> {
    let is_user = agent["type"] == "user_reference" || agent["type"] == "user";
    let standing = if is_user { Standing::Unknown } else { Standing::Bot };
    Some(Actor { id: filled(&agent["id"])?, name: text(&agent["summary"]), standing })
}

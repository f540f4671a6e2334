//! What Slack sends to the app.

use serde_json::{Value, json};

use super::workspace::{since_epoch, team_of};
use super::{APP, SIGNING_SECRET, Slack, SlackMessage, TEAM};
use crate::webhook::{Signed, sign};

/// An event or a button press. Sending it twice is a redelivery.
#[derive(Clone, Debug)]
pub struct SlackEvent {
    pub payload: Value,
}

impl SlackEvent {
    pub(super) fn is_interactive(&self) -> bool {
        self.payload["type"] == "block_actions"
    }

    pub fn body(&self) -> Vec<u8> {
        let json = self.payload.to_string();
        if !self.is_interactive() {
            return json.into_bytes();
        }
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("payload", &json).finish().into_bytes()
    }

    pub fn headers(&self) -> Vec<(String, String)> {
        self.headers_at(since_epoch().as_secs())
    }

    /// As if it had been signed at that second.
    pub fn headers_at(&self, second: u64) -> Vec<(String, String)> {
        let hex =
            sign(SIGNING_SECRET, &[format!("v0:{second}:").into_bytes(), self.body()].concat());
        let kind = if self.is_interactive() { "x-www-form-urlencoded" } else { "json" };
        vec![
            ("content-type".into(), format!("application/{kind}")),
            ("x-slack-request-timestamp".into(), second.to_string()),
            ("x-slack-signature".into(), format!("v0={hex}")),
        ]
    }

    /// Posts it to `/hooks/slack` of the server at `url`. Returns the status, or 0 if none came.
    pub fn send(&self, url: &str) -> u16 {
        let host = url.trim_start_matches("http://").split('/').next().unwrap_or_default();
        Signed::new(self.headers(), self.body()).send(&format!("http://{host}/hooks/slack"))
    }
}

impl Slack {
    /// Wraps an event, under an id of its own.
    pub fn event(&self, mut event: Value) -> SlackEvent {
        let ts = self.workspace().tick();
        event["event_ts"] = ts.clone().into();
        let payload = json!({
            "token": "stand-in-verification-token",
            "type": "event_callback",
            "team_id": TEAM,
            "api_app_id": APP,
            "event_id": format!("Ev{}", ts.replace('.', "")),
            "authorizations": [{ "team_id": TEAM, "user_id": Self::BOT_USER, "is_bot": true }],
            "event": event,
        });
        SlackEvent { payload }
    }

    pub fn message_event(&self, message: &SlackMessage) -> SlackEvent {
        let mut event = message.json.clone();
        event["channel"] = message.channel.clone().into();
        event["channel_type"] = match self.workspace().channels.get(&message.channel) {
            Some(channel) if channel.is_private => "group".into(),
            None if message.channel.starts_with('D') => "im".into(),
            _ => "channel".into(),
        };
        if event.get("files").is_some() {
            event["subtype"] = "file_share".into();
        }
        self.event(event)
    }

    pub fn mention_event(&self, message: &SlackMessage) -> SlackEvent {
        let mut event = message.json.clone();
        (event["type"], event["channel"]) = ("app_mention".into(), message.channel.clone().into());
        self.event(event)
    }

    pub fn reaction_event(&self, message: &SlackMessage, user: &str, emoji: &str) -> SlackEvent {
        let item = json!({ "type": "message", "channel": message.channel, "ts": message.ts });
        self.event(
            json!({ "type": "reaction_added", "user": user, "reaction": emoji, "item": item }),
        )
    }

    /// Creates the channel too.
    pub fn channel_created_event(&self, id: &str, name: &str, user: &str) -> SlackEvent {
        self.add_unjoined_channel(id, name);
        let channel = json!({ "id": id, "name": name, "creator": user });
        self.event(json!({ "type": "channel_created", "channel": channel }))
    }

    /// Presses the first button of a message to allow, or its second to deny.
    pub fn press(&self, question: &SlackMessage, user: &str, allow: bool) -> SlackEvent {
        let mut blocks = question.json["blocks"].as_array().into_iter().flatten();
        let buttons = blocks.find(|it| it["type"] == "actions").expect("a message with buttons");
        let mut workspace = self.workspace();
        let ts = workspace.tick();
        let mut action = buttons["elements"][usize::from(!allow)].clone();
        action["action_ts"] = ts.clone().into();
        let (name, role) = workspace.users.get(user).expect("a user who was added");
        let payload = json!({
            "type": "block_actions",
            "api_app_id": APP,
            "trigger_id": format!("trigger.{ts}"),
            "response_url": "https://hooks.slack.example/actions/stand-in",
            "team": { "id": TEAM },
            "user": { "id": user, "username": name, "team_id": team_of(*role) },
            "channel": { "id": question.channel },
            "container": { "type": "message", "channel_id": question.channel, "message_ts": question.ts },
            "message": question.json,
            "actions": [action],
        });
        SlackEvent { payload }
    }
}

//! What the workspace holds.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::TEAM;

#[derive(Default)]
pub(super) struct Workspace {
    pub(super) channels: BTreeMap<String, Channel>,
    pub(super) users: BTreeMap<String, (String, SlackRole)>,
    /// By path.
    pub(super) files: BTreeMap<String, Vec<u8>>,
    /// Oldest first.
    pub(super) messages: Vec<SlackMessage>,
    pub(super) ephemerals: Vec<(String, String)>,
    /// Of private channels: each is a channel and a user.
    pub(super) memberships: Vec<(String, String)>,
    pub(super) page_size: Option<usize>,
    clock: u128,
}

pub(super) struct Channel {
    pub(super) name: String,
    pub(super) is_private: bool,
    pub(super) is_member: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlackRole {
    Member,
    Guest,
    /// Of another organisation, in a shared channel.
    Outsider,
    Bot,
}

#[derive(Clone, Debug)]
pub struct SlackMessage {
    pub channel: String,
    pub ts: String,
    pub thread_ts: Option<String>,
    pub text: String,
    /// As the API lists it.
    pub json: Value,
}

impl Workspace {
    /// The present as Slack writes it. No two are the same.
    pub(super) fn tick(&mut self) -> String {
        self.clock = since_epoch().as_micros().max(self.clock + 1);
        format!("{}.{:06}", self.clock / 1_000_000, self.clock % 1_000_000)
    }

    pub(super) fn store(&mut self, channel: &str, mut json: Value) -> SlackMessage {
        let ts = self.tick();
        (json["type"], json["ts"]) = ("message".into(), ts.clone().into());
        let user = json["user"].as_str().unwrap_or_default().to_owned();
        if let Some((name, role)) = self.users.get(&user) {
            json["team"] = team_of(*role).into();
            if *role == SlackRole::Bot {
                json["bot_id"] = user.replacen('U', "B", 1).into();
                json["bot_profile"] = json!({ "name": name, "app_id": user.replacen('U', "A", 1) });
            }
        }
        let message = SlackMessage {
            channel: channel.to_owned(),
            ts,
            thread_ts: json["thread_ts"].as_str().map(str::to_owned),
            text: json["text"].as_str().unwrap_or_default().to_owned(),
            json,
        };
        self.messages.push(message.clone());
        message
    }

    /// The id of the conversation that the app means, if it can see that.
    pub(super) fn resolve(&self, wanted: &str) -> Option<String> {
        if wanted.starts_with('D') {
            return Some(wanted.to_owned());
        }
        let mut visible = self.channels.iter().filter(|(_, it)| it.is_member || !it.is_private);
        let found =
            visible.find(|(id, it)| *id == wanted || wanted.strip_prefix('#') == Some(&it.name));
        found.map(|(id, _)| id.clone())
    }

    pub(super) fn direct_channel(&self, user: &str) -> Option<String> {
        self.users.contains_key(user).then(|| user.replacen('U', "D", 1))
    }
}

pub(super) fn team_of(role: SlackRole) -> &'static str {
    if role == SlackRole::Outsider { "T0OTHER" } else { TEAM }
}

pub(super) fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().expect("a clock that is set")
}

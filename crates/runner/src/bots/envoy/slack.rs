//! Slack's Web API, within the bot's channels and the thread that woke it.

use drover_connectors::slack::{CHANNEL_READS, OPEN_READS, SERVICE, WRITES, code_in};
use drover_connectors::{Channel, Inquiry};
use drover_protocol::{Effect, Landed, Topic, TopicKind};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Envoy, EnvoyError, Written, patiently, refused};
use crate::bots::tools::is_among;

pub(super) const SLACK: &str = SERVICE.name;
pub(super) const POST: &str = "chat.postMessage";

/// A message with any other argument is passed on as it is.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PlainMessage {
    #[serde(rename = "channel")]
    _channel: String,
    thread_ts: Option<String>,
    text: Option<String>,
    markdown_text: Option<String>,
}

impl Envoy {
    /// Slack's own answer, with its `ok`.
    pub async fn slack(
        &self,
        method: &str,
        mut arguments: Map<String, Value>,
    ) -> Result<Value, EnvoyError> {
        self.connector(SLACK)?;
        // It would take the place of the server's.
        arguments.remove("token");
        let mut arguments = Value::from(arguments);
        if OPEN_READS.contains(&method) {
            let inquiry = Inquiry { place: "", path: method, arguments: &arguments, accept: None };
            let mut reply = self.read(SLACK, inquiry).await?.data;
            if let Some(channels) = reply.get_mut("channels").and_then(Value::as_array_mut) {
                channels.retain(|it| is_among(&self.bot.spec.channels, &listed(it)));
            }
            return Ok(reply);
        }
        let is_write = WRITES.contains(&method);
        if !is_write && !CHANNEL_READS.contains(&method) {
            let offered = [&WRITES[..], &CHANNEL_READS, &OPEN_READS].concat().join(", ");
            return Err(refused(format!("a bot cannot call {method}. It can call {offered}")));
        }
        let key = self.keys.next(&json!([method, arguments]));
        let channel = self.channel_for(method, &arguments).await?;
        arguments["channel"] = channel.as_str().into();
        if !is_write {
            let (store, slack) = (self.server.store(), self.connector(SLACK)?);
            let visitor = crate::Visitor { store, bot: &self.bot.name, user: self.sender.owner };
            patiently(|| visitor.enter(&**slack, &channel)).await?;
            let inquiry =
                Inquiry { place: &channel, path: method, arguments: &arguments, accept: None };
            return Ok(self.read(SLACK, inquiry).await?.data);
        }

        let typed = (method == POST).then(|| self.plain_message(&channel, &arguments)).flatten();
        let effect = typed.unwrap_or_else(|| {
            let (service, place, method) = (SLACK.to_owned(), channel.clone(), method.to_owned());
            Effect::Request { service, place, method, path: String::new(), body: arguments }
        });
        Ok(match self.write(&key, effect).await? {
            Written::Made(Landed { reply: Some(reply), .. }) => reply,
            Written::Made(Landed { id, .. }) => {
                let ts = if id.is_empty() { "0.000000".to_owned() } else { id };
                json!({"ok": true, "channel": channel, "ts": ts})
            }
            Written::Delayed => json!({"ok": true, "channel": channel, "queued": true}),
            Written::Rejected(cause) => match code_in(&cause) {
                Some(code) => json!({"ok": false, "error": code}),
                None => return Err(refused(cause)),
            },
        })
    }

    /// The id of the channel that the call names, if the bot may make that call there.
    pub(super) async fn channel_for(
        &self,
        method: &str,
        arguments: &Value,
    ) -> Result<String, EnvoyError> {
        let wanted = arguments["channel"].as_str().filter(|it| !it.is_empty());
        let wanted = wanted.ok_or_else(|| refused(format!("{method} needs a `channel`")))?;
        let is_id = wanted.bytes().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit());
        let wanted =
            if is_id { wanted.to_owned() } else { format!("#{}", wanted.trim_start_matches('#')) };
        let given = &self.bot.spec.channels;
        let is_listed = given.contains(&wanted) && (is_id || self.captured && method == POST);
        if is_listed || self.is_in_own_thread(&wanted, method, arguments) {
            return Ok(wanted);
        }
        let found = match self.connector(SLACK)?.chat() {
            Some(chat) => patiently(|| chat.channel(&wanted)).await?,
            None => None,
        };
        found.filter(|it| is_among(given, it)).map(|it| it.id).ok_or_else(|| {
            refused(format!(
                "{wanted} is not among the bot's `channels`, nor the thread that woke it"
            ))
        })
    }

    /// To be mentioned in a channel does not open the rest of it.
    fn is_in_own_thread(&self, channel: &str, method: &str, arguments: &Value) -> bool {
        let own = self.topic.as_ref().filter(|it| it.service == SLACK && it.place == channel);
        own.is_some_and(|Topic { id, .. }| match method {
            _ if id == channel => true,
            POST => arguments["thread_ts"] == *id,
            "conversations.replies" => arguments["ts"] == *id,
            "reactions.get" => arguments["timestamp"] == *id,
            "conversations.history" | "conversations.members" => false,
            method => !method.starts_with("pins."),
        })
    }

    /// An effect's text is Markdown, so Slack's own markup does not fit one.
    fn plain_message(&self, channel: &str, arguments: &Value) -> Option<Effect> {
        let PlainMessage { thread_ts, text, markdown_text, .. } =
            PlainMessage::deserialize(arguments).ok()?;
        let body = markdown_text.or(text.filter(|text| !text.contains(['<', '&', '*', '~'])))?;
        let (service, place) = (SLACK.to_owned(), channel.to_owned());
        let is_own_conversation = self.topic.as_ref().is_some_and(|it| it.id == channel);
        Some(match thread_ts.or_else(|| is_own_conversation.then(|| place.clone())) {
            Some(id) => {
                let topic = Topic { service, kind: TopicKind::Thread, place, id };
                Effect::Comment { topic, body, reply_to: None }
            }
            None => Effect::Message { service, channel: place, body },
        })
    }
}

fn listed(channel: &Value) -> Channel {
    let text = |field: &str| channel[field].as_str().unwrap_or_default();
    let is_private = ["is_private", "is_im", "is_mpim"].iter().any(|it| channel[it] == true);
    Channel { id: text("id").to_owned(), name: format!("#{}", text("name")), is_private }
}

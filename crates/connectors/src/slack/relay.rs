//! Calls that a bot's code has worded itself. Whoever passes one on has checked its channel.

use drover_protocol::Landed;
use serde_json::Value;

use super::Slack;
use super::api::Fault;
use super::history::Span;
use super::message::{mark, text_at};
use super::post::{SKEW, label_of, metadata};
use crate::common::http::Intent;
use crate::{Answer, Inquiry, ServiceError, Write};

/// The methods that concern no channel.
pub const OPEN_READS: [&str; 4] =
    ["auth.test", "users.info", "users.lookupByEmail", "conversations.list"];
/// These and the writes act on their argument `channel`.
pub const CHANNEL_READS: [&str; 7] = [
    "conversations.history",
    "conversations.replies",
    "conversations.info",
    "conversations.members",
    "chat.getPermalink",
    "reactions.get",
    "pins.list",
];
pub const WRITES: [&str; 8] = [
    POST,
    "chat.postEphemeral",
    "chat.update",
    "chat.delete",
    "reactions.add",
    "reactions.remove",
    "pins.add",
    "pins.remove",
];
const POST: &str = "chat.postMessage";

impl Slack {
    pub(super) async fn relay_read(&self, it: Inquiry<'_>) -> Result<Answer, ServiceError> {
        let method = known(OPEN_READS.into_iter().chain(CHANNEL_READS), it.path)?;
        let given = it.arguments.as_object().into_iter().flatten();
        let given = given.filter(|(_, value)| !value.is_null()).map(|(name, value)| {
            (name.as_str(), value.as_str().map_or_else(|| value.to_string(), str::to_owned))
        });
        let given: Vec<_> = given.collect();
        let form: Vec<_> = given.iter().map(|(name, value)| (*name, value.as_str())).collect();
        let ask = || self.api.ask(method, &form);
        let reply =
            if it.place.is_empty() { ask().await } else { self.as_member(it.place, ask).await };
        let data = match reply {
            Err(Fault::Refused { code, .. }) => serde_json::json!({"ok": false, "error": code}),
            reply => reply?,
        };
        Ok(Answer { status: 200, link: None, data })
    }

    pub(super) async fn relay_write(
        &self,
        channel: &str,
        method: &str,
        arguments: &Value,
        tag: &str,
    ) -> Result<Landed, ServiceError> {
        let method = known(WRITES, method)?;
        let mut request = arguments.as_object().cloned().unwrap_or_default();
        request.insert("channel".to_owned(), channel.into());
        if method == POST {
            request.entry("metadata").or_insert_with(|| metadata(tag, 0));
        }
        let request = Value::from(request);
        let tell = || self.api.tell(method, &request, Intent::Write);
        let reply = self.as_member(channel, tell).await?;
        let id = text_at(&reply, "/ts").unwrap_or_default().to_owned();
        let place = text_at(&reply, "/channel").unwrap_or(channel);
        let marks = (method == POST).then(|| mark(place, &id)).into_iter().collect();
        Ok(Landed { id, url: None, marks, reply: Some(reply) })
    }

    /// Slack may drop a message's metadata, so one that is not found may still be there.
    pub(super) async fn find_relayed(
        &self,
        channel: &str,
        method: &str,
        arguments: &Value,
        write: Write<'_>,
    ) -> Result<Option<Landed>, ServiceError> {
        let unknown = || ServiceError::rejected(format!("Slack does not tell of a past {method}"));
        if method != POST {
            return Err(unknown());
        }
        let channel = self.conversation(channel).await?;
        let (thread, oldest) =
            (text_at(arguments, "/thread_ts"), write.since.checked_sub(SKEW).ok());
        let span = Span { channel: &channel, thread, oldest, latest: None };
        let messages = self.history(span, usize::MAX).await?;
        let found = messages.iter().find(|it| label_of(it) == Some((write.tag, 0)));
        let id = found.ok_or_else(unknown)?.ts().to_owned();
        Ok(Some(Landed { marks: vec![mark(&channel, &id)], id, ..Landed::default() }))
    }
}

fn known(
    methods: impl IntoIterator<Item = &'static str>,
    method: &str,
) -> Result<&'static str, ServiceError> {
    let found = methods.into_iter().find(|it| *it == method);
    found.ok_or_else(|| ServiceError::rejected(format!("a bot cannot call Slack's {method}")))
}

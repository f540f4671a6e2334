//! Reads what was said in a channel or a thread.

use std::collections::BTreeMap;

use drover_protocol::{Activity, Actor};
use jiff::Timestamp;

use super::Slack;
use super::api::{Fault, optional};
use super::message::{Message, time_of, ts_of};
use super::read::topic;
use crate::{ChatMessage, ServiceError};

/// Both ends count. Without `thread`, it leaves replies out.
#[derive(Clone, Copy, Default)]
pub(super) struct Span<'a> {
    pub(super) channel: &'a str,
    pub(super) thread: Option<&'a str>,
    pub(super) oldest: Option<Timestamp>,
    pub(super) latest: Option<Timestamp>,
}

impl Slack {
    /// Oldest first. It holds at least the last `enough` of the span.
    pub(super) async fn history(
        &self,
        span: Span<'_>,
        enough: usize,
    ) -> Result<Vec<Message>, Fault> {
        let [oldest, latest] =
            [span.oldest, span.latest].map(|it| it.map(ts_of).unwrap_or_default());
        let form = [
            ("channel", span.channel),
            ("ts", span.thread.unwrap_or_default()),
            ("oldest", &oldest),
            ("latest", &latest),
            ("inclusive", "true"),
            ("include_all_metadata", "true"),
        ];
        // A channel is listed from its end, but a thread from its beginning.
        let (method, enough) = match span.thread {
            Some(_) => ("conversations.replies", usize::MAX),
            None => ("conversations.history", enough),
        };
        let list = || self.api.list(method, &form, "messages", enough);
        // A thread's first message comes with every page, whatever the bounds.
        let by_time = self.as_member(span.channel, list).await?.into_iter().filter_map(|json| {
            let message = Message(json);
            let at = time_of(message.ts())?;
            let within =
                span.oldest.is_none_or(|it| it <= at) && span.latest.is_none_or(|it| at <= it);
            within.then_some((at, message))
        });
        Ok(by_time.collect::<BTreeMap<_, _>>().into_values().collect())
    }

    /// Wherever it is: in the channel, or in one of its threads.
    pub(super) async fn message(&self, channel: &str, ts: &str) -> Result<Option<Message>, Fault> {
        let span = Span { channel, thread: Some(ts), oldest: time_of(ts), latest: time_of(ts) };
        Ok(self.history(span, 1).await?.pop())
    }

    pub(super) async fn latest(
        &self,
        channel: &str,
        thread: Option<&str>,
        oldest: Option<Timestamp>,
        limit: usize,
    ) -> Result<Vec<ChatMessage>, ServiceError> {
        let channel = &self.conversation(channel).await?;
        let thread = thread.filter(|thread| thread != channel);
        let mut messages =
            self.history(Span { channel, thread, oldest, latest: None }, limit).await?;
        let mut latest = Vec::new();
        for message in messages.split_off(messages.len().saturating_sub(limit)) {
            latest.push(ChatMessage {
                id: message.ts().to_owned(),
                author: self.author(&message).await?.map_or("Slack".into(), |author| author.name),
                text: message.text(),
                replies: message.0["reply_count"]
                    .as_u64()
                    .unwrap_or(0)
                    .try_into()
                    .unwrap_or(u32::MAX),
                at: time_of(message.ts()).unwrap_or_default(),
            });
        }
        Ok(latest)
    }

    pub(super) async fn author(&self, message: &Message) -> Result<Option<Actor>, ServiceError> {
        let Some(author) = message.author() else { return Ok(None) };
        Ok(optional(self.vet(&author).await.map_err(Fault::from))?.or(Some(author)))
    }

    /// A reaction's event names its message, but has neither the text nor the thread.
    pub(super) async fn add_reacted_message(
        &self,
        activity: &mut Activity,
    ) -> Result<(), ServiceError> {
        let (Some(place), Some(ts)) = (&activity.place, &activity.message_id) else {
            return Ok(());
        };
        if let Some(message) = optional(self.message(&place.id, ts).await)?.flatten() {
            activity.topic = Some(topic(&place.id, ts, message.parent()));
            activity.reply_to = message.parent().map(str::to_owned);
            (activity.text, activity.images) = (message.text(), message.images());
        }
        Ok(())
    }
}

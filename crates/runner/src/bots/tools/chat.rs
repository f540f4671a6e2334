//! `send_to_slack` and `read_slack`

use std::sync::Arc;

use async_trait::async_trait;
use drover_agent::{Builtin, CallContext, ToolError};
use drover_connectors::ChatMessage;
use drover_protocol::{Effect, ToolResult, Topic, TopicKind, untrusted};
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::Deserialize;

use super::reach::{SLACK, patiently};
use super::{Kit, failed, text, unanswered};
use crate::bots::Visitor;

const USUAL_MESSAGES: usize = 50;
const MAX_MESSAGES: usize = 200;

impl Kit {
    /// A channel of the bot's with any thread, or else the thread that woke it.
    async fn conversation(
        &self,
        channel: Option<String>,
        thread: Option<String>,
    ) -> Result<(String, Option<String>), ToolError> {
        let own = self.duty.topic_of_kind(TopicKind::Thread);
        let given = &self.duty.bot.spec.channels;
        let wanted = match (&channel, own, &given[..]) {
            (Some(channel), ..) => channel,
            (None, Some(own), _) => &own.place,
            (None, None, [only]) if only != "*" => only,
            (None, None, _) => return Err(failed(format!("Name a `channel`.{}", self.channels()))),
        };
        let own = own
            .filter(|own| own.place == *wanted && thread.as_ref().is_none_or(|it| *it == own.id));
        let own = own.map(|own| (own.place.clone(), Some(own.id.clone())));
        if let Some(own) = own.clone().filter(|_| channel.is_none() || thread.is_some()) {
            return Ok(own);
        }
        let found = self.channel(wanted).await?.map(|id| (id, thread)).or(own);
        found.ok_or_else(|| failed(format!("This bot cannot use {wanted}.{}", self.channels())))
    }

    async fn enter(&self, channel: &str) -> Result<(), ToolError> {
        let Some(slack) = self.server.connectors().get(SLACK) else { return Ok(()) };
        let (store, user) = (self.server.store(), self.job.cloud.owner);
        let visitor = Visitor { store, bot: &self.duty.bot.name, user };
        patiently(|| visitor.enter(&**slack, channel)).await.map_err(|it| failed(it.to_string()))
    }

    fn channels(&self) -> String {
        let given = self.duty.bot.spec.channels.iter();
        let given = given.map(|it| if it == "*" { "any public channel" } else { it });
        let own = self.duty.topic_of_kind(TopicKind::Thread).map(|_| "the thread that woke you");
        match own.into_iter().chain(given).collect::<Vec<_>>().join(", ") {
            places if places.is_empty() => " You have been given no channel.".to_owned(),
            places => format!(" You can use: {places}."),
        }
    }
}

pub(super) struct SendToSlack(pub(super) Arc<Kit>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SendArguments {
    /// Markdown. A mention notifies nobody.
    #[serde(alias = "body", alias = "message")]
    text: String,
    /// An id or a `#name`. Default: the thread that woke you, else your only channel.
    channel: Option<String>,
    /// The id of the message to reply under.
    thread: Option<String>,
}

#[async_trait]
impl Builtin for SendToSlack {
    const NAME: &'static str = "send_to_slack";
    const DESCRIPTION: &'static str = "Post a message in Slack.";
    const RESUMABLE: bool = true;
    type Arguments = SendArguments;

    fn addendum(&self) -> String {
        self.0.channels()
    }

    async fn run(
        &self,
        arguments: SendArguments,
        context: &CallContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        let draft = async {
            let (kit, service, body) = (&self.0, SLACK.to_owned(), text("text", arguments.text)?);
            if !kit.job.mailbox.captured {
                kit.slack()?;
            }
            Ok(match kit.conversation(arguments.channel, arguments.thread).await? {
                (channel, None) => Effect::Message { service, channel, body },
                (place, Some(id)) => {
                    let topic = Topic { service, kind: TopicKind::Thread, place, id };
                    Effect::Comment { topic, body, reply_to: None }
                }
            })
        };
        self.0.write(Self::NAME, context, draft).await
    }
}

pub(super) struct ReadSlack(pub(super) Arc<Kit>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadArguments {
    /// An id or a `#name`. Default: the thread that woke you, else your only channel.
    channel: Option<String>,
    /// The id of the message whose replies you want.
    thread: Option<String>,
    /// Only the messages of the last so many hours.
    hours: Option<u32>,
    /// How many of the latest messages. Default: 50.
    limit: Option<usize>,
    /// List your channels instead.
    list_channels: Option<bool>,
}

#[async_trait]
impl Builtin for ReadSlack {
    const NAME: &'static str = "read_slack";
    const DESCRIPTION: &'static str = "Read a Slack channel or thread, or list the channels.";
    const READ_ONLY: bool = true;
    const RESUMABLE: bool = true;
    type Arguments = ReadArguments;

    fn addendum(&self) -> String {
        self.0.channels()
    }

    async fn run(
        &self,
        ReadArguments { channel, thread, hours, limit, list_channels }: ReadArguments,
        _: &CallContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        let chat = self.0.slack()?;
        let lines: Vec<_> = if list_channels == Some(true) {
            let channels = patiently(|| chat.channels()).await.map_err(unanswered)?.into_iter();
            let own = channels.filter(|channel| self.0.has_channel(channel));
            own.map(|channel| format!("{} {}", channel.id, channel.name)).collect()
        } else {
            let (channel, thread) = self.0.conversation(channel, thread).await?;
            self.0.enter(&channel).await?;
            // A direct conversation is its own thread.
            let thread = thread.as_deref().filter(|thread| *thread != channel);
            let ago = hours.map(|hours| SignedDuration::from_hours(hours.into()));
            let since = ago.and_then(|ago| Timestamp::now().checked_sub(ago).ok());
            let limit = limit.unwrap_or(USUAL_MESSAGES).clamp(1, MAX_MESSAGES);
            let messages = patiently(|| chat.messages(&channel, thread, since, limit)).await;
            messages.map_err(unanswered)?.iter().map(line).collect()
        };
        Ok(ToolResult::succeeded(match lines.is_empty() {
            true => "There are none.".to_owned(),
            false => untrusted("Slack", &lines.join("\n")),
        }))
    }
}

fn line(ChatMessage { id, author, text, replies, at }: &ChatMessage) -> String {
    let replies = if *replies > 0 { format!(", {replies} replies") } else { String::new() };
    format!("[{id}, {at:.0}{replies}] {author}: {text}")
}

//! Posts messages so that they can be found again. Long text takes several.

use drover_protocol::{ApprovalId, Effect, Landed};
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::Slack;
use super::api::{Fault, optional};
use super::history::Span;
use super::message::{Message, items, mark, permalink, text_at};
use super::mrkdwn::from_markdown;
use super::split::split;
use crate::common::http::Intent;
use crate::{Press, ServiceError, Write};

pub(super) const ALLOW: &str = "drover_allow";
pub(super) const DENY: &str = "drover_deny";
const LABEL: &str = "drover:";
/// How far Slack's clock may be behind ours.
pub(super) const SKEW: SignedDuration = SignedDuration::from_mins(10);

struct Draft<'a> {
    destination: &'a str,
    thread: Option<&'a str>,
    /// At least one.
    pieces: Vec<String>,
    approval: Option<&'a ApprovalId>,
}

/// The first pieces of a draft, as far as they are in Slack.
#[derive(Default)]
struct Posted {
    channel: String,
    stamps: Vec<String>,
}

impl<'a> Draft<'a> {
    fn of(effect: &'a Effect) -> Result<Self, ServiceError> {
        let (destination, thread, body, approval) = match effect {
            Effect::Comment { topic, body, reply_to } => {
                (&topic.place, Some(reply_to.as_ref().unwrap_or(&topic.id)), body, None)
            }
            Effect::Message { channel, body, .. } => (channel, None, body, None),
            Effect::Question { channel, thread, approval_id, body, .. } => {
                (channel, thread.as_ref(), body, Some(approval_id))
            }
            _ => return Err(ServiceError::rejected("Slack takes only messages")),
        };
        let pieces = split(&from_markdown(body));
        if pieces.is_empty() {
            return Err(ServiceError::rejected("the message is empty"));
        }
        // A topic that is named like its channel is the whole of it.
        let thread = thread.filter(|thread| *thread != destination).map(String::as_str);
        Ok(Self { destination, thread, pieces, approval })
    }

    /// The next piece. Those after the first go into its thread.
    fn request(&self, tag: &str, posted: &Posted) -> Value {
        let index = posted.stamps.len();
        let (text, label) = (&self.pieces[index], format!("{LABEL}{tag}:{index}"));
        let mut blocks = vec![section(text)];
        blocks[0]["block_id"] = label.as_str().into();
        blocks.extend(self.approval.filter(|_| index + 1 == self.pieces.len()).map(buttons));
        let channel = if index == 0 { self.destination } else { &posted.channel };
        let mut request = inert(channel, text);
        request["blocks"] = blocks.into();
        request["metadata"] = metadata(tag, index);
        // A preview has Slack fetch an address that a model chose.
        (request["unfurl_links"], request["unfurl_media"]) = (false.into(), false.into());
        if let Some(thread) = self.thread.or(posted.stamps.first().map(String::as_str)) {
            request["thread_ts"] = thread.into();
        }
        request
    }
}

pub(super) fn metadata(tag: &str, index: usize) -> Value {
    let label = format!("{LABEL}{tag}:{index}");
    json!({ "event_type": "drover_effect", "event_payload": { "label": label } })
}

/// The effect's tag and the piece's number. They are written twice, as Slack may drop metadata.
pub(super) fn label_of(message: &Message) -> Option<(&str, usize)> {
    let places = ["/metadata/event_payload/label", "/blocks/0/block_id"];
    let label = places.iter().find_map(|place| text_at(&message.0, place)?.strip_prefix(LABEL));
    let (tag, index) = label?.split_once(':')?;
    Some((tag, index.parse().ok()?))
}

impl Slack {
    pub(super) async fn post(&self, write: Write<'_>) -> Result<Landed, ServiceError> {
        let draft = Draft::of(write.effect)?;
        let mut posted = match draft.pieces.len() {
            1 => Posted::default(),
            _ => optional(self.posted(&draft, write).await)?.unwrap_or_default(),
        };
        let url = self.workspace_url().await.ok().flatten();
        while posted.stamps.len() < draft.pieces.len() {
            let request = draft.request(write.tag, &posted);
            let send = || self.api.tell("chat.postMessage", &request, Intent::Write);
            let reply = match self.as_member(draft.destination, send).await {
                Err(Fault::Service(error @ ServiceError::Unavailable { .. }))
                    if !posted.stamps.is_empty() =>
                {
                    return Err(ServiceError::Uncertain(format!("{error}; a part is posted")));
                }
                reply => reply?,
            };
            posted.channel = text_at(&reply, "/channel").unwrap_or(draft.destination).to_owned();
            posted.stamps.push(text_at(&reply, "/ts").unwrap_or_default().to_owned());
        }
        Ok(landed(&posted, url))
    }

    /// One that is only partly there is not found. The next try posts the rest of it.
    pub(super) async fn find_post(&self, write: Write<'_>) -> Result<Option<Landed>, ServiceError> {
        let Ok(draft) = Draft::of(write.effect) else { return Ok(None) };
        let posted = self.posted(&draft, write).await?;
        let url = self.workspace_url().await.ok().flatten();
        Ok((posted.stamps.len() == draft.pieces.len()).then(|| landed(&posted, url)))
    }

    /// Keeps the question, and puts `text` in place of its buttons.
    pub(super) async fn close_question(
        &self,
        press: &Press,
        text: &str,
    ) -> Result<(), ServiceError> {
        let question = optional(self.message(&press.channel, &press.message_id).await)?.flatten();
        let asked = question.as_ref().and_then(|it| items(&it.0["blocks"]).next());
        let text = first_piece(text);
        let mut request = inert(&press.channel, &text);
        request["ts"] = press.message_id.as_str().into();
        request["blocks"] = asked.cloned().into_iter().chain([section(&text)]).collect();
        Ok(self.api.tell("chat.update", &request, Intent::Read).await.map(drop)?)
    }

    pub(super) async fn whisper(&self, press: &Press, text: &str) -> Result<(), ServiceError> {
        let question = optional(self.message(&press.channel, &press.message_id).await)?.flatten();
        let mut request = inert(&press.channel, &first_piece(text));
        request["user"] = press.actor.id.as_str().into();
        if let Some(thread) = question.as_ref().and_then(Message::parent) {
            request["thread_ts"] = thread.into();
        }
        Ok(self.api.tell("chat.postEphemeral", &request, Intent::Read).await.map(drop)?)
    }

    async fn posted(&self, draft: &Draft<'_>, write: Write<'_>) -> Result<Posted, Fault> {
        let channel = self.conversation(draft.destination).await?;
        let oldest = write.since.checked_sub(SKEW).ok();
        let look = |thread| {
            self.history(Span { channel: &channel, thread, oldest, latest: None }, usize::MAX)
        };
        let stamp = |messages: &[Message], index| {
            let found = messages.iter().find(|it| label_of(it) == Some((write.tag, index)));
            found.map(|message| message.ts().to_owned())
        };
        let mut messages = match look(draft.thread).await {
            // A reply to a message that has been deleted can land in the channel.
            Err(fault) if fault.is("thread_not_found") => look(None).await?,
            messages => messages?,
        };
        let first = stamp(&messages, 0);
        if first.is_some() && draft.thread.is_none() && draft.pieces.len() > 1 {
            messages.extend(look(first.as_deref()).await?);
        }
        let stamps = (0..draft.pieces.len()).map_while(|index| stamp(&messages, index)).collect();
        Ok(Posted { channel, stamps })
    }
}

fn landed(Posted { channel, stamps }: &Posted, workspace_url: Option<String>) -> Landed {
    let id = stamps.first().cloned().unwrap_or_default();
    Landed {
        url: workspace_url.map(|url| permalink(&url, channel, &id)),
        marks: stamps.iter().map(|ts| mark(channel, ts)).collect(),
        id,
        reply: None,
    }
}

fn first_piece(markdown: &str) -> String {
    split(&from_markdown(markdown)).into_iter().next().unwrap_or_default()
}

/// These two, like a block's `verbatim`, keep Slack from making a mention of `@channel`.
fn inert(channel: &str, text: &str) -> Value {
    json!({ "channel": channel, "text": text, "parse": "none", "link_names": false })
}

fn section(text: &str) -> Value {
    json!({ "type": "section", "text": { "type": "mrkdwn", "text": text, "verbatim": true } })
}

fn buttons(approval: &ApprovalId) -> Value {
    let button = |action, label, style| {
        let text = json!({ "type": "plain_text", "text": label });
        json!({ "type": "button", "action_id": action, "value": approval, "text": text, "style": style })
    };
    let elements = [button(ALLOW, "Allow", "primary"), button(DENY, "Deny", "danger")];
    json!({ "type": "actions", "elements": elements })
}

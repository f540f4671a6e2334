//! What a stored payload means.

use drover_protocol::{Activity, Actor, ApprovalId, Place, Standing, Topic, TopicKind};
use serde_json::Value;

use super::message::{Message, items, mark, text_at};
use super::post::{ALLOW, DENY, label_of};
use super::service::{
    CHANNEL_CREATED, DIRECT_MESSAGE, EMOJI, IN_THREAD, MENTION, MESSAGE, REACTION, SERVICE,
};
use crate::{Press, Reading};

/// The error is the reason for ignoring it.
pub(super) fn reading(payload: &[u8]) -> Result<Reading, String> {
    let payload: Value = serde_json::from_slice(payload).map_err(|_| "it is not JSON")?;
    let activity = match text_at(&payload, "/event/type").or(text_at(&payload, "/type")) {
        Some("app_mention" | "message") => message(&payload),
        Some("reaction_added") => reaction(&payload),
        Some("channel_created") => channel_created(&payload),
        Some("block_actions") => return press(&payload).map(Reading::Press),
        Some("app_rate_limited") => Err("Slack is dropping events: there are too many".into()),
        other => Err(format!("no trigger listens for `{}`", other.unwrap_or("unknown"))),
    };
    Ok(Reading::Activity(Box::new(activity?)))
}

/// Outside threads, the whole of a direct conversation is one topic, named like its channel.
pub(super) fn topic(channel: &str, ts: &str, parent: Option<&str>) -> Topic {
    let id = parent.unwrap_or(if is_direct(channel) { channel } else { ts });
    let service = SERVICE.name.to_owned();
    Topic { service, kind: TopicKind::Thread, place: channel.to_owned(), id: id.to_owned() }
}

pub(super) fn is_direct(channel: &str) -> bool {
    channel.starts_with('D')
}

fn message(payload: &Value) -> Result<Activity, String> {
    let event = &payload["event"];
    let message = Message(event.clone());
    if !message.is_spoken() {
        return Err(format!("it is a notice of Slack's: {}", event["subtype"]));
    }
    let (channel, ts) = (id(event, "/channel")?, id(event, "/ts")?);
    let mentions_us = event["type"] == "app_mention"
        || our_user(payload).zip(text_at(event, "/text")).is_some_and(|(us, text)| {
            text.contains(&format!("<@{us}>")) || text.contains(&format!("<@{us}|"))
        });
    let (kind, summary) = if is_direct(channel) || event["channel_type"] == "im" {
        (DIRECT_MESSAGE, "A direct message in Slack".to_owned())
    } else {
        let what = if mentions_us { "mention" } else { "message" };
        (MESSAGE, format!("A {what} in the Slack channel {channel}"))
    };
    let actor = placed(message.author().ok_or("it has no author")?, payload);
    let is_ours = actor.standing == Standing::Ourselves;
    Ok(Activity {
        kinds: mentions_us.then_some(MENTION).into_iter().chain([kind]).map(Into::into).collect(),
        key: mark(channel, ts),
        summary,
        text: message.text(),
        images: message.images(),
        actor: Some(actor),
        place: Some(Place { id: channel.to_owned(), name: None }),
        topic: Some(topic(channel, ts, message.parent())),
        message_id: Some(ts.to_owned()),
        reply_to: message.parent().map(str::to_owned),
        facts: [(IN_THREAD.to_owned(), message.parent().is_some().to_string())].into(),
        marks: vec![mark(channel, ts)],
        tag: label_of(&message).filter(|_| is_ours).map(|(tag, _)| tag.to_owned()),
        ..Activity::default()
    })
}

fn reaction(payload: &Value) -> Result<Activity, String> {
    let event = &payload["event"];
    let (channel, ts) = (id(event, "/item/channel")?, id(event, "/item/ts")?);
    let user = id(event, "/user")?;
    let emoji = text_at(event, "/reaction").ok_or("it names no emoji")?;
    let emoji = emoji.split_once("::skin-tone").map_or(emoji, |(plain, _)| plain);
    let shown = if is_id(emoji) { format!(":{emoji}:") } else { "an emoji".to_owned() };
    let at = text_at(event, "/event_ts").unwrap_or_default();
    Ok(Activity {
        kinds: vec![REACTION.to_owned()],
        key: format!("slack:reaction:{channel}:{ts}:{user}:{emoji}:{at}"),
        summary: format!("A reaction with {shown} to a message in the Slack channel {channel}"),
        actor: Some(placed(person(user), payload)),
        place: Some(Place { id: channel.to_owned(), name: None }),
        topic: Some(topic(channel, ts, None)),
        message_id: Some(ts.to_owned()),
        facts: [(EMOJI.to_owned(), emoji.to_owned())].into(),
        ..Activity::default()
    })
}

fn channel_created(payload: &Value) -> Result<Activity, String> {
    let channel = &payload["event"]["channel"];
    let (id, creator) = (id(channel, "/id")?, id(channel, "/creator")?);
    let name = text_at(channel, "/name").ok_or("the channel has no name")?;
    Ok(Activity {
        kinds: vec![CHANNEL_CREATED.to_owned()],
        key: format!("slack:channel:{id}"),
        summary: format!("The Slack channel {id} was created"),
        text: name.to_owned(),
        actor: Some(placed(person(creator), payload)),
        place: Some(Place { id: id.to_owned(), name: Some(format!("#{name}")) }),
        topic: Some(topic(id, id, None)),
        ..Activity::default()
    })
}

fn press(payload: &Value) -> Result<Press, String> {
    let mut actions = items(&payload["actions"]);
    let action = actions.find(|it| it["action_id"] == ALLOW || it["action_id"] == DENY);
    let action = action.ok_or("the button is not one of an approval")?;
    let mut actor = person(id(payload, "/user/id")?);
    actor.name = text_at(payload, "/user/username").map_or(actor.name, str::to_owned);
    Ok(Press {
        approval_id: ApprovalId::new(id(action, "/value")?),
        allowed: action["action_id"] == ALLOW,
        actor,
        channel: id(payload, "/container/channel_id").or(id(payload, "/channel/id"))?.into(),
        message_id: id(payload, "/container/message_ts").or(id(payload, "/message/ts"))?.into(),
    })
}

fn person(id: &str) -> Actor {
    Actor { id: id.to_owned(), name: id.to_owned(), standing: Standing::Unknown }
}

/// Adds what the event's wrapper tells of the actor.
fn placed(mut actor: Actor, payload: &Value) -> Actor {
    let field = |pointer| text_at(payload, pointer);
    let app = field("/event/app_id").or(field("/event/bot_profile/app_id"));
    let our_team = field("/authorizations/0/team_id").or(field("/team_id"));
    let their_team = field("/event/user_team").or(field("/event/team"));
    if our_user(payload) == Some(&actor.id) || app.is_some() && app == field("/api_app_id") {
        actor.standing = Standing::Ourselves;
    } else if actor.standing == Standing::Unknown && differ(our_team, their_team) {
        actor.standing = Standing::Outsider;
    }
    actor
}

fn our_user(payload: &Value) -> Option<&str> {
    text_at(items(&payload["authorizations"]).find(|it| it["is_bot"] == true)?, "/user_id")
}

fn differ(first: Option<&str>, second: Option<&str>) -> bool {
    first.zip(second).is_some_and(|(first, second)| first != second)
}

/// Ids go into keys and summaries, which must hold no free text.
fn id<'a>(json: &'a Value, pointer: &str) -> Result<&'a str, String> {
    let id = text_at(json, pointer).filter(|id| is_id(id));
    id.ok_or_else(|| format!("it has no usable `{}`", pointer[1..].replace('/', ".")))
}

fn is_id(text: &str) -> bool {
    text.len() <= 64 && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-+".contains(c))
}

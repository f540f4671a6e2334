//! The methods of the Web API.

use serde_json::{Value, json};

use super::workspace::{Channel, SlackRole, Workspace, team_of};
use super::{APP_TOKEN, BOT, BOT_TOKEN, Slack, SlackMessage, State, lock};
use crate::http::Request;

const MAX_SECTION: usize = 3000;

/// The error is Slack's code for it.
type Answer = Result<Value, &'static str>;

pub(super) fn answer(state: &State, method: &str, request: &Request) -> Value {
    match call(state, method, request) {
        Ok(mut reply) => {
            reply["ok"] = true.into();
            reply
        }
        Err(error) => json!({ "ok": false, "error": error }),
    }
}

pub(super) fn token(request: &Request) -> &str {
    request.headers.get("authorization").and_then(|it| it.strip_prefix("Bearer ")).unwrap_or("")
}

fn call(state: &State, method: &str, request: &Request) -> Answer {
    let mut workspace = lock(&state.workspace);
    match (method, token(request)) {
        ("apps.connections.open", APP_TOKEN) => return Ok(json!({ "url": state.sockets.url() })),
        ("apps.connections.open", _) => return Err("not_allowed_token_type"),
        ("auth.test", token) => return whose(&workspace, token),
        (_, BOT_TOKEN) => {}
        _ => return Err("invalid_auth"),
    }
    let arguments = &arguments(method, request);
    match method {
        "users.info" => user(&workspace, text(arguments, "user")),
        "bots.info" => {
            let user = workspace.users.get(&text(arguments, "bot").replacen('B', "U", 1));
            Ok(json!({ "bot": { "name": user.ok_or("bot_not_found")?.0 } }))
        }
        "conversations.open" => {
            let id = workspace.direct_channel(text(arguments, "users")).ok_or("user_not_found")?;
            Ok(json!({ "channel": { "id": id } }))
        }
        "conversations.list" => {
            let with_private = text(arguments, "types").contains("private_channel");
            let listed = workspace.channels.iter();
            let listed = listed.filter(|(_, it)| !it.is_private || it.is_member && with_private);
            let channels = listed.map(|(id, channel)| describe(id, channel)).collect();
            Ok(page(&workspace, arguments, "channels", channels))
        }
        "conversations.info" => {
            let id = workspace.resolve(text(arguments, "channel")).ok_or("channel_not_found")?;
            let channel = workspace.channels.get(&id).map(|channel| describe(&id, channel));
            Ok(json!({ "channel": channel.unwrap_or(json!({ "id": id, "is_im": true })) }))
        }
        "conversations.join" => {
            let channel = workspace.channels.get_mut(text(arguments, "channel"));
            channel.filter(|it| !it.is_private).ok_or("channel_not_found")?.is_member = true;
            Ok(json!({}))
        }
        "conversations.members" => {
            let id = conversation(&workspace, arguments)?;
            let added = workspace.memberships.iter().filter(|(channel, _)| *channel == id);
            let partner = id.strip_prefix('D').map(|rest| format!("U{rest}"));
            let members = added.map(|(_, user)| user.clone()).chain(partner).map(Value::from);
            Ok(page(&workspace, arguments, "members", members.collect()))
        }
        "conversations.history" => history(&workspace, arguments),
        "conversations.replies" => replies(&workspace, arguments),
        "chat.postMessage" => post(&mut workspace, arguments),
        "chat.update" => update(&mut workspace, arguments),
        "chat.postEphemeral" => {
            conversation(&workspace, arguments)?;
            let shown = (text(arguments, "user").into(), text(arguments, "text").into());
            workspace.ephemerals.push(shown);
            Ok(json!({}))
        }
        _ => Err("unknown_method"),
    }
}

/// Like Slack, it reads JSON only for the methods that write.
fn arguments(method: &str, request: &Request) -> Value {
    if request.headers.get("content-type").is_some_and(|it| it.starts_with("application/json")) {
        let json = serde_json::from_slice(&request.body).ok();
        return json.filter(|_| method.starts_with("chat.")).unwrap_or_default();
    }
    let query = request.path.split_once('?').map_or("", |(_, query)| query);
    let pairs =
        form_urlencoded::parse(query.as_bytes()).chain(form_urlencoded::parse(&request.body));
    pairs.map(|(name, value)| (name.into_owned(), value.into_owned())).collect()
}

fn text<'a>(arguments: &'a Value, name: &str) -> &'a str {
    arguments[name].as_str().unwrap_or_default()
}

fn conversation(workspace: &Workspace, arguments: &Value) -> Result<String, &'static str> {
    let id = text(arguments, "channel");
    joined(workspace, workspace.resolve(id).filter(|found| found == id))
}

fn joined(workspace: &Workspace, id: Option<String>) -> Result<String, &'static str> {
    let id = id.ok_or("channel_not_found")?;
    let is_member = workspace.channels.get(&id).is_none_or(|channel| channel.is_member);
    if is_member { Ok(id) } else { Err("not_in_channel") }
}

fn whose(workspace: &Workspace, token: &str) -> Answer {
    let id = if token == BOT_TOKEN { Some(Slack::BOT_USER) } else { token.strip_prefix("xoxp-") };
    let (name, role) = id.and_then(|id| workspace.users.get(id)).ok_or("invalid_auth")?;
    Ok(json!({
        "url": "https://acme.slack.example/",
        "team_id": team_of(*role),
        "user_id": id,
        "user": name,
        "bot_id": (token == BOT_TOKEN).then_some(BOT),
    }))
}

fn user(workspace: &Workspace, id: &str) -> Answer {
    let (name, role) = workspace.users.get(id).ok_or("user_not_found")?;
    Ok(json!({ "user": {
        "id": id,
        "name": name,
        "team_id": team_of(*role),
        "is_bot": *role == SlackRole::Bot,
        "is_restricted": *role == SlackRole::Guest,
    } }))
}

fn describe(id: &str, channel: &Channel) -> Value {
    json!({ "id": id, "name": channel.name, "is_private": channel.is_private })
}

/// Newest first, and without replies.
fn history(workspace: &Workspace, arguments: &Value) -> Answer {
    let channel = conversation(workspace, arguments)?;
    let messages = workspace.messages.iter().rev();
    let messages = messages
        .filter(|it| it.channel == channel && it.thread_ts.is_none() && is_within(it, arguments));
    let messages = messages.map(|it| listed(workspace, it, arguments)).collect();
    Ok(page(workspace, arguments, "messages", messages))
}

/// Oldest first. A thread's first message leads every page, whatever the bounds.
fn replies(workspace: &Workspace, arguments: &Value) -> Answer {
    let (channel, ts) = (conversation(workspace, arguments)?, text(arguments, "ts"));
    let mut messages = workspace.messages.iter().filter(|it| it.channel == channel);
    let first = messages.find(|it| it.ts == ts).ok_or("thread_not_found")?;
    let rest =
        messages.filter(|it| it.thread_ts.as_deref() == Some(ts) && is_within(it, arguments));
    let rest = rest.map(|it| listed(workspace, it, arguments)).collect();
    let mut reply = page(workspace, arguments, "messages", rest);
    let messages = reply["messages"].as_array_mut().expect("a list");
    messages.insert(0, listed(workspace, first, arguments));
    Ok(reply)
}

fn is_within(message: &SlackMessage, arguments: &Value) -> bool {
    let (oldest, latest) = (text(arguments, "oldest"), text(arguments, "latest"));
    let ts = message.ts.as_str();
    text(arguments, "inclusive") == "true" && (ts == oldest || ts == latest)
        || ts > oldest && (latest.is_empty() || ts < latest)
}

fn listed(workspace: &Workspace, message: &SlackMessage, arguments: &Value) -> Value {
    let mut json = message.json.clone();
    let replies = workspace.messages.iter().filter(|it| it.thread_ts.as_ref() == Some(&message.ts));
    if let count @ 1.. = replies.count() {
        (json["reply_count"], json["thread_ts"]) = (count.into(), message.ts.clone().into());
    }
    if text(arguments, "include_all_metadata") != "true"
        && let Some(payload) = json.pointer_mut("/metadata/event_payload")
    {
        payload.take();
    }
    json
}

fn page(workspace: &Workspace, arguments: &Value, key: &str, all: Vec<Value>) -> Value {
    let start = text(arguments, "cursor").parse().unwrap_or(0);
    let size = text(arguments, "limit").parse().unwrap_or(100);
    let size = workspace.page_size.unwrap_or(size).min(size);
    let has_more = start + size < all.len();
    let next = if has_more { (start + size).to_string() } else { String::new() };
    let items: Vec<_> = all.into_iter().skip(start).take(size).collect();
    json!({ key: items, "has_more": has_more, "response_metadata": { "next_cursor": next } })
}

fn post(workspace: &mut Workspace, arguments: &Value) -> Answer {
    let wanted = text(arguments, "channel");
    let channel = workspace.resolve(wanted).or_else(|| workspace.direct_channel(wanted));
    let channel = joined(workspace, channel)?;
    check(arguments)?;
    let mut json = arguments.clone();
    json["user"] = Slack::BOT_USER.into();
    let message = workspace.store(&channel, json);
    Ok(json!({ "channel": channel, "ts": message.ts, "message": message.json }))
}

fn update(workspace: &mut Workspace, arguments: &Value) -> Answer {
    let channel = conversation(workspace, arguments)?;
    check(arguments)?;
    let mut messages = workspace.messages.iter_mut();
    let message = messages.find(|it| it.channel == channel && it.ts == text(arguments, "ts"));
    let message = message.ok_or("message_not_found")?;
    if message.json["bot_id"] != BOT {
        return Err("cant_update_message");
    }
    message.text = text(arguments, "text").to_owned();
    message.json["text"] = arguments["text"].clone();
    message.json["blocks"] = arguments["blocks"].clone();
    Ok(json!({ "channel": channel, "ts": message.ts }))
}

fn check(arguments: &Value) -> Result<(), &'static str> {
    let blocks = arguments["blocks"].as_array().map_or(&[][..], Vec::as_slice);
    if blocks.is_empty() && text(arguments, "text").is_empty() {
        return Err("no_text");
    }
    let mut sections = blocks.iter().filter(|block| block["type"] == "section");
    let fits = |it: &Value| (1..=MAX_SECTION).contains(&text(&it["text"], "text").chars().count());
    if sections.all(fits) { Ok(()) } else { Err("invalid_blocks") }
}

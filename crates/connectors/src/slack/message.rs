//! A message, whether an event or the API brought it.

use drover_protocol::{Actor, Image, Standing};
use jiff::Timestamp;
use serde_json::Value;

/// The other subtypes are Slack's notices: joins, edits, changes of topic.
const SPOKEN: [&str; 4] = ["bot_message", "file_share", "me_message", "thread_broadcast"];
const SLACKBOT: &str = "USLACKBOT";
/// Where blocks and attachments keep words, in reading order.
const WORDS: [&str; 10] = [
    "pretext",
    "author_name",
    "title",
    "title_link",
    "text",
    "value",
    "fields",
    "elements",
    "blocks",
    "footer",
];

/// Payloads differ by subtype, sender and age, so each field is looked up when it is needed.
pub(super) struct Message(pub(super) Value);

impl Message {
    pub(super) fn ts(&self) -> &str {
        text_at(&self.0, "/ts").unwrap_or_default()
    }

    /// The thread that it replies to. A thread's first message replies to none.
    pub(super) fn parent(&self) -> Option<&str> {
        text_at(&self.0, "/thread_ts").filter(|thread| *thread != self.ts())
    }

    pub(super) fn is_spoken(&self) -> bool {
        text_at(&self.0, "/subtype").is_none_or(|subtype| SPOKEN.contains(&subtype))
    }

    /// As far as the message itself tells.
    pub(super) fn author(&self) -> Option<Actor> {
        let field = |pointer| text_at(&self.0, pointer);
        let id = field("/user").or(field("/bot_id"))?;
        let profile = &self.0["user_profile"];
        let (name, standing) = if field("/bot_id").is_some() || id == SLACKBOT {
            (field("/bot_profile/name").or(field("/username")), Standing::Bot)
        } else {
            let standing = if is_guest(profile) { Standing::Outsider } else { Standing::Unknown };
            (text_at(profile, "/name"), standing)
        };
        Some(Actor { id: id.to_owned(), name: name.unwrap_or(id).to_owned(), standing })
    }

    /// All its words, free of Slack's escapes. An alert often has no `text` at all.
    pub(super) fn text(&self) -> String {
        let own = text_at(&self.0, "/text");
        let mut pieces: Vec<_> = own.into_iter().map(str::to_owned).collect();
        // What a person types comes twice: as `text`, and as rich text.
        let blocks =
            items(&self.0["blocks"]).filter(|it| own.is_none() || it["type"] != "rich_text");
        blocks.for_each(|block| gather(block, &mut pieces));
        for attachment in items(&self.0["attachments"]) {
            let before = pieces.len();
            gather(attachment, &mut pieces);
            if pieces.len() == before {
                gather(&attachment["fallback"], &mut pieces);
            }
        }
        // Programs often repeat a block as `text`, for notifications.
        let same = |it: &String| it.split_whitespace().eq(own.unwrap_or("").split_whitespace());
        if own.is_some() && pieces[1..].iter().any(same) {
            pieces.remove(0);
        }
        let files = items(&self.0["files"]).filter_map(|file| text_at(file, "/name"));
        let lines = pieces.iter().map(|piece| unescape(piece));
        lines.chain(files.map(|name| format!("[attached: {name}]"))).collect::<Vec<_>>().join("\n")
    }

    /// Where the file is too large for a model, its largest thumbnail.
    pub(super) fn images(&self) -> Vec<String> {
        let is_image =
            |file: &&Value| text_at(file, "/mimetype").is_some_and(|it| it.starts_with("image/"));
        let urls = items(&self.0["files"]).filter(is_image).filter_map(|file| {
            let is_large = file["size"].as_u64().is_some_and(|size| size > Image::MAX_BYTES as u64);
            let thumbnail = text_at(file, "/thumb_1024").filter(|_| is_large);
            thumbnail.or(text_at(file, "/url_private")).or(text_at(file, "/url_private_download"))
        });
        urls.map(str::to_owned).collect()
    }
}

/// Empty text counts as none.
pub(super) fn text_at<'a>(json: &'a Value, pointer: &str) -> Option<&'a str> {
    json.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn is_guest(user: &Value) -> bool {
    ["is_restricted", "is_ultra_restricted", "is_stranger"].iter().any(|flag| user[flag] == true)
}

/// A message's `ts` is its id, and also its time in seconds.
pub(super) fn time_of(ts: &str) -> Option<Timestamp> {
    let (seconds, fraction) = ts.split_once('.').unwrap_or((ts, ""));
    Timestamp::new(seconds.parse().ok()?, format!("{fraction:0<9.9}").parse().ok()?).ok()
}

pub(super) fn ts_of(time: Timestamp) -> String {
    format!("{}.{:06}", time.as_second(), time.subsec_microsecond())
}

pub(super) fn mark(channel: &str, ts: &str) -> String {
    format!("slack:message:{channel}:{ts}")
}

pub(super) fn permalink(workspace_url: &str, channel: &str, ts: &str) -> String {
    format!("{}/archives/{channel}/p{}", workspace_url.trim_end_matches('/'), ts.replace('.', ""))
}

fn gather(json: &Value, pieces: &mut Vec<String>) {
    match json {
        Value::String(text) if !text.trim().is_empty() => pieces.push(text.clone()),
        Value::Array(list) => list.iter().for_each(|item| gather(item, pieces)),
        Value::Object(_) => match text_at(json, "/type") {
            Some("actions") => {}
            Some("rich_text_section" | "rich_text_quote" | "rich_text_preformatted") => {
                let runs = items(&json["elements"]);
                pieces.push(
                    runs.filter_map(|it| text_at(it, "/text").or(text_at(it, "/url"))).collect(),
                );
            }
            _ => WORDS.iter().for_each(|key| gather(&json[key], pieces)),
        },
        _ => {}
    }
}

fn unescape(text: &str) -> String {
    let (mut plain, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('<')
        && let Some((inside, after)) = after.split_once('>')
    {
        let (target, label) = inside.split_once('|').unwrap_or((inside, ""));
        let named = |id| if label.is_empty() { id } else { label.trim_start_matches('@') };
        plain += before;
        plain += &match target.split_at_checked(1) {
            Some(("@" | "!", id)) => format!("@{}", named(id)),
            Some(("#", id)) => format!("#{}", named(id)),
            _ if label.is_empty() || label == target => target.to_owned(),
            _ => format!("{label} ({target})"),
        };
        rest = after;
    }
    (plain + rest).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

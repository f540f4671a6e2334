//! The body of a request, in each wire format.

mod chat;
mod messages;
mod responses;
mod tools;

use drover_config::ReasoningEffort;
use drover_protocol::{Api, Image};
use serde_json::{Map, Value};

use crate::Request;
use crate::profile::Profile;
use crate::repair::Exchange;

/// The fields that `extra_body` may not set.
pub(crate) const RESERVED_FIELDS: [&str; 6] =
    ["messages", "input", "system", "instructions", "tools", "stream"];

/// A part of a request that not every compatible server knows, and that a request can do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extra {
    StreamOptions,
    MaxTokens,
    CacheKey,
    AutomaticCaching,
    EncryptedReasoning,
    ReasoningSummary,
}

impl Extra {
    /// The one that a server's complaint, in lower case, is about.
    pub(crate) fn named_in(complaint: &str, refused: &[Self]) -> Option<Self> {
        const SIGNS: [(&str, Extra); 7] = [
            ("stream_options", Extra::StreamOptions),
            ("use 'max_completion_tokens'", Extra::MaxTokens),
            ("prompt_cache_key", Extra::CacheKey),
            ("cache_control", Extra::AutomaticCaching),
            ("encrypted content is not supported", Extra::EncryptedReasoning),
            ("reasoning.encrypted_content", Extra::EncryptedReasoning),
            ("reasoning.summary", Extra::ReasoningSummary),
        ];
        let mut named = SIGNS.iter().filter(|(sign, _)| complaint.contains(sign));
        named.find(|(_, extra)| !refused.contains(extra)).map(|(_, extra)| *extra)
    }
}

pub(crate) fn entries(exchange: Exchange<'_>, profile: &Profile) -> Vec<Value> {
    match profile.api {
        Api::Chat => chat::entries(exchange, profile),
        Api::Responses => responses::entries(exchange),
        Api::Messages => messages::entries(exchange),
    }
}

/// The history comes last, so that each step's body starts with the bytes of the one before.
pub(crate) fn body(
    request: &Request<'_>,
    history: &[u8],
    profile: &Profile,
    refused: &[Extra],
) -> Vec<u8> {
    let (mut head, field) = match profile.api {
        Api::Chat => (chat::head(request, profile, refused), "messages"),
        Api::Responses => (responses::head(request, profile, refused), "input"),
        Api::Messages => (messages::head(request, profile, refused), "messages"),
    };
    merge(&mut head, &profile.extra_body);

    let mut body = Vec::new();
    write(&mut body, &head);
    body.pop();
    if !request.tools.is_empty() {
        body.extend_from_slice(b",\"tools\":");
        tools::write(&mut body, request.tools, profile.api);
    }
    body.extend(format!(",\"{field}\":[").bytes());
    if let (Api::Chat, Some(system)) = (profile.api, system(request)) {
        write(&mut body, &chat::system(system));
        body.push(b',');
    }
    body.reserve_exact(history.len() + 64);
    body.extend_from_slice(history);
    if profile.api == Api::Messages && refused.contains(&Extra::AutomaticCaching) {
        messages::mark_last_block(&mut body);
    }
    body.extend_from_slice(b"]}");
    body
}

pub(crate) fn write(bytes: &mut Vec<u8>, value: &Value) {
    // Neither a `Value` nor a `Vec` can fail here.
    let _ = serde_json::to_writer(bytes, value);
}

/// Tables are merged; any other value replaces what was there.
fn merge(target: &mut Value, fields: &Map<String, Value>) {
    for (name, value) in fields {
        match (&mut target[name], value) {
            (inner @ Value::Object(_), Value::Object(fields)) => merge(inner, fields),
            (slot, value) => *slot = value.clone(),
        }
    }
}

fn system<'a>(request: &Request<'a>) -> Option<&'a str> {
    Some(request.system).filter(|system| !system.trim().is_empty())
}

/// OpenAI takes 64 characters at most.
fn cache_key<'a>(request: &Request<'a>, refused: &[Extra]) -> Option<&'a str> {
    let key = &request.cache_key[..request.cache_key.floor_char_boundary(64)];
    Some(key).filter(|key| !key.is_empty() && !refused.contains(&Extra::CacheKey))
}

fn effort_name(effort: ReasoningEffort) -> &'static str {
    match effort {
        ReasoningEffort::Off => "none",
        ReasoningEffort::Low => "low",
        ReasoningEffort::Medium => "medium",
        ReasoningEffort::High => "high",
    }
}

fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.data)
}

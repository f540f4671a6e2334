//! Requests for OpenAI Responses. The server stores nothing, so reasoning travels encrypted.

use drover_config::ReasoningEffort;
use serde_json::{Value, json};

use super::{Extra, cache_key, data_url, effort_name, system};
use crate::Request;
use crate::catalogue::Thinking;
use crate::json::{list, text};
use crate::profile::Profile;
use crate::repair::{Exchange, Given, Said};

const MIN_OUTPUT_TOKENS: u64 = 16;

pub(super) fn head(request: &Request<'_>, profile: &Profile, refused: &[Extra]) -> Value {
    let mut head = json!({"model": profile.id, "stream": true, "store": false});
    if !refused.contains(&Extra::EncryptedReasoning) {
        head["include"] = json!(["reasoning.encrypted_content"]);
    }
    if let Some(limit) = profile.output_limit(request.max_output_tokens) {
        head["max_output_tokens"] = limit.max(MIN_OUTPUT_TOKENS).into();
    }
    if let Some(effort) = profile.effort {
        head["reasoning"]["effort"] = effort_name(effort).into();
    }
    let reasons = match profile.effort {
        Some(effort) => effort != ReasoningEffort::Off,
        None => profile.thinking == Thinking::Summarised,
    };
    if reasons && !refused.contains(&Extra::ReasoningSummary) {
        head["reasoning"]["summary"] = "auto".into();
    }
    if let Some(key) = cache_key(request, refused) {
        head["prompt_cache_key"] = key.into();
    }
    if let Some(system) = system(request) {
        head["instructions"] = system.into();
    }
    head
}

pub(super) fn entries(exchange: Exchange<'_>) -> Vec<Value> {
    let is_lost =
        |said: &Said<'_>| matches!(said, Said::Reasoning { opaque, .. } if !is_whole(opaque));
    // The server ties an item's id to the reasoning before it, and wants both or neither.
    let is_intact = exchange.is_intact && !exchange.reply.iter().any(is_lost);
    let mut items = Vec::new();
    for said in exchange.reply {
        let (mut item, opaque) = match said {
            Said::Reasoning { opaque, .. } => {
                items.extend(is_intact.then_some(opaque));
                continue;
            }
            Said::Text { text, opaque } => {
                let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
                (json!({"type": "message", "role": "assistant", "content": content}), opaque)
            }
            Said::Call { id, name, arguments, opaque } => {
                let mut call = json!({"type": "function_call", "call_id": id, "name": name});
                call["arguments"] = Value::Object(arguments).to_string().into();
                (call, opaque)
            }
        };
        if is_intact && opaque["id"].is_string() {
            item["id"] = opaque["id"].clone();
            item["status"] = "completed".into();
        }
        if opaque["phase"].is_string() {
            item["phase"] = opaque["phase"].clone();
        }
        items.push(item);
    }
    for answer in exchange.results {
        let output = match answer.content.as_slice() {
            [Given::Text(text)] => json!(text),
            parts => parts.iter().map(part).collect(),
        };
        items.push(json!({"type": "function_call_output", "call_id": answer.id, "output": output}));
    }
    if !exchange.prompt.is_empty() {
        let content: Value = exchange.prompt.iter().map(part).collect();
        items.push(json!({"type": "message", "role": "user", "content": content}));
    }
    items
}

/// Whether a reasoning item means anything to a server that did not store it.
fn is_whole(item: &Value) -> bool {
    let has_content =
        !text(&item["encrypted_content"]).is_empty() || !list(&item["content"]).is_empty();
    item["type"] == "reasoning" && item["summary"].is_array() && has_content
}

fn part(given: &Given<'_>) -> Value {
    match given {
        Given::Text(text) => json!({"type": "input_text", "text": text}),
        Given::Image(image) => {
            json!({"type": "input_image", "image_url": data_url(image), "detail": "auto"})
        }
    }
}

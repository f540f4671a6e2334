//! Requests for Chat Completions.

use serde_json::{Value, json};

use super::{Extra, cache_key, data_url, effort_name};
use crate::Request;
use crate::json::{list, text};
use crate::profile::{Dialect, Profile};
use crate::repair::{Exchange, Given, Said};

/// What Gemini takes in place of a signature, on a call that it did not make.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

pub(super) fn head(request: &Request<'_>, profile: &Profile, refused: &[Extra]) -> Value {
    let dialect = profile.dialect;
    let mut head = json!({"model": profile.id, "stream": true});
    if !refused.contains(&Extra::StreamOptions) {
        head["stream_options"] = json!({"include_usage": true});
    }
    if let Some(limit) = profile.output_limit(request.max_output_tokens) {
        let is_renamed = dialect == Dialect::OpenAi || refused.contains(&Extra::MaxTokens);
        head[if is_renamed { "max_completion_tokens" } else { "max_tokens" }] = limit.into();
    }
    match (profile.effort.map(effort_name), dialect) {
        (Some(effort), Dialect::OpenRouter) => head["reasoning"] = json!({"effort": effort}),
        (Some(effort), _) => head["reasoning_effort"] = effort.into(),
        (None, _) => {}
    }
    match (cache_key(request, refused), dialect) {
        (Some(key), Dialect::OpenAi) => head["prompt_cache_key"] = key.into(),
        (Some(key), Dialect::OpenRouter) => head["session_id"] = key.into(),
        _ => {}
    }
    // OpenRouter's other models cache unasked.
    let must_ask = dialect == Dialect::OpenRouter && profile.id.contains("anthropic/");
    if must_ask && !refused.contains(&Extra::AutomaticCaching) {
        head["cache_control"] = json!({"type": "ephemeral"});
    }
    head
}

pub(super) fn system(text: &str) -> Value {
    json!({"role": "system", "content": text})
}

pub(super) fn entries(exchange: Exchange<'_>, profile: &Profile) -> Vec<Value> {
    let mut entries = Vec::new();
    if !exchange.reply.is_empty() {
        entries.push(assistant(exchange.reply, profile));
    }
    // A tool's message holds only text, so its images follow in the user's.
    let mut prompt = Vec::new();
    for answer in exchange.results {
        let mut lines = Vec::new();
        for given in answer.content {
            match given {
                Given::Text(text) => lines.push(text),
                Given::Image(_) => {
                    lines.push("[An image, which is in the next user message.]".into());
                    let caption = format!("[An image from the tool call {}:]", answer.id);
                    prompt.extend([Given::Text(caption.into()), given]);
                }
            }
        }
        let content = lines.join("\n");
        entries.push(json!({"role": "tool", "tool_call_id": answer.id, "content": content}));
    }
    prompt.extend(exchange.prompt);
    match prompt.as_slice() {
        [] => {}
        [Given::Text(text)] => entries.push(json!({"role": "user", "content": text})),
        parts => entries
            .push(json!({"role": "user", "content": Value::from_iter(parts.iter().map(part))})),
    }
    entries
}

fn assistant(reply: Vec<Said<'_>>, profile: &Profile) -> Value {
    let mut message = json!({"role": "assistant", "content": null});
    let mut calls = Vec::new();
    let append = |slot: &mut Value, more: &str| *slot = format!("{}{more}", text(slot)).into();
    for said in reply {
        match said {
            Said::Text { text, opaque } => {
                append(&mut message["content"], &text);
                if let Some(extra) = opaque.get("extra_content") {
                    message["extra_content"] = extra.clone();
                }
            }
            Said::Reasoning { opaque, .. } if !list(&opaque["details"]).is_empty() => {
                message["reasoning_details"] = opaque["details"].clone();
            }
            Said::Reasoning { text: reasoning, opaque } => {
                if let field @ ("reasoning_content" | "reasoning") = text(&opaque["field"]) {
                    append(&mut message[field], reasoning);
                }
            }
            Said::Call { id, name, arguments, opaque } => {
                let arguments = Value::Object(arguments).to_string();
                let function = json!({"name": name, "arguments": arguments});
                let mut call = json!({"id": id, "type": "function", "function": function});
                if let Some(extra) = opaque.get("extra_content") {
                    call["extra_content"] = extra.clone();
                } else if profile.dialect == Dialect::Gemini && calls.is_empty() {
                    call["extra_content"] = json!({"google": {"thought_signature": NO_SIGNATURE}});
                }
                calls.push(call);
            }
        }
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    message
}

fn part(given: &Given<'_>) -> Value {
    match given {
        Given::Text(text) => json!({"type": "text", "text": text}),
        Given::Image(image) => json!({"type": "image_url", "image_url": {"url": data_url(image)}}),
    }
}

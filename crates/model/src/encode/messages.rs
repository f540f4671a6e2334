//! Requests for Anthropic Messages.

use drover_config::ReasoningEffort;
use serde_json::{Value, json};

use super::{Extra, effort_name, system};
use crate::Request;
use crate::catalogue::Thinking;
use crate::json::text;
use crate::profile::Profile;
use crate::repair::{Exchange, Given, Said};

const MIN_THINKING_TOKENS: u64 = 1024;

pub(super) fn head(request: &Request<'_>, profile: &Profile, refused: &[Extra]) -> Value {
    let limit = profile.output_limit(request.max_output_tokens);
    let limit = limit.unwrap_or(profile.info.max_output_tokens);
    let mut head = json!({"model": profile.id, "stream": true, "max_tokens": limit});
    match (profile.effort, profile.thinking) {
        (Some(ReasoningEffort::Off), _) => head["thinking"] = json!({"type": "disabled"}),
        (Some(effort), Thinking::Budgeted) => {
            let budget = thinking_budget(effort).min(limit / 2);
            if budget >= MIN_THINKING_TOKENS {
                head["thinking"] = json!({"type": "enabled", "budget_tokens": budget});
            }
        }
        (None, Thinking::Budgeted | Thinking::Unstated) => {}
        (effort, _) => {
            head["thinking"] = json!({"type": "adaptive", "display": "summarized"});
            if let Some(effort) = effort {
                head["output_config"] = json!({"effort": effort_name(effort)});
            }
        }
    }
    // The server puts this breakpoint on the last block, so no message has to change for it.
    if !refused.contains(&Extra::AutomaticCaching) {
        head["cache_control"] = json!({"type": "ephemeral"});
    }
    // This one lets other conversations, and this one after a summary, reuse tools and system.
    if let Some(system) = system(request) {
        head["system"] =
            json!([{"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}]);
    }
    head
}

fn thinking_budget(effort: ReasoningEffort) -> u64 {
    match effort {
        ReasoningEffort::Off => 0,
        ReasoningEffort::Low => 2048,
        ReasoningEffort::Medium => 8192,
        ReasoningEffort::High => 24_576,
    }
}

/// Puts a cache breakpoint on the last block of the user's message with which `body` ends.
pub(super) fn mark_last_block(body: &mut Vec<u8>) {
    const END: &[u8] = b"}]}";
    body.truncate(body.len().saturating_sub(END.len()));
    body.extend_from_slice(br#","cache_control":{"type":"ephemeral"}"#);
    body.extend_from_slice(END);
}

pub(super) fn entries(exchange: Exchange<'_>) -> Vec<Value> {
    let mut entries = Vec::new();
    if !exchange.reply.is_empty() {
        let content: Value = exchange.reply.into_iter().filter_map(block).collect();
        entries.push(json!({"role": "assistant", "content": content}));
    }
    let results = exchange.results.iter().map(|answer| {
        let mut result = json!({"type": "tool_result", "tool_use_id": answer.id});
        result["content"] = match answer.content.as_slice() {
            [Given::Text(text)] => json!(text),
            parts => parts.iter().map(part).collect(),
        };
        if answer.is_error {
            result["is_error"] = true.into();
        }
        result
    });
    let content: Value = results.chain(exchange.prompt.iter().map(part)).collect();
    entries.push(json!({"role": "user", "content": content}));
    entries
}

fn block(said: Said<'_>) -> Option<Value> {
    Some(match said {
        Said::Text { text, .. } => json!({"type": "text", "text": text}),
        Said::Reasoning { opaque, .. } if opaque["type"] == "redacted_thinking" => opaque,
        Said::Reasoning { opaque, .. } if text(&opaque["signature"]).is_empty() => return None,
        Said::Reasoning { text, opaque } => {
            json!({"type": "thinking", "thinking": text, "signature": opaque["signature"]})
        }
        Said::Call { id, name, arguments, .. } => {
            json!({"type": "tool_use", "id": id, "name": name, "input": arguments})
        }
    })
}

fn part(given: &Given<'_>) -> Value {
    match given {
        Given::Text(text) => json!({"type": "text", "text": text}),
        Given::Image(image) => {
            let source =
                json!({"type": "base64", "media_type": image.media_type, "data": image.data});
            json!({"type": "image", "source": source})
        }
    }
}

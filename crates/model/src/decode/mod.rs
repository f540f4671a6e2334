//! Reads a reply in each wire format, trusting what a stream holds over how it is labelled.

mod chat;
mod draft;
mod events;
mod messages;
mod responses;

use std::borrow::Cow;
use std::time::Duration;

use drover_protocol::{Api, Block, Delta, StopReason, Usage};
use reqwest::Response;
use serde_json::Value;
use tokio::time::timeout;

pub(crate) use self::draft::Draft;
use self::events::{Event, Events};
use crate::fault::Fault;
use crate::json::{count, text};

/// How long to wait for the token counts, once the reply itself is whole.
const USAGE_WAIT: Duration = Duration::from_secs(5);
/// How long to wait for the end of the body, without which the connection cannot be used again.
const CLOSE_WAIT: Duration = Duration::from_millis(50);

pub(crate) async fn read(
    mut response: Response,
    api: Api,
    idle: Duration,
    draft: &mut Draft<'_>,
) -> Result<(Vec<Block>, StopReason), Fault> {
    let mut events = Events::default();
    while !draft.is_closed {
        let patience = if draft.is_over() { idle.min(USAGE_WAIT) } else { idle };
        let bytes = match timeout(patience, response.chunk()).await {
            Ok(Ok(Some(bytes))) => bytes,
            Ok(Ok(None)) => {
                events.finish(&mut |event| apply(event, api, draft))?;
                return draft.finish();
            }
            Ok(Err(_)) | Err(_) if draft.is_over() => return draft.finish(),
            Ok(Err(error)) => return Err(Fault::cut_off(error)),
            Err(_) => return Err(Fault::silence(idle)),
        };
        take_chunk(&bytes, &mut events, api, draft)?;
    }
    let _ = timeout(CLOSE_WAIT, async { while let Ok(Some(_)) = response.chunk().await {} }).await;
    draft.finish()
}

/// [`read`] with no request before it, for the fuzzer.
#[doc(hidden)]
pub async fn read_reply(
    response: Response,
    api: Api,
    on_delta: &(dyn Fn(Delta) + Send + Sync),
) -> Result<(Vec<Block>, StopReason, Usage), String> {
    let mut draft = Draft::new(on_delta);
    let reply = read(response, api, Duration::MAX, &mut draft).await;
    reply.map(|(blocks, stop)| (blocks, stop, draft.usage)).map_err(|fault| fault.message)
}

/// Stops where the reply does, so that what follows it is ignored in the same chunk as in the next.
fn take_chunk(
    chunk: &[u8],
    events: &mut Events,
    api: Api,
    draft: &mut Draft<'_>,
) -> Result<(), Fault> {
    for line in chunk.split_inclusive(|byte| matches!(byte, b'\r' | b'\n')) {
        if draft.is_closed {
            break;
        }
        events.push(line, &mut |event| apply(event, api, draft))?;
    }
    draft.check_size(chunk.len())
}

fn apply(event: Event, api: Api, draft: &mut Draft<'_>) -> Result<(), Fault> {
    let event = match event {
        Event::Json(event) if !draft.is_closed => event,
        Event::Json(_) | Event::Done => {
            draft.is_closed = true;
            return Ok(());
        }
    };
    let result = match api {
        Api::Chat => chat::apply(&event, draft),
        Api::Responses => responses::apply(&event, draft),
        Api::Messages => messages::apply(&event, draft),
    };
    if holds_error(&event) || event["type"] == "error" || event["object"] == "error" {
        return Err(Fault::reported(None, &event));
    }
    result.and_then(|()| draft.check_size(0))
}

fn holds_error(value: &Value) -> bool {
    let error = &value["error"];
    error.as_object().is_some_and(|fields| !fields.is_empty()) || !text(error).is_empty()
}

/// Arguments are meant to be text, but some servers send the object itself.
fn arguments(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}

/// Reads OpenAI's two forms of usage, which differ in what they call `input` and `output`.
fn read_usage(usage: &Value, input: &str, output: &str, draft: &mut Draft<'_>) {
    if !usage.is_object() {
        return;
    }
    let tokens = |side: &str| count(&usage[format!("{side}_tokens")]);
    let detail = |side: &str, name: &str| count(&usage[format!("{side}_tokens_details")][name]);
    let prompt = tokens(input);
    let cache_read_tokens = detail(input, "cached_tokens").min(prompt);
    let cache_write_tokens = detail(input, "cache_write_tokens").min(prompt - cache_read_tokens);
    // Gemini and xAI count reasoning in the total alone.
    let output_tokens = tokens(output).max(tokens("total").saturating_sub(prompt));
    let reasoning_tokens = detail(output, "reasoning_tokens").max(output_tokens - tokens(output));
    if prompt > 0 || output_tokens > 0 {
        draft.usage = Usage {
            input_tokens: prompt - cache_read_tokens - cache_write_tokens,
            cache_read_tokens,
            cache_write_tokens,
            output_tokens,
            reasoning_tokens: reasoning_tokens.min(output_tokens),
        };
    }
    if let Some(cost) = usage["cost"].as_f64().filter(|cost| *cost >= 0.0) {
        // With the user's own key for the maker, OpenRouter's cost is only its fee.
        let upstream = usage["cost_details"]["upstream_inference_cost"].as_f64();
        draft.cost = Some(cost + upstream.filter(|_| usage["is_byok"] == true).unwrap_or(0.0));
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use serde_json::json;

    use super::*;

    #[test]
    fn what_follows_the_end_of_a_reply_is_ignored_in_the_same_chunk() {
        let chunk = br#"data: {"choices": [{"delta": {"content": "a"}}]}

data: [DONE]

data: goodbye

"#;
        let mut draft = Draft::new(&|_| {});
        take_chunk(chunk, &mut Events::default(), Api::Chat, &mut draft).unwrap();
        let text = Block::Text { text: "a".into(), opaque: None };
        assert_eq!(draft.finish().unwrap(), (vec![text], StopReason::Complete));
    }

    /// An event with every field that any of the formats reads.
    fn full_event(kind: &str, item: &str) -> Value {
        let parts = json!([{"type": item, "text": "a", "index": 0}]);
        let call = json!({"index": 0, "id": "a", "function": {"name": "a", "arguments": "{}"}});
        let item = json!({"type": item, "id": "a", "name": "a", "input": {}, "summary": parts,
            "content": parts, "signature": "a", "reasoning_details": parts, "tool_calls": [call]});
        let usage = json!({"prompt_tokens": 1, "total_tokens": 1, "input_tokens": 1,
            "prompt_tokens_details": {"cached_tokens": 1, "cache_write_tokens": 1}});
        json!({"type": kind, "index": 0, "item": item, "content_block": item, "delta": item,
            "choices": [{"delta": item}], "response": {"output": [item]}, "usage": usage})
    }

    fn spoil(value: &mut Value, path: &[Index], with: Value) {
        let mut inner: Vec<&mut Value> = match value {
            Value::Array(all) => all.iter_mut().collect(),
            Value::Object(fields) => fields.values_mut().collect(),
            _ => Vec::new(),
        };
        match path.split_first().filter(|_| !inner.is_empty()) {
            Some((step, rest)) => spoil(inner.swap_remove(step.index(inner.len())), rest, with),
            None => *value = with,
        }
    }

    fn event() -> impl Strategy<Value = Value> {
        let kinds = "message_start content_block_start content_block_delta response.completed \
                     response.output_item.added response.output_item.done";
        let items = "thinking redacted_thinking tool_use reasoning function_call reasoning.text";
        let word = |words: &'static str| select(words.split(' ').collect::<Vec<_>>());
        let odd =
            select(vec![json!(null), json!(-1), json!(1e300), json!("é"), json!([1]), json!({})]);
        let changes = vec((vec(any::<Index>(), 1..7), odd), 0..8);
        (word(kinds), word(items), changes).prop_map(|(kind, item, changes)| {
            let mut event = full_event(kind, item);
            for (path, with) in changes {
                spoil(&mut event, &path, with);
            }
            event
        })
    }

    proptest! {
        #[test]
        fn fields_of_the_wrong_type_cause_no_panic_and_no_nameless_call(events in vec(event(), 1..6)) {
            for api in [Api::Chat, Api::Responses, Api::Messages] {
                let mut draft = Draft::new(&|_| {});
                for event in &events {
                    let _ = apply(Event::Json(event.clone()), api, &mut draft);
                }
                draft.stop = Some(StopReason::Complete);
                for block in draft.finish().map(|(blocks, _)| blocks).unwrap_or_default() {
                    prop_assert!(!matches!(block, Block::ToolCall(call) if call.name.is_empty()));
                }
            }
        }
    }
}

//! A scripted reply as the event stream of each wire format.

use drover_protocol::Api;
use serde_json::{Value, json};

use super::step::Reply;

#[derive(Default)]
pub(super) struct Stream {
    pub(super) text: String,
    /// How much of `text` takes a client halfway through the last block.
    pub(super) midway: usize,
}

enum Block<'a> {
    Reasoning { text: &'a str, signature: String },
    Text(&'a str),
    Call { id: String, name: &'a str, arguments: &'a str },
}

/// `number` is the request's, and makes ids and signatures unique.
pub(super) fn stream(api: Api, reply: &Reply, number: usize) -> Stream {
    let mut blocks = Vec::new();
    if !reply.reasoning.is_empty() {
        let signature = format!("signature-{number}");
        blocks.push(Block::Reasoning { text: &reply.reasoning, signature });
    }
    if !reply.text.is_empty() {
        blocks.push(Block::Text(&reply.text));
    }
    for (place, (name, arguments)) in (1..).zip(&reply.calls) {
        blocks.push(Block::Call { id: format!("call_{number}_{place}"), name, arguments });
    }

    let mut stream = Stream::default();
    match api {
        Api::Chat => chat(&mut stream, reply, &blocks),
        Api::Responses => responses(&mut stream, reply, &blocks, number),
        Api::Messages => messages(&mut stream, reply, &blocks),
    }
    stream
}

impl Stream {
    fn send(&mut self, data: &Value) {
        if let Some(kind) = data["type"].as_str() {
            self.text += &format!("event: {kind}\n");
        }
        self.text += &format!("data: {data}\n\n");
    }

    /// Sends `text` in two deltas, so that every test exercises their joining.
    fn send_halves(&mut self, text: &str, event: impl Fn(&str) -> Value) {
        let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
        self.send(&event(first));
        self.midway = self.text.len();
        self.send(&event(second));
    }
}

fn chat(stream: &mut Stream, reply: &Reply, blocks: &[Block<'_>]) {
    let chunk = |delta: Value| json!({"choices": [{"index": 0, "delta": delta}]});
    stream.send(&chunk(json!({"role": "assistant"})));
    let mut index = 0;
    for block in blocks {
        match block {
            Block::Reasoning { text, .. } => {
                stream.send_halves(text, |half| chunk(json!({"reasoning_content": half})));
            }
            Block::Text(text) => stream.send_halves(text, |half| chunk(json!({"content": half}))),
            Block::Call { id, name, arguments } => {
                let function = json!({"name": name, "arguments": ""});
                let call =
                    json!({"index": index, "id": id, "type": "function", "function": function});
                stream.send(&chunk(json!({"tool_calls": [call]})));
                stream.send_halves(arguments, |half| {
                    let call = json!({"index": index, "function": {"arguments": half}});
                    chunk(json!({"tool_calls": [call]}))
                });
                index += 1;
            }
        }
    }
    let reason = stop_reason(reply, ["length", "tool_calls", "stop"]);
    stream.send(&json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}));
    let usage =
        json!({"prompt_tokens": reply.input_tokens, "completion_tokens": reply.output_tokens});
    stream.send(&json!({"choices": [], "usage": usage}));
    stream.text += "data: [DONE]\n\n";
}

fn responses(stream: &mut Stream, reply: &Reply, blocks: &[Block<'_>], number: usize) {
    stream.send(&json!({"type": "response.created", "response": {"status": "in_progress"}}));
    let mut output = Vec::new();
    for (index, block) in blocks.iter().enumerate() {
        let id = format!("item_{number}_{index}");
        let (mut item, delta, text, rest) = match block {
            Block::Reasoning { text, signature } => {
                let summary = json!([{"type": "summary_text", "text": text}]);
                let item = json!({"type": "reasoning", "id": id, "summary": []});
                let rest = vec![("summary", summary), ("encrypted_content", json!(signature))];
                (item, "response.reasoning_summary_text.delta", text, rest)
            }
            Block::Text(text) => {
                let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
                let phase = if reply.calls.is_empty() { "final_answer" } else { "commentary" };
                let item = json!({"type": "message", "id": id, "role": "assistant", "content": []});
                let rest = vec![("content", content), ("phase", json!(phase))];
                (item, "response.output_text.delta", text, rest)
            }
            Block::Call { id: call_id, name, arguments } => {
                let item =
                    json!({"type": "function_call", "id": id, "call_id": call_id, "name": name});
                let rest = vec![("arguments", json!(arguments))];
                (item, "response.function_call_arguments.delta", arguments, rest)
            }
        };
        let event = |kind, item: &Value| json!({"type": kind, "output_index": index, "item": item});
        stream.send(&event("response.output_item.added", &item));
        stream.send_halves(
            text,
            |half| json!({"type": delta, "item_id": id, "output_index": index, "delta": half}),
        );
        for (field, value) in rest {
            item[field] = value;
        }
        stream.send(&event("response.output_item.done", &item));
        output.push(item);
    }
    let status = if reply.cut_off { "incomplete" } else { "completed" };
    let response = json!({
        "id": format!("resp_{number}"),
        "status": status,
        "incomplete_details": reply.cut_off.then(|| json!({"reason": "max_output_tokens"})),
        "output": output,
        "usage": {
            "input_tokens": reply.input_tokens,
            "output_tokens": reply.output_tokens,
            "total_tokens": reply.input_tokens.saturating_add(reply.output_tokens),
        },
    });
    stream.send(&json!({"type": format!("response.{status}"), "response": response}));
}

fn messages(stream: &mut Stream, reply: &Reply, blocks: &[Block<'_>]) {
    let usage = json!({"input_tokens": reply.input_tokens, "output_tokens": 1});
    let message = json!({"type": "message", "role": "assistant", "content": [], "usage": usage});
    stream.send(&json!({"type": "message_start", "message": message}));
    for (index, block) in blocks.iter().enumerate() {
        let (start, kind, field, text) = match block {
            Block::Reasoning { text, .. } => {
                (json!({"type": "thinking", "thinking": ""}), "thinking_delta", "thinking", text)
            }
            Block::Text(text) => (json!({"type": "text", "text": ""}), "text_delta", "text", text),
            Block::Call { id, name, arguments } => {
                let start = json!({"type": "tool_use", "id": id, "name": name, "input": {}});
                (start, "input_json_delta", "partial_json", arguments)
            }
        };
        let delta = |delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
        stream
            .send(&json!({"type": "content_block_start", "index": index, "content_block": start}));
        stream.send_halves(text, |half| delta(json!({"type": kind, field: half})));
        if let Block::Reasoning { signature, .. } = block {
            stream.send(&delta(json!({"type": "signature_delta", "signature": signature})));
        }
        stream.send(&json!({"type": "content_block_stop", "index": index}));
    }
    stream.send(&json!({
        "type": "message_delta",
        "delta": {"stop_reason": stop_reason(reply, ["max_tokens", "tool_use", "end_turn"])},
        "usage": {"output_tokens": reply.output_tokens},
    }));
    stream.send(&json!({"type": "message_stop"}));
}

fn stop_reason<'a>(reply: &Reply, [cut_off, called, finished]: [&'a str; 3]) -> &'a str {
    match (reply.cut_off, reply.calls.is_empty()) {
        (true, _) => cut_off,
        (false, false) => called,
        (false, true) => finished,
    }
}

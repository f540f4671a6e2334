//! Writes the events of a run's REST stream, a server's or a local run's, as envelopes.

use drover_server::StreamEvent;
use serde_json::{Value, json};

use crate::BridgeError;
use crate::error::with_help;
use crate::feed::Feed;
use crate::wire::{ConversationStep, InteractionUpdate, RunResult, RunStreamMessage, SdkMessage};

pub(crate) struct Scribe {
    pub feed: Feed,
    /// Empty before the first event.
    last_id: String,
    is_running: bool,
    warnings: Vec<String>,
    reply: Draft,
}

/// What will become steps once the reply is whole.
#[derive(Default)]
struct Draft {
    thinking: String,
    thinking_ms: u64,
    text: String,
}

impl Scribe {
    /// Clients learn the run's id from the first message.
    pub(crate) fn begin(feed: Feed, model: Option<&str>) -> Self {
        let scribe = Self { is_running: false, ..Self::resume(feed, "") };
        let model = model.map(|id| json!({"id": id}));
        scribe.message("system", json!({"subtype": "init", "model": model}));
        scribe
    }

    pub(crate) fn resume(feed: Feed, last_id: &str) -> Self {
        let (last_id, reply) = (last_id.to_owned(), Draft::default());
        Self { feed, last_id, is_running: true, warnings: Vec::new(), reply }
    }

    pub(crate) fn last_id(&self) -> Option<&str> {
        Some(self.last_id.as_str()).filter(|id| !id.is_empty())
    }

    /// Any adapter can show a status, whereas it would drop a kind of our own.
    pub(crate) fn warn(&mut self, text: &str) {
        self.message("status", json!({"status": "RUNNING", "message": text, "warning": true}));
        self.warnings.push(text.to_owned());
    }

    pub(crate) fn end(self, end: Result<RunResult, BridgeError>) {
        self.feed.end(end.map(|result| RunResult { warnings: self.warnings, ..result }));
    }

    pub(crate) fn take(&mut self, StreamEvent { id, name, data }: StreamEvent) {
        if let Some(id) = id {
            self.last_id = id;
        }
        match name.as_str() {
            // The last status is told with the result, which has the cause.
            "status" if !self.is_running && data["status"] != "CREATING" => {
                self.is_running = true;
                self.message("status", json!({"status": "RUNNING"}));
            }
            "result" => {
                let error = &data["error"];
                let cause =
                    error["message"].as_str().map(|it| with_help(it, error["help"].as_str()));
                self.message("status", json!({"status": data["status"], "message": cause}));
            }
            "assistant" => self.said("assistant", &data["text"]),
            "thinking" => self.message("thinking", json!({"text": data["text"]})),
            "tool_call" => {
                let failed = data["result"].get("error").is_some();
                let status = if failed { &json!("error") } else { &data["status"] };
                let call = json!({"call_id": data["callId"], "name": data["name"], "status": status,
                    "args": data["args"], "result": data["result"], "truncated": data["truncated"]});
                self.message("tool_call", call);
            }
            "warning" => self.warn(text(&data["text"])),
            "request" => {
                let fields = json!({"request_id": data["requestId"], "text": data["text"]});
                self.message("request", fields);
            }
            "retry" => self.reply = Draft::default(),
            "interaction_update" => self.update(data),
            _ => {}
        }
    }

    /// A message comes before all else of its event, so that resuming by the event loses none.
    fn update(&mut self, update: Value) {
        let kind = text(&update["type"]).to_owned();
        let mut steps = Vec::new();
        match kind.as_str() {
            "user-message-appended" => self.said("user", &update["userMessage"]["text"]),
            "text-delta" => self.reply.text.push_str(text(&update["text"])),
            "thinking-delta" => self.reply.thinking.push_str(text(&update["text"])),
            "thinking-completed" => {
                let ms = update["thinkingDurationMs"].as_u64().unwrap_or_default();
                self.reply.thinking_ms = ms;
                self.message("thinking", json!({"text": "", "thinking_duration_ms": ms}));
            }
            "model-call-completed" => steps = std::mem::take(&mut self.reply).into_steps(),
            "tool-call-completed" => steps.push(("toolCall", update["toolCall"].clone())),
            "summary-completed" => self.message("summary", json!({"status": "completed"})),
            "turn-ended" => {
                self.message("usage", json!({"usage": update["usage"]}));
                // What a cancelled run had begun to say.
                steps = std::mem::take(&mut self.reply).into_steps();
            }
            _ => {}
        }
        let interaction_update = Some(InteractionUpdate { kind, update });
        self.push(RunStreamMessage { interaction_update, ..RunStreamMessage::default() });
        for (kind, message) in steps {
            let step = json!({"type": kind, "message": message});
            let step = Some(ConversationStep { kind: kind.to_owned(), step });
            self.push(RunStreamMessage { step, ..RunStreamMessage::default() });
        }
    }

    fn said(&self, role: &str, text: &Value) {
        let content = json!([{"type": "text", "text": text}]);
        self.message(role, json!({"message": {"role": role, "content": content}}));
    }

    fn message(&self, kind: &str, fields: Value) {
        let mut message =
            json!({"type": kind, "agent_id": self.feed.agent, "run_id": self.feed.run});
        if let Value::Object(fields) = fields {
            for (name, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
                message[name] = value;
            }
        }
        let sdk_message = Some(SdkMessage { kind: kind.to_owned(), message });
        self.push(RunStreamMessage { sdk_message, ..RunStreamMessage::default() });
    }

    fn push(&self, envelope: RunStreamMessage) {
        self.feed.push(&self.last_id, envelope);
    }
}

impl Draft {
    fn into_steps(self) -> Vec<(&'static str, Value)> {
        let thought = json!({"text": self.thinking, "thinkingDurationMs": self.thinking_ms});
        let steps =
            [("thinkingMessage", thought), ("assistantMessage", json!({"text": self.text}))];
        steps.into_iter().filter(|(_, message)| message["text"] != "").collect()
    }
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

//! All that a message or a delivery led to, as assertions of both forms see it.

use drover_protocol::Event;
use serde::Serialize;
use serde_json::{Value, json};

use super::text_of;

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Turn {
    /// From 0.
    pub index: usize,
    pub session_id: Option<String>,
    /// What the bot was told.
    pub input: String,
    /// Its last message.
    pub message: String,
    pub ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Why its delivery woke nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ignored: Option<String>,
    /// As the session API has them.
    pub events: Vec<Value>,
    /// As the agent's log has them.
    #[serde(skip)]
    pub log: Vec<Event>,
    pub tool_calls: Vec<ToolCall>,
    /// Each has a `type`: an effect's, or the name of a tool that was captured.
    pub writes: Vec<Value>,
    pub artifacts: Vec<Value>,
    /// The calls that wait for approval.
    pub input_requests: Vec<Value>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolCall {
    pub call_id: String,
    pub name: String,
    pub input: Value,
    pub output: Value,
    /// `completed`, `failed`, `rejected` or `pending`.
    pub status: String,
    /// Whether it was captured instead of run.
    pub stubbed: bool,
    /// The index of its last event.
    pub event: u64,
}

impl Turn {
    /// Fills in what its events say. `waiting` are the calls that the turn before left open.
    pub(crate) fn read_events(&mut self, mut waiting: Vec<ToolCall>) {
        for event in &self.events {
            let (data, index) = (&event["data"], event["index"].as_u64().unwrap_or_default());
            match event["type"].as_str().unwrap_or_default() {
                "message.received" if self.input.is_empty() => self.input = text_of(&data["text"]),
                "message.completed" => self.message = text_of(&data["text"]),
                "turn.failed" => {
                    let help = data["help"].as_str().map(|it| format!(". {it}"));
                    self.error = Some(text_of(&data["message"]) + &help.unwrap_or_default());
                }
                "actions.requested" => {
                    let calls = data["calls"].as_array().into_iter().flatten();
                    self.tool_calls.extend(calls.map(|call| ToolCall::requested(call, index)));
                }
                "action.result" => {
                    let is_its = |it: &ToolCall| it.is_pending() && data["callId"] == *it.call_id;
                    self.tool_calls.extend(waiting.extract_if(.., |it| is_its(it)));
                    if let Some(call) = self.tool_calls.iter_mut().rfind(|it| is_its(it)) {
                        (call.output, call.event) = (data["output"].clone(), index);
                        (call.status, call.stubbed) =
                            (text_of(&data["status"]), data["stubbed"] == true);
                    }
                }
                "input.requested" => self.input_requests.push(data.clone()),
                "input.resolved" => {
                    self.input_requests.retain(|it| it["requestId"] != data["requestId"])
                }
                _ => {}
            }
        }
        let made_effect =
            |call: &ToolCall| self.data_of("effect.made").any(|it| it["callId"] == *call.call_id);
        let captured = self.tool_calls.iter().filter(|call| !made_effect(call));
        let captured: Vec<_> = captured.filter_map(ToolCall::as_write).collect();
        self.writes.extend(captured);
        self.ok = self.error.is_none() && self.ignored.is_none();
    }

    pub(crate) fn data_of(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.events.iter().filter(move |event| event["type"] == kind).map(|event| &event["data"])
    }

    pub(crate) fn ending(&self) -> String {
        match (&self.error, &self.ignored) {
            (Some(error), _) => format!("it failed: {error}"),
            (_, Some(reason)) => format!("the delivery was ignored: {reason}"),
            _ => "the bot took it up, and nothing failed".to_owned(),
        }
    }

    /// Its reply and its writes, for a judge.
    pub(crate) fn output(&self) -> String {
        let writes = self.writes.iter().map(|write| format!("\n\nIt wrote: {write}"));
        self.message.clone() + &writes.collect::<String>()
    }
}

impl ToolCall {
    fn requested(call: &Value, event: u64) -> Self {
        Self {
            call_id: text_of(&call["callId"]),
            name: text_of(&call["toolName"]),
            input: call["args"].clone(),
            output: Value::Null,
            status: "pending".to_owned(),
            stubbed: false,
            event,
        }
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.status == "pending"
    }

    pub(crate) fn skill(&self) -> Option<&str> {
        match (self.name.as_str(), self.status.as_str()) {
            ("skill", "completed") => self.input["name"].as_str(),
            ("read", "completed") => {
                let folder = self.input["path"].as_str()?.strip_suffix("/SKILL.md")?;
                Some(folder.rsplit_once("skills/")?.1)
            }
            _ => None,
        }
    }

    pub(crate) fn subagent(&self) -> Option<&str> {
        (self.name == "task").then(|| self.input["subagent"].as_str().unwrap_or("general"))
    }

    fn as_write(&self) -> Option<Value> {
        let kind = self.stubbed.then_some(self.name.as_str())?;
        let mut write = if self.input.is_object() { self.input.clone() } else { json!({}) };
        (write["type"], write["input"]) = (kind.into(), self.input.clone());
        Some(write)
    }
}

//! An agent's log as a session's events: what hooks, channels, evals and the session API see.

use std::collections::{HashMap, HashSet};

use drover_protocol::{
    AgentId, Block, CallId, CallStatus, Detail, Event, EventBody, FailureCode, MessageOrigin,
    Outcome, Purpose, Question, Reply, RunId, SessionMode, Spend, StopReason, Subject, ToolResult,
    Usage, text_of,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const SUBAGENT_TOOL: &str = "task";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionEvent {
    #[serde(rename = "type")]
    pub kind: String,
    /// From 0, without gaps.
    pub index: u64,
    pub session_id: AgentId,
    pub turn_id: RunId,
    pub at: Timestamp,
    pub data: Value,
    /// Of the log's event that it tells of.
    #[serde(skip)]
    pub seq: u64,
}

/// Must be told the log from its start. The same log always gives the same events.
pub struct Teller {
    session: AgentId,
    mode: SessionMode,
    told: u64,
    turn: Turn,
}

#[derive(Default)]
struct Turn {
    has_started: bool,
    model: String,
    spend: Spend,
    steps: u32,
    step_ms: u64,
    /// Those that have no result yet, by their parent call and their own id.
    calls: HashMap<(Option<CallId>, CallId), Call>,
    /// The main agent's calls of this step that have no result yet, and the others' results.
    awaited: HashSet<CallId>,
    results: Vec<Value>,
}

#[derive(Default)]
struct Call {
    tool: String,
    arguments: Value,
    is_stubbed: bool,
}

type Told = Vec<(&'static str, Value)>;

impl Teller {
    pub fn new(session: AgentId, mode: SessionMode) -> Self {
        Self { session, mode, told: 0, turn: Turn::default() }
    }

    pub fn tell(&mut self, event: &Event) -> Vec<SessionEvent> {
        let opening = (self.told == 0).then(|| ("session.started", json!({"mode": self.mode})));
        let told = opening.into_iter().chain(self.translate(event));
        let numbered = told.zip(self.told..).map(|((kind, mut data), index)| {
            if let Some(fields) = data.as_object_mut() {
                fields.retain(|_, value| !value.is_null());
            }
            SessionEvent {
                kind: kind.to_owned(),
                index,
                session_id: self.session.clone(),
                turn_id: event.run_id.clone(),
                at: event.at,
                data,
                seq: event.seq,
            }
        });
        let events: Vec<_> = numbered.collect();
        self.told += events.len() as u64;
        events
    }

    fn translate(&mut self, event: &Event) -> Told {
        let (turn, parent) = (&mut self.turn, &event.parent_call);
        match &event.body {
            EventBody::ModelUsed { model, purpose, spend, duration_ms } => {
                turn.spend += *spend;
                if parent.is_none() && *purpose == Purpose::Step {
                    turn.step_ms = *duration_ms;
                }
                let data = json!({
                    "model": model, "purpose": purpose, "usage": usage(&spend.usage),
                    "costUsd": spend.cost_usd, "durationMs": duration_ms, "parentCallId": parent,
                });
                vec![("model_call.completed", data)]
            }
            EventBody::ModelReplied { reply } => turn.reply(parent.as_ref(), reply),
            EventBody::CallRewritten { call_id, arguments } => {
                turn.call(parent, call_id).arguments = arguments.clone();
                Vec::new()
            }
            EventBody::CallFinished { call_id, result, duration_ms } => {
                turn.result(parent, call_id, result, *duration_ms)
            }
            EventBody::ApprovalRequested { question } => vec![("input.requested", asked(question))],
            EventBody::ApprovalDecided { approval_id, decision } => {
                let data = json!({
                    "requestId": approval_id, "approved": decision.allowed, "by": decision.by,
                });
                vec![("input.resolved", data)]
            }
            EventBody::EffectMade { call_id, effect, landed } => {
                if let Some(call) = call_id {
                    turn.call(parent, call).is_stubbed = landed.is_none();
                }
                let data = json!({
                    "callId": call_id, "effect": effect, "landed": landed,
                    "captured": landed.is_none(),
                });
                vec![("effect.made", data)]
            }
            EventBody::ConnectionRefused { host, port, reason } => {
                vec![("connection.refused", json!({"host": host, "port": port, "reason": reason}))]
            }
            EventBody::ArtifactTagged { artifact } => vec![("artifact.tagged", artifact.clone())],
            EventBody::Warning { text } => vec![("warning", json!({"message": text}))],
            _ if parent.is_some() => Vec::new(),
            EventBody::UserMessage { content, origin } => {
                let said = json!({"text": text_of(content)});
                match origin {
                    MessageOrigin::Prompt => {
                        *turn = Turn::default();
                        vec![("message.received", said), ("turn.queued", json!({}))]
                    }
                    MessageOrigin::Steering => vec![("nudge.delivered", said)],
                    MessageOrigin::System | MessageOrigin::FollowUp => Vec::new(),
                }
            }
            EventBody::RunStarted { model, .. } if !turn.has_started => {
                (turn.has_started, turn.model) = (true, model.clone());
                vec![("turn.started", json!({"model": model}))]
            }
            EventBody::RunEnded { outcome } => turn.end(self.mode, outcome),
            _ => Vec::new(),
        }
    }
}

impl Turn {
    fn call(&mut self, parent: &Option<CallId>, id: &CallId) -> &mut Call {
        self.calls.entry((parent.clone(), id.clone())).or_default()
    }

    fn reply(&mut self, parent: Option<&CallId>, reply: &Reply) -> Told {
        let (mut told, mut requested, mut subagents) = (Told::new(), Vec::new(), Told::new());
        for call in reply.tool_calls() {
            let (id, tool) = (&call.id, call.name.clone());
            let arguments: Value = match call.arguments.trim() {
                "" => json!({}),
                text => serde_json::from_str(text).unwrap_or_else(|_| text.into()),
            };
            let mut entry = json!({"callId": id, "toolName": tool, "args": arguments});
            match parent {
                Some(parent) => entry["parentCallId"] = json!(parent),
                None => drop(self.awaited.insert(id.clone())),
            }
            if tool == SUBAGENT_TOOL {
                let (name, prompt) = (&arguments["subagent"], &arguments["prompt"]);
                let data = json!({"callId": id, "name": name, "prompt": prompt});
                subagents.push(("subagent.called", data));
            }
            requested.push(entry);
            *self.call(&parent.cloned(), id) = Call { tool, arguments, is_stubbed: false };
        }
        if parent.is_none() {
            self.steps += 1;
            told.push(("step.started", json!({"step": self.steps})));
            told.extend(words(reply));
        }
        match requested.is_empty() {
            false => told.push(("actions.requested", json!({"calls": requested}))),
            true if parent.is_none() => told.push(self.step_completed()),
            true => {}
        }
        told.extend(subagents);
        told
    }

    fn result(&mut self, parent: &Option<CallId>, id: &CallId, it: &ToolResult, ms: u64) -> Told {
        let call = self.calls.remove(&(parent.clone(), id.clone())).unwrap_or_default();
        let status = match it.status {
            CallStatus::Succeeded => "completed",
            CallStatus::Denied => "rejected",
            CallStatus::Failed | CallStatus::TimedOut | CallStatus::Interrupted => "failed",
        };
        let text = it.text();
        let parsed = serde_json::from_str::<Value>(&text).ok();
        let output = parsed.filter(|it| it.is_object() || it.is_array()).unwrap_or(text.into());
        let mut data = json!({
            "callId": id, "toolName": call.tool, "output": output, "isError": it.is_error(),
            "status": status, "durationMs": ms,
        });
        if call.is_stubbed || it.detail == Some(Detail::Stubbed) {
            data["stubbed"] = true.into();
        }
        if let Some(parent) = parent {
            data["parentCallId"] = json!(parent);
        }
        let mut told = vec![("action.result", data.clone())];
        if call.tool == SUBAGENT_TOOL {
            let mut data = data.clone();
            data["name"] = call.arguments["subagent"].clone();
            told.push(("subagent.completed", data));
        }
        if parent.is_none() && self.awaited.remove(id) {
            self.results.push(data);
            self.step_ms = self.step_ms.saturating_add(ms);
            if self.awaited.is_empty() {
                let results = std::mem::take(&mut self.results);
                told.push(("actions.completed", json!({"results": results})));
                told.push(self.step_completed());
            }
        }
        told
    }

    fn step_completed(&self) -> (&'static str, Value) {
        ("step.completed", json!({"step": self.steps, "durationMs": self.step_ms}))
    }

    fn end(&self, mode: SessionMode, outcome: &Outcome) -> Told {
        let (kind, mut data) = match outcome {
            Outcome::Finished { answer } => ("turn.completed", json!({"result": answer})),
            Outcome::Cancelled => {
                ("turn.failed", json!({"message": "the turn was stopped", "status": "cancelled"}))
            }
            Outcome::Error(failure) => {
                let is_stopped = failure.code == FailureCode::Superseded;
                let data = json!({
                    "message": failure.message, "code": failure.code, "help": failure.help,
                    "status": if is_stopped { "cancelled" } else { "error" },
                });
                ("turn.failed", data)
            }
        };
        data["usage"] = usage(&self.spend.usage);
        let cost = self.spend.cost_usd.map(|usd| json!({"totalUsd": usd, "model": self.model}));
        data["cost"] = json!(cost);
        let after = match (mode, outcome) {
            (SessionMode::Chat, _) => "session.waiting",
            (SessionMode::Task, Outcome::Finished { .. }) => "session.completed",
            (SessionMode::Task, _) => "session.failed",
        };
        vec![(kind, data), (after, json!({}))]
    }
}

pub fn usage(usage: &Usage) -> Value {
    json!({
        "inputTokens": usage.input_tokens, "outputTokens": usage.output_tokens,
        "cacheReadTokens": usage.cache_read_tokens, "cacheWriteTokens": usage.cache_write_tokens,
        "reasoningTokens": usage.reasoning_tokens,
    })
}

/// The log keeps no deltas, so each block is appended whole.
fn words(reply: &Reply) -> Told {
    let mut told = Told::new();
    for block in &reply.blocks {
        if let Block::Reasoning { text, .. } = block
            && !text.is_empty()
        {
            told.push(("reasoning.appended", json!({"delta": text, "text": text})));
            told.push(("reasoning.completed", json!({"text": text})));
        }
    }
    let finish = match reply.stop {
        _ if reply.tool_calls().next().is_some() => "tool_call",
        StopReason::Complete => "stop",
        StopReason::OutputLimit => "length",
        StopReason::Refusal => "refusal",
    };
    let text = reply.text();
    if !text.is_empty() {
        told.push(("message.appended", json!({"delta": text, "text": text})));
        told.push(("message.completed", json!({"text": text, "finishReason": finish})));
    }
    told
}

fn asked(Question { id, call_id, subject, reason, .. }: &Question) -> Value {
    let (tool, arguments) = match subject {
        Subject::Command { command, .. } => ("shell", json!({"command": command})),
        Subject::Call { tool, arguments } => (tool.as_str(), arguments.clone()),
        Subject::Connection { host, port } => ("connect", json!({"host": host, "port": port})),
    };
    json!({
        "requestId": id, "callId": call_id, "toolName": tool, "args": arguments, "reason": reason,
    })
}

//! The two event families of Cursor's streams: simple events, and `interaction_update`.

use std::collections::HashMap;

use drover_protocol::{
    AgentId, CallId, Event, EventBody, MessageOrigin, Purpose, Question, RunId, Usage, text_of,
};
use drover_store::RunRecord;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::calls::Call;
use super::view::{Frame, Live, Piece, View};
use crate::wire::extras::without_nulls;
use crate::wire::objects::{Run, Status, Tokens, millis};

pub(super) struct Compatible {
    agent: AgentId,
    /// Whether it goes on from run to run.
    is_agent_wide: bool,
    /// The last status that this connection was told.
    told: Option<(RunId, Status)>,
    turn: Turn,
}

/// What has to be remembered of one run.
#[derive(Default)]
struct Turn {
    usage: Usage,
    /// How many replies have been stored.
    steps: u64,
    step_began: Timestamp,
    step_usage: Usage,
    /// The latest reply's calls that have not finished.
    calls_left: usize,
    model_call_id: String,
    /// By the subagent's call, if any, and their own id.
    calls: HashMap<(Option<CallId>, CallId), Call>,
    /// The questions that are neither decided nor told.
    questions: Vec<Question>,
}

impl Compatible {
    pub(super) fn of_run(agent: AgentId) -> Self {
        Self { agent, is_agent_wide: false, told: None, turn: Turn::default() }
    }

    pub(super) fn of_agent(agent: AgentId) -> Self {
        Self { is_agent_wide: true, ..Self::of_run(agent) }
    }

    fn status(&mut self, run: &RunId, status: Status) -> Piece {
        self.told = Some((run.clone(), status));
        let mut data = json!({"runId": run, "status": status});
        if self.is_agent_wide {
            data["agentId"] = json!(self.agent);
        }
        vec![Frame("status", data)]
    }

    /// A replay does not take back the status with which the connection opened.
    fn advance(&mut self, run: &RunId, status: Status) -> Piece {
        let is_old = self.told.as_ref().is_some_and(|told| told.0 == *run && told.1 >= status);
        if is_old { Vec::new() } else { self.status(run, status) }
    }

    fn end(&mut self, run_id: &RunId, run: Run) -> Vec<Piece> {
        let ended = json!({"type": "turn-ended", "usage": Tokens::from(self.turn.usage)});
        let mut pieces = vec![vec![update(ended)], self.status(run_id, run.status)];
        if !self.is_agent_wide {
            let Run { status, result, duration_ms, git, error, .. } = run;
            let result = json!({"runId": run_id, "status": status, "text": result,
                "durationMs": duration_ms, "git": git, "error": error});
            pieces.push(vec![Frame("result", without_nulls(result))]);
        }
        pieces
    }
}

impl View for Compatible {
    const SPELLS_OUT_REPLIES: bool = true;

    fn opening(&mut self, run: &RunRecord) -> Piece {
        self.status(&run.id, Status::of(run))
    }

    fn event(&mut self, event: &Event, ended: Option<Run>) -> Vec<Piece> {
        if let Some(run) = ended {
            return self.end(&event.run_id, run);
        }
        match (&event.parent_call, &event.body) {
            (None, EventBody::UserMessage { content, origin }) => {
                let message = json!({"type": "user_message", "session_id": self.agent,
                "text": text_of(content)});
                let appended =
                    update(json!({"type": "user-message-appended", "userMessage": message}));
                match origin {
                    MessageOrigin::Prompt => {
                        self.turn = Turn::default();
                        vec![self.advance(&event.run_id, Status::Creating), vec![appended]]
                    }
                    MessageOrigin::Steering => vec![vec![appended]],
                    MessageOrigin::System | MessageOrigin::FollowUp => Vec::new(),
                }
            }
            (None, EventBody::RunStarted { .. }) => {
                self.turn.step_began = event.at;
                vec![self.advance(&event.run_id, Status::Running)]
            }
            (parent, EventBody::ModelUsed { purpose, spend, .. }) => {
                self.turn.usage += spend.usage;
                if parent.is_none() && *purpose == Purpose::Step {
                    self.turn.step_usage = spend.usage;
                }
                Vec::new()
            }
            (_, EventBody::Warning { text }) => vec![vec![Frame("warning", json!({"text": text}))]],
            (_, EventBody::ApprovalRequested { question }) => {
                self.turn.questions.push(question.clone());
                Vec::new()
            }
            (_, EventBody::ApprovalDecided { approval_id, .. }) => {
                self.turn.questions.retain(|question| question.id != *approval_id);
                Vec::new()
            }
            // Until now a question might have been decided without a person.
            (_, EventBody::RunSuspended) => self.turn.questions.drain(..).map(request).collect(),
            (None, _) => self.turn.own(event),
            (Some(parent), _) => self.turn.of_subagent(parent, event).into_iter().collect(),
        }
    }

    fn live(&mut self, live: Live<'_>) -> Piece {
        let turn = &self.turn;
        let pair = |name, kind, text: &str| {
            vec![Frame(name, json!({"text": text})), update(json!({"type": kind, "text": text}))]
        };
        let single = match live {
            Live::Reasoning(text) => return pair("thinking", "thinking-delta", text),
            Live::Text(text) => return pair("assistant", "text-delta", text),
            // Cursor's events cannot take text back, so there the new reply is only set apart.
            Live::ReplyDropped { had_text } => {
                let gap = if had_text { Live::Text("\n\n") } else { Live::Reasoning("\n\n") };
                return self.live(gap).into_iter().chain([Frame("retry", json!({}))]).collect();
            }
            Live::ReplyBegan => json!({"type": "step-started", "stepId": turn.steps + 1}),
            Live::ReasoningEnded(at) => {
                json!({"type": "thinking-completed",
                "thinkingDurationMs": millis(turn.step_began, at)})
            }
            Live::Output(call_id, text) => {
                json!({"type": "shell-tool-call-delta", "callId": call_id,
                "modelCallId": turn.model_call_id, "stream": "stdout", "content": text})
            }
        };
        vec![update(single)]
    }

    fn archived(&mut self) -> Piece {
        vec![Frame("status", json!({"agentId": self.agent, "status": Status::Cancelled}))]
    }
}

impl Turn {
    fn own(&mut self, event: &Event) -> Vec<Piece> {
        let mut pieces = Vec::new();
        pieces.extend(
            self.call(event).map(|(simple, rich)| vec![Frame("tool_call", simple), update(rich)]),
        );
        match &event.body {
            EventBody::ModelReplied { reply } => {
                self.steps += 1;
                self.calls_left = reply.tool_calls().count();
                self.model_call_id = format!("model-call-{}", event.seq);
                pieces.push(vec![update(json!({"type": "model-call-completed",
                    "modelCallId": self.model_call_id, "usage": Tokens::from(self.step_usage)}))]);
            }
            EventBody::CallFinished { .. } if self.calls_left > 0 => self.calls_left -= 1,
            EventBody::Summarised { summary, .. } => {
                let updates = [
                    json!({"type": "summary-started"}),
                    json!({"type": "summary", "summary": summary}),
                    json!({"type": "summary-completed"}),
                ];
                return updates.map(|it| vec![update(it)]).into();
            }
            _ => return pieces,
        }
        if self.calls_left == 0 {
            let took = millis(std::mem::replace(&mut self.step_began, event.at), event.at);
            let step =
                json!({"type": "step-completed", "stepId": self.steps, "stepDurationMs": took});
            pieces.push(vec![update(step)]);
        }
        pieces
    }

    /// Only while the call that started the subagent is open is there anything to attach it to.
    fn of_subagent(&mut self, parent: &CallId, event: &Event) -> Option<Piece> {
        let inner = match &event.body {
            EventBody::ModelReplied { reply } => {
                let text = Some(reply.text()).filter(|text| !text.is_empty())?;
                json!({"type": "text-delta", "text": text})
            }
            _ => self.call(event)?.1,
        };
        let task = self.calls.get(&(None, parent.clone()))?;
        Some(vec![update(json!({"type": "tool-call-delta", "callId": parent,
            "modelCallId": task.model_call_id, "taskUpdate": inner}))])
    }

    /// The `tool_call` event and its twin.
    fn call(&mut self, event: &Event) -> Option<(Value, Value)> {
        let key = |id: &CallId| (event.parent_call.clone(), id.clone());
        match &event.body {
            EventBody::CallRequested { call_id, tool, arguments } => {
                let call = Call {
                    id: call_id.clone(),
                    model_call_id: self.model_call_id.clone(),
                    tool: tool.clone(),
                    arguments: arguments.clone(),
                };
                Some(self.calls.entry(key(call_id)).insert_entry(call).get().describe(None))
            }
            EventBody::CallRewritten { call_id, arguments } => {
                self.calls.get_mut(&key(call_id))?.arguments = arguments.clone();
                None
            }
            EventBody::CallFinished { call_id, result, duration_ms } => {
                Some(self.calls.remove(&key(call_id))?.describe(Some((result, *duration_ms))))
            }
            _ => None,
        }
    }
}

fn request(Question { id, reason, .. }: Question) -> Piece {
    let text = format!(
        "The run waits for approval. {reason} Answer with `drover approval allow {id}`, or `deny`."
    );
    vec![Frame("request", json!({"requestId": id, "text": text}))]
}

fn update(data: Value) -> Frame {
    Frame("interaction_update", data)
}

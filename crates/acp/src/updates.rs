//! Tells an editor what happens in a run, or what happened in a stored one.

use std::collections::HashMap;
use std::sync::Arc;

use agent_client_protocol::v1::schema::{
    ContentChunk, SessionNotification, SessionUpdate, ToolCall, ToolCallStatus, ToolCallUpdate,
    ToolCallUpdateFields,
};
use drover_protocol::{
    ApprovalId, Block, CallId, Delta, Detail, Event, EventBody, MessageOrigin, Reply, Update,
};

use crate::session::Session;
use crate::{Editor, calls, content};

/// Each update replaces a call's output, so only the end of a long one is sent.
const MAX_LIVE_OUTPUT_BYTES: usize = 8 * 1024;

pub(crate) struct Updates {
    editor: Editor,
    session: Arc<Session>,
    /// An editor shows a new prompt by itself.
    is_replay: bool,
    /// What has been sent of the reply that the model is writing.
    thought: String,
    said: String,
    open: HashMap<String, OpenCall>,
}

struct OpenCall {
    tool: String,
    shown: ToolCall,
    output: String,
    question: Option<ApprovalId>,
}

impl Updates {
    pub(crate) fn new(editor: Editor, session: Arc<Session>) -> Self {
        let (thought, said, open) = Default::default();
        Self { editor, session, is_replay: false, thought, said, open }
    }

    pub(crate) fn replaying(editor: Editor, session: Arc<Session>) -> Self {
        Self { is_replay: true, ..Self::new(editor, session) }
    }

    /// The call that waits for this answer, as it would run.
    pub(crate) fn waiting_for(&self, question: &ApprovalId) -> Option<ToolCall> {
        let call = self.open.values().find(|call| call.question.as_ref() == Some(question))?;
        Some(call.shown.clone())
    }

    pub(crate) fn take(&mut self, update: Update) {
        match update {
            Update::Event(event) => self.event(&event),
            Update::Delta { parent_call, delta: Delta::CallOutput { call_id, text } } => {
                let id = id_of(parent_call.as_ref(), &call_id);
                let Some(OpenCall { output, .. }) = self.open.get_mut(&id) else { return };
                output.push_str(&text);
                output.drain(
                    ..output.ceil_char_boundary(output.len().saturating_sub(MAX_LIVE_OUTPUT_BYTES)),
                );
                let fields = ToolCallUpdateFields::new().content(vec![calls::verbatim(output)]);
                self.change(id, fields);
            }
            Update::Delta { parent_call: Some(_), .. } => {}
            Update::Delta { delta: Delta::Text { text }, .. } => self.say(&text),
            Update::Delta { delta: Delta::Reasoning { text }, .. } => self.think(&text),
            Update::Delta { delta: Delta::Retrying { reason, .. }, .. } => {
                (self.thought, self.said) = Default::default();
                self.remark(&format!("Asking the model again: {reason}"));
            }
        }
    }

    pub(crate) fn send(&self, update: SessionUpdate) {
        // It fails only once the editor has left, and then the run is cancelled.
        let _ = self.editor.send_notification(SessionNotification::new(self.session.id(), update));
    }

    fn event(&mut self, event: &Event) {
        let (parent, session) = (event.parent_call.as_ref(), Arc::clone(&self.session));
        match &event.body {
            EventBody::UserMessage {
                content,
                origin: MessageOrigin::Prompt | MessageOrigin::Steering,
            } if parent.is_none() && self.is_replay => {
                let chunks = content.iter().map(|part| ContentChunk::new(content::block(part)));
                chunks.for_each(|chunk| self.send(SessionUpdate::UserMessageChunk(chunk)));
            }
            EventBody::ModelReplied { reply } if parent.is_none() => self.finish(reply),
            EventBody::CallRequested { call_id, tool, arguments } => {
                let id = id_of(parent, call_id);
                let shown = calls::requested(id.clone(), tool, arguments, &session.workspace);
                self.send(SessionUpdate::ToolCall(shown.clone()));
                let (tool, output) = (tool.clone(), String::new());
                self.open.insert(id, OpenCall { tool, shown, output, question: None });
            }
            EventBody::CallRewritten { call_id, arguments } => {
                let id = id_of(parent, call_id);
                let Some(call) = self.open.get_mut(&id) else { return };
                call.shown = calls::requested(id, &call.tool, arguments, &session.workspace);
                let update = ToolCallUpdate::from(call.shown.clone());
                self.send(SessionUpdate::ToolCallUpdate(update));
            }
            EventBody::ApprovalRequested { question } => {
                let id = question.call_id.as_ref().map(|call| id_of(parent, call));
                if let Some(call) = id.and_then(|id| self.open.get_mut(&id)) {
                    call.question = Some(question.id.clone());
                }
            }
            EventBody::CallStarted { call_id } => {
                let fields = ToolCallUpdateFields::new().status(ToolCallStatus::InProgress);
                self.change(id_of(parent, call_id), fields);
            }
            EventBody::CallFinished { call_id, result, .. } => {
                let id = id_of(parent, call_id);
                self.open.remove(&id);
                self.change(id, calls::finished(result, &session.workspace));
                if let (None, Some(Detail::Todos { todos })) = (parent, &result.detail) {
                    self.send(SessionUpdate::Plan(calls::plan(todos)));
                }
            }
            EventBody::Warning { text } if !self.is_replay && session.mention(text) => {
                self.remark(&format!("Warning: {text}"));
            }
            _ => {}
        }
    }

    /// Sends what the deltas have left out, which in a replay is everything.
    fn finish(&mut self, reply: &Reply) {
        let reasoning = reply.blocks.iter().filter_map(|block| match block {
            Block::Reasoning { text, .. } => Some(text.as_str()),
            Block::Text { .. } | Block::ToolCall(_) => None,
        });
        let (thought, said) = (reasoning.collect::<String>(), reply.text());
        self.think(thought.strip_prefix(&self.thought).unwrap_or_default());
        self.say(said.strip_prefix(&self.said).unwrap_or_default());
        (self.thought, self.said) = Default::default();
    }

    fn think(&mut self, text: &str) {
        if !text.is_empty() {
            self.thought.push_str(text);
            self.send(SessionUpdate::AgentThoughtChunk(ContentChunk::new(text.into())));
        }
    }

    fn say(&mut self, text: &str) {
        if !text.is_empty() {
            self.said.push_str(text);
            self.send(SessionUpdate::AgentMessageChunk(ContentChunk::new(text.into())));
        }
    }

    /// Drover's own words, set apart from the model's.
    fn remark(&self, text: &str) {
        let quoted = format!("\n\n> {}\n\n", text.trim().replace('\n', "\n> "));
        self.send(SessionUpdate::AgentMessageChunk(ContentChunk::new(quoted.into())));
    }

    fn change(&self, id: String, fields: ToolCallUpdateFields) {
        self.send(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id, fields)));
    }
}

/// A call's id is unique only within its conversation, and a subagent has its own.
fn id_of(parent: Option<&CallId>, call: &CallId) -> String {
    parent.map_or_else(|| call.to_string(), |parent| format!("{parent}/{call}"))
}

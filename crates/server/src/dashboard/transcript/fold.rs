//! Makes entries of one thread's events.

use std::time::Duration;

use drover_protocol::{AgentId, Block, CallId, Event, EventBody, MessageOrigin, Reply, text_of};

use super::call::Call;
use super::entry::{Entry, Kind, Room};
use super::{files, notes};
use crate::dashboard::markdown;

pub(super) struct Fold {
    agent: AgentId,
    room: Room,
    pub entries: Vec<Entry>,
}

impl Fold {
    /// `events` begin with a step.
    pub(super) fn of(agent: &AgentId, room: Room, events: &[Event]) -> Self {
        let mut fold = Self { agent: agent.clone(), room, entries: Vec::new() };
        events.iter().for_each(|event| fold.take(event));
        fold
    }

    pub(super) fn take(&mut self, event: &Event) {
        self.amend(event);
        let mut room = self.room;
        if let Some(kind) = self.begun_by(event, &mut room) {
            let (agent, seq) = (self.agent.clone(), event.seq);
            self.entries.push(Entry { agent, seq, version: seq, at: event.at, room, kind });
        }
    }

    fn begun_by(&self, event: &Event, room: &mut Room) -> Option<Kind> {
        match &event.body {
            EventBody::UserMessage { content, origin } if *origin != MessageOrigin::System => {
                let label = match origin {
                    MessageOrigin::Steering => "Steering",
                    MessageOrigin::FollowUp => "From a hook",
                    MessageOrigin::Prompt | MessageOrigin::System => "Prompt",
                };
                let images = files::addresses(&self.agent, event.seq, content);
                Some(Kind::Message { label, text: room.plenty(&text_of(content)).into(), images })
            }
            EventBody::ModelReplied { reply } => said(reply, room),
            EventBody::CallRequested { call_id, tool, arguments } => {
                let mut call = Call::new(call_id, tool, event.parent_call.as_ref());
                call.set_arguments(arguments, room);
                Some(Kind::Call(Box::new(call)))
            }
            _ => notes::of(event, room).map(Kind::Note),
        }
    }

    /// Brings the entries that waited for this event up to date.
    fn amend(&mut self, event: &Event) {
        for Entry { kind, room, version, .. } in self.entries.iter_mut().filter(|it| it.is_open()) {
            let is = |call: &Call, id: &CallId| call.id == *id;
            match (kind, &event.body) {
                (Kind::Call(call), EventBody::CallRewritten { call_id, arguments })
                    if is(call, call_id) =>
                {
                    call.set_arguments(arguments, room);
                    call.remarks.push("rewritten by a hook".to_owned());
                }
                (Kind::Call(call), EventBody::CallStarted { call_id }) if is(call, call_id) => {
                    call.has_started = true;
                }
                (Kind::Call(call), EventBody::CallFinished { call_id, result, duration_ms })
                    if is(call, call_id) =>
                {
                    call.finish(result, Duration::from_millis(*duration_ms), room);
                    call.images = files::addresses(&self.agent, event.seq, &result.content);
                }
                // Its result, if it gets one, comes with the next run.
                (Kind::Call(call), EventBody::RunEnded { .. } | EventBody::RunSuspended) => {
                    call.has_started = false;
                }
                (Kind::Note(note), EventBody::ApprovalDecided { approval_id, decision })
                    if note.awaits.as_ref() == Some(approval_id) =>
                {
                    notes::decide(note, decision);
                }
                _ => continue,
            }
            *version = event.seq;
        }
    }
}

fn said(reply: &Reply, room: &mut Room) -> Option<Kind> {
    let reasoning = reply.blocks.iter().filter_map(|block| match block {
        Block::Reasoning { text, .. } => Some(text.as_str()),
        Block::Text { .. } | Block::ToolCall(_) => None,
    });
    let (reasoning, text) = (reasoning.collect::<Vec<_>>().join("\n\n"), reply.text());
    let [reasoning, text] = [room.plenty(&reasoning), room.plenty(&text)]
        .map(|text| (!text.is_empty()).then(|| markdown(text)));
    (reasoning.is_some() || text.is_some()).then_some(Kind::Reply { reasoning, text })
}

//! Decides what a client has yet to be told, from the log and the reply in progress.

use std::collections::HashSet;

use drover_engine::Progress;
use drover_protocol::{Block, CallId, Event, EventBody};
use jiff::Timestamp;

use super::position::{Position, Reply, Sent, Stage};
use super::view::{self, Live, StreamEvent, View};
use crate::wire::objects::Run;

pub(super) struct Teller<V> {
    pub view: V,
    pub position: Position,
    /// What waits to be written.
    pub out: Vec<StreamEvent>,
    /// The last event after which any earlier draft is stale.
    settled_seq: u64,
    running_calls: HashSet<CallId>,
}

impl<V: View> Teller<V> {
    pub(super) fn new(view: V, position: Position) -> Self {
        Self { view, position, out: Vec::new(), settled_seq: 0, running_calls: HashSet::new() }
    }

    /// Takes in an event that the client has already.
    pub(super) fn recall(&mut self, event: &Event) {
        self.note(event);
        self.view.event(event, None);
    }

    pub(super) fn event(&mut self, event: &Event, ended: Option<Run>) {
        if let (None, EventBody::ModelReplied { reply }) = (&event.parent_call, &event.body)
            && V::SPELLS_OUT_REPLIES
        {
            let reasoning = reply.blocks.iter().filter_map(|block| match block {
                Block::Reasoning { text, .. } => Some(text.as_str()),
                Block::Text { .. } | Block::ToolCall(_) => None,
            });
            self.reply(&reasoning.collect::<String>(), &reply.text(), Some(event.at));
        }
        let mut after = Position { seq: event.seq, pieces: 0, ..self.position };
        if self.note(event) {
            after.reply = Reply::default();
        }
        // A new attempt may be another process's, which numbers its output afresh.
        if matches!(event.body, EventBody::RunStarted { .. }) {
            after.output = 0;
        }
        let pieces = self.view.event(event, ended);
        let (count, sent) = (pieces.len() as u64, self.position.pieces);
        for (number, piece) in (1..).zip(pieces).filter(|(number, _)| *number > sent) {
            let within = Position { pieces: number, ..self.position };
            view::write(&mut self.out, Some(if number == count { &after } else { &within }), piece);
        }
        self.position = after;
    }

    pub(super) fn progress(&mut self, progress: &Progress) {
        // Otherwise one of the two is behind, and another change is on its way.
        if progress.seq != self.position.seq {
            return;
        }
        let draft = &progress.draft;
        let has_begun = !(draft.reasoning.is_empty() && draft.text.is_empty());
        if has_begun && draft.after_seq >= self.settled_seq {
            self.reply(&draft.reasoning, &draft.text, None);
        }
        for chunk in &progress.output {
            if chunk.number >= self.position.output && self.running_calls.contains(&chunk.call_id) {
                self.position.output = chunk.number + 1;
                self.live(Live::Output(&chunk.call_id, &chunk.text));
            }
        }
    }

    /// Returns whether the event ends the reply in progress.
    fn note(&mut self, event: &Event) -> bool {
        match (&event.parent_call, &event.body) {
            (None, EventBody::CallStarted { call_id }) => {
                self.running_calls.insert(call_id.clone());
            }
            (None, EventBody::CallFinished { call_id, .. }) => {
                self.running_calls.remove(call_id);
            }
            (None, EventBody::ModelReplied { .. } | EventBody::RunEnded { .. }) => {
                self.settled_seq = event.seq;
                return true;
            }
            _ => {}
        }
        false
    }

    /// Sends what is new in a reply. It is whole if it has been `stored`.
    fn reply(&mut self, reasoning: &str, text: &str, stored: Option<Timestamp>) {
        let sent = self.position.reply;
        // A second try may yet come to say what the first did.
        let reasoning_may_grow = text.is_empty() && sent.reasoning.is_longer_than(reasoning);
        if stored.is_none() && (reasoning_may_grow || sent.text.is_longer_than(text)) {
            return;
        }
        if sent.stage == Stage::Awaited {
            self.position.reply.stage = Stage::Reasoning;
            self.live(Live::ReplyBegan);
        }
        // Reasoning that is stored otherwise than it was streamed is no cause to repeat the text.
        let rest = sent.reasoning.rest(reasoning).or((!sent.text.is_empty()).then_some(""));
        let rest = rest.zip(sent.text.rest(text));
        let (new_reasoning, new_text) = rest.unwrap_or_else(|| {
            self.position.reply = Reply { stage: Stage::Reasoning, ..Reply::default() };
            self.live(Live::ReplyDropped { had_text: !sent.text.is_empty() });
            (reasoning, text)
        });
        if !new_reasoning.is_empty() {
            self.position.reply.reasoning = Sent::of(reasoning);
            self.live(Live::Reasoning(new_reasoning));
        }
        if self.position.reply.stage == Stage::Reasoning && (stored.is_some() || !text.is_empty()) {
            self.position.reply.stage = Stage::Speaking;
            if !self.position.reply.reasoning.is_empty() {
                self.live(Live::ReasoningEnded(stored.unwrap_or_else(Timestamp::now)));
            }
        }
        if !new_text.is_empty() {
            self.position.reply.text = Sent::of(text);
            self.live(Live::Text(new_text));
        }
    }

    fn live(&mut self, live: Live<'_>) {
        view::write(&mut self.out, Some(&self.position), self.view.live(live));
    }
}

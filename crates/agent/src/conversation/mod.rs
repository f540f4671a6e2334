//! Folds a log into what the model sees and what the loop must do next.

mod calls;
mod screenshots;
mod tally;

use std::sync::Arc;

use drover_model::{estimate_text_tokens, estimate_tokens};
use drover_protocol::{
    CallId, Event, EventBody, Message, MessageOrigin, Part, Purpose, Reply, ToolResult,
};

use self::calls::Calls;
pub(crate) use self::calls::OpenCall;
use self::tally::Tally;
use crate::repetition::Repetition;

const HIDDEN: &str = "[Output hidden to save room. Make the call again if you need it.]";

#[derive(Debug, Default)]
pub struct Conversation {
    instructions: Arc<str>,
    messages: Vec<Arc<Message>>,
    /// For each message, the event that added it.
    seqs: Vec<u64>,
    calls: Calls,
    /// Messages that came while calls were open. Providers want those calls' results first.
    held_back: Vec<Message>,
    /// What the provider counted at the last step, and how many messages that covered.
    counted: Option<(u64, usize)>,
    repetition: Repetition,
    pub(crate) tally: Tally,
}

/// The tokens in the next request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Size {
    /// The provider's last count, with an estimate for what came after it.
    pub(crate) likely: u64,
    /// No less than our own estimate: a server that drops input in silence counts too few.
    pub(crate) cautious: u64,
}

impl Conversation {
    /// Takes in the next event. It must be this conversation's, and not a subagent's.
    pub fn apply(&mut self, event: &Event) {
        match &event.body {
            EventBody::Instructions { text } => {
                self.instructions = text.as_str().into();
                self.counted = None;
            }
            EventBody::UserMessage { content, origin } => {
                if matches!(origin, MessageOrigin::Prompt | MessageOrigin::Steering) {
                    self.repetition = Repetition::default();
                }
                let message = Message::User(content.clone());
                match *origin == MessageOrigin::System && self.calls.open().next().is_some() {
                    true => self.held_back.push(message),
                    false => self.push(event.seq, message),
                }
            }
            EventBody::MessageScreened { message_seq, allowed: false } => {
                if let Ok(index) = self.seqs.binary_search(message_seq) {
                    self.seqs.remove(index);
                    self.messages.remove(index);
                }
            }
            EventBody::ModelUsed { purpose: Purpose::Step, spend, .. } => {
                self.counted = Some((spend.usage.prompt_tokens(), self.messages.len()));
            }
            EventBody::ModelReplied { reply } => {
                if self.tally.has_screenshots && screenshots::thin_out(&mut self.messages) {
                    self.counted = None;
                }
                self.push(event.seq, Message::Assistant(reply.clone()));
            }
            EventBody::CallFinished { call_id, result, .. } => {
                if let Some(call) = self.calls.open().find(|call| call.id == *call_id) {
                    self.repetition.note(call, result);
                }
            }
            EventBody::OutputHidden { through } => self.hide_output(*through),
            EventBody::Summarised { summary, through } => {
                let replaced = self.seqs.partition_point(|seq| seq <= through);
                let summary = Arc::new(Message::User(vec![Part::text(summary)]));
                self.messages.splice(..replaced, [summary]);
                self.seqs.splice(..replaced, [*through]);
                self.counted = None;
            }
            EventBody::RunEnded { .. } => self.repetition = Repetition::default(),
            _ => {}
        }
        self.tally.apply(event);
        self.calls.apply(event);
        for (call_id, result) in self.calls.take_if_settled() {
            self.push(event.seq, Message::Tool { call_id, result });
        }
        if self.calls.open().next().is_none() {
            for message in std::mem::take(&mut self.held_back) {
                self.push(event.seq, message);
            }
        }
    }

    /// The last message, if it is a reply that calls no tool.
    pub fn last_word(&self) -> Option<&Reply> {
        match self.messages.last().map(Arc::as_ref) {
            Some(Message::Assistant(reply)) if self.calls.open().next().is_none() => Some(reply),
            _ => None,
        }
    }

    /// The events that end each open call without running it.
    pub fn abandon_calls(&self) -> Vec<EventBody> {
        let end = |call: &OpenCall| EventBody::CallFinished {
            call_id: call.id.clone(),
            result: call.interrupted(),
            duration_ms: 0,
        };
        self.calls.open().map(end).collect()
    }

    /// Whether there is a prompt to work on, and no hook has blocked it.
    pub fn has_task(&self) -> bool {
        !self.tally.requests.is_empty()
    }

    pub(crate) fn instructions(&self) -> Arc<str> {
        Arc::clone(&self.instructions)
    }

    /// What the model said in its latest reply.
    pub(crate) fn latest_text(&self) -> String {
        let latest = self.messages.iter().rev().find_map(|message| match &**message {
            Message::Assistant(reply) => Some(reply.text()),
            Message::User(_) | Message::Tool { .. } => None,
        });
        latest.unwrap_or_default()
    }

    pub(crate) fn open_calls(&self) -> Vec<OpenCall> {
        self.calls.open().cloned().collect()
    }

    /// The event that started an open call.
    pub(crate) fn started_at(&self, id: &CallId) -> Option<u64> {
        self.calls.open().find(|call| call.id == *id)?.started_at
    }

    pub(crate) fn messages(&self) -> &[Arc<Message>] {
        &self.messages
    }

    /// The event that added the message at `index`.
    pub(crate) fn seq_of(&self, index: usize) -> u64 {
        self.seqs.get(index).copied().unwrap_or_default()
    }

    pub(crate) fn size(&self, tool_tokens: u64) -> Size {
        let from = |skipped| -> u64 {
            self.messages.iter().skip(skipped).map(|message| estimate_tokens(message)).sum()
        };
        let estimate = tool_tokens + estimate_text_tokens(&self.instructions) + from(0);
        let counted = self.counted.map(|(tokens, covered)| tokens.saturating_add(from(covered)));
        let likely = counted.unwrap_or(estimate);
        Size { likely, cautious: likely.max(estimate) }
    }

    pub(crate) fn repetition(&self) -> &Repetition {
        &self.repetition
    }

    fn push(&mut self, seq: u64, message: Message) {
        self.messages.push(Arc::new(message));
        self.seqs.push(seq);
    }

    fn hide_output(&mut self, through: u64) {
        let old = self.seqs.partition_point(|seq| *seq <= through);
        for message in self.messages.iter_mut().take(old) {
            if let Some(hidden) = without_output(message) {
                *message = Arc::new(hidden);
            }
        }
        self.counted = None;
    }
}

/// What `message` becomes when it is hidden, if it is output long enough to be worth hiding.
pub(crate) fn without_output(message: &Message) -> Option<Message> {
    const WORTH_HIDING: u64 = 60;
    match message {
        Message::Tool { call_id, result } if estimate_tokens(message) > WORTH_HIDING => {
            let result = ToolResult::new(result.status, HIDDEN);
            Some(Message::Tool { call_id: call_id.clone(), result })
        }
        _ => None,
    }
}

//! What is happening on an agent right now. Followers see the latest state and read the rest from
//! the store, so a slow one costs nothing.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use drover_protocol::{AgentId, CallId, Delta, EventBody, Update};
use tokio::sync::watch;

use crate::lock;

const KEPT_OUTPUTS: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// The latest event that this process knows of, or 0.
    pub seq: u64,
    pub draft: Draft,
    /// The last few pieces that commands have printed.
    pub output: VecDeque<Output>,
}

/// The reply that the model is writing, so far.
#[derive(Clone, Debug, Default)]
pub struct Draft {
    /// It will be the agent's own first reply after this event.
    pub after_seq: u64,
    /// How often it was dropped and begun again.
    pub tries: u32,
    pub reasoning: String,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Output {
    /// From 1. A gap stands for pieces that were not kept.
    pub number: u64,
    pub call_id: CallId,
    pub text: String,
}

#[derive(Default)]
pub(crate) struct Feeds(pub(crate) Mutex<HashMap<AgentId, watch::Sender<Progress>>>);

impl Feeds {
    pub(crate) fn of(&self, agent: &AgentId) -> watch::Sender<Progress> {
        lock(&self.0).entry(agent.clone()).or_default().clone()
    }

    /// Tells followers to look at the store again, where `seq` is the latest event or 0.
    pub(crate) fn poke(&self, agent: &AgentId, seq: u64) {
        if let Some(feed) = lock(&self.0).get(agent) {
            feed.send_modify(|progress| progress.seq = progress.seq.max(seq));
        }
    }

    pub(crate) fn forget_unused(&self) {
        lock(&self.0).retain(|_, feed| feed.receiver_count() > 0 || feed.sender_count() > 1);
    }
}

impl Progress {
    /// Returns whether anything changed. Only the agent's own deltas count, not its subagents'.
    pub fn take_in(&mut self, update: &Update) -> bool {
        let delta = match update {
            Update::Event(event) => {
                self.seq = self.seq.max(event.seq);
                let starts_afresh = matches!(
                    event.body,
                    EventBody::RunStarted { .. }
                        | EventBody::ModelReplied { .. }
                        | EventBody::RunSuspended
                        | EventBody::RunEnded { .. }
                );
                if starts_afresh && event.parent_call.is_none() {
                    self.draft = Draft { after_seq: event.seq, ..Draft::default() };
                }
                return true;
            }
            Update::Delta { parent_call: Some(_), .. } => return false,
            Update::Delta { delta, .. } => delta,
        };
        match delta {
            Delta::Text { text } => self.draft.text.push_str(text),
            Delta::Reasoning { text } => self.draft.reasoning.push_str(text),
            Delta::Retrying { .. } => {
                let Draft { after_seq, tries, .. } = self.draft;
                self.draft = Draft { after_seq, tries: tries + 1, ..Draft::default() };
            }
            Delta::CallOutput { call_id, text } => {
                self.add_output(0, call_id.clone(), text.clone());
            }
        }
        true
    }

    /// After `skipped` pieces that this process never had.
    pub(crate) fn add_output(&mut self, skipped: u64, call_id: CallId, text: String) {
        let number = self.output.back().map_or(0, |last| last.number) + skipped + 1;
        self.output.push_back(Output { number, call_id, text });
        if self.output.len() > KEPT_OUTPUTS {
            self.output.pop_front();
        }
    }
}

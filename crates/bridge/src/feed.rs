//! The envelopes of one run. Clients read them at their own pace, and can come back for more.

use std::time::Duration;

use drover_protocol::{AgentId, RunId};
use futures_util::{Stream, stream};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::BridgeError;
use crate::wire::{RunResult, RunStreamDone, RunStreamMessage, RunStreamResult};

const KEEPALIVE: Duration = Duration::from_secs(15);

/// What a client wants beside `sdkMessage`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Wants {
    pub deltas: bool,
    pub steps: bool,
}

#[derive(Clone)]
pub(crate) struct Feed {
    pub agent: AgentId,
    pub run: RunId,
    /// As the run's `Send` had it.
    pub wants: Wants,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    envelopes: Vec<RunStreamMessage>,
    end: Option<Result<RunResult, BridgeError>>,
}

pub(crate) struct Reader {
    state: watch::Receiver<State>,
    next: usize,
    pub wants: Wants,
}

/// An offset is a place in a feed and then, for when the feed is gone, an event's id.
pub(crate) fn split_offset(offset: &str) -> Option<(usize, &str)> {
    let (index, event_id) = offset.split_once('.')?;
    Some((index.parse().ok()?, event_id))
}

impl Feed {
    pub(crate) fn new(agent: AgentId, run: RunId, wants: Wants) -> Self {
        Self { agent, run, wants, state: watch::Sender::default() }
    }

    pub(crate) fn push(&self, event_id: &str, envelope: RunStreamMessage) {
        self.state.send_modify(|state| {
            let offset = Some(format!("{}.{event_id}", state.envelopes.len()));
            state.envelopes.push(RunStreamMessage { offset, ..envelope });
        });
    }

    pub(crate) fn end(&self, end: Result<RunResult, BridgeError>) {
        self.state.send_modify(|state| state.end = Some(end));
    }

    pub(crate) async fn abandoned(&self) {
        self.state.closed().await;
    }

    pub(crate) fn read(&self) -> Reader {
        Reader { state: self.state.subscribe(), next: 0, wants: self.wants }
    }

    /// `None` if the offset is another feed's, or if this one has lost its run.
    pub(crate) fn read_after(&self, offset: Option<&str>) -> Option<Reader> {
        let state = self.state.borrow();
        let next = match offset {
            _ if matches!(state.end, Some(Err(_))) => return None,
            None => 0,
            Some(offset) => {
                let (index, _) = split_offset(offset)?;
                state.envelopes.get(index).filter(|it| it.offset.as_deref() == Some(offset))?;
                index + 1
            }
        };
        Some(Reader { next, ..self.read() })
    }
}

impl Reader {
    pub(crate) async fn result(&mut self) -> Result<RunResult, BridgeError> {
        let ended = self.state.wait_for(|state| state.end.is_some()).await;
        ended.ok().and_then(|state| state.end.clone()).unwrap_or_else(|| Err(lost()))
    }

    /// The turns so far. A steering message opens a new one.
    pub(crate) fn conversation(&self) -> Value {
        let mut turns: Vec<(Value, Vec<Value>)> = Vec::new();
        for envelope in &self.state.borrow().envelopes {
            let update = envelope.interaction_update.as_ref();
            if let Some(message) = update.and_then(|it| it.update.get("userMessage")) {
                turns.push((json!({"text": message["text"]}), Vec::new()));
            } else if let Some((step, (_, steps))) = envelope.step.as_ref().zip(turns.last_mut()) {
                steps.push(step.step.clone());
            }
        }
        let turn = |(message, steps): (Value, Vec<Value>)| json!({"type": "agentConversationTurn", "turn": {"userMessage": message, "steps": steps}});
        turns.into_iter().map(turn).collect()
    }

    pub(crate) fn into_stream(self) -> impl Stream<Item = Result<RunStreamMessage, BridgeError>> {
        stream::unfold((Some(self), None), |(reader, done)| async move {
            let Some(mut reader) = reader else {
                return Some((
                    Ok(RunStreamMessage { done: Some(done?), ..Default::default() }),
                    (None, None),
                ));
            };
            let envelope = reader.next().await;
            let rest = match envelope.as_ref().map(|it| it.result.as_deref()) {
                Ok(None) => (Some(reader), None),
                Ok(Some(RunStreamResult { agent_id, run_id, .. })) => (
                    None,
                    Some(RunStreamDone { agent_id: agent_id.clone(), run_id: run_id.clone() }),
                ),
                Err(_) => (None, None),
            };
            Some((envelope, rest))
        })
    }

    async fn next(&mut self) -> Result<RunStreamMessage, BridgeError> {
        let waiting = async {
            loop {
                if let Some(envelope) = self.ready() {
                    return envelope;
                }
                self.state.changed().await.map_err(|_| lost())?;
            }
        };
        timeout(KEEPALIVE, waiting).await.unwrap_or_else(|_| Ok(RunStreamMessage::default()))
    }

    fn ready(&mut self) -> Option<Result<RunStreamMessage, BridgeError>> {
        let state = self.state.borrow_and_update();
        while let Some(envelope) = state.envelopes.get(self.next) {
            self.next += 1;
            if envelope.sdk_message.is_some()
                || envelope.interaction_update.is_some() && self.wants.deltas
                || envelope.step.is_some() && self.wants.steps
            {
                return Some(Ok(envelope.clone()));
            }
        }
        Some(state.end.clone()?.map(|result| {
            let RunResult { agent_id, run_id, status, error_code, .. } = result.clone();
            let result = RunStreamResult { agent_id, run_id, status, error_code, result };
            RunStreamMessage { result: Some(Box::new(result)), ..RunStreamMessage::default() }
        }))
    }
}

fn lost() -> BridgeError {
    BridgeError::internal("the bridge stopped following the run")
}

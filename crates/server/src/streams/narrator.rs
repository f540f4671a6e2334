//! The stream of a run that no server holds, with the events that a server would send.

use drover_engine::Progress;
use drover_protocol::{Event, EventBody};
use drover_store::RunRecord;

use super::compatible::Compatible;
use super::position::{Position, digest};
use super::teller::Teller;
use super::view::StreamEvent;
use crate::wire::objects::Run;

pub struct Narrator(Teller<Compatible>);

impl Narrator {
    /// `None` if `after` is not the id of an event of this run's stream.
    pub fn new(run: &RunRecord, after: Option<&str>) -> Option<Self> {
        let (stream, seq) = (digest(run.id.as_str()), run.first_seq.saturating_sub(1));
        let position = match after {
            Some(id) => Position::parse(id).filter(|it| it.stream == stream && it.seq >= seq)?,
            None => Position { stream, seq, ..Position::default() },
        };
        Some(Self(Teller::new(Compatible::of_run(run.agent_id.clone()), position)))
    }

    /// Takes each of the run's events in order, from its first. For the last, `run` has ended.
    pub fn event(&mut self, event: &Event, run: &RunRecord) {
        if event.seq <= self.0.position.seq {
            return self.0.recall(event);
        }
        let has_ended = matches!(event.body, EventBody::RunEnded { .. });
        self.0.event(event, has_ended.then(|| Run::of(run, &[])));
    }

    pub fn progress(&mut self, progress: &Progress) {
        self.0.progress(progress);
    }

    /// What there is to tell since the last call.
    pub fn take(&mut self) -> Vec<StreamEvent> {
        std::mem::take(&mut self.0.out)
    }
}

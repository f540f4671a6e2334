//! What a wire format has to supply to be streamed.

use std::fmt::Write;

use drover_protocol::{CallId, Event};
use drover_store::RunRecord;
use jiff::Timestamp;
use serde_json::Value;

use super::position::Position;
use crate::wire::objects::Run;

/// One server-sent event.
pub(super) struct Frame(pub &'static str, pub Value);

/// Frames that share an id and are written together.
pub(super) type Piece = Vec<Frame>;

/// Progress that the log does not hold, or not yet.
pub(super) enum Live<'a> {
    ReplyBegan,
    Reasoning(&'a str),
    ReasoningEnded(Timestamp),
    Text(&'a str),
    /// The model was asked again, and what has been sent is not a part of its new reply.
    ReplyDropped {
        had_text: bool,
    },
    Output(&'a CallId, &'a str),
}

pub(super) trait View: Send + 'static {
    /// Whether a stored reply is sent as text, rather than within its event.
    const SPELLS_OUT_REPLIES: bool;

    /// What every connection begins with, given the run that it is about.
    fn opening(&mut self, run: &RunRecord) -> Piece;

    /// An event must give the same pieces at each reading. `ended` comes with a run's last.
    fn event(&mut self, event: &Event, ended: Option<Run>) -> Vec<Piece>;

    fn live(&mut self, live: Live<'_>) -> Piece;

    /// What comes before `done` when an agent's stream ends because it is archived.
    fn archived(&mut self) -> Piece;
}

/// One event of a stream, with the id after which a client can resume.
#[derive(Clone, Debug)]
pub struct StreamEvent {
    pub id: Option<String>,
    pub name: String,
    pub data: Value,
}

pub(super) fn write(out: &mut Vec<StreamEvent>, id: Option<&Position>, piece: Piece) {
    out.extend(piece.into_iter().map(|Frame(name, data)| StreamEvent {
        id: id.map(Position::to_string),
        name: name.to_owned(),
        data,
    }));
}

/// Some clients need exactly these line feeds and spaces.
pub(super) fn render(events: Vec<StreamEvent>) -> String {
    let mut text = String::new();
    for StreamEvent { id, name, data } in events {
        if let Some(id) = id {
            let _ = writeln!(text, "id: {id}");
        }
        let _ = write!(text, "event: {name}\ndata: {data}\n\n");
    }
    text
}

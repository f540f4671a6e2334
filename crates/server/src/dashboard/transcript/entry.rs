//! One item of a transcript.

use askama::Template;
use drover_protocol::{AgentId, ApprovalId};
use jiff::Timestamp;

use super::call::Call;
use crate::dashboard::{Html, show};

#[derive(Template)]
#[template(path = "transcript/entry.html")]
pub(super) struct Entry {
    pub agent: AgentId,
    /// The event that began it, which is its place among the others.
    pub seq: u64,
    /// The last event that changed it.
    pub version: u64,
    pub at: Timestamp,
    pub room: Room,
    pub kind: Kind,
}

pub(super) enum Kind {
    Message { label: &'static str, text: String, images: Vec<String> },
    Reply { reasoning: Option<Html>, text: Option<Html> },
    Call(Box<Call>),
    Note(Note),
}

/// Something that happened beside the conversation.
#[derive(Default)]
pub(super) struct Note {
    pub icon: &'static str,
    /// A class: `ok`, `warn`, `bad` or none.
    pub tone: &'static str,
    pub text: String,
    /// A command, a host or a place, which follows the text.
    pub subject: String,
    pub link: Option<String>,
    /// A second line.
    pub remark: String,
    /// It is folded away.
    pub body: Option<Html>,
    /// Set until the question is decided.
    pub awaits: Option<ApprovalId>,
}

/// How much of each long text an entry shows, and whether it has left any out.
#[derive(Clone, Copy)]
pub(super) struct Room {
    is_limited: bool,
    pub has_cut: bool,
}

impl Room {
    pub(super) const USUAL: Self = Self { is_limited: true, has_cut: false };
    pub(super) const ALL: Self = Self { is_limited: false, has_cut: false };

    /// For what is folded away, and seldom read.
    pub(super) fn little<'a>(&mut self, text: &'a str) -> &'a str {
        self.start_of(text, 40, 3000)
    }

    /// For what a person or the model has said.
    pub(super) fn plenty<'a>(&mut self, text: &'a str) -> &'a str {
        self.start_of(text, 400, 24_000)
    }

    pub(super) fn some_of<'a, T>(&mut self, items: &'a [T], count: usize) -> &'a [T] {
        let some = items.get(..count).filter(|_| self.is_limited).unwrap_or(items);
        self.has_cut |= some.len() < items.len();
        some
    }

    fn start_of<'a>(&mut self, text: &'a str, lines: usize, bytes: usize) -> &'a str {
        let text = text.trim_end();
        if !self.is_limited {
            return text;
        }
        let start = &text[..text.floor_char_boundary(bytes)];
        let start = start.match_indices('\n').nth(lines - 1).map_or(start, |(at, _)| &start[..at]);
        self.has_cut |= start.len() < text.len();
        start
    }
}

impl Entry {
    /// Whether a later event is to change it.
    pub(super) fn is_open(&self) -> bool {
        match &self.kind {
            Kind::Call(call) => !call.has_ended,
            Kind::Note(note) => note.awaits.is_some(),
            Kind::Message { .. } | Kind::Reply { .. } => false,
        }
    }
}

impl Note {
    pub(super) fn new(icon: &'static str, tone: &'static str, text: impl Into<String>) -> Self {
        Self { icon, tone, text: text.into(), ..Self::default() }
    }

    pub(super) fn about(self, subject: impl Into<String>) -> Self {
        Self { subject: subject.into(), ..self }
    }
}

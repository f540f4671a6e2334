//! What a service offers, known without any credentials. Bots are checked against this.

pub struct Service {
    /// As in `[github]`, `/hooks/github` and `github.pr_opened`.
    pub name: &'static str,
    pub kind: ServiceKind,
    pub events: &'static [EventKind],
    /// The tools that work with it.
    pub tools: &'static [&'static str],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServiceKind {
    /// Its places are repositories.
    Forge,
    /// Its places are channels.
    Chat,
    /// Its places are teams, projects or services.
    Tracker,
}

impl Service {
    /// Whether repeats of the event share a run. Somebody waits for an answer to each comment.
    pub fn folds(&self, event: &EventKind) -> bool {
        self.kind == ServiceKind::Tracker && !event.name.ends_with(".comment")
    }
}

pub struct EventKind {
    /// With the service: `github.pr_opened`.
    pub name: &'static str,
    pub description: &'static str,
    pub filters: &'static [Filter],
    /// The keys that a trigger's `when` may have, each with its values if they are few.
    pub facts: &'static [(&'static str, &'static [&'static str])],
    /// Whether it is somebody's message. By default only members wake a bot with one.
    pub is_message: bool,
    /// Whether it makes the work on an earlier head pointless.
    pub supersedes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    Channels,
    Projects,
    Paths,
    Base,
    Branches,
    Authors,
    Labels,
    /// `keywords` and `regex`.
    Text,
}

//! What the loop and the hooks remember of a conversation, beside its messages.

use std::collections::BTreeSet;

use drover_protocol::{CallId, Detail, Event, EventBody, MessageOrigin, StopReason, Todo, text_of};

/// Providers limit how many tools a request may offer.
const MAX_LOADED_TOOLS: usize = 80;

#[derive(Debug, Default)]
pub(crate) struct Tally {
    /// The last prompt and the steering since, with their events.
    pub(crate) requests: Vec<(u64, String)>,
    /// A person's messages that neither hooks nor the model have seen.
    pub(crate) unscreened: Vec<(u64, MessageOrigin, String)>,
    pub(crate) todos: Vec<Todo>,
    pub(crate) loaded_tools: Vec<String>,
    /// The files of the rules and skills that the model can still see, with their events.
    pub(crate) guidance: Vec<(u64, String)>,
    /// The calls whose subagents have yet to report.
    pub(crate) awaited: Vec<CallId>,
    pub(crate) modified_files: BTreeSet<String>,
    pub(crate) has_screenshots: bool,
    pub(crate) calls: u64,
    pub(crate) compactions: u32,
    /// Since a person last spoke.
    pub(crate) follow_ups: u32,
    /// How many of the latest replies were empty or incomplete.
    pub(crate) unusable_replies: u32,
}

impl Tally {
    pub(super) fn apply(&mut self, event: &Event) {
        match &event.body {
            EventBody::UserMessage { origin: MessageOrigin::System, .. } => {}
            EventBody::UserMessage { origin: MessageOrigin::FollowUp, .. } => self.follow_ups += 1,
            EventBody::UserMessage { content, origin } => {
                if *origin == MessageOrigin::Prompt {
                    self.requests.clear();
                }
                self.requests.push((event.seq, text_of(content)));
                self.unscreened.push((event.seq, *origin, text_of(content)));
                (self.follow_ups, self.unusable_replies) = (0, 0);
            }
            EventBody::MessageScreened { message_seq, allowed } => {
                self.unscreened.retain(|(seq, ..)| seq != message_seq);
                self.requests.retain(|(seq, _)| *allowed || seq != message_seq);
            }
            EventBody::ModelReplied { reply } => {
                let has_content =
                    reply.tool_calls().next().is_some() || !reply.text().trim().is_empty();
                let usable = reply.stop == StopReason::Complete && has_content;
                self.unusable_replies = if usable { 0 } else { self.unusable_replies + 1 };
                self.unscreened.clear();
            }
            EventBody::CallFinished { call_id, result, .. } => {
                self.calls += 1;
                result.detail.iter().for_each(|detail| self.note(call_id, detail));
            }
            EventBody::GuidanceShown { files } => {
                self.guidance.retain(|(_, file)| !files.contains(file));
                self.guidance.extend(files.iter().map(|file| (event.seq, file.clone())));
            }
            EventBody::SubagentReported { call_id } => self.awaited.retain(|id| id != call_id),
            EventBody::OutputHidden { through } | EventBody::Summarised { through, .. } => {
                self.guidance.retain(|(seq, _)| seq > through);
                self.compactions += 1;
            }
            EventBody::RunEnded { .. } => self.unusable_replies = 0,
            _ => {}
        }
    }

    /// What the person asked for, in their own words.
    pub(crate) fn request(&self) -> String {
        self.requests.iter().map(|(_, text)| text.as_str()).collect::<Vec<_>>().join("\n\n")
    }

    fn note(&mut self, call_id: &CallId, detail: &Detail) {
        match detail {
            Detail::Todos { todos } => self.todos.clone_from(todos),
            Detail::FilesChanged { changes } => {
                self.modified_files.extend(changes.iter().map(|change| change.path.clone()));
            }
            Detail::ToolsLoaded { names } => {
                for name in names {
                    if !self.loaded_tools.contains(name) {
                        self.loaded_tools.push(name.clone());
                    }
                }
                let excess = self.loaded_tools.len().saturating_sub(MAX_LOADED_TOOLS);
                self.loaded_tools.drain(..excess);
            }
            Detail::Screenshot { .. } => self.has_screenshots = true,
            Detail::Subagent { background: true, .. } => self.awaited.push(call_id.clone()),
            Detail::Subagent { .. }
            | Detail::Command { .. }
            | Detail::FileRead { .. }
            | Detail::Stubbed => {}
        }
    }
}

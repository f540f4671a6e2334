//! Picks out of an agent's events what a person wants to read.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use drover_protocol::{
    ApprovalId, CallId, Event, EventBody, HookVerdict, MessageOrigin, Outcome, Part, Subject,
    text_of,
};

use super::call::{Call, path_of};
use super::{Entry, question, units};

#[derive(Default)]
pub(crate) struct Transcript {
    /// The agent's own, under `None`, and each subagent's, under the call that started it.
    threads: HashMap<Option<CallId>, Thread>,
    /// The number of the latest subagent.
    subagents: usize,
    /// Whether the run has logged nothing but warnings yet.
    starting: bool,
    start_up_warnings: HashSet<String>,
}

#[derive(Default)]
struct Thread {
    /// The number of this subagent, after that of the one that started it. Empty for the agent.
    lineage: Vec<usize>,
    open_calls: HashMap<CallId, Call>,
    questions: HashMap<ApprovalId, Subject>,
    /// A reply without calls. It is the answer, which is shown apart, unless the run goes on.
    last_word: Option<String>,
}

impl Transcript {
    pub(crate) fn entries(&mut self, event: &Event) -> Vec<Entry> {
        if self.repeats_a_warning(&event.body) {
            return Vec::new();
        }
        let thread = self.threads.entry(event.parent_call.clone()).or_insert_with(|| {
            // A subagent that an earlier process started has no number yet.
            let lineage = event.parent_call.iter().map(|_| next(&mut self.subagents));
            Thread { lineage: lineage.collect(), ..Thread::default() }
        });
        let (entries, lineage) = (thread.entries(&event.body), thread.lineage.clone());
        if let EventBody::CallRequested { call_id, tool, .. } = &event.body
            && let Some(call) = thread.open_calls.get_mut(call_id).filter(|_| tool == "task")
        {
            let number = next(&mut self.subagents);
            call.subagent = Some(number);
            let child = Thread { lineage: [&lineage[..], &[number]].concat(), ..Thread::default() };
            self.threads.insert(Some(path_of(event.parent_call.as_ref(), call_id)), child);
        }
        let nest = |entry| match entry {
            _ if lineage.is_empty() => Some(entry),
            Entry::Warning(_) => Some(entry),
            // The call that started it shows the prompt.
            Entry::Prompt(_) => None,
            _ => Some(Entry::Nested { lineage: lineage.clone(), entry: Box::new(entry) }),
        };
        entries.into_iter().filter_map(nest).collect()
    }

    /// Each turn of a conversation starts with the same warnings.
    fn repeats_a_warning(&mut self, body: &EventBody) -> bool {
        if let EventBody::Warning { text } = body {
            return self.starting && !self.start_up_warnings.insert(text.clone());
        }
        self.starting = matches!(body, EventBody::RunStarted { .. });
        false
    }
}

impl Thread {
    fn entries(&mut self, body: &EventBody) -> Vec<Entry> {
        let mut entries = Vec::new();
        match body {
            EventBody::UserMessage { content, origin } => {
                entries.extend(self.last_word.take().map(Entry::Said));
                entries.push(message(content, *origin));
            }
            EventBody::MessageScreened { allowed: false, .. } => {
                entries.push(aside("hook", "A hook kept that message from the model.".to_owned()));
            }
            EventBody::ModelReplied { reply } => {
                entries.extend(self.last_word.take().map(Entry::Said));
                let text = Some(reply.text()).filter(|text| !text.trim().is_empty());
                match reply.tool_calls().next() {
                    Some(_) => entries.extend(text.map(Entry::Said)),
                    None => self.last_word = text,
                }
            }
            EventBody::CallRequested { call_id, tool, arguments } => {
                self.open_calls.insert(call_id.clone(), Call::new(tool, arguments));
            }
            EventBody::CallRewritten { call_id, arguments } => {
                if let Some(call) = self.open_calls.get_mut(call_id) {
                    let text = format!("A hook rewrote the call {} {}", call.tool, call.subject);
                    entries.push(aside("hook", text));
                    call.subject = Call::new(&call.tool, arguments).subject;
                }
            }
            EventBody::ApprovalRequested { question } => {
                self.questions.insert(question.id.clone(), question.subject.clone());
            }
            EventBody::ApprovalDecided { approval_id, decision } => {
                let subject = self.questions.remove(approval_id);
                entries.push(aside("approval", question::decided(subject.as_ref(), decision)));
            }
            EventBody::CallStarted { call_id } => {
                entries.extend(self.open_calls.get(call_id).cloned().map(Entry::Started));
            }
            EventBody::CallFinished { call_id, result, duration_ms } => {
                let (result, took) = (result.clone(), Duration::from_millis(*duration_ms));
                entries.push(match self.open_calls.remove(call_id) {
                    Some(call) => Entry::Finished { call, result, took },
                    None => Entry::Note("A call from before was left unfinished.".to_owned()),
                });
            }
            EventBody::GuidanceShown { files } => {
                let files: Vec<_> = files.iter().map(|it| units::folder(Path::new(it))).collect();
                entries.push(aside("rules", format!("Showed the model {}", files.join(", "))));
            }
            EventBody::HookRan { event, hook, verdict, duration_ms } => {
                entries.push(hook_ran(event, hook, *verdict, *duration_ms));
            }
            EventBody::ConnectionRefused { reason, .. } => {
                entries.push(Entry::Warning(reason.clone()));
            }
            EventBody::OutputHidden { .. } => {
                entries.push(Entry::Note("Hid old tool output to make room.".to_owned()));
            }
            EventBody::Summarised { .. } => {
                entries.push(Entry::Note("Summarised the conversation to make room.".to_owned()));
            }
            EventBody::Warning { text } => entries.push(Entry::Warning(text.clone())),
            EventBody::WorkspaceStep { text } => entries.push(Entry::Note(text.clone())),
            EventBody::BranchPushed { branch } => {
                entries
                    .push(Entry::Note(format!("Pushed {} to {}.", branch.name, branch.repo_url)));
            }
            EventBody::EffectMade { effect, landed, .. } => {
                entries.push(Entry::Note(super::effect::made(effect, landed.as_ref())));
            }
            EventBody::ControlTaken { by } => {
                entries.push(Entry::Note(format!("{by} took control of the desktop.")));
            }
            EventBody::ControlReturned { by, lapsed } => entries.push(Entry::Note(match lapsed {
                true => format!("{by} no longer has control of the desktop."),
                false => format!("{by} handed the desktop back."),
            })),
            EventBody::RunSuspended => {
                entries.push(Entry::Note("The run is suspended.".to_owned()))
            }
            EventBody::RunEnded { outcome } => {
                let unfinished = !matches!(outcome, Outcome::Finished { .. });
                entries.extend(self.last_word.take().filter(|_| unfinished).map(Entry::Said));
            }
            EventBody::RunStarted { .. }
            | EventBody::Instructions { .. }
            | EventBody::MessageScreened { allowed: true, .. }
            | EventBody::SubagentReported { .. }
            | EventBody::ArtifactTagged { .. }
            | EventBody::ModelUsed { .. } => {}
        }
        entries
    }
}

fn next(counter: &mut usize) -> usize {
    *counter += 1;
    *counter
}

fn aside(tag: &'static str, text: String) -> Entry {
    Entry::Aside { tag, text, routine: false }
}

fn hook_ran(event: &str, hook: &str, verdict: HookVerdict, duration_ms: u64) -> Entry {
    let (did, routine) = match verdict {
        HookVerdict::Allow => ("ran", true),
        HookVerdict::Ask => ("asked for approval", false),
        HookVerdict::Deny => ("objected", false),
        // The warning that follows says how.
        HookVerdict::Failed => ("failed", true),
    };
    let took = units::duration(Duration::from_millis(duration_ms));
    Entry::Aside { tag: "hook", text: format!("The {event} hook {did} ({hook}, {took})"), routine }
}

fn message(content: &[Part], origin: MessageOrigin) -> Entry {
    let text = match content.iter().filter(|part| matches!(part, Part::Image(_))).count() {
        0 => text_of(content),
        images => format!("{} [{}]", text_of(content), units::counted(images, "image")),
    };
    match origin {
        MessageOrigin::Prompt => Entry::Prompt(text),
        MessageOrigin::Steering => Entry::Steering(text),
        MessageOrigin::System => aside("note", format!("Told the model: {text}")),
        MessageOrigin::FollowUp => Entry::Notice(format!("A hook followed up: {text}")),
    }
}

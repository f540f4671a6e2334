//! The calls of the latest reply, on their way to a result.

use drover_protocol::{
    CallId, CallStatus, Decision, Detail, Event, EventBody, Question, ToolResult,
};
use serde_json::Value;

/// A call that was requested and has no result.
#[derive(Clone, Debug)]
pub(crate) struct OpenCall {
    pub(crate) id: CallId,
    pub(crate) tool: String,
    /// As the model gave them.
    pub(crate) arguments: Value,
    pub(crate) rewritten: Option<Value>,
    pub(crate) question: Option<Question>,
    pub(crate) decision: Option<Decision>,
    /// The event that started it.
    pub(crate) started_at: Option<u64>,
}

#[derive(Debug, Default)]
pub(super) struct Calls(Vec<(OpenCall, Option<ToolResult>)>);

impl Calls {
    pub(super) fn apply(&mut self, event: &Event) {
        for (call, slot) in &mut self.0 {
            match &event.body {
                EventBody::CallRewritten { call_id, arguments } if *call_id == call.id => {
                    call.rewritten = Some(arguments.clone());
                }
                EventBody::ApprovalRequested { question }
                    if question.call_id.as_ref() == Some(&call.id) =>
                {
                    (call.question, call.decision) = (Some(question.clone()), None);
                }
                EventBody::ApprovalDecided { approval_id, decision }
                    if call.question.as_ref().is_some_and(|it| it.id == *approval_id) =>
                {
                    call.decision = Some(decision.clone());
                }
                EventBody::CallStarted { call_id } if *call_id == call.id => {
                    call.started_at = Some(event.seq);
                }
                EventBody::CallFinished { call_id, result, .. } if *call_id == call.id => {
                    let (status, content) = (result.status, result.content.clone());
                    // Only screenshots need theirs, to be found again when they are old.
                    let detail = result.detail.as_ref();
                    let detail = detail.filter(|it| matches!(it, Detail::Screenshot { .. }));
                    *slot = Some(ToolResult { status, content, detail: detail.cloned() });
                }
                _ => {}
            }
        }
        if let EventBody::CallRequested { call_id, tool, arguments } = &event.body {
            let call = OpenCall {
                id: call_id.clone(),
                tool: tool.clone(),
                arguments: arguments.clone(),
                rewritten: None,
                question: None,
                decision: None,
                started_at: None,
            };
            self.0.push((call, None));
        }
    }

    pub(super) fn open(&self) -> impl Iterator<Item = &OpenCall> {
        self.0.iter().filter(|(_, result)| result.is_none()).map(|(call, _)| call)
    }

    /// All the results, in the order of their calls, once the last has come.
    pub(super) fn take_if_settled(&mut self) -> Vec<(CallId, ToolResult)> {
        if self.open().next().is_some() {
            return Vec::new();
        }
        self.0.drain(..).filter_map(|(call, result)| Some((call.id, result?))).collect()
    }
}

impl OpenCall {
    pub(crate) fn interrupted(&self) -> ToolResult {
        let text = if self.started_at.is_some() {
            "This call was interrupted, and may have done some or all of its work. Check what \
             happened before you repeat it."
        } else {
            "Not run: the run was interrupted first."
        };
        ToolResult::new(CallStatus::Interrupted, text)
    }
}

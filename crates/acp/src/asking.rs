//! Puts a run's questions to the person at the editor.

use std::sync::{Arc, Mutex};

use agent_client_protocol::v1::schema::{
    PermissionOption, PermissionOptionKind, RequestPermissionOutcome, RequestPermissionRequest,
    SessionUpdate, ToolCall, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields, ToolKind,
};
use async_trait::async_trait;
use drover_config::TrustRequest;
use drover_protocol::{Answer, CallId, Question, Subject};
use drover_runner::Approver;

use crate::calls::verbatim;
use crate::session::Session;
use crate::updates::Updates;
use crate::{Editor, lock};

const ONCE: &str = "allow-once";
const ALWAYS: &str = "allow-always";
const NO: &str = "reject-once";

pub(crate) struct Asker {
    pub editor: Editor,
    pub session: Arc<Session>,
    pub updates: Arc<Mutex<Updates>>,
}

#[async_trait]
impl Approver for Asker {
    async fn approve(&self, question: &Question) -> Option<Answer> {
        let always = question.always.as_ref().map(|entries| {
            let name = format!("Always allow {entries}");
            PermissionOption::new(ALWAYS, name, PermissionOptionKind::AllowAlways)
        });
        let once = PermissionOption::new(ONCE, "Allow", PermissionOptionKind::AllowOnce);
        let allowing = [once].into_iter().chain(always).collect();
        let reason = vec![verbatim(&question.reason)];
        let waiting = lock(&self.updates).waiting_for(&question.id);
        if let Some(call) = waiting {
            return self.ask(call.content(reason), allowing).await;
        }
        let (kind, title) = match &question.subject {
            Subject::Connection { host, port } => {
                (ToolKind::Fetch, format!("Connect to {host}:{port}"))
            }
            Subject::Command { command, .. } => (ToolKind::Execute, command.clone()),
            Subject::Call { tool, arguments } => (ToolKind::Other, format!("{tool} {arguments}")),
        };
        let call = ToolCall::new(question.id.to_string(), title).kind(kind).content(reason);
        self.ask_apart(call, allowing).await
    }

    /// After a no, the session asks again only if the files change.
    async fn trust(&self, request: &TrustRequest, changed: bool) -> bool {
        if self.session.was_mentioned(&request.digest) {
            return false;
        }
        let items =
            request.items.iter().map(|it| format!("{}: {}", it.file.display(), it.description));
        let again = if changed { " again, now that its settings have changed" } else { "" };
        let title = format!("Trust {}{again}", request.repository.display());
        let call = ToolCall::new(CallId::generate().to_string(), title)
            .content(vec![verbatim(&items.collect::<Vec<_>>().join("\n"))]);
        let trust = PermissionOption::new(ALWAYS, "Trust", PermissionOptionKind::AllowAlways);
        let answer = self.ask_apart(call, vec![trust]).await;
        if answer == Some(Answer::No) {
            self.session.mention(&request.digest);
        }
        answer == Some(Answer::Always)
    }
}

impl Asker {
    /// Only an option that was on offer allows anything.
    async fn ask(&self, call: ToolCall, mut options: Vec<PermissionOption>) -> Option<Answer> {
        options.push(PermissionOption::new(NO, "Reject", PermissionOptionKind::RejectOnce));
        let request =
            RequestPermissionRequest::new(self.session.id(), call.into(), options.clone());
        let outcome = self.editor.send_request(request).block_task().await.ok()?.outcome;
        let RequestPermissionOutcome::Selected(chosen) = outcome else { return None };
        let chosen = options.iter().find(|option| option.option_id == chosen.option_id);
        Some(match chosen.map(|option| option.kind) {
            Some(PermissionOptionKind::AllowOnce) => Answer::Once,
            Some(PermissionOptionKind::AllowAlways) => Answer::Always,
            _ => Answer::No,
        })
    }

    /// The protocol asks only about calls, so a question that belongs to none is shown as one.
    async fn ask_apart(&self, call: ToolCall, options: Vec<PermissionOption>) -> Option<Answer> {
        let id = call.tool_call_id.clone();
        lock(&self.updates).send(SessionUpdate::ToolCall(call.clone()));
        let answer = self.ask(call, options).await;
        let is_allowed = matches!(answer, Some(Answer::Once | Answer::Always));
        let status = if is_allowed { ToolCallStatus::Completed } else { ToolCallStatus::Failed };
        let update = ToolCallUpdate::new(id, ToolCallUpdateFields::new().status(status));
        lock(&self.updates).send(SessionUpdate::ToolCallUpdate(update));
        answer
    }
}

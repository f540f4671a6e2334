//! Tells the model which steps' files were lost with the worker that made them.

use std::collections::{BTreeSet, HashMap};

use drover_agent::{Conversation, Log, may_change_files};
use drover_bot::BOT_TOOLS;
use drover_protocol::{CallId, Event, EventBody, MessageOrigin, Part};
use drover_workspace::Workspace;
use serde_json::Value;

use super::{CloudRunner, Job};
use crate::RunError;
use crate::attempt::warning;
use crate::log::each_event;

const MAX_LISTED: usize = 200;
const MAX_ARGUMENT_CHARACTERS: usize = 200;

/// What a log holds beyond a snapshot.
#[derive(Default)]
struct Losses {
    /// The snapshot has the work of the calls up to this event.
    through: u64,
    /// By their subagents and ids. They are not known to be lost.
    open: HashMap<(Option<String>, String), Step>,
    lost: Vec<Step>,
    /// The subagents that have worked since, and that will go on.
    subagents: BTreeSet<String>,
}

struct Step {
    subagent: Option<String>,
    id: String,
    tool: String,
    arguments: String,
    /// Set if it had begun before the snapshot, which may so have a part of its work.
    is_partial: bool,
}

impl CloudRunner {
    /// The notice is an event like any other, so the model's earlier messages stay as they were.
    pub(super) async fn tell_of_losses(
        &self,
        job: &Job,
        workspace: &Workspace,
        conversation: &mut Conversation,
    ) -> Result<(), RunError> {
        let Some(behind) = workspace.behind() else { return Ok(()) };
        let mut losses = Losses { through: behind.seq, ..Losses::default() };
        each_event(self.store(), &job.run.agent_id, 0, |event| losses.apply(event)).await?;
        if let Some(text) = losses.notice() {
            let content = vec![Part::text(text)];
            let notice = EventBody::UserMessage { content, origin: MessageOrigin::System };
            for subagent in losses.subagents.iter().map(CallId::new) {
                job.log
                    .append(Some(&subagent), vec![notice.clone()])
                    .await
                    .map_err(RunError::Log)?;
            }
            let warning = warning(format!(
                "The files of {} of the agent's steps were lost with its last worker. It has been \
                 told which.",
                losses.lost.len()
            ));
            for event in job.log.append(None, vec![warning, notice]).await.map_err(RunError::Log)? {
                conversation.apply(&event);
                workspace.note_step(event.seq);
            }
            // So that no later worker tells of the same steps.
            self.store_files(job, workspace, false).await?;
        }
        // If this is not kept, the next attempt only looks again.
        let _ = workspace.note_caught_up().await;
        Ok(())
    }
}

impl Losses {
    fn apply(&mut self, event: &Event) {
        let subagent = event.parent_call.as_ref().map(CallId::to_string);
        let key = |id: &CallId| (subagent.clone(), id.to_string());
        let is_beyond = event.seq > self.through;
        if let Some(name) = subagent.as_ref().filter(|_| is_beyond) {
            let above = name.match_indices('/').map(|(end, _)| &name[..end]);
            self.subagents.extend(above.chain([name.as_str()]).map(str::to_owned));
        }
        match &event.body {
            EventBody::CallRequested { call_id, tool, arguments }
                if may_change_files(tool) && !BOT_TOOLS.contains(&tool.as_str()) =>
            {
                let (id, tool, arguments) = (call_id.to_string(), tool.clone(), brief(arguments));
                let step =
                    Step { subagent: subagent.clone(), id, tool, arguments, is_partial: false };
                self.open.insert(key(call_id), step);
            }
            EventBody::CallStarted { call_id } if is_beyond => {
                self.lost.extend(self.open.remove(&key(call_id)));
            }
            EventBody::CallStarted { call_id } => {
                self.open.entry(key(call_id)).and_modify(|step| step.is_partial = true);
            }
            EventBody::CallFinished { call_id, .. } => {
                let step = self.open.remove(&key(call_id));
                self.lost.extend(step.filter(|step| step.is_partial && is_beyond));
                self.end_subagent(subagent.as_deref(), call_id);
            }
            EventBody::SubagentReported { call_id } => {
                self.end_subagent(subagent.as_deref(), call_id);
            }
            // A call that an attempt left unfinished does nothing more.
            EventBody::RunStarted { .. } => self.open.retain(|_, step| !step.is_partial),
            EventBody::RunEnded { .. } => {
                self.open.clear();
                self.subagents.clear();
            }
            _ => {}
        }
    }

    fn end_subagent(&mut self, parent: Option<&str>, call: &CallId) {
        self.subagents
            .remove(&parent.map_or(call.to_string(), |parent| format!("{parent}/{call}")));
    }

    fn notice(&self) -> Option<String> {
        self.lost.first()?;
        let mut lines = vec![
            "The machine that had your workspace was lost, and the workspace has been put back as \
             it was before the steps below. Whatever they did to files, commits included, is gone:"
                .to_owned(),
        ];
        for Step { subagent, id, tool, arguments, is_partial } in self.lost.iter().take(MAX_LISTED)
        {
            let by = subagent.as_ref().map(|call| format!(", by the subagent of call {call}"));
            let partly = if *is_partial { "; a part of its work may be left" } else { "" };
            lines.push(format!(
                "- {tool} {arguments} (call {id}{}{partly})",
                by.unwrap_or_default()
            ));
        }
        if self.lost.len() > MAX_LISTED {
            lines.push(format!("- and all {} steps after those", self.lost.len() - MAX_LISTED));
        }
        lines.push(
            "The work of all earlier steps is there. What any step did outside the workspace still \
             stands, so do not repeat that. Look at the files, and do again what is still needed."
                .to_owned(),
        );
        Some(lines.join("\n"))
    }
}

/// Enough for the model to know the call again.
fn brief(arguments: &Value) -> String {
    let telling = ["command", "path"].iter().find_map(|name| arguments.get(name));
    let text = telling.unwrap_or(arguments).to_string();
    match text.char_indices().nth(MAX_ARGUMENT_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

//! A call under the names that hook scripts expect.

use drover_config::{Dialect, Subject};
use serde_json::{Map, Value, json};

use super::object;
use crate::gate::Proposal;
use crate::{Action, Agent};

/// One action of a call. A patch is seen once for each file, so that a hook that guards a path
/// need not read patches.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    proposal: &'a Proposal<'a>,
    action: Option<&'a Action>,
}

pub(super) fn views<'a>(proposal: &'a Proposal<'a>) -> Vec<View<'a>> {
    // These two do more than their actions say, so a hook can also match them by their own names.
    let is_more = matches!(proposal.call.tool.as_str(), "browser" | "computer");
    let whole = (is_more || proposal.actions.is_empty()).then_some(None);
    let actions = whole.into_iter().chain(proposal.actions.iter().map(Some));
    actions.map(|action| View { proposal, action }).collect()
}

/// The call's actions on files, for those whose paths lead elsewhere, by where they lead.
pub(super) async fn link_targets(agent: &Agent, proposal: &Proposal<'_>) -> Vec<Action> {
    let mut targets = Vec::new();
    for action in &proposal.actions {
        let Some(path) = action.path() else { continue };
        targets.extend(link_target(agent, path).await.and_then(|path| match action {
            Action::Read { .. } => Some(Action::Read { path }),
            Action::Search { .. } => Some(Action::Search { path }),
            Action::Write { .. } => Some(Action::Write { path }),
            _ => None,
        }));
    }
    targets
}

pub(super) async fn link_target(agent: &Agent, path: &str) -> Option<String> {
    let real = agent.sandbox.resolve(path).await.ok()?.to_string_lossy().into_owned();
    (real != absolute(agent, path)).then_some(real)
}

impl<'a> View<'a> {
    pub(super) fn of(proposal: &'a Proposal<'a>, action: &'a Action) -> Self {
        Self { proposal, action: Some(action) }
    }

    pub(super) fn subject(self) -> Subject<'a> {
        match self.action {
            Some(Action::Mcp { server, tool, .. }) => Subject::Mcp { server, tool },
            _ => Subject::Tool(self.cursor_name()),
        }
    }

    pub(super) fn fields(self, agent: &Agent, dialect: Dialect) -> Map<String, Value> {
        let name = match (dialect, self.action) {
            (Dialect::Cursor, Some(Action::Mcp { tool, .. })) => format!("MCP:{tool}"),
            (_, Some(Action::Mcp { server, tool, .. })) => format!("mcp__{server}__{tool}"),
            (Dialect::ClaudeCode, Some(Action::Command { .. })) => "Bash".to_owned(),
            (Dialect::ClaudeCode, _) if self.proposal.call.tool == "edit" => "Edit".to_owned(),
            _ => self.cursor_name().to_owned(),
        };
        let id = &self.proposal.call.id;
        object(json!({"tool_name": name, "tool_input": self.input(agent), "tool_use_id": id}))
    }

    /// The call's arguments with a hook's `updated_input` laid over them.
    pub(super) fn updated(self, agent: &Agent, mut update: Map<String, Value>) -> Value {
        if matches!(self.action, Some(Action::Mcp { .. })) {
            return Value::Object(update);
        }
        let shown = self.input(agent);
        update.retain(|key, value| shown.get(key) != Some(value));
        for (theirs, ours) in [("file_path", "path"), ("subagent_type", "subagent")] {
            if let Some(value) = update.remove(theirs) {
                update.insert(ours.to_owned(), value);
            }
        }
        let folder = update.remove("working_directory");
        let schema = self.proposal.tool.spec().parameters;
        update.retain(|key, _| schema["properties"].get(key).is_some());

        let mut arguments = object(self.proposal.arguments.clone());
        arguments.extend(update);
        if let (Some(Value::String(folder)), Some(Value::String(command))) =
            (folder, arguments.get_mut("command"))
        {
            *command = format!("cd -- '{}' || exit\n{command}", folder.replace('\'', r"'\''"));
        }
        Value::Object(arguments)
    }

    fn input(self, agent: &Agent) -> Map<String, Value> {
        let added = match self.action {
            Some(Action::Command { .. }) => json!({"working_directory": absolute(agent, "")}),
            Some(Action::Delegate { subagent, .. }) => json!({"subagent_type": subagent}),
            other => match other.and_then(Action::path) {
                Some(path) => json!({"file_path": absolute(agent, path)}),
                None => Value::Null,
            },
        };
        let mut input = object(self.proposal.arguments.clone());
        input.extend(object(added));
        input
    }

    fn cursor_name(self) -> &'a str {
        match (self.action, self.proposal.call.tool.as_str()) {
            (Some(Action::Command { .. }), _) => "Shell",
            (Some(Action::Read { .. }), _) => "Read",
            (Some(Action::Write { .. }), _) => "Write",
            (Some(Action::Delete { .. }), _) => "Delete",
            (Some(Action::Fetch { .. }), _) => "WebFetch",
            (Some(Action::Delegate { .. }), _) => "Task",
            (_, "grep") => "Grep",
            (_, "glob") => "Glob",
            (_, "ls") => "LS",
            (_, "todo") => "TodoWrite",
            (_, name) => name,
        }
    }
}

/// Without `.` or `..`, which would slip past a hook that compares text.
pub(super) fn absolute(agent: &Agent, path: &str) -> String {
    let mut plain = std::path::PathBuf::new();
    for component in agent.sandbox.workspace().join(path).components() {
        match component {
            std::path::Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
    }
    plain.to_string_lossy().into_owned()
}

//! Turns a client's options into a request for the runner.

use std::path::PathBuf;

use drover_config::Inline;
use drover_protocol::{AgentId, BUILTIN_TOOLS, Part, RunMode, RunOptions, Source, ToolSpec};
use drover_runner::{CustomTool, RunError, RunRequest, Target, Trust, image_part};

use super::Local;
use crate::BridgeError;
use crate::options::given;
use crate::wire::{AgentOptions, LocalAgentOptions, UserMessage};

const MAX_TOOL_NAME_LENGTH: usize = 64;

impl Local {
    /// It has no prompt yet.
    pub(super) async fn request(
        &self,
        id: &AgentId,
        options: &AgentOptions,
        is_stored: bool,
    ) -> Result<RunRequest, BridgeError> {
        let local = &options.local.clone().unwrap_or_default();
        if options.cloud.is_some() {
            return Err(BridgeError::invalid(format!(
                "`cloud` is given, and {id} is a local agent"
            )));
        }
        if local.store.as_ref().is_some_and(|store| !matches!(store.kind.as_str(), "" | "sqlite")) {
            return Err(BridgeError::unavailable("local agents can be stored only in SQLite")
                .with_help("Leave out `local.store`. DROVER_HOME sets the database's folder."));
        }
        let folder = self.folder(local)?;
        let (target, before) = if is_stored {
            let agent = self.record(id).await?;
            if folder.is_some_and(|it| it.canonicalize().unwrap_or(it) != agent.workspace) {
                let message = format!("agent {id} works in {}", agent.workspace.display());
                return Err(BridgeError::invalid(message).with_help("Leave out `local.cwd`."));
            }
            (Target::Existing(agent.id), self.run_record(&agent.latest_run_id).await?.options)
        } else {
            let workspace = folder.unwrap_or_else(|| self.workspace.clone());
            (Target::New { id: id.clone(), workspace }, RunOptions::default())
        };
        Ok(RunRequest {
            trust: trust(local),
            name: given(options.name.trim()).map(str::to_owned),
            inline: Inline { mcp_servers: options.servers(), subagents: options.subagents() },
            custom_tools: self.custom_tools(id, local)?,
            ..RunRequest::new(target, None, run_options(options, local, before)?)
        })
    }

    fn folder(&self, local: &LocalAgentOptions) -> Result<Option<PathBuf>, BridgeError> {
        let mut folders = local.cwd.iter().chain(&local.dirs).map(|it| self.workspace.join(it));
        let first = folders.next();
        if folders.any(|other| Some(other) != first) {
            return Err(BridgeError::unavailable("a local agent works in one folder")
                .with_help("Set `local.cwd` to a folder that holds them all."));
        }
        Ok(first)
    }

    fn custom_tools(
        &self,
        id: &AgentId,
        local: &LocalAgentOptions,
    ) -> Result<Vec<CustomTool>, BridgeError> {
        let mut tools = Vec::new();
        for (name, tool) in &local.custom_tools {
            let is_plain = |it: char| it.is_ascii_alphanumeric() || it == '_' || it == '-';
            if !(1..=MAX_TOOL_NAME_LENGTH).contains(&name.len()) || !name.chars().all(is_plain) {
                let help =
                    format!("Use up to {MAX_TOOL_NAME_LENGTH} letters, digits, `_` and `-`.");
                let message = format!("a custom tool cannot be called {name:?}");
                return Err(BridgeError::invalid(message).with_help(help));
            }
            if is_taken(name) {
                let message = format!("the custom tool `{name}` has the name of another tool");
                return Err(BridgeError::invalid(message).with_help("Rename it."));
            }
            let (name, description) = (name.clone(), tool.description.clone());
            let spec = ToolSpec { name, description, parameters: tool.input_schema.clone() };
            tools.push(CustomTool::new(
                spec,
                tool.annotations.read_only_hint,
                self.callback.host(id),
            ));
        }
        Ok(tools)
    }
}

fn is_taken(name: &str) -> bool {
    BUILTIN_TOOLS.contains(&name) || name == "mcp" || name == "load_tools"
}

/// What is not given stays as it was `before`, so that resuming lifts no limit in silence.
fn run_options(
    given: &AgentOptions,
    local: &LocalAgentOptions,
    before: RunOptions,
) -> Result<RunOptions, BridgeError> {
    if given.system_prompt.as_ref().is_some_and(|prompt| prompt.trim().is_empty()) {
        return Err(BridgeError::invalid("`systemPrompt` must not be empty"));
    }
    let run_mode = match (local.sandbox_options.and_then(|it| it.enabled), local.auto_review) {
        (Some(false), Some(true)) => {
            return Err(BridgeError::invalid("`local.autoReview` needs the sandbox"));
        }
        (Some(false), _) => Some(RunMode::Everything),
        (_, Some(true)) => Some(RunMode::AutoReview),
        (Some(true), _) => Some(RunMode::Allowlist),
        (None, _) => None,
    };
    Ok(RunOptions {
        model: given.model_name(),
        run_mode,
        mode: given.mode().unwrap_or(before.mode),
        limits: given.limits()?.unwrap_or(before.limits),
        source: Source::Sdk,
        tools: given.tools.clone().map(|list| list.names).or(before.tools),
        disallowed_tools: given.disallowed_tools.clone().unwrap_or(before.disallowed_tools),
        system_prompt: given.system_prompt.clone().or(before.system_prompt),
        tuned: given.tuned.unwrap_or(before.tuned),
        ..RunOptions::default()
    })
}

/// Asking for a project's settings is no consent to a wider sandbox, or to its MCP servers.
fn trust(local: &LocalAgentOptions) -> Trust {
    let is_project =
        |it: &String| ["SETTING_SOURCE_PROJECT", "SETTING_SOURCE_ALL"].contains(&&**it);
    match local.trust {
        Some(true) => Trust::Once,
        Some(false) => Trust::Ask,
        None if local.setting_sources.iter().any(is_project) => Trust::HooksOnce,
        None if !local.setting_sources.is_empty() => Trust::Ask,
        None => Trust::HooksOrFail,
    }
}

pub(super) fn parts(message: &UserMessage) -> Result<Vec<Part>, BridgeError> {
    let text = Some(&message.text).filter(|text| !text.trim().is_empty());
    let mut parts: Vec<_> = text.map(Part::text).into_iter().collect();
    for image in &message.images {
        let by_url =
            || BridgeError::invalid("a local agent takes an image as `data`, not by `url`");
        let image = image.data.as_ref().ok_or_else(by_url)?;
        parts.push(image_part(&image.data).map_err(BridgeError::invalid)?);
    }
    if parts.is_empty() { Err(RunError::EmptyPrompt.into()) } else { Ok(parts) }
}

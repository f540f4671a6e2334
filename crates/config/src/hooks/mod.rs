//! Hooks: commands and prompts that watch or decide on an agent's steps.

mod event;
mod read;

use std::path::PathBuf;
use std::time::Duration;

use fancy_regex::Regex;

use crate::Origin;
pub use event::HookEvent;
pub(crate) use read::{read_claude_settings, read_hooks_json, summary};

/// Claude Code's names for a tool, by Cursor's.
const CLAUDE_TOOLS: [(&str, &str); 4] =
    [("Shell", "Bash"), ("Write", "Edit"), ("Write", "MultiEdit"), ("Task", "Agent")];

#[derive(Clone, Debug)]
pub struct Hook {
    pub event: HookEvent,
    pub action: HookAction,
    pub timeout: Duration,
    pub fail_closed: bool,
    /// The most follow-ups that it may cause; `None` for any number.
    pub loop_limit: Option<u32>,
    pub cwd: PathBuf,
    /// The value of `CURSOR_PROJECT_DIR`.
    pub project_dir: PathBuf,
    pub dialect: Dialect,
    /// The repository's files that its command names.
    pub files: Vec<PathBuf>,
    pub origin: Origin,
    matcher: Option<Regex>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HookAction {
    /// A line for the shell.
    Command(String),
    Prompt {
        prompt: String,
        model: Option<String>,
    },
}

/// The product that a hook was written for, which decides the form of its replies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Cursor,
    ClaudeCode,
}

/// What a matcher is tried on.
#[derive(Clone, Copy, Debug)]
pub enum Subject<'a> {
    /// By Cursor's name for it, such as `Shell`.
    Tool(&'a str),
    Mcp {
        server: &'a str,
        tool: &'a str,
    },
    /// A command line, a subagent's type, or what caused the event.
    Text(&'a str),
    /// For an event whose subject is fixed, or that has none.
    None,
}

impl Hook {
    pub fn matcher(&self) -> Option<&str> {
        self.matcher.as_ref().map(Regex::as_str)
    }

    pub fn matches(&self, event: HookEvent, subject: Subject<'_>) -> bool {
        if event != self.event {
            return false;
        }
        let Some(matcher) = &self.matcher else { return true };
        // A matcher that gives up on a long subject must not let the call slip past its hook.
        let test = |name: &str| matcher.is_match(name).unwrap_or(true);
        // A second name counts only if it is mentioned, or `^(?!Shell)` would match `Bash`.
        let test_mentioned = |name: &str| matcher.as_str().contains(name) && test(name);
        let claude = self.dialect == Dialect::ClaudeCode;
        match event.fixed_subject().map_or(subject, Subject::Tool) {
            Subject::None => true,
            Subject::Text(text) => test(text),
            Subject::Tool(name) => {
                let first = if claude && name == "Shell" { "Bash" } else { name };
                let mut others = CLAUDE_TOOLS.iter().filter(|(cursor, _)| *cursor == name);
                test(first) || test_mentioned(name) || others.any(|(_, name)| test_mentioned(name))
            }
            Subject::Mcp { server, tool } => {
                let mcp_only =
                    matches!(event, HookEvent::BeforeMcpExecution | HookEvent::AfterMcpExecution);
                let mentions = |part| matcher.as_str().contains(part);
                ((!claude || mentions("MCP:")) && test(&format!("MCP:{tool}")))
                    || ((claude || mentions("mcp__")) && test(&format!("mcp__{server}__{tool}")))
                    || (mcp_only && (test(tool) || test(&format!("{server}:{tool}"))))
            }
        }
    }

    pub(crate) fn describe(&self) -> String {
        let event = self.event.name();
        match &self.action {
            HookAction::Command(command) => format!("{event} hook `{command}`"),
            HookAction::Prompt { prompt, .. } => format!("{event} prompt hook \"{prompt}\""),
        }
    }
}

//! What a bot's folder declares. The host program's `protocol.ts` describes each field.

use std::collections::BTreeMap;

use drover_protocol::Trigger;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Manifest {
    pub modules: Vec<Module>,
    pub agent: Option<AgentManifest>,
    pub tools: Vec<ToolManifest>,
    pub skills: Vec<SkillManifest>,
    pub subagents: Vec<SubagentManifest>,
    pub connections: Vec<ConnectionManifest>,
    pub channels: Vec<ChannelManifest>,
    pub hooks: Vec<HookManifest>,
    pub schedules: Vec<ScheduleManifest>,
    pub reminders: Vec<Origin>,
    pub artifacts: Option<ArtifactsManifest>,
    pub hosting: Hosting,
    /// Whether the code of its tools mentions `workspaceDir`.
    pub uses_workspace: bool,
}

impl Manifest {
    /// Whether running the bot may need Node. Its evals do not count.
    pub fn has_code(&self) -> bool {
        self.modules.iter().any(|module| !module.kind.is_eval())
    }

    pub fn tool(&self, name: &str) -> Option<&ToolManifest> {
        self.tools.iter().find(|tool| tool.origin.name == name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Module {
    pub kind: ModuleKind,
    pub name: String,
    /// Relative to the project, as are all files here.
    pub file: String,
    pub compiled: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ModuleKind {
    Agent,
    Instructions,
    Tool,
    Skill,
    Subagent,
    SubagentInstructions,
    Connection,
    HostConnection,
    Channel,
    Hook,
    Schedule,
    Reminder,
    Artifacts,
    Extension,
    Eval,
    EvalConfig,
}

impl ModuleKind {
    pub fn is_eval(self) -> bool {
        matches!(self, Self::Eval | Self::EvalConfig)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    pub name: String,
    pub file: String,
    pub line: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentManifest {
    #[serde(flatten)]
    pub origin: Origin,
    pub display_name: Option<String>,
    pub has_skills: bool,
    pub reminder_tools: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Hosting {
    pub egress_domains: Vec<String>,
    pub secret_names: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    Read,
    Write,
    Idempotent,
    /// It depends on the input.
    Dynamic,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Approval {
    #[default]
    Never,
    Always,
    /// It depends on the input.
    Dynamic,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolManifest {
    #[serde(flatten)]
    pub origin: Origin,
    pub description: String,
    pub input_schema: Value,
    pub output_schema: Option<Value>,
    pub effect: Option<Effect>,
    pub needs_approval: Approval,
    /// Runs in the agent's sandbox, with the input on stdin.
    pub script: Option<String>,
    /// Only the bot's code may call it.
    pub is_hidden: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SkillManifest {
    #[serde(flatten)]
    pub origin: Origin,
    pub description: String,
    pub markdown: String,
    pub files: BTreeMap<String, String>,
    /// The project's folder whose files travel with it.
    pub folder: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SubagentManifest {
    #[serde(flatten)]
    pub origin: Origin,
    pub description: String,
    pub instructions: Option<String>,
    pub model: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConnectionManifest {
    #[serde(flatten)]
    pub origin: Origin,
    /// As `mcp.json` would have it, with each `${NAME}` still to be filled in.
    pub server: Value,
    pub is_hidden: bool,
    pub has_auth: bool,
    pub oauth: bool,
    pub optional: bool,
    pub tools: Option<Vec<String>>,
    pub disallowed_tools: Vec<String>,
    pub read_only: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ChannelKind {
    #[default]
    Custom,
    Github,
    Gitlab,
    Bitbucket,
    Gitea,
    Slack,
}

impl ChannelKind {
    pub fn forge(self) -> Option<&'static str> {
        match self {
            Self::Github => Some("github"),
            Self::Gitlab => Some("gitlab"),
            Self::Bitbucket => Some("bitbucket"),
            Self::Gitea => Some("gitea"),
            Self::Custom | Self::Slack => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChannelManifest {
    #[serde(flatten)]
    pub origin: Origin,
    pub kind: ChannelKind,
    pub routes: Vec<RouteManifest>,
    pub triggers: Vec<Trigger>,
    pub events: Vec<String>,
    pub deliver_replies: bool,
    pub repos: Vec<String>,
    pub has_lifecycle: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RouteManifest {
    pub method: String,
    pub path: String,
    pub description: Option<String>,
    pub body_schema: Option<Value>,
    pub query_schema: Option<Value>,
    pub auth: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HookManifest {
    #[serde(flatten)]
    pub origin: Origin,
    pub events: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScheduleManifest {
    #[serde(flatten)]
    pub origin: Origin,
    pub cron: String,
    pub timezone: Option<String>,
    /// The prompt. Absent: its code runs.
    pub markdown: Option<String>,
}

impl ScheduleManifest {
    pub fn trigger(&self) -> Trigger {
        Trigger {
            on: crate::CRON.to_owned(),
            schedule: Some(self.cron.clone()),
            timezone: self.timezone.clone(),
            ..Trigger::default()
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ArtifactsManifest {
    #[serde(flatten)]
    pub origin: Origin,
    pub kinds: BTreeMap<String, ArtifactKind>,
    pub agent_tool: bool,
    pub max: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ArtifactKind {
    pub description: Option<String>,
    pub schema: Option<Value>,
}

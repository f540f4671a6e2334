//! How a run is asked for, and how it ends.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Assignment, Auth, Checkout};

/// The choices that can differ from one run of an agent to the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RunOptions {
    /// `provider/model` or an alias. Absent: the agent's last model, else the configured one.
    pub model: Option<String>,
    /// Absent: what the settings say, else [`RunMode::Allowlist`].
    pub run_mode: Option<RunMode>,
    pub mode: AgentMode,
    /// Allow what would need a person's approval, short of leaving the sandbox.
    pub force: bool,
    pub limits: Limits,
    /// What its usage is counted under.
    pub source: Source,
    /// The tools on offer. Absent: all. For a bot it limits only the built-in ones.
    pub tools: Option<Vec<String>>,
    /// Tools of any kind that are not on offer.
    pub disallowed_tools: Vec<String>,
    /// Takes the place of Drover's own system prompt.
    pub system_prompt: Option<String>,
    /// Whether a model gets the tools that are set for it, even in a run that may be compared
    /// with another model's.
    pub tuned: bool,
    pub assignment: Option<Assignment>,
    /// Where a server moves the workspace before the run.
    pub checkout: Option<Checkout>,
    /// Who has sent this turn of a bot's session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auth: Option<Auth>,
    /// Set if failed checks have brought the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autofix: Option<Autofix>,
}

/// One of a pull request's automatic follow-ups.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Autofix {
    pub topic: String,
    pub commit: String,
    /// The names of those that failed there.
    pub checks: Vec<String>,
    /// What the runs before it have left of the limits that they all share.
    pub allowance: Limits,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    #[default]
    Cli,
    Api,
    Sdk,
    Acp,
    Bench,
    Automation,
    Eval,
    Dashboard,
}

impl Source {
    pub const ALL: [Self; 8] = [
        Self::Dashboard,
        Self::Automation,
        Self::Api,
        Self::Sdk,
        Self::Cli,
        Self::Acp,
        Self::Bench,
        Self::Eval,
    ];

    /// As it is stored.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Cli => "cli",
            Self::Api => "api",
            Self::Sdk => "sdk",
            Self::Acp => "acp",
            Self::Bench => "bench",
            Self::Automation => "automation",
            Self::Eval => "eval",
            Self::Dashboard => "dashboard",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Limits {
    /// Counted from when the workspace is ready.
    pub timeout_ms: Option<u64>,
    pub max_cost_usd: Option<f64>,
    pub max_tokens: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RunMode {
    #[default]
    Allowlist,
    AutoReview,
    /// No sandbox and no questions.
    Everything,
}

/// What the agent is for in one run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AgentMode {
    #[default]
    Agent,
    /// It changes nothing, and answers with a plan.
    Plan,
    /// It changes nothing, and answers a question.
    Ask,
}

/// How well a run's tools are contained.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SandboxLevel {
    Full,
    /// The machine offers only a part of the sandbox; a warning says what is lost.
    Reduced,
    Off,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Outcome {
    Finished { answer: String },
    Error(Failure),
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub code: FailureCode,
    /// The cause.
    pub message: String,
    /// What to do about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub help: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FailureCode {
    /// The provider could not be reached, or did not give a usable reply.
    Model,
    /// The model declined the task.
    Refused,
    /// The conversation cannot be made to fit the model's context window.
    ContextOverflow,
    /// The model kept repeating a call that fails.
    Stuck,
    Timeout,
    OverBudget,
    Sandbox,
    /// A hook stopped the prompt.
    Blocked,
    /// Something that the run requires could not be set up.
    Setup,
    /// The work is in the workspace, and could not be committed or pushed.
    Push,
    /// A tool that the bot requires did not succeed.
    Unmet,
    /// The pull request has moved on, and another run takes this one's place.
    Superseded,
}

//! A bot's definition. `agent.toml` and the body of `POST /v1/automations` have these same fields.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::RunMode;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BotSpec {
    pub description: Option<String>,
    pub model: Option<String>,
    /// Addresses, or `owner/name` on the forge of its triggers. The bot can act on no others.
    pub repos: Vec<String>,
    /// Where a run starts if its trigger names no commit. Absent: the default branch.
    pub branch: Option<String>,
    /// The name of a stored environment.
    pub environment: Option<String>,
    /// The built-in tools that it has. Absent: all.
    pub tools: Option<Vec<String>>,
    /// On top of the built-in tools and the defaults.
    pub extra_tools: Vec<String>,
    /// Built-in and default tools that it does not have.
    pub disallowed_tools: Vec<String>,
    /// A run fails unless each of these tools has succeeded in it.
    pub require: Vec<String>,
    /// Each call of these tools waits for a person.
    pub ask: Vec<String>,
    /// Whether its reviews may approve and request changes.
    pub allow_approvals: bool,
    /// Whether failed checks on its pull requests bring follow-ups. Absent: as the server has it.
    pub autofix: Option<bool>,
    /// Where it may post and read, beside the thread that woke it: ids, `#names`, or `*` for any.
    pub channels: Vec<String>,
    /// Whose issues it may read and write, beside the one that woke it: `linear:ENG`, `sentry:*`.
    pub projects: Vec<String>,
    /// By name, each as `mcp.json` would have it.
    pub mcp_servers: BTreeMap<String, Value>,
    pub run_mode: Option<RunMode>,
    /// For one run, such as `30m`.
    pub timeout: Option<String>,
    /// For one call of a tool of its own. Absent: five minutes.
    pub tool_timeout: Option<String>,
    pub budget: BotBudget,
    pub triggers: Vec<Trigger>,
}

/// What is absent takes the server's default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BotBudget {
    pub run_usd: Option<f64>,
    pub day_usd: Option<f64>,
    pub run_tokens: Option<u64>,
    pub day_tokens: Option<u64>,
}

/// A filter that is set must hold, and a list holds if any of its entries does.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Trigger {
    /// `service.event`, `cron` or `webhook`.
    pub on: String,
    /// Five cron fields, or a preset.
    pub schedule: Option<String>,
    /// An IANA name. Absent: UTC.
    pub timezone: Option<String>,
    pub missed: Option<MissedTicks>,
    /// Names the work item of a schedule or a webhook. Runs for the same one share an agent.
    pub topic: Option<String>,
    /// Ids or `#names`.
    pub channels: Vec<String>,
    /// A tracker's teams, projects or services.
    pub projects: Vec<String>,
    /// Globs for the files that changed.
    pub paths: Vec<String>,
    /// Globs for the branch that a pull request goes into.
    pub base: Vec<String>,
    /// Globs for the branch that was pushed or checked.
    pub branches: Vec<String>,
    pub authors: Vec<String>,
    pub labels: Vec<String>,
    pub keywords: Vec<String>,
    pub regex: Option<String>,
    /// Filters that only some events have, such as `emoji` or `conclusion`.
    pub when: BTreeMap<String, Vec<String>>,
    /// Other bots that may wake this one, by name.
    pub allow_bots: Vec<String>,
    /// Whether guests, outsiders and people without write access may wake it.
    pub allow_anyone: bool,
    /// What becomes of a message that arrives while the agent is working.
    pub busy: Option<WhenBusy>,
}

/// What becomes of the ticks that passed while no server was running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MissedTicks {
    /// One run makes up for all of them.
    #[default]
    Once,
    Skip,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WhenBusy {
    Queue,
    Steer,
    Supersede,
}

/// Who manages a bot, who sees it, and as whom it runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BotScope {
    #[default]
    Private,
    TeamVisible,
    TeamOwned,
}

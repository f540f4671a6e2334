//! What makes an agent a server's: where its workspace comes from, and where its work goes.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Session;

/// A person or a service account on a server.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
pub struct UserId(pub i64);

/// Fixed when the agent is created.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CloudSpec {
    pub repos: Vec<RepoSpec>,
    /// The name of a stored environment.
    pub environment: Option<String>,
    /// The pool of workers that the request asked for, in place of the environment's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    /// The branch that is pushed, unless `work_on_current_branch` is set.
    pub branch: String,
    pub work_on_current_branch: bool,
    pub auto_create_pr: bool,
    pub skip_reviewer_request: bool,
    pub subagents: Vec<SubagentSpec>,
    /// Names the uploaded commits and files with which the workspace starts.
    pub transfer: Option<String>,
    /// Told of each run that finishes or fails.
    pub webhook_url: Option<String>,
    /// The client's own; Drover only gives it back.
    pub metadata: BTreeMap<String, Value>,
    /// Absent for a bot's agent that a trigger has started, and for all others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<Session>,
    /// The state with which the session's channel has opened it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_state: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RepoSpec {
    pub url: String,
    /// A branch, tag or commit. Absent: the default branch.
    pub starting_ref: Option<String>,
    /// A pull request whose head takes the place of `starting_ref`.
    pub pr_url: Option<String>,
}

/// One commit of an agent's first repository, such as a pull request's newest head.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Checkout {
    pub commit: String,
    /// The branch from which settings are read. Absent: the default branch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base_branch: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SubagentSpec {
    pub name: String,
    pub description: String,
    pub prompt: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
}

/// The parts of a request that may hold secrets, and so are stored encrypted.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Confidential {
    pub variables: BTreeMap<String, String>,
    /// By name, each as `mcp.json` would have it. A run's list replaces its agent's.
    pub mcp_servers: Option<BTreeMap<String, Value>>,
    pub webhook_secret: Option<String>,
    /// Text by path, which is put into the workspace before the run.
    pub files: BTreeMap<String, String>,
}

impl fmt::Debug for Confidential {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Confidential").finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Branch {
    pub repo_url: String,
    pub name: String,
    pub commit: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pr_url: Option<String>,
}

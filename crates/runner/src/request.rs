//! What a caller gives to a run, and gets back.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use drover_agent::{Approver, CustomTool, Steering};
use drover_config::Inline;
use drover_model::Model;
use drover_protocol::{
    AgentId, Outcome, Part, RunId, RunOptions, Spend, UnknownTool, Update, check_tool_names,
};
use tokio_util::sync::CancellationToken;

use crate::Trust;

pub struct RunRequest {
    pub target: Target,
    /// With none, the agent goes on with a run that was interrupted or failed.
    pub prompt: Option<Vec<Part>>,
    pub options: RunOptions,
    pub trust: Trust,
    /// Takes the place of the model that the options and the settings name.
    pub model: Option<Arc<dyn Model>>,
    /// For a new agent. Absent: the start of its prompt.
    pub name: Option<String>,
    pub inline: Inline,
    pub custom_tools: Vec<CustomTool>,
    /// What the sandbox hides, beside Drover's own folders.
    pub hidden: Vec<PathBuf>,
}

impl RunRequest {
    pub fn new(target: Target, prompt: Option<Vec<Part>>, options: RunOptions) -> Self {
        Self {
            target,
            prompt,
            options,
            trust: Trust::default(),
            model: None,
            name: None,
            inline: Inline::default(),
            custom_tools: Vec::new(),
            hidden: Vec::new(),
        }
    }

    pub(crate) fn check_tools(&self) -> Result<(), UnknownTool> {
        let is_custom = |name: &str| self.custom_tools.iter().any(|tool| tool.name() == name);
        check_tool_names(self.options.tool_names(), is_custom)
    }
}

#[derive(Clone, Debug)]
pub enum Target {
    New { id: AgentId, workspace: PathBuf },
    Existing(AgentId),
}

/// Whoever follows a run while it works. The default is nobody.
#[derive(Clone)]
pub struct Attendant {
    /// Gets each event once it is stored, and progress in between. It must not block for long.
    pub watch: Arc<dyn Fn(Update) + Send + Sync>,
    pub cancel: CancellationToken,
    pub steering: Steering,
    /// With none, whatever needs a person is refused.
    pub approver: Option<Arc<dyn Approver>>,
}

impl Default for Attendant {
    fn default() -> Self {
        let (cancel, steering) = (CancellationToken::new(), Steering::default());
        Self { watch: Arc::new(drop), cancel, steering, approver: None }
    }
}

#[derive(Clone, Debug)]
pub struct RunReport {
    pub agent_id: AgentId,
    pub run_id: RunId,
    pub outcome: Outcome,
    /// Of all attempts at the run.
    pub spend: Spend,
    /// Of this attempt.
    pub duration: Duration,
    /// The part of `duration` that was spent waiting for models.
    pub model_time: Duration,
}

impl Target {
    pub(crate) fn id(&self) -> &AgentId {
        match self {
            Self::New { id, .. } | Self::Existing(id) => id,
        }
    }
}

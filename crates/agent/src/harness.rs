//! What an agent shares with its subagents for one run, so that the same rules hold for all.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use drover_computer::{Computer, Facility};
use drover_config::{EditTool, Settings};
use drover_model::Model;
use drover_protocol::{AgentId, AgentMode, RunId, RunMode, RunOptions};
use tokio_util::sync::CancellationToken;

use crate::{Control, Meter, Person, Sandboxes, ToolSource, lock};

pub struct Harness {
    pub agent_id: AgentId,
    pub run_id: RunId,
    pub run_mode: RunMode,
    pub mode: AgentMode,
    /// For its lists of tools and its system prompt.
    pub options: RunOptions,
    pub latitude: Latitude,
    /// What the system prompt says of this workspace, beside its path.
    pub briefing: String,
    /// Once it is cancelled, a cancelled agent is suspended instead of ended.
    pub suspend: CancellationToken,
    pub settings: Arc<Settings>,
    pub sandboxes: Arc<Sandboxes>,
    pub models: Models,
    pub meter: Arc<dyn Meter>,
    pub person: Arc<Person>,
    /// The tools of MCP servers and of the caller, which may be too many to show.
    pub servers: Vec<Arc<dyn ToolSource>>,
    /// The servers whose tools need no approval in an allowlist run.
    pub granted: Vec<String>,
    /// Further tools, which are always shown.
    pub sources: Vec<Arc<dyn ToolSource>>,
    pub notices: Notices,
    pub computer: Arc<Computer>,
    /// What of `computer` the model may use.
    pub provisions: Vec<Provision>,
    pub control: Control,
}

#[derive(Clone, Copy, Debug)]
pub struct Provision {
    pub facility: Facility,
    /// Whether its tool was asked for. If not, the model sees only the name until it loads it.
    pub is_named: bool,
}

/// What the gate lets through, within the run mode.
#[derive(Clone, Copy, Debug)]
pub struct Latitude {
    /// Whether approvals are skipped, short of leaving the sandbox.
    pub force: bool,
    /// Whether an MCP tool that no list names needs approval.
    pub asks_about_unlisted: bool,
    /// Whether a command can be let out of the sandbox at all.
    pub may_leave_sandbox: bool,
}

pub struct Models {
    pub main: Arc<dyn Model>,
    pub edit_tool: EditTool,
    /// For Auto-review and prompt hooks.
    pub classifier: Arc<dyn Model>,
    /// Those that hooks and subagents ask for, by the names that they use.
    pub named: BTreeMap<String, Arc<dyn Model>>,
}

/// What happened beside the calls, such as a refused connection. The model is told with the next
/// result.
#[derive(Clone, Default)]
pub struct Notices(Arc<Mutex<Vec<String>>>);

impl Notices {
    const MAX: usize = 10;

    pub fn add(&self, notice: String) {
        let mut notices = lock(&self.0);
        if notices.len() < Self::MAX && !notices.contains(&notice) {
            notices.push(notice);
        }
    }

    pub(crate) fn take(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.0))
    }
}

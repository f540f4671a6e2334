//! Calls of a bot's own tools.

use std::sync::Arc;
use std::time::Duration;

use drover_sandbox::SERVER_WORKSPACE;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Callbacks, Host, HostError, NoCallbacks};
use crate::manifest::{Approval, Effect, ToolManifest};

const TIME_TO_JUDGE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolCall {
    pub name: String,
    pub input: Value,
    pub call_id: String,
    pub session: Value,
    pub approved_by: Option<Value>,
    /// The input is checked, and the tool does not run.
    pub stub: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolOutcome {
    pub content: Vec<Content>,
    pub is_error: bool,
    pub output: Option<Value>,
    pub is_invalid_input: bool,
    /// Where it threw.
    pub file: Option<String>,
    pub line: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Content {
    Text { text: String },
    Image { data: String, mime_type: String },
}

/// What a tool says of one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Judgement {
    /// `None` if its author declared none.
    pub effect: Option<Effect>,
    pub needs_approval: bool,
}

impl ToolOutcome {
    pub fn failed(text: impl Into<String>) -> Self {
        Self {
            content: vec![Content::Text { text: text.into() }],
            is_error: true,
            ..Self::default()
        }
    }

    pub fn text(&self) -> String {
        let texts = self.content.iter().filter_map(|part| match part {
            Content::Text { text } => Some(text.as_str()),
            Content::Image { .. } => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }
}

impl Host {
    /// Whatever goes wrong is the tool's error.
    pub async fn call_tool(&self, call: ToolCall, callbacks: Arc<dyn Callbacks>) -> ToolOutcome {
        let only_reads =
            self.bot.manifest.tool(&call.name).and_then(|it| it.effect) == Some(Effect::Read);
        let mut call = json!(call);
        call["workspaceDir"] = json!(self.workspace.as_ref().map(|_| SERVER_WORKSPACE));
        let called = self.request("tool.call", call, callbacks, Some(self.bot.tool_timeout()));
        called.await.unwrap_or_else(|error| {
            let is_cut_short = matches!(error, HostError::Died(_) | HostError::TimedOut(_));
            let doubt = if is_cut_short && !only_reads { " What it did is unknown." } else { "" };
            ToolOutcome::failed(format!("The tool failed: {error}.{doubt}"))
        })
    }

    /// The code is asked only if the answer depends on the input.
    pub async fn judge(&self, tool: &ToolManifest, input: &Value) -> Result<Judgement, HostError> {
        if tool.effect != Some(Effect::Dynamic) && tool.needs_approval != Approval::Dynamic {
            let needs_approval = tool.needs_approval == Approval::Always;
            return Ok(Judgement { effect: tool.effect, needs_approval });
        }
        let params = json!({"name": tool.origin.name, "input": input});
        let asked = self.request("tool.judge", params, Arc::new(NoCallbacks), Some(TIME_TO_JUDGE));
        let judgement: Judgement = asked.await?;
        Ok(Judgement { effect: tool.effect.and(judgement.effect), ..judgement })
    }
}

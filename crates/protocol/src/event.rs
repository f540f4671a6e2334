//! The entries of an agent's log. Every transcript, stream and page is a view of these.

use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    ApprovalId, Branch, CallId, Decision, Effect, HookVerdict, Landed, Outcome, Part, Purpose,
    Question, Reply, RunId, RunMode, SandboxLevel, Spend, ToolResult,
};

/// The format of the events that this version writes.
pub const EVENT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    pub version: u32,
    /// Its place in the agent's log, from 1 and without gaps.
    pub seq: u64,
    pub run_id: RunId,
    /// Which try at the run wrote it, from 1. A run gets another after a crash or a suspension.
    /// The prompt of a queued run comes before the first, at 0.
    pub attempt: u32,
    /// The call that started the subagent whose event this is. For a subagent's subagent it is
    /// both calls, joined by a slash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_call: Option<CallId>,
    #[schemars(with = "String")]
    pub at: Timestamp,
    #[serde(flatten)]
    pub body: EventBody,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum EventBody {
    /// Opens each attempt at a run.
    RunStarted {
        model: String,
        workspace: String,
        run_mode: RunMode,
        sandbox: SandboxLevel,
    },
    /// The system prompt from here on. Logged only when it changes.
    Instructions {
        text: String,
    },
    UserMessage {
        content: Vec<Part>,
        origin: MessageOrigin,
    },
    /// Hooks have seen the message of event `message_seq`. One that they blocked never reaches the model.
    MessageScreened {
        message_seq: u64,
        allowed: bool,
    },
    /// A model call was paid for, whether or not a reply came of it.
    ModelUsed {
        model: String,
        purpose: Purpose,
        spend: Spend,
        duration_ms: u64,
    },
    ModelReplied {
        reply: Reply,
    },
    /// The model asked for a tool. Arguments that are not JSON appear as a string.
    CallRequested {
        call_id: CallId,
        tool: String,
        arguments: Value,
    },
    /// A hook changed the call. These are the arguments that are judged and run.
    CallRewritten {
        call_id: CallId,
        arguments: Value,
    },
    ApprovalRequested {
        question: Question,
    },
    ApprovalDecided {
        approval_id: ApprovalId,
        decision: Decision,
    },
    /// The gate let the call through. From here on it may have changed something.
    CallStarted {
        call_id: CallId,
    },
    /// Ends every requested call, also one that never started.
    CallFinished {
        call_id: CallId,
        result: ToolResult,
        duration_ms: u64,
    },
    /// These rules and skills came with the result that is stored next.
    GuidanceShown {
        files: Vec<String>,
    },
    /// A subagent that worked in the background has reported, in the message that is stored next.
    SubagentReported {
        call_id: CallId,
    },
    HookRan {
        /// As hooks.json names it.
        event: String,
        /// The file and line of its entry.
        hook: String,
        verdict: HookVerdict,
        duration_ms: u64,
    },
    /// The network policy kept a command or a tool from a host.
    ConnectionRefused {
        host: String,
        port: u16,
        reason: String,
    },
    /// The model no longer sees tool output up to and including event `through`.
    OutputHidden {
        through: u64,
    },
    /// The model sees `summary` in place of the messages up to and including event `through`.
    Summarised {
        summary: String,
        through: u64,
    },
    /// Something that a person should know. The model is not told.
    Warning {
        text: String,
    },
    /// A server is making the workspace ready, or saving its work.
    WorkspaceStep {
        text: String,
    },
    BranchPushed {
        branch: Branch,
    },
    /// A write to the outside world was made, or with no `landed`, only recorded.
    EffectMade {
        call_id: Option<CallId>,
        effect: Box<Effect>,
        landed: Option<Landed>,
    },
    /// A bot has kept an output.
    ArtifactTagged {
        artifact: serde_json::Value,
    },
    /// A person has taken control of the desktop. The agent waits.
    ControlTaken {
        by: String,
    },
    /// `lapsed` if they did not hand it back: they left it idle, or the attempt ended.
    ControlReturned {
        by: String,
        lapsed: bool,
    },
    /// Ends an attempt, and not the run: it waits for an answer, or its server is stopping.
    RunSuspended,
    RunEnded {
        outcome: Outcome,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MessageOrigin {
    /// It started the run.
    Prompt,
    /// It was sent while the run was working.
    Steering,
    /// Drover wrote it, to keep the model going.
    System,
    /// A hook wrote it, when the model meant to stop.
    FollowUp,
}

/// Progress that is streamed but not stored: a later event holds the whole of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Delta {
    Text {
        text: String,
    },
    Reasoning {
        text: String,
    },
    /// Some of what a running call prints. A flood is thinned out.
    CallOutput {
        call_id: CallId,
        text: String,
    },
    /// The model call failed and will be made again; drop the text and reasoning it streamed.
    Retrying {
        reason: String,
        delay_ms: u64,
    },
}

/// What a watcher of a run receives.
#[derive(Clone, Debug, PartialEq)]
pub enum Update {
    Event(Arc<Event>),
    Delta { parent_call: Option<CallId>, delta: Delta },
}

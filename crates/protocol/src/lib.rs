//! The words that Drover's crates share: ids, messages, events and run options.
//!
//! These types are stored in users' logs. Add variants and optional fields freely, but never
//! rename or remove one. Nothing here does I/O.

mod activity;
mod approval;
mod assignment;
mod bot;
mod cloud;
mod effect;
mod event;
mod id;
mod message;
mod run;
mod session;
mod tool;
mod tool_choice;
mod untrusted;
mod usage;
mod wording;

pub use activity::{Activity, Actor, Place, PullRequest, Standing, Topic, TopicKind};
pub use approval::{Answer, Decider, Decision, HookVerdict, Question, Subject};
pub use assignment::{Assignment, Lineage};
pub use bot::{BotBudget, BotScope, BotSpec, MissedTicks, Trigger, WhenBusy};
pub use cloud::{Branch, Checkout, CloudSpec, Confidential, RepoSpec, SubagentSpec, UserId};
pub use effect::{CheckState, Effect, Finding, IssueChange, Landed, Verdict};
pub use event::{Delta, EVENT_VERSION, Event, EventBody, MessageOrigin, Update};
pub use id::{AgentId, ApprovalId, CallId, DeliveryId, RunId};
pub use message::{Api, Block, Image, Message, Opaque, Part, Reply, StopReason, ToolCall, text_of};
pub use run::{
    AgentMode, Autofix, Failure, FailureCode, Limits, Outcome, RunMode, RunOptions, SandboxLevel,
    Source,
};
pub use session::{Auth, Session, SessionInfo, SessionMode, SessionPurpose};
pub use tool::{
    CallStatus, ChangeKind, Detail, FileChange, Todo, TodoStatus, ToolResult, ToolSpec,
};
pub use tool_choice::{BUILTIN_TOOLS, UnknownTool, check_tool_names, covers_tool};
pub use untrusted::untrusted;
pub use usage::{Purpose, Spend, Usage};
pub use wording::{counted, fenced};

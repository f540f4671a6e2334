//! The loop, the gate and the built-in tools.
//!
//! It knows nothing of providers, SQL or forges: they arrive as [`Log`], [`Meter`], [`Approver`]
//! and [`Tool`].

mod agent;
mod approver;
mod clip;
mod compaction;
mod consult;
mod control;
mod conversation;
mod gate;
mod guidance;
mod halt;
mod harness;
mod hooks;
mod journal;
mod judge;
mod mcp;
mod meter;
mod prompt;
mod repetition;
mod sandboxes;
mod steering;
mod step;
mod subagents;
mod summary;
mod tab;
mod tool;
mod toolbox;
mod tools;

pub use agent::{Agent, Ending};
pub use approver::{Approver, Inbox, Person};
pub use control::{Control, ControlError};
pub use conversation::Conversation;
pub use halt::Halt;
pub use harness::{Harness, Latitude, Models, Notices, Provision};
pub use journal::{Journal, Log, LogError};
pub use mcp::{
    CustomTool, CustomTools, Elicitation, Elicited, Field, FieldKind, Login, LoginStore, Logins,
    McpError, McpServers, Offer, Restraint, ToolHost,
};
pub use meter::{Meter, Reservation};
pub use sandboxes::{Place, Sandboxes};
pub use steering::Steering;
pub use tool::{Action, CallContext, McpPeer, Tool, ToolError, ToolSource};
pub use tools::{Builtin, may_change_files};

/// Whatever these locks guard stays whole if a holder panics.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

//! Assembles one run from a model, a sandbox, the store and the loop, whoever asked for it.

mod attempt;
mod best_of;
mod bots;
mod budget;
mod checkup;
mod claim;
mod cloud;
mod connections;
mod errand;
mod error;
mod facilities;
mod folders;
mod image;
mod isolation;
mod live;
mod local;
mod log;
mod mcp;
mod memory;
mod models;
mod moving;
mod opening;
mod outbox;
mod redact;
mod request;
mod runner;
mod sealed;
mod settings;
mod worktree;

pub use best_of::{Candidate, Check, Contest, Stage, Standing};
pub use bots::Visitor;
pub use bots::code::{BotServices, McpRequest, ToolCaller};
pub use bots::recognise;
pub use bots::{Envoy, EnvoyError, ForgeRequest, Keys, PullCall};
pub use checkup::{Checkup, Finding, Readiness};
pub use claim::is_working;
pub use cloud::{CloudRunner, Rejection};
pub use drover_agent::{
    Approver, ControlError, CustomTool, Elicitation, Elicited, Ending, Field, FieldKind, Log,
    Login, Logins, McpError, Offer, Steering, ToolHost,
};
pub use drover_computer::{Button, Frames, Input, SCREEN};
pub use error::RunError;
pub use image::{BadImage, image_part};
pub use live::{DesktopStatus, LiveError, LiveStatus, LiveWorkspace};
pub use mcp::survey_mcp;
pub use models::ModelSource;
pub use moving::{Arrival, Pulled, pack};
pub use outbox::lane_of_topic;
pub use redact::Redactor;
pub use request::{Attendant, RunReport, RunRequest, Target};
pub use runner::{Runner, server_store, shared_settings};
pub use sealed::{Sealed, Sight};
pub use settings::{Trust, load_settings};
pub use worktree::{Preparing, Ready, WorktreeRequest, worktrees};

/// Whatever these locks guard stays whole if a holder panics.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

//! The git checkouts in which agents work, and the ways in which files get in and out of them.
//!
//! Git runs whatever its config and attributes name, and an agent may have edited that. So on the
//! host, git only reads and writes refs, or works in bare repositories that are Drover's own. All
//! that touches a checkout's files runs in a sandbox.

mod changes;
mod checkout;
mod cloud;
mod error;
mod files;
mod git;
mod install;
mod merge;
mod snapshot;
mod specimen;
mod worktree;

pub use changes::{Changes, FileChange};
pub use checkout::Checkout;
pub use cloud::{
    Artifact, ArtifactFile, BeforePush, Behind, CloudError, Collected, MayUse, Order,
    PullRequestPage, Save, Saved, Tokens, Transfer, Upstream, Workspace, Workspaces, pull,
};
pub use error::WorkspaceError;
pub use git::Confinement;
pub use merge::Conflict;
pub use specimen::{Cut, Sample, Shelf, Specimen};
pub use worktree::{Applied, Hold, Name, Removed, Start, Worktree, Worktrees};

type Result<T, E = WorkspaceError> = std::result::Result<T, E>;

//! Why a server could not make, save or move a workspace.

use std::sync::Arc;

use drover_config::ConfigError;
use drover_sandbox::SandboxError;
use drover_store::StoreError;

use crate::WorkspaceError;

/// How git and curl say that a remote is down or busy. Their exit status does not tell.
const OUTAGE_SIGNS: [&str; 13] = [
    "returned error: 5",
    "returned error: 429",
    "RPC failed; HTTP 5",
    "RPC failed; HTTP 429",
    "RPC failed; curl",
    "Could not resolve",
    "Failed to connect",
    "Couldn't connect",
    "Connection reset",
    "Empty reply from server",
    "timed out",
    "Operation too slow",
    "Internal Server Error",
];

/// It can be cloned because all the agents that wait for one fetch or build share its failure.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CloudError {
    #[error("cannot use the repository {url}: {cause}")]
    Repository { url: String, cause: String },
    #[error("{0:?} cannot be the name of a branch")]
    BranchName(String),
    #[error("{0}")]
    Invalid(String),
    #[error("cannot fetch {url}: {said}")]
    Fetch { url: String, said: String },
    #[error("cannot get a token for {url} at the moment: {cause}")]
    TokenDelayed { url: String, cause: String },
    #[error("the repository {0} is empty")]
    Empty(String),
    #[error("{name:?} is not a branch, tag, commit or pull request of {url}")]
    NoSuchRef { url: String, name: String },
    #[error("{url} keeps files in Git LFS, which failed: {said}")]
    Lfs { url: String, said: String },
    #[error("`install` ({command}) {ending}{}", ending_in(output))]
    Install { command: String, ending: String, output: String },
    #[error("the image could not be made: {cause}{}", ending_in(output))]
    Image { cause: String, output: String },
    #[error("the server cannot make images: {0}")]
    NoBuilder(String),
    #[error("the environment `{environment}` does not allow `{key}` in environment.json")]
    ImageRefused { key: &'static str, environment: String },
    #[error(
        "the branch {branch} of {url} has commits that this agent lacks, so its work was pushed \
         to {instead}"
    )]
    Moved { url: String, branch: String, instead: String },
    #[error("cannot push {branch} to {url}, so the work is only in the agent's workspace: {said}")]
    Push { url: String, branch: String, said: String, is_outage: bool },
    #[error("cannot use the transfer: {0}")]
    Transfer(String),
    #[error("this checkout lacks the commit {0}, from which the agent started")]
    MissingBase(String),
    #[error("nothing was applied, because of conflicts:\n  {}", .0.join("\n  "))]
    Conflicts(Vec<String>),
    #[error("there is no artifact {0:?}")]
    NoSuchArtifact(String),
    #[error("the agent has no workspace yet")]
    NoWorkspace,
    #[error("the agent is at work")]
    Busy,
    #[error("the object store lacks {0}, which the agent's workspace needs")]
    MissingObject(String),
    /// The database or the object store failed, which is not the workspace's fault.
    #[error("{0}")]
    Store(Arc<StoreError>),
    #[error("{0}")]
    Settings(Arc<ConfigError>),
    #[error("{0}")]
    System(Arc<WorkspaceError>),
}

impl CloudError {
    pub fn help(&self) -> Option<String> {
        let help = match self {
            Self::Settings(error) => return error.help(),
            Self::System(error) => return error.help(),
            Self::Store(error) => return error.help(),
            Self::MissingObject(_) => "Put it back from a backup, or start a new agent.",
            Self::Invalid(_) | Self::NoSuchArtifact(_) | Self::TokenDelayed { .. } => return None,
            Self::Repository { .. } => {
                "Give an https:// URL that you were granted, or a file:// URL below one of the \
                 server's `file_repos`."
            }
            Self::BranchName(_) => "`git help check-ref-format` has the rules.",
            Self::Fetch { .. } => "Check the URL, and the server's token for that host.",
            Self::Empty(_) => "Push a first commit, or start the agent with no repository.",
            Self::NoSuchRef { .. } => "Push it first. A commit needs at least 7 digits.",
            Self::Lfs { .. } => "The server needs git-lfs, and the remote needs every object.",
            Self::Install { .. } => "Correct it in environment.json. The next run tries again.",
            Self::Image { .. } => "`drover agent build-log ID` prints all that the builder said.",
            Self::NoBuilder(_) => {
                "An admin can install buildah or podman, or allow Docker with `builder = \"docker\"` \
                 (docs/images.md)."
            }
            Self::ImageRefused { environment, .. } => {
                let table = format!("[environments.{environment}.images]");
                return Some(format!(
                    "An admin can set `allow = \"build\"` under {table}. That is not the default \
                     with VMs or for a server that runs as root (docs/images.md)."
                ));
            }
            Self::Moved { branch, .. } => {
                return Some(format!("Merge the two, or ask the agent to merge origin/{branch}."));
            }
            Self::Push { .. } => "A follow-up pushes again, and `drover pull` fetches the changes.",
            Self::Transfer(_) => "Send it again.",
            Self::MissingBase(_) => "Run `git fetch`, in a checkout of the agent's repository.",
            Self::Conflicts(_) => "Settle these files here, and pull again.",
            Self::NoWorkspace | Self::Busy => "Wait until its run has ended.",
        };
        Some(help.to_owned())
    }

    /// Whether the database or the object store is away.
    pub fn is_unavailable(&self) -> bool {
        matches!(self, Self::Store(error) if error.is_unavailable())
    }

    /// Whether the remote is down or rate-limiting, so that a later try may succeed.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::TokenDelayed { .. } => true,
            Self::Push { is_outage, .. } => *is_outage,
            Self::Fetch { said, .. } | Self::Lfs { said, .. } => tells_of_outage(said),
            _ => false,
        }
    }

    /// Puts what git said into a better sentence. Other errors stay as they are.
    pub(super) fn reworded(self, better: impl FnOnce(String) -> Self) -> Self {
        match &self {
            Self::System(error) => match &**error {
                WorkspaceError::Git { said, .. } => better(said.clone()),
                _ => self,
            },
            _ => self,
        }
    }
}

pub(super) fn tells_of_outage(said: &str) -> bool {
    OUTAGE_SIGNS.iter().any(|sign| said.contains(sign))
}

fn ending_in(output: &str) -> String {
    if output.is_empty() { String::new() } else { format!(". Its output ended:\n{output}") }
}

impl From<WorkspaceError> for CloudError {
    fn from(error: WorkspaceError) -> Self {
        Self::System(Arc::new(error))
    }
}

impl From<StoreError> for CloudError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::File { path, cause } => WorkspaceError::Io { path, cause }.into(),
            error => Self::Store(Arc::new(error)),
        }
    }
}

impl From<SandboxError> for CloudError {
    fn from(error: SandboxError) -> Self {
        WorkspaceError::from(error).into()
    }
}

impl From<ConfigError> for CloudError {
    fn from(error: ConfigError) -> Self {
        Self::Settings(Arc::new(error))
    }
}

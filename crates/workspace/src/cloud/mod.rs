//! A server's workspaces.
//!
//! ```text
//! CACHE/mirrors/<url's digest>     a remote's refs and objects; the host fetches
//! DATA/environments/builds/<id>    checkouts with their dependencies installed; never changed
//! DATA/environments/images/<id>    an unpacked image, which a build takes as its system
//! DATA/workspaces/agents/<agent>   an agent's view of a build, or a snapshot of how it differs
//! DATA/workspaces/bases/<id>       a packed build, for as long as an agent has a use for it
//! ```
//!
//! In a cluster these are copies of what the object store has.
//!
//! Objects enter and leave a workspace as packs, through a pipe to git in a sandbox.

mod agent;
mod artifacts;
mod cluster;
mod collect;
mod environment;
mod error;
mod image;
mod machine;
mod policy;
mod prepare;
mod redact;
mod remote;
mod results;
mod services;
mod snapshots;
mod source;
mod transfer;
mod turns;
mod workspace;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use drover_config::{Config, Home};
use drover_protocol::CloudSpec;
use sha2::{Digest, Sha256};

pub use self::artifacts::{Artifact, ArtifactFile};
pub use self::cluster::Behind;
pub use self::collect::Collected;
pub use self::error::CloudError;
pub use self::prepare::{MayUse, Order};
use self::remote::{Access, Address, Commits, Mirror, Repo, is_branch_name, is_ref_name};
pub use self::remote::{PullRequestPage, Tokens};
pub use self::results::{BeforePush, Save, Saved};
pub use self::transfer::{Transfer, Upstream, pull};
use self::turns::Turns;
pub use self::workspace::Workspace;
use crate::error::At;

type Result<T, E = CloudError> = std::result::Result<T, E>;

const MAX_REPOSITORIES: usize = 20;

/// The workspaces of all of a server's agents.
#[derive(Clone)]
pub struct Workspaces(Arc<Shared>, Option<Arc<cluster::Cluster>>);

struct Shared {
    config: Arc<Config>,
    tokens: Option<Arc<Tokens>>,
    own_folders: Vec<PathBuf>,
    /// All that a backup needs.
    kept: PathBuf,
    /// Not in the cache folder, since overlays rest on them.
    environments: PathBuf,
    cache: PathBuf,
    mirrors: PathBuf,
    open_mirrors: Mutex<HashMap<PathBuf, Arc<Mirror>>>,
    commits: Commits,
    agent_turns: Turns<()>,
    build_turns: Turns<environment::LastFailure>,
    /// Held while a build is marked as used, or is found to be unused and taken away.
    build_use: Mutex<()>,
}

impl Workspaces {
    pub fn new(home: &Home, config: &Config) -> Self {
        Self::with_tokens(home, config, None)
    }

    /// `tokens` is asked for the remotes that have no token in the config.
    pub fn with_tokens(home: &Home, config: &Config, tokens: Option<Arc<Tokens>>) -> Self {
        let shared = Shared {
            config: Arc::new(config.clone()),
            tokens,
            own_folders: home.dirs(),
            kept: home.data_dir().join("workspaces"),
            environments: home.data_dir().join("environments"),
            cache: home.cache_dir().to_owned(),
            mirrors: home.cache_dir().join("mirrors"),
            open_mirrors: Mutex::default(),
            commits: Commits::default(),
            agent_turns: Turns::default(),
            build_turns: Turns::default(),
            build_use: Mutex::default(),
        };
        Self(Arc::new(shared), None)
    }

    /// Finds what is wrong with a request without asking any remote.
    pub fn check(&self, spec: &CloudSpec) -> Result<()> {
        let invalid = |cause: String| Err(CloudError::Invalid(cause));
        if !spec.branch.is_empty() && !is_branch_name(&spec.branch) {
            return Err(CloudError::BranchName(spec.branch.clone()));
        }
        if spec.repos.len() > MAX_REPOSITORIES {
            return invalid(format!("an agent can have at most {MAX_REPOSITORIES} repositories"));
        }
        let mut seen = Vec::new();
        for repo in &spec.repos {
            let address = self.address(&repo.url)?;
            if let Some(name) = repo.starting_ref.as_ref().filter(|name| !is_ref_name(name)) {
                return Err(CloudError::BranchName(name.clone()));
            }
            repo.pr_url.as_ref().map(|page| address.pull_request(page)).transpose()?;
            if seen.contains(&address) {
                return invalid(format!("the repository {address} is named twice"));
            }
            seen.push(address);
        }
        if spec.transfer.is_some() && spec.repos.len() > 1 {
            return invalid("a transfer is of one repository, and there are several".into());
        }
        spec.transfer.as_deref().map_or(Ok(()), |id| self.check_upload(id))
    }

    /// Fails unless the server can read the repository at `url`.
    pub async fn reach(&self, url: &str) -> Result<()> {
        let mirror = self.mirror(self.address(url)?)?;
        let refs = mirror.refs().await?;
        refs.default_branch.as_ref().map(drop).ok_or(CloudError::Empty(mirror.address.to_string()))
    }

    /// The commit at which a branch of the repository at `url` stands.
    pub async fn head_of(&self, url: &str, branch: &str) -> Result<Option<String>> {
        let refs = self.mirror(self.address(url)?)?.refs().await?;
        Ok(refs.branch(branch).map(ToOwned::to_owned))
    }

    fn address(&self, url: &str) -> Result<Address> {
        let config = &self.0.config;
        let address = Address::parse(url, &config.server().file_repos)?;
        // Without the suffix GitLab answers with a redirect, which git is not let follow.
        match config.forge_at(address.as_str()) {
            Some("gitlab") if !address.as_str().ends_with(".git") => {
                Address::parse(&format!("{address}.git"), &[])
            }
            _ => Ok(address),
        }
    }

    fn mirror(&self, address: Address) -> Result<Arc<Mirror>> {
        let path = self.0.mirrors.join(digest([address.as_str()]));
        let access = Access { config: self.0.config.clone(), tokens: self.0.tokens.clone() };
        let new = || Arc::new(Mirror::new(address, Repo::at(path.clone()), access));
        let mirror = lock(&self.0.open_mirrors).entry(path.clone()).or_insert_with(new).clone();
        mirror.wake()?;
        Ok(mirror)
    }
}

/// A file name that stands for `parts`.
fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.as_ref().len() as u64).to_be_bytes());
        hash.update(part);
    }
    format!("{:.32x}", hash.finalize())
}

/// At most the last `bytes` of `text`.
fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

fn new_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// `work` goes on if the future is dropped, so it must own whatever lock it relies on.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.at("the workspace".as_ref())?
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

//! A place for an image builder, which makes containers of its own and so cannot be in a sandbox.
//!
//! The builder is trusted, and keeps its privileges. What it is told to do is not: so its only
//! network is the proxy, the server's files are out of its sight, the host's others are read-only,
//! and its processes end with it.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use crate::plan::{Environment, Isolation, Kind, Plan};
use crate::{Egress, Sandbox, SandboxError};

/// They hold other programs' sockets and scratch files, and the host's own images.
const EMPTIED: [&str; 5] = ["/run", "/tmp", "/var/tmp", "/dev/shm", "/var/lib/containers"];

pub struct Workshop {
    /// Shown at [`Self::FOLDER`].
    pub folder: PathBuf,
    /// Folders that look empty.
    pub hidden: Vec<PathBuf>,
    /// All that programs get, apart from the proxy's address.
    pub variables: BTreeMap<String, String>,
    pub egress: Egress,
    /// In which the builder is root. The machine's root needs none.
    pub user_namespace: Option<OwnedFd>,
}

impl Workshop {
    pub const FOLDER: &str = "/run/workshop";

    pub async fn start(self) -> Result<Sandbox, SandboxError> {
        let variables = self.variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        let mut plan = Plan {
            isolation: Isolation::Workshop,
            has_proxy: true,
            has_namespaces: self.user_namespace.is_some(),
            workspace: Self::FOLDER.into(),
            temp: "/tmp".into(),
            output: "/tmp".into(),
            shell: "/bin/sh".into(),
            env: Environment(variables.collect()),
            ..Plan::default()
        };
        let hidden = self.hidden.iter().map(PathBuf::as_path).chain(EMPTIED.map(Path::new));
        for folder in hidden.filter_map(|folder| folder.canonicalize().ok()) {
            if folder.parent().is_some() {
                plan.view.set(folder, Kind::Hidden);
            }
        }
        plan.view.set(Self::FOLDER, Kind::Moved { from: self.folder, writable: true });
        let namespaces: Vec<_> = self.user_namespace.iter().map(AsFd::as_fd).collect();
        Sandbox::launch(&plan, &namespaces, Some(self.egress))
            .await
            .map(|it| it.into_sandbox(&plan))
    }
}

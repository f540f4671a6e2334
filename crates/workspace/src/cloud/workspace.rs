//! An agent's workspace, for as long as a run has it open.

use std::path::Path;
use std::sync::Mutex;

use drover_config::Repository;
use drover_sandbox::{Sandbox, Spec};

use super::agent::{AgentFolder, Record};
use super::cluster::OpenCopy;
use super::machine::{Machine, WORKSPACE};
use super::services::Services;
use super::{Result, Workspaces, lock};
use crate::files;

pub struct Workspace {
    pub(super) workspaces: Workspaces,
    // Before `folder`, so that the disk is let go before the agent's next turn can begin.
    pub(super) machine: Machine,
    pub(super) folder: AgentFolder,
    pub(super) record: Mutex<Record>,
    /// Set in a cluster.
    pub(super) copy: Option<OpenCopy>,
    /// The print of its files as they were checked out, if this run did that on an overlay.
    pub(super) first_print: Option<String>,
    repository: Repository,
    services: Services,
}

impl Workspace {
    pub(super) fn new(
        workspaces: Workspaces,
        folder: AgentFolder,
        record: Record,
        machine: Machine,
        repository: Repository,
        services: Services,
    ) -> Self {
        Self {
            workspaces,
            machine,
            folder,
            record: record.into(),
            copy: None,
            first_print: None,
            repository,
            services,
        }
    }

    /// A sandbox on its disk, with no way out until it is given one.
    pub fn spec(&self, variables: impl IntoIterator<Item = (String, String)>) -> Spec {
        let server = self.workspaces.0.config.server();
        let identity = identity(&server.commit_name, &server.commit_email);
        self.machine.spec(identity.into_iter().chain(variables))
    }

    /// Where its settings come from: not its files, but the commits that it is based on.
    pub fn repository(&self) -> Repository {
        self.repository.clone()
    }

    /// Whether it began with no files at all.
    pub fn is_bare(&self) -> bool {
        lock(&self.record).build.is_none()
    }

    pub fn warnings(&self) -> &[String] {
        &self.services.warnings
    }

    /// What the model should know of it.
    pub fn description(&self) -> String {
        let record = lock(&self.record);
        let mut lines = vec!["You work on a server, in a workspace of your own.".to_owned()];
        for checkout in &record.checkouts {
            let folder = Path::new(WORKSPACE).join(&checkout.folder);
            let folder = folder.components().as_path().display();
            let what = checkout.url.as_deref().unwrap_or("the user's repository");
            lines.push(format!("{folder} is a checkout of {what}, on branch {}.", checkout.branch));
        }
        lines.push(format!(
            "Put files that are meant for the user, such as reports or screenshots, in \
             {WORKSPACE}/artifacts. They are kept, and not committed. On a pull request, show one \
             with a Markdown link to artifacts/NAME."
        ));
        lines.extend(self.services.description());
        lines.join("\n")
    }

    /// Runs `start` and the `terminals` in the agent's sandbox. Returns warnings.
    pub async fn start(&self, sandbox: &Sandbox) -> Result<Vec<String>> {
        self.services.start(sandbox).await
    }

    /// As dropping it does, but without holding up the runtime while an overlay is unmounted.
    pub async fn close(self) {
        if lock(&self.record).build.is_some() {
            let _ = tokio::task::spawn_blocking(move || drop(self)).await;
        }
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // The collector counts idleness from here.
        let _ = files::touch(self.folder.path());
    }
}

pub(super) fn identity(name: &str, email: &str) -> [(String, String); 4] {
    [
        ("AUTHOR_NAME", name),
        ("AUTHOR_EMAIL", email),
        ("COMMITTER_NAME", name),
        ("COMMITTER_EMAIL", email),
    ]
    .map(|(role, value)| (format!("GIT_{role}"), value.to_owned()))
}

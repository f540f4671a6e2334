//! What a caller asks of a sandbox.

use std::ffi::OsString;
use std::path::PathBuf;

use drover_config::{SandboxKind, SandboxPolicy, Script, Settings};

use crate::Egress;
use crate::machine::OnServer;
use crate::plan::{Environment, Patterns};

/// A sandbox over a checkout on the user's own machine.
#[derive(Clone, Debug)]
pub struct Local {
    pub workspace: PathBuf,
    /// Created if missing, and left for the caller to remove.
    pub temp: PathBuf,
    /// Build caches, created if missing. Sandboxes that share it must trust each other.
    pub caches: PathBuf,
    /// Out of reach, as the user's credential files are. The three folders above may lie inside.
    pub hidden: Vec<PathBuf>,
    /// Variables that commands never get, even when they are not confined.
    pub secret_vars: Vec<String>,
    pub confined: bool,
}

#[derive(Clone)]
pub struct Spec {
    pub(crate) local: Local,
    pub(crate) env: Environment,
    pub(crate) policy: Option<SandboxPolicy>,
    pub(crate) patterns: Patterns,
    pub(crate) protected: Vec<PathBuf>,
    pub(crate) readable: Vec<PathBuf>,
    pub(crate) egress: Option<Egress>,
    pub(crate) companion: Option<Vec<Script>>,
    pub(crate) read_only: bool,
    pub(crate) server: Option<OnServer>,
    unconfined: bool,
}

impl Spec {
    pub fn local(local: Local) -> Self {
        Self {
            local,
            env: Environment(std::env::vars_os().collect()),
            policy: None,
            patterns: Patterns::default(),
            protected: Vec::new(),
            readable: Vec::new(),
            egress: None,
            companion: None,
            read_only: false,
            server: None,
            unconfined: false,
        }
    }

    /// Starts from these variables, `HOME` among them, in place of this process's.
    pub fn environment(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        self.env.0 =
            variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        self
    }

    /// Applies what `sandbox.json`, `.cursorignore` and the deny lists say about files.
    pub fn settings(mut self, settings: &Settings) -> Self {
        self.policy = Some(settings.sandbox().clone());
        self.patterns = Patterns::of(settings);
        self.protect(settings.protected_paths())
    }

    /// These absolute paths cannot be written, or created if they are missing.
    pub fn protect(mut self, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        self.protected.extend(paths);
        self
    }

    /// These are out of reach, as those of [`Local::hidden`] are.
    pub fn hide(mut self, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        self.local.hidden.extend(paths);
        self
    }

    /// These can be read even beyond a read boundary.
    pub fn readable(mut self, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        self.readable.extend(paths);
        self
    }

    /// Also hides what a second checkout's settings hide. It goes after [`Self::settings`].
    pub fn conceal(mut self, settings: &Settings) -> Self {
        self.patterns.conceal(settings);
        self
    }

    /// Gives commands a way out. Without it they reach only the sandbox's own loopback.
    pub fn egress(mut self, egress: Egress) -> Self {
        self.egress = Some(egress);
        self
    }

    /// Only the temp folder and the caches can be written.
    pub fn read_only(mut self) -> Self {
        self.read_only = true;
        self
    }

    /// A sandbox for a repository's hooks and MCP servers, beside the agent's and out of its reach.
    ///
    /// It has a temp folder and caches of its own, sees `scripts` with the contents given, and is
    /// not bound by what is hidden from the agent or denied to it.
    pub fn companion(mut self, scripts: &[Script]) -> Self {
        self.companion = Some(scripts.to_vec());
        self
    }

    /// Commands run free, while file operations still refuse by name what the sandbox would.
    /// It has no effect on a server.
    pub fn unconfined(mut self) -> Self {
        self.unconfined = true;
        self
    }

    pub(crate) fn is_kind(&self, kind: SandboxKind) -> bool {
        self.policy.as_ref().is_some_and(|policy| policy.kind == kind)
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.read_only || self.is_kind(SandboxKind::ReadOnly) && self.companion.is_none()
    }

    /// Whether it has no patterns, image or VM, which only a start can show to be enforceable.
    pub fn is_plain(&self) -> bool {
        let is_on_host = |server: &OnServer| server.image.is_none() && server.vm.is_none();
        self.patterns.is_empty() && self.server.as_ref().is_none_or(is_on_host)
    }

    pub(crate) fn asks_for_confinement(&self) -> bool {
        self.local.confined && !self.unconfined
    }

    pub(crate) fn is_turned_off_by_policy(&self) -> bool {
        self.is_kind(SandboxKind::Off) && !self.read_only
    }
}

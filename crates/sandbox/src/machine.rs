//! What a server asks of a sandbox.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use drover_config::{Resources, VmSettings};

use crate::limits::{self, Allowance};
use crate::{Disk, Local, Sandbox, SandboxError, Spec};

/// Where a server's sandboxes find their disk's `workspace/`.
pub const SERVER_WORKSPACE: &str = "/workspace";

/// All that one run has of a server, apart from the system's folders.
#[derive(Clone)]
pub struct Machine {
    pub disk: Disk,
    /// Created if missing, and left for the caller to remove.
    pub temp: PathBuf,
    /// Shown read-only at their own paths. Their `bin` folders join `PATH`.
    pub toolchains: Vec<PathBuf>,
    pub variables: BTreeMap<String, String>,
    pub resources: Resources,
}

/// An unpacked image, to be shown in place of the system's folders.
#[derive(Clone)]
pub struct Image {
    pub root: PathBuf,
    pub variables: BTreeMap<String, String>,
    /// Whether commands change `root` itself. Otherwise their changes are kept with their temporary
    /// files, and no other sandbox sees them.
    pub is_draft: bool,
}

impl Image {
    /// The lines that its `/etc` needs for the user as whom commands run, by absolute path.
    pub fn account_files() -> Vec<(PathBuf, String)> {
        crate::plan::server::own_files()
    }
}

pub(crate) struct Vm {
    pub(crate) settings: VmSettings,
    pub(crate) cache: PathBuf,
}

#[derive(Clone)]
pub(crate) struct OnServer {
    pub(crate) machine: Arc<Machine>,
    /// Made at the first start.
    pub(crate) allowance: Arc<OnceLock<Result<Allowance, SandboxError>>>,
    /// Folders of the host's, each with the place at which it is shown.
    pub(crate) shown: Vec<(PathBuf, PathBuf)>,
    pub(crate) is_teams: bool,
    pub(crate) image: Option<Arc<Image>>,
    pub(crate) vm: Option<Arc<Vm>>,
}

impl Spec {
    /// Its sandboxes are full ones or do not start. Those of its clones share its limits.
    pub fn server(machine: Machine) -> Self {
        let mut spec = Self::local(Local {
            workspace: machine.disk.path().to_owned(),
            temp: machine.temp.clone(),
            caches: machine.temp.clone(),
            hidden: Vec::new(),
            secret_vars: Vec::new(),
            confined: true,
        });
        spec.server = Some(OnServer {
            machine: Arc::new(machine),
            allowance: Arc::default(),
            shown: Vec::new(),
            is_teams: false,
            image: None,
            vm: None,
        });
        spec
    }

    /// On a server, shows one of the host's folders at `at`, read-only.
    pub fn show(mut self, folder: impl Into<PathBuf>, at: impl Into<PathBuf>) -> Self {
        if let Some(server) = &mut self.server {
            server.shown.push((folder.into(), at.into()));
        }
        self
    }

    /// On a server, commands get the image's programs and variables, and not the host's.
    pub fn image(mut self, image: Image) -> Self {
        if let Some(server) = &mut self.server {
            server.image = Some(Arc::new(image));
        }
        self
    }

    /// On a server, each sandbox is in a VM of its own, and has the limits to itself. What a VM
    /// boots from is kept below `cache`.
    pub fn vm(mut self, settings: VmSettings, cache: &Path) -> Self {
        if let Some(server) = &mut self.server {
            server.vm = Some(Arc::new(Vm { settings, cache: cache.join("initramfs") }));
        }
        self
    }

    /// On a server, a companion for the team's hooks and MCP servers, apart from the repository's.
    ///
    /// It can read `folders`, and gets none of the run's variables, by which a user could steer it.
    /// For the same reason it does not get the image.
    pub fn team_companion(mut self, folders: impl IntoIterator<Item = PathBuf>) -> Self {
        if let Some(server) = &mut self.server {
            (server.is_teams, server.image) = (true, None);
        }
        self.companion(&[]).readable(folders)
    }
}

/// Fails if this machine cannot isolate a server's agents. Returns a warning for each kind of
/// limit among `resources` that it cannot enforce in full.
///
/// Call it before any sandbox starts: it also removes the cgroups that a crash has left.
pub async fn check_server(resources: &[Resources]) -> Result<Vec<String>, SandboxError> {
    let warnings = limits::warnings(resources);
    Sandbox::probe_for_server().await.map(|()| warnings)
}

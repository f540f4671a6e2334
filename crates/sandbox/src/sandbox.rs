//! Starts the best sandbox that the machine gives.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};

use drover_protocol::SandboxLevel;
use tokio::sync::{Notify, OnceCell, Semaphore};

use crate::link::{self, Link, Peer};
use crate::mux::Mux;
use crate::plan::{self, Isolation, Plan};
use crate::programs::Programs;
use crate::vm::Guest;
use crate::wire::Started;
use crate::{Egress, SandboxError, Spec, Stream};

const WITHOUT_NAMESPACES: &str = "Commands have no network at all, not even loopback, and cannot \
    write to /tmp (only to $TMPDIR). They can see the machine's other processes and the names of \
    hidden files, and can change the modes and times of files outside the workspace. Changes to \
    git's config and hooks and to policy files are undone after the fact instead of refused. To \
    get the full sandbox, allow user namespaces: on Ubuntu with an AppArmor profile for drover, \
    in Docker with a seccomp profile that permits them (see docs/sandbox.md).";
const TURNED_OFF: &str = "There is no sandbox, because `type` in sandbox.json is `insecure_none`.";
const WRITABLE_ANYWAY: &str = "There is no sandbox, so only the file tools treat the workspace as read-only; commands do not.";

/// One run's processes and files. Dropping it ends every process in it.
pub struct Sandbox {
    /// Empty until a sandbox on demand is first used, and `None` if it was shut down before.
    link: OnceCell<Option<Link>>,
    on_demand: Option<(Plan, Arc<Spec>)>,
    late_warnings: OnceLock<Vec<String>>,
    level: SandboxLevel,
    warnings: Vec<String>,
    workspace: PathBuf,
    temp: PathBuf,
    programs: Programs,
}

/// A helper that is ready.
pub(crate) struct Launched {
    link: Link,
    level: SandboxLevel,
    warnings: Vec<String>,
}

/// What this machine gives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    pub level: SandboxLevel,
    /// What is lost at that level, and how to get it back.
    pub warnings: Vec<String>,
}

/// Starts an empty sandbox and ends it again. It creates no files.
pub async fn probe() -> Result<Probe, SandboxError> {
    let empty = |isolation| async move {
        let plan = Plan { isolation, ..Plan::default() };
        Ok(Sandbox::launch(&plan, &[], None).await?.into_sandbox(&plan))
    };
    let sandbox = Sandbox::best_of(empty).await?;
    sandbox.shutdown().await;
    Ok(Probe { level: sandbox.level, warnings: sandbox.warnings })
}

impl Sandbox {
    /// Fails with [`SandboxError::Unavailable`] where commands should be confined and cannot be.
    pub async fn start(spec: Spec) -> Result<Self, SandboxError> {
        Self::start_noting(spec, &Notify::new()).await
    }

    /// Also runs `other`, from when the plan is made and this process would only wait for the helper.
    pub async fn start_beside<T>(
        spec: Spec,
        other: impl Future<Output = T>,
    ) -> (Result<Self, SandboxError>, T) {
        let planned = Notify::new();
        tokio::join!(Self::start_noting(spec, &planned), async {
            planned.notified().await;
            other.await
        })
    }

    async fn start_noting(spec: Spec, planned: &Notify) -> Result<Self, SandboxError> {
        let spec = Arc::new(spec);
        let start_with = |isolation| Self::start_with(spec.clone(), isolation, planned);
        if spec.server.is_some() {
            return start_with(Isolation::Namespaces).await;
        }
        if spec.asks_for_confinement() && !spec.is_turned_off_by_policy() {
            return Self::best_of(start_with).await;
        }
        let mut sandbox = start_with(Isolation::None).await?;
        sandbox.warnings.extend(spec.asks_for_confinement().then(|| TURNED_OFF.to_owned()));
        sandbox.warnings.extend(spec.read_only.then(|| WRITABLE_ANYWAY.to_owned()));
        Ok(sandbox)
    }

    /// A server's sandbox that has no process until it is first used. What the helper finds in the
    /// workspace is reported only by [`Self::shutdown`]; see [`Spec::is_plain`].
    pub async fn on_demand(spec: Spec) -> Result<Self, SandboxError> {
        let spec = Arc::new(spec);
        let (plan, warnings) = make_plan(spec.clone(), Isolation::Namespaces).await?;
        Ok(Self {
            link: OnceCell::new(),
            late_warnings: OnceLock::new(),
            level: SandboxLevel::Full,
            warnings,
            workspace: plan.workspace.clone(),
            temp: plan.temp.clone(),
            programs: Programs::of(&plan),
            on_demand: Some((plan, spec)),
        })
    }

    /// Starts a sandbox on demand ahead of its first use, which then reports any failure. These
    /// take turns on half of the cores, so that in a rush other agents reach their models first.
    pub fn start_ahead(self: &Arc<Self>) {
        static TURNS: LazyLock<Semaphore> = LazyLock::new(|| {
            Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from).div_ceil(2))
        });
        let sandbox = Arc::downgrade(self);
        tokio::spawn(async move {
            let _turn = TURNS.acquire().await;
            if let Some(sandbox) = sandbox.upgrade() {
                drop(sandbox.mux().await);
            }
        });
    }

    pub(crate) async fn mux(&self) -> Result<Arc<Mux>, SandboxError> {
        let launch = async || {
            let Some((plan, spec)) = &self.on_demand else { return Ok(None) };
            let Launched { link, warnings, .. } = Self::launch_for(spec, plan).await?;
            self.late_warnings.get_or_init(|| warnings);
            Ok::<_, SandboxError>(Some(link))
        };
        let link = self.link.get_or_try_init(launch).await?;
        link.as_ref().map(|link| link.mux.clone()).ok_or(SandboxError::Ended)
    }

    pub(crate) async fn probe_for_server() -> Result<(), SandboxError> {
        let inside = Some(plan::server::Inside::default());
        let plan = Plan { isolation: Isolation::Namespaces, inside, ..Plan::default() };
        Launched::full(Self::launch(&plan, &[], None).await)?.link.shutdown().await;
        Ok(())
    }

    async fn best_of<F>(start_with: impl Fn(Isolation) -> F) -> Result<Self, SandboxError>
    where
        F: Future<Output = Result<Self, SandboxError>>,
    {
        if cfg!(target_os = "macos") {
            return start_with(Isolation::Seatbelt).await;
        }
        let no_namespaces = match start_with(Isolation::Namespaces).await {
            Err(SandboxError::Unavailable(cause)) => cause,
            result => return result,
        };
        match start_with(Isolation::Landlock).await {
            Ok(mut sandbox) => {
                let warning = format!(
                    "The sandbox is reduced, because user namespaces are not available \
                     ({no_namespaces}). {WITHOUT_NAMESPACES}"
                );
                sandbox.warnings.insert(0, warning);
                Ok(sandbox)
            }
            Err(SandboxError::Unavailable(cause)) => Err(SandboxError::Unavailable(format!(
                "user namespaces are not available ({no_namespaces}), and {cause}"
            ))),
            Err(error) => Err(error),
        }
    }

    async fn start_with(
        spec: Arc<Spec>,
        isolation: Isolation,
        planned: &Notify,
    ) -> Result<Self, SandboxError> {
        let made = make_plan(spec.clone(), isolation).await;
        planned.notify_one();
        let (plan, warnings) = made?;
        let mut launched = Self::launch_for(&spec, &plan).await?;
        launched.warnings.extend(warnings);
        Ok(launched.into_sandbox(&plan))
    }

    async fn launch_for(spec: &Spec, plan: &Plan) -> Result<Launched, SandboxError> {
        let egress = spec.egress.clone().filter(|_| plan.has_proxy);
        let Some(server) = &spec.server else { return Self::launch(plan, &[], egress).await };
        let Some(vm) = &server.vm else {
            let disk = server.machine.disk.descriptors();
            return Launched::full(Self::launch(plan, &disk, egress).await);
        };
        // Boxed, so that other sandboxes do not carry room for this.
        let in_vm = Box::pin(async {
            let parted = plan::server::guest::part(plan, server);
            let (around, inside) = parted.map_err(|error| SandboxError::Vm(error.to_string()))?;
            let (line, guest, warnings) = Guest::boot(vm, server, around).await?;
            let started = Link::over(line, Peer::Guest(guest), &inside, &[], egress).await;
            let mut launched = Launched::full(Launched::new(&inside, started))?;
            launched.warnings.extend(warnings);
            Ok(launched)
        });
        in_vm.await
    }

    pub(crate) async fn launch(
        plan: &Plan,
        namespaces: &[BorrowedFd<'_>],
        egress: Option<Egress>,
    ) -> Result<Launched, SandboxError> {
        Launched::new(plan, Link::start(plan, namespaces, egress).await)
    }

    pub fn level(&self) -> SandboxLevel {
        self.level
    }

    /// What a person should be told before the run starts.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// With symlinks resolved.
    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    /// The private temp folder, as commands see it.
    pub fn temp_dir(&self) -> &Path {
        &self.temp
    }

    /// Whether the system or a toolchain has this program. It starts nothing.
    pub fn has_program(&self, name: &str) -> bool {
        self.programs.has(name)
    }

    /// Connects to a server on loopback as commands see it. `None` if nothing listens there.
    pub async fn connect(&self, port: u16) -> Result<Option<Stream>, SandboxError> {
        let loopback: [SocketAddr; 2] =
            [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
        link::connect(&self.mux().await?, loopback.into()).await
    }

    /// Ends every process and waits for that. Returns warnings that no job has reported.
    pub async fn shutdown(&self) -> Vec<String> {
        let Some(link) = self.link.get_or_init(async || None).await else { return Vec::new() };
        [self.late_warnings.get().cloned().unwrap_or_default(), link.shutdown().await].concat()
    }
}

impl Launched {
    fn new(plan: &Plan, started: io::Result<(Link, Started)>) -> Result<Self, SandboxError> {
        let (link, started) = started.map_err(|error| SandboxError::Start(error.to_string()))?;
        let (gaps, warnings) = match started {
            Started::Ready { gaps, warnings } => (gaps, warnings),
            Started::Unavailable(cause) => return Err(SandboxError::Unavailable(cause)),
            Started::Failed(cause) => return Err(SandboxError::Start(cause)),
        };
        let level = match plan.isolation {
            Isolation::None => SandboxLevel::Off,
            Isolation::Namespaces if gaps.is_empty() => SandboxLevel::Full,
            _ => SandboxLevel::Reduced,
        };
        Ok(Self { link, level, warnings: [gaps, warnings].concat() })
    }

    /// A server takes nothing less.
    pub(crate) fn full(launched: Result<Self, SandboxError>) -> Result<Self, SandboxError> {
        match launched {
            Ok(launched) if launched.level != SandboxLevel::Full => {
                Err(SandboxError::NotFull("its kernel has no Landlock".into()))
            }
            Err(SandboxError::Unavailable(cause)) => Err(SandboxError::NotFull(cause)),
            launched => launched,
        }
    }

    pub(crate) fn into_sandbox(self, plan: &Plan) -> Sandbox {
        Sandbox {
            link: Some(self.link).into(),
            on_demand: None,
            late_warnings: OnceLock::new(),
            level: self.level,
            warnings: self.warnings,
            workspace: plan.workspace.clone(),
            temp: plan.temp.clone(),
            programs: Programs::of(plan),
        }
    }
}

async fn make_plan(
    spec: Arc<Spec>,
    isolation: Isolation,
) -> Result<(Plan, Vec<String>), SandboxError> {
    let planning = tokio::task::spawn_blocking(move || plan::make(&spec, isolation));
    planning.await.map_err(|error| SandboxError::Start(error.to_string()))?
}

impl std::fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sandbox")
            .field("level", &self.level)
            .field("workspace", &self.workspace)
            .finish_non_exhaustive()
    }
}

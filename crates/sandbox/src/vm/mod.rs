//! A server's sandbox, inside a virtual machine.
//!
//! QEMU runs in an ordinary sandbox that has the run's folders and no network, and lends those
//! folders to the guest. The guest's first process is this binary, which starts the usual helper.
//! So the host speaks to it as to any other, and whatever breaks out of QEMU is still confined.

mod initramfs;
mod kernel;
mod qemu;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use drover_config::VmSettings;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use self::initramfs::Initramfs;
#[cfg(target_os = "linux")]
pub(crate) use self::initramfs::MODULES;
use self::kernel::Kernel;
use self::qemu::Qemu;
use crate::machine::{OnServer, Vm};
use crate::plan::{Kind, Plan};
use crate::sandbox::Launched;
use crate::{Process, Sandbox, SandboxError, Stream};

/// After the helper's own argument, it asks for a guest's first process.
pub(crate) const GUEST_ARGUMENT: &str = "--guest";
/// Begins each of the helper's lines on the console, which the kernel and QEMU write to as well.
pub(crate) const SAID: &str = "drover: ";

const TIME_TO_BOOT: Duration = Duration::from_secs(30);
const TIME_TO_BOOT_EMULATED: Duration = Duration::from_secs(300);
/// For the helper to undo what it must, once the host has hung up.
const TIME_TO_END: Duration = Duration::from_secs(20);
const MAX_CONSOLE_BYTES: u64 = 64 << 10;
const SHOWN_LINES: usize = 5;
const EMULATED: &str = "VMs are emulated in software, which is many times slower, because the \
    server cannot open /dev/kvm.";

/// A running VM. Dropping it ends that.
pub(crate) struct Guest {
    wanted: Option<oneshot::Sender<()>>,
    attendant: Option<JoinHandle<Vec<String>>>,
}

/// Fails if a program or a file that VMs need is missing. Otherwise there may be a warning.
pub fn check_vm(settings: &VmSettings) -> Result<Option<String>, SandboxError> {
    let (qemu, _) = find(settings)?;
    Ok((settings.may_use_kvm && !qemu.has_kvm).then(|| EMULATED.into()))
}

fn find(settings: &VmSettings) -> Result<(Qemu, Kernel), SandboxError> {
    match (Qemu::find(settings), Kernel::find(settings.kernel.as_deref())) {
        (Ok(qemu), Ok(kernel)) => Ok((qemu, kernel)),
        (qemu, kernel) => {
            let missing: Vec<_> = qemu.err().into_iter().chain(kernel.err()).collect();
            Err(SandboxError::Vm(missing.join(", and ")))
        }
    }
}

impl Guest {
    /// Returns the line to its helper, once that waits for a plan, and the warnings of `around`,
    /// the sandbox in which QEMU runs.
    pub(crate) async fn boot(
        vm: &Arc<Vm>,
        server: &OnServer,
        mut around: Plan,
    ) -> Result<(UnixStream, Self, Vec<String>), SandboxError> {
        let failed = |error: io::Error| SandboxError::Vm(error.to_string());
        let (vm, memory) = (Arc::clone(vm), server.machine.resources.memory_bytes);
        let prepare = move || {
            let (qemu, kernel) = find(&vm.settings)?;
            let initramfs = Initramfs::for_kernel(&kernel, &vm.cache).map_err(failed)?;
            let command = qemu.command(&initramfs, memory);
            Ok::<_, SandboxError>((command, qemu.has_kvm, kernel.image, initramfs.path))
        };
        let prepared = tokio::task::spawn_blocking(prepare).await;
        let (command, has_kvm, kernel, initramfs) = prepared.map_err(|it| failed(it.into()))??;
        around.view.set(qemu::KERNEL, Kind::Moved { from: kernel, writable: false });
        around.view.set(qemu::INITRAMFS, Kind::Moved { from: initramfs, writable: false });
        if has_kvm {
            around.view.set(qemu::KVM, Kind::Moved { from: qemu::KVM.into(), writable: true });
        }
        let launched = Sandbox::launch(&around, &server.machine.disk.descriptors(), None).await;
        let sandbox = Launched::full(launched)?.into_sandbox(&around);

        let mut qemu = sandbox.spawn(command).await?;
        let mut output = qemu.stdout.take().ok_or(SandboxError::Ended)?;
        let console = tokio::spawn(read_console(qemu.stderr.take().ok_or(SandboxError::Ended)?));
        let patience = if has_kvm { TIME_TO_BOOT } else { TIME_TO_BOOT_EMULATED };
        let cause = match tokio::time::timeout(patience, output.read_u8()).await {
            Ok(Ok(_greeting)) => {
                let (ours, theirs) = UnixStream::pair().map_err(failed)?;
                let ((wanted, unwanted), warnings) =
                    (oneshot::channel(), sandbox.warnings().to_vec());
                let attendant =
                    tokio::spawn(attend(sandbox, qemu, output, console, theirs, unwanted));
                let guest = Self { wanted: Some(wanted), attendant: Some(attendant) };
                return Ok((ours, guest, warnings));
            }
            Ok(Err(_)) => {
                let _ = qemu.wait().await;
                "it ended while it booted".to_owned()
            }
            Err(_) if has_kvm => format!("it did not boot within {patience:?} under KVM"),
            Err(_) => format!("it did not boot within {patience:?}"),
        };
        let _ = qemu.kill().await;
        Err(SandboxError::Vm(cause + &last_lines(&console.await.unwrap_or_default())))
    }

    /// Returns once it has ended, with what its helper had left to say.
    pub(crate) async fn last_words(&mut self) -> Vec<String> {
        self.wanted = None;
        let Some(attendant) = &mut self.attendant else { return Vec::new() };
        let words = attendant.await.unwrap_or_default();
        self.attendant = None;
        words
    }
}

/// Joins the host's line to the guest's, and sees to it that the VM ends.
async fn attend(
    sandbox: Sandbox,
    mut qemu: Process,
    mut output: Stream,
    console: JoinHandle<String>,
    mut line: UnixStream,
    unwanted: oneshot::Receiver<()>,
) -> Vec<String> {
    let ((mut from_host, mut to_host), input) = (line.split(), qemu.stdin.take());
    let inward = async {
        if let Some(mut input) = input {
            let _ = tokio::io::copy(&mut from_host, &mut input).await;
        }
        std::future::pending().await
    };
    let outward = async {
        let _ = tokio::io::copy(&mut output, &mut to_host).await;
        let _ = to_host.shutdown().await;
        let _ = tokio::io::copy(&mut output, &mut tokio::io::sink()).await;
    };
    let overdue = async {
        let _ = unwanted.await;
        tokio::time::sleep(TIME_TO_END).await;
    };
    tokio::select! {
        () = inward => {}
        () = outward => {}
        () = overdue => {}
    }
    let _ = qemu.kill().await;
    let console = console.await.unwrap_or_default();
    sandbox.shutdown().await;
    let said = console.lines().filter_map(|line| line.strip_prefix(SAID));
    let mut words: Vec<_> = said.map(str::to_owned).collect();
    // The guest ends with an empty line.
    if words.pop().is_none_or(|last| !last.is_empty()) {
        words.push(format!("The VM ended abruptly{}", last_lines(&console)));
    }
    words
}

async fn read_console(mut console: impl AsyncRead + Unpin) -> String {
    let mut bytes = Vec::new();
    let _ = (&mut console).take(MAX_CONSOLE_BYTES).read_to_end(&mut bytes).await;
    let _ = tokio::io::copy(&mut console, &mut tokio::io::sink()).await;
    String::from_utf8_lossy(&bytes).into_owned()
}

fn last_lines(console: &str) -> String {
    let lines: Vec<_> = console.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    match &lines[lines.len().saturating_sub(SHOWN_LINES)..] {
        [] => String::new(),
        last => format!(". Its console ended:\n{}", last.join("\n")),
    }
}
